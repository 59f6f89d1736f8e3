// One side of one memory: its state in a word, and its first values.

import { h } from "../shared/dom.js";
import { formatBytes, formatCount, formatNumber } from "../shared/format.js";
import { HEADS } from "./steps.js";

const [MAX_LINES, MAX_COLUMNS] = [4, 8];

/** How many lines a small matrix takes; anything else takes one. @param {number[]} shape @param {number} most values */
export function linesOf(shape, most) {
  const count = shape.reduce((a, b) => a * b, 1);
  const lines = count / shape.at(-1);
  return count <= most && shape.at(-1) > 1 && shape.at(-1) <= MAX_COLUMNS && lines <= MAX_LINES ? lines : 1;
}

/** @param {import("./steps.js").Cell} cell */
export const cellClass = ({ state }) =>
  state === "current" ? "cv-current" : state === "stale" || state === "in flight" ? "cv-stale" : "cv-absent";

/** Which values differ between the sides of a SYNCED memory: it was written behind its back. @param {import("./steps.js").Lane} lane */
function differences({ head, cells: [host, device] }) {
  const comparable = HEADS[head] === "SYNCED" && host.values && device.values;
  return comparable ? host.values.map((value, i) => !Object.is(value, device.values[i])) : [];
}

/**
 * As many whole values as fit, and how many there are if that is not all.
 * @param {import("./steps.js").Lane} lane
 * @param {number} side
 * @param {{lines: number, letters: number}} room
 * @param {number[] | null} [earlier] values that the changed ones stand out from
 */
export function valuesOf(lane, side, room, earlier) {
  const { values, state } = lane.cells[side];
  if (state !== "current" && state !== "stale") return null;
  const text = (/** @type {number} */ value) => formatNumber(value, 3);
  // Both sides get the same columns, so that they can be compared at a glance.
  const widest = Math.max(
    ...lane.cells.flatMap((cell) => cell.values?.map((value) => text(value).length) ?? []),
  );
  const fit = (/** @type {number} */ letters) => Math.max(0, Math.floor((letters + 1) / (widest + 1)));
  let lines = linesOf(lane.shape, values?.length);
  if (lines > room.lines || lane.count / lines > fit(room.letters)) lines = 1;
  const whole = lane.count === values?.length && lane.count / lines <= fit(room.letters);
  const shown = whole ? values : values?.slice(0, fit(room.letters - 2));
  if (!shown?.length) return h("div.pl-content", h("span.pl-more", formatBytes(lane.size)));
  const odd = differences(lane);
  const items = shown.map((value, i) => {
    const changed = earlier && !Object.is(earlier[i], value);
    return h(odd[i] ? "span.pl-odd" : changed ? "span.pl-new" : "span", text(value));
  });
  const style = {
    "grid-template-columns": `repeat(${shown.length / lines}, minmax(${widest}ch, ${widest + 2}ch))`,
  };
  const more = h("span.pl-more", { title: `the first ${shown.length} of ${formatCount(lane.count)}` }, "…");
  return h("div.pl-content", h("div.pl-values", { style }, items), !whole && more);
}

/** @param {import("./steps.js").Lane} lane @param {number} side */
export function stateOf(lane, side) {
  const { state, note } = lane.cells[side];
  const odd =
    differences(lane).includes(true) && h("span.pl-odd-note", { "aria-label": "but the sides differ" }, " ≠");
  return h("div.pl-state", state, odd, note && h("small", ` ${note}`));
}
