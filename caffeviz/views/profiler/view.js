// The profiler: its panels, and the one selection that links them.

import { explainer } from "../gemm/explainer.js";
import { sizeOf } from "../shared/axes.js";
import { onAppearance } from "../shared/colour.js";
import { fill, h, reveal, segmented, select, toggle } from "../shared/dom.js";
import { callBars, layerBars, partKeys } from "./bars.js";
import { legend, roofKeys, roofline, speedChart } from "./charts.js";
import { chosenRows, sizeText } from "./rows.js";
import { costText, nameOf, roofText, sortableTable } from "./table.js";

/** @type {import("../shared/dom.js").Choices} */
const TABS = [
  ["speed", "Speed"],
  ["roofline", "Roofline"],
  ["table", "Table"],
  ["inside", "Inside this gemm"],
];
const MOST_SERIES = 10; // With more, the view opens on one precision and pair of transposes.

/** @param {string} title @param {...any} parts */
const panel = (title, ...parts) => h("section.cv-pf-panel", { "aria-label": title }, parts);

/** @param {string} title @param {any} [aside] */
const label = (title, aside) => h("div.cv-row.cv-pf-legend", h("span.cv-label", title), aside);

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, state, heading, tools, announce, keys }) {
  const [traced, hasGpu] = [payload.uses.length > 0, Boolean(payload.variants[0].source)];
  const familyOf = (/** @type {number} */ row) => payload.shapes[payload.rows[row][0]].family;
  const swept = !traced && new Set(payload.shapes.map(sizeText)).size > 1;
  let family = swept && payload.series.length > MOST_SERIES ? familyOf(state.get("row")) : -1;
  /** @type {import("./rows.js").Shown} */
  let shown;
  /** @type {import("./rows.js").Row[]} */
  let order = [];

  const cards = payload.variants.map((/** @type {any} */ gpu) => [gpu.key, `${gpu.name} (${gpu.source})`]);
  const card = select("GPU", cards, "", (key) => state.set("card", key));
  const resident = toggle("Operands already on the device", false, (on) => state.set("resident", on));
  resident.classList.add("cv-pf-switch");
  const families = select("Show", [[-1, "all"], ...payload.families.entries()], family, (chosen) => {
    family = chosen;
    const size = sizeText(shown.all[state.get("row")].shape);
    draw();
    if (shown.rows.every((row) => row.index !== state.get("row"))) {
      state.set("row", (shown.rows.findLast((row) => sizeText(row.shape) === size) ?? shown.rows[0]).index);
    }
  });
  const [gpuLine, verdict, keysRow] = [h("span"), h("div.cv-pf-verdict"), h("div.cv-row.cv-pf-legend")];
  const [speeds, roof] = [h("div.cv-pf-chart"), h("div.cv-pf-chart")];
  const [layers, bars] = [h("div.cv-pf-scroll.cv-pf-bars.cv-pf-layers"), h("div.cv-pf-scroll.cv-pf-bars")];
  const table = sortableTable(traced, () => {
    order = table.show(shown.rows);
    mark();
    tableBox.scrollTop = 0;
  });
  const tableBox = h("div.cv-pf-scroll", table.element);
  const [roofs, detail, inside] = [
    h("div.cv-pf-roofs"),
    h("div.cv-note.cv-pf-detail"),
    explainer({ announce }),
  ];

  const tab = () => (state.get("explain") ? "inside" : state.get("tab"));
  const tabs = segmented("Part", TABS, tab(), (name) => {
    if (name !== "inside") state.set("tab", name);
    state.set("explain", name === "inside");
  });
  const pages = {
    speed: h(
      "div.cv-pf-panels",
      traced && panel("The trace's gemm time", label("The trace's gemm time, by caller"), layers),
      swept && panel("Speed by size", speeds),
      panel("One call", label("One call, own scale", hasGpu && partKeys()), bars),
    ),
    roofline: h("div.cv-pf-panels", panel("Roofline", h("div.cv-pf-roofline", roof, roofs))),
    table: h("div.cv-pf-panels", panel("Table", tableBox)),
  };
  const main = h("div.cv-fill.cv-pf-main", Object.values(pages));
  const sides = [
    payload.cpu && h("span", h("b.cv-pf-side.cv-host", "CPU"), ` ${payload.cpu}`),
    hasGpu && h("span", h("b.cv-pf-side.cv-device", "GPU"), " ", gpuLine),
  ];
  const charts = h(
    "div.cv-stack.cv-pf",
    payload.notes.length > 0 && h("div.cv-note.cv-warn", payload.notes.join(" ")),
    h("div.cv-row.cv-pf-choices", hasGpu && [card, resident], payload.families.length > 1 && families),
    [verdict, main, keysRow, detail],
  );
  const footer = h("div.cv-row.cv-hint.cv-pf-legend", h("span", payload.heading), sides);
  tools(tabs);
  fill(el, charts, inside.element, footer);

  const verdicts = () => shown.variant.verdicts[familyOf(state.get("row"))];

  function drawVerdict() {
    const [now, other] = [shown.resident, !shown.resident].map((on) => verdicts()?.[Number(on)].words);
    const which =
      payload.families.length > 1 ? `${payload.families[familyOf(state.get("row"))]}: the` : "The";
    const [here, there] = shown.resident
      ? ["without copies", "with them"]
      : ["with its copies", "without them"];
    fill(
      verdict,
      now && [`${which} ${shown.variant.source} GPU wins `, h("b", now), ` ${here}, ${other} ${there}.`],
    );
    verdict.hidden = !now || tab() !== "speed";
  }

  /** Give a class to the marks of one row, in every panel. @param {string} name @param {unknown} row */
  function flag(name, row) {
    for (const old of el.querySelectorAll(`.${name}`)) old.classList.remove(name);
    for (const next of el.querySelectorAll(`[data-row="${row}"]`)) next.classList.add(name);
  }

  /** Draw the chosen row's words, the chart in the room that they leave, and the row's marks. */
  function mark() {
    const [row, now] = [shown.all[state.get("row")], tab()];
    tabs.set(now);
    for (const [name, page] of Object.entries(pages)) page.hidden = name !== now;
    for (const part of [charts, footer]) part.hidden = now === "inside";
    inside.element.hidden = now !== "inside";
    heading("gemm profile", now === "inside" && sizeText(row.shape));
    fill(detail, h("b", nameOf(row)), now === "roofline" ? roofText(row) : costText(row, shown.resident));
    keysRow.hidden = now !== "roofline" && !(now === "speed" && swept);
    drawVerdict();
    if (now === "inside") inside.show(row.shape);
    else if (now === "roofline") fill(roof, roofline(shown, sizeOf(roof)));
    else if (now === "speed" && swept)
      fill(speeds, speedChart(shown, sizeOf(speeds), verdicts()?.[Number(shown.resident)].size));
    flag("cv-pf-selected", row.index);
    for (const box of [layers, bars, tableBox]) reveal(box, box.querySelector(".cv-pf-selected"));
  }

  function draw() {
    shown = chosenRows(payload, state.get("card"), state.get("resident"), family);
    card.set(state.get("card"));
    resident.set(shown.resident);
    families.set(family);
    fill(gpuLine, shown.variant.line);
    fill(keysRow, legend(shown));
    fill(bars, callBars(shown));
    if (traced) fill(layers, layerBars(shown, payload));
    order = table.show(shown.rows);
    fill(roofs, roofKeys(shown));
    mark();
  }

  const rowAt = (/** @type {any} */ event) => event.target.closest("[data-row]")?.dataset.row;
  el.addEventListener("click", (event) => rowAt(event) && state.set("row", Number(rowAt(event))));
  el.addEventListener("pointerover", (event) => flag("cv-pf-pointed", rowAt(event)));
  const step = (/** @type {number} */ by) => () => {
    const at = order.findIndex((row) => row.index === state.get("row")) + by;
    const { index } = order[Math.max(0, Math.min(order.length - 1, at))];
    return index !== state.get("row") && state.set("row", index);
  };
  const [previous, next] = [step(-1), step(1)];
  keys({
    ArrowUp: previous,
    ArrowDown: next,
    PageUp: previous,
    PageDown: next,
    Home: step(-1e9),
    End: step(1e9),
  });

  state.on("row", (row) => {
    if (family >= 0 && familyOf(row) !== family) {
      family = familyOf(row);
      draw();
    } else mark();
    announce(detail.textContent);
  });
  for (const name of ["card", "resident"]) {
    state.on(name, () => {
      draw();
      announce(verdict.textContent);
    });
  }
  for (const name of ["explain", "tab"]) state.on(name, mark);
  draw();
  onAppearance(main, mark);
}
