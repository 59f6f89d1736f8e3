// Choosing the blobs to follow.

import { button, fill, h, toggle } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";

const LISTED = 60;

/** @param {string[]} names @param {import("../shared/host.js").State} state */
export function filter(names, state) {
  const list = h("span", { style: { display: "contents" } });
  const search = h("input.cv-input", {
    type: "search",
    placeholder: "Find a blob",
    "aria-label": "Find a blob",
    hidden: names.length < 12,
    oninput: () => relist(),
  });
  const all = button("All", () => state.set("blobs", []));
  let chips = new Map();

  const choose = (/** @type {string} */ name, /** @type {boolean} */ on) => {
    const others = state.get("blobs").filter((/** @type {string} */ other) => other !== name);
    state.set("blobs", on ? [...others, name] : others);
  };
  const draw = () => {
    const chosen = state.get("blobs");
    for (const [name, chip] of chips) chip.set(chosen.includes(name));
    all.setAttribute("aria-pressed", String(!chosen.length));
  };
  function relist() {
    const found = names.filter((name) => name.toLowerCase().includes(search.value.toLowerCase()));
    const shown = new Set([...state.get("blobs"), ...found.slice(0, LISTED)]);
    chips = new Map([...shown].map((name) => [name, toggle(name, false, (on) => choose(name, on))]));
    fill(
      list,
      [...chips.values()],
      found.length > LISTED &&
        h("span.cv-muted", `${LISTED} of ${formatCount(found.length)}; type to find others`),
    );
    draw();
  }
  relist();
  const attributes = { role: "group", "aria-label": "Blobs to follow" };
  return { element: h("div.cv-row.cv-panel.pl-filter", attributes, search, all, list), draw };
}
