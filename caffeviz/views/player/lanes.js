// A lane for each row in view: the host's copy, the head, and the device's copy. Copies travel along it.

import { onAppearance } from "../shared/colour.js";
import { fill, h, reducedMotion } from "../shared/dom.js";
import { formatBytes, formatCount, formatShape, plural } from "../shared/format.js";
import { cellClass, linesOf, stateOf, valuesOf } from "./cell.js";
import { assignSlots } from "./slots.js";
import { HEADS, PLACES } from "./steps.js";
import { endsOf, trafficText, write } from "./words.js";

const [CHOSEN_LANES, FLIGHT_MS] = [32, 750];
const STATE_LETTERS = 13; // As wide as "current ≠ pageable".
/** @type {Record<string, string>} */
const VERBS = { reads: "read", writes: "written" };

/** @param {number} line of the grid @param {number} lines of values that it has room for */
function makeLane(line, lines) {
  const [host, middle, device] = [1, 2, 3].map((column) =>
    h("div", { role: "cell", style: { "grid-area": `${line} / ${column}` } }),
  );
  const element = h("div.pl-lane", { role: "row", style: { "--lines": lines } }, host, middle, device);
  return { element, middle, cells: [host, device], line, lines, row: -1, drawn: "" };
}

/** @param {import("./cursor.js").Cursor} cursor */
export function lanes(cursor) {
  const { route } = cursor;
  const { steps } = route;
  const rowsAt = assignSlots(route, route.filtered ? CHOSEN_LANES : steps.data.maxLanes);
  const first = rowsAt(0, []);
  /** A small matrix is drawn as one, if few lanes leave room for that. @param {number} row */
  const linesFor = (row) => {
    const lines = steps.shapesWithValues(row).map((shape) => linesOf(shape, steps.data.maxValues));
    return Math.max(1, ...lines.filter((count) => count * first.length <= 8));
  };
  const slots = first.map((row, index) => makeLane(index + 2, linesFor(row)));

  const [held, sent] = [0, 1].map(() => PLACES.map(() => h("span")));
  const heads = ["Host (CPU)", "Device (GPU)"].map((title, side) =>
    h(`div.pl-place.cv-${PLACES[side]}`, { role: "columnheader" }, h("b", title), held[side]),
  );
  const traffic = h("div.pl-traffic", { role: "columnheader", title: "Copied so far" }, sent);
  const [links, letter] = [h("div.pl-lane"), h("span.pl-letter", { "aria-hidden": true }, "0".repeat(10))];
  const grid = h(
    "div.pl-lanes",
    { role: "table", "aria-label": "Memory" },
    h("div.pl-lane", { role: "row" }, heads[0], traffic, heads[1]),
    slots.map((slot) => slot.element),
    links,
    letter,
  );
  const longest = route.rows.reduce((most, row) => Math.max(most, steps.rowName(row).length), 0);
  grid.style.setProperty("--name", `${0.61 * longest + 1.5}em`);
  const remarks = [
    route.rows.length > slots.length &&
      `The ${slots.length} last used of ${formatCount(route.rows.length)} lanes.`,
    route.filtered && "Copies are counted for the chosen blobs.",
  ].filter(Boolean);
  let letters = 0;
  /** @type {Animation[]} */
  let flights = [];

  /** @param {ReturnType<typeof makeLane>} slot @param {import("./steps.js").Operation} operation @param {number} step of the state  */
  function drawLane(slot, operation, step) {
    const lane = steps.lane(slot.row, step);
    const touches = operation.touches.filter((touch) => steps.memory(touch.row, step) === lane.memory);
    const [sharers, active] = [steps.sharers(slot.row, step), touches.length > 0];
    const told = active && !cursor.asking;
    const earlier = told && step ? steps.lane(slot.row, step - 1) : lane;
    const way = told && operation.kind === "access" ? operation.way : "";
    const shown = [lane, earlier, sharers, active && [touches, operation.kind], way, letters, told];
    const drawn = JSON.stringify(shown);
    if (drawn === slot.drawn) return;
    slot.drawn = drawn;
    slot.element.classList.toggle("pl-active", active);
    slot.element.dataset.row = lane.name;
    const more = sharers.length > 1 ? ` +${sharers.length - 1}` : "";
    const shape = lane.shape.length === 1 ? plural(lane.count, "value") : formatShape(lane.shape);
    slot.middle.className = way ? `pl-middle pl-arrow pl-${way} cv-${PLACES[endsOf(way)[1]]}` : "pl-middle";
    slot.middle.title = `${lane.name}, ${shape}`;
    fill(
      slot.middle,
      h("div.pl-name", lane.name),
      sharers.length ? h("small.pl-shares", `shares ${steps.rowName(sharers[0])}${more}`) : h("small", shape),
      h("div.pl-head", HEADS[lane.head] ?? ""),
    );
    slot.cells.forEach((cell, side) => {
      const here = told ? touches.filter((touch) => touch.side === side) : [];
      const uses = Object.keys(VERBS).filter((use) => here.some((/** @type {any} */ touch) => touch[use]));
      const verb = h("span.pl-verb", uses.map((use) => VERBS[use]).join(", "));
      const values = valuesOf(lane, side, { lines: slot.lines, letters }, earlier.cells[side].values);
      cell.className = `pl-cell cv-${PLACES[side]} ${cellClass(lane.cells[side])}${uses.length ? " pl-used" : ""}`;
      fill(
        cell,
        stateOf(lane, side),
        values,
        uses[0] && !["access", "fold"].includes(operation.kind) && verb,
      );
    });
  }

  /** A bracket joins the lanes that are one memory. @param {number} step */
  function drawLinks(step) {
    const memories = slots.map((slot) => steps.memory(slot.row, step));
    const brackets = slots.flatMap((slot, index) => {
      const next = slots[memories.indexOf(memories[index], index + 1)];
      const depth = memories.indexOf(memories[index]) % 2;
      const style = { "grid-area": `${slot.line} / 1 / ${next?.line + 1}`, "--depth": depth };
      return next ? h("div.pl-link", { style }) : [];
    });
    fill(links, brackets);
  }

  /** Send the values from the cell that a copy reads to the one that it writes. @param {import("./steps.js").Operation} operation */
  function fly({ kind, way, touches, nbytes }) {
    const [from, to] = endsOf(way).map((side, end) => {
      const touch = kind === "access" ? touches[0] : touches.find((t) => (end ? t.writes : t.reads));
      return slots.find((slot) => slot.row === touch?.row)?.cells[side] ?? heads[side];
    });
    if (from === to) return;
    const load = from.querySelector(".pl-values")?.cloneNode(true) ?? formatBytes(nbytes);
    const chip = h(`div.pl-chip.cv-${PLACES[endsOf(way)[1]]}`, { "aria-hidden": true }, load);
    chip.style.maxWidth = `${from.offsetWidth}px`; // A wider one would overflow, and Projector would shrink.
    grid.append(chip);
    const place = (/** @type {HTMLElement} */ cell) =>
      `${cell.offsetLeft + (cell.offsetWidth - chip.offsetWidth) / 2}px ${cell.offsetTop + (cell.offsetHeight - chip.offsetHeight) / 2}px`;
    const path = [
      { translate: place(from), opacity: 1, easing: "ease-in-out" },
      { translate: place(to), opacity: 1, offset: 0.85 },
      { translate: place(to), opacity: 0 },
    ];
    flights = [chip.animate(path, FLIGHT_MS)];
    if (!heads.includes(to))
      flights.push(to.animate({ opacity: [0.15, 0.15, 1], offset: [0, 0.75, 1] }, FLIGHT_MS));
    flights[0].onfinish = flights[0].oncancel = () => chip.remove();
  }

  const draw = () => {
    const { focus, asking, whole, position, operation } = cursor;
    const step = route.stepAt[focus] - Number(asking);
    const rows = rowsAt(focus, whole ? [] : steps.rows(route.stepAt[focus]));
    for (const [index, slot] of slots.entries()) {
      slot.row = rows[index];
      drawLane(slot, operation, step);
    }
    drawLinks(step);
    for (const [side, way] of ["h2d", "d2h"].entries()) {
      if (slots.length && steps.data.isCounted[side])
        write(held[side], `holds ${formatBytes(steps.data.held[side][step])}`);
      const text = trafficText(route.traffic(0, position, way));
      write(sent[side], side ? `← ${text}` : `${text} →`);
    }
  };
  const animate = (forward = true) => {
    for (const flight of flights.splice(0)) flight.cancel();
    const { operation, asking } = cursor;
    if (forward && operation.way && !asking && !reducedMotion()) fly(operation);
  };
  onAppearance(grid, () => {
    letters = (10 * heads[0].offsetWidth) / letter.offsetWidth - 1.5;
    grid.classList.toggle("pl-narrow", letters < STATE_LETTERS);
    if (grid.isConnected) draw();
  });
  const element = h("div", grid, remarks.length > 0 && h("div.cv-hint", remarks.join(" ")));
  return { element, draw, animate };
}
