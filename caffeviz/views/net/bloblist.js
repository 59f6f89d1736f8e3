// A list of stored blobs, such as a solverstate's.

import { fill, h } from "../shared/dom.js";
import { skippedList } from "../shared/skipped.js";
import { blobPane } from "./parts.js";
import { blobTable } from "./table.js";

/** @param {import("../shared/host.js").Context} context */
export function render(context) {
  const { el, payload, state, heading, announce, keys } = context;
  const { blobs } = payload;
  const pane = blobPane(context);
  const open = (/** @type {any} */ blob) => blob && state.set("blob", blob.key);
  const step = (/** @type {number} */ by) => () =>
    open(blobs[blobs.findIndex((/** @type {any} */ blob) => blob.key === state.get("blob")) + by]);
  heading(payload.name, payload.facts.join(" · "));
  fill(
    el,
    payload.notes.map((/** @type {string} */ note) => h("div.cv-muted", note)),
    skippedList(payload.skipped),
    blobTable(
      [],
      blobs.map((/** @type {any} */ blob) => ({ lead: [], blob })),
      open,
    ),
    pane.element,
  );
  pane.show(payload.opened);
  keys({ PageUp: step(-1), PageDown: step(1) });
  announce(`${payload.name}: ${payload.facts.join(", ")}.`);
}
