// The timeline view: the panel, its tables, and the arrow keys.

import { fill, h, segmented } from "../shared/dom.js";

import { timelinePanel } from "./panel.js";
import { layersTable, memoryTable, waitsTable } from "./tables.js";

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, state, request, live, heading, keys }) {
  const panel = timelinePanel(payload, state, {
    ask: live ? (card) => request("card", { card }) : undefined,
    onsight: drawTables,
  });
  const { chart } = panel;
  const tables = h("div.tl-tables");
  const isPair = chart.timelines.length > 1;
  const has = (/** @type {string} */ lane) =>
    chart.timelines.some(({ rows }) => rows.some((row) => row.lane === lane));
  /** @type {[typeof waitsTable, string][]} */
  const kinds = [[waitsTable, "Waits"]];
  if (has("layers")) kinds.push([layersTable, "Layers"]);
  // There is room for two tables: one of each timeline, or of one timeline its memory and another.
  if (has("memory") && isPair) kinds.push([memoryTable, "Memory"]);
  const waits = chart.timelines.some(({ data }) => data.awaited.length > data.launch.length);
  let listed = waits ? waitsTable : kinds[kinds.length - 1][0];
  const chooser = segmented("Tables", kinds, listed, (kind) => {
    listed = kind;
    if (panel.picked()?.moment === undefined) drawTables();
    else panel.pick(null);
  });
  chooser.hidden = kinds.length < 2 || !(isPair || has("memory"));

  function drawTables() {
    const { timelines } = chart;
    const one = isPair && panel.described()?.moment !== undefined ? memoryTable : listed;
    const shown = isPair ? [one] : has("memory") ? [one, memoryTable] : kinds.map(([table]) => table);
    const drawn = timelines.map((_, which) =>
      shown.map((table) => table(panel, which, isPair ? payload.titles[which] : "")),
    );
    chooser.set(one);
    // Once the focused row is gone, keys would go to the notebook.
    if (tables.contains(document.activeElement)) panel.element.focus({ preventScroll: true });
    fill(tables, drawn);
    tables.hidden = timelines.every(({ data }) => !data.seconds && !data.memory);
  }

  /** Pick the next item along the row, or the nearest in another. @param {number} along @param {number} down */
  function move(along, down) {
    const rows = chart.timelines
      .flatMap((items, which) => items.rows.map((row, number) => ({ items, which, number, row })))
      .filter(({ row }) => row.items.length);
    const now = panel.picked();
    if (!now?.items.length)
      return rows.length && panel.pick({ which: rows[0].which, items: [rows[0].row.items[0]] });
    const [item] = now.items;
    const at = rows.findIndex(
      ({ items, which, number }) => which === now.which && number === items.rowOf[item],
    );
    const { items, which, number, row } = rows[at + down] ?? rows[at];
    const next = down
      ? items.nearest(number, rows[at].items.start[item], Number.POSITIVE_INFINITY)
      : (row.items[row.items.indexOf(item) + along] ?? item);
    panel.pick({ which, items: [next] });
  }

  heading("Timeline");
  panel.element.querySelector(".tl-headline")?.after(chooser);
  el.classList.add("tl-root");
  el.classList.toggle("tl-pair", isPair);
  el.append(panel.element, tables);
  drawTables();
  keys({
    ...panel.keys,
    ArrowLeft: () => move(-1, 0),
    ArrowRight: () => move(1, 0),
    ArrowUp: () => move(0, -1),
    ArrowDown: () => move(0, 1),
    Enter() {
      const choice = panel.picked();
      if (choice?.items.length) chart.zoomTo(choice);
    },
  });
}
