// A list of stored blobs, such as a solverstate's.

import { fill, h, reveal } from "../shared/dom.js";
import { skippedList } from "../shared/skipped.js";
import { blobPane } from "./parts.js";
import { blobTable } from "./table.js";

/** @param {import("../shared/host.js").Context} context */
export function render(context) {
  const { el, payload, state, heading, announce, keys } = context;
  const { blobs } = payload;
  const pane = blobPane(context);
  const open = (/** @type {any} */ blob) => Boolean(blob) && state.set("blob", blob.key);
  const step = (/** @type {number} */ by) => () =>
    open(blobs[blobs.findIndex((/** @type {any} */ blob) => blob.key === state.get("blob")) + by]);
  const rows = blobs.map((/** @type {any} */ blob) => ({ lead: /** @type {string[]} */ ([]), blob }));
  const [list, side] = [blobTable([], rows, open), h("div.cv-stack.cvn-side", pane.element)];
  const main = h("div.cv-fill.cvn-main", h("div.cv-stack.cvn-list", list), side);
  const follow = () => {
    side.hidden = state.get("blob") === null;
    main.style.maxHeight = side.hidden ? `${2 * blobs.length + 3}em` : "";
    reveal(list, list.querySelector("[aria-pressed=true]"));
  };
  list.classList.add("cvn-listing");
  el.classList.add("cvn-view");
  heading(payload.name, payload.facts.join(" · "));
  fill(
    el,
    payload.notes.length > 0 && h("div.cv-hint", payload.notes.join(" ")),
    skippedList(payload.skipped),
    main,
  );
  state.on("blob", follow);
  follow();
  pane.show(payload.opened);
  keys({ PageUp: step(-1), PageDown: step(1) });
  announce(`${payload.name}: ${payload.facts.join(", ")}.`);
}
