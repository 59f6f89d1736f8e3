// A net as a graph or a table, beside the chosen layer and the open blob.

import { onAppearance } from "../shared/colour.js";
import { button, fill, h, segmented, select } from "../shared/dom.js";
import { skippedList } from "../shared/skipped.js";
import { graph } from "./graph.js";
import { blobPane, HEADS, headBadge, markChosen } from "./parts.js";
import { blobTable, layerTable } from "./table.js";

const SMALLEST_FIT = 0.6; // A wider graph scrolls, so that it can still be read.

/** @param {any} layer @param {any[]} blobs @param {(blob: any) => void} open */
function layerPanel(layer, blobs, open) {
  const rows = Object.entries({ bottom: layer.bottoms, top: layer.tops, param: layer.params }).flatMap(
    ([role, indices]) =>
      indices.map((/** @type {number} */ i) => ({ lead: [role], blob: { ...blobs[i], stats: null } })),
  );
  return [
    h("div.cv-row", h("b.cvn-title", layer.name), h("span.cv-muted", `${layer.type} ${layer.hint}`)),
    layer.problem !== "" && h("div.cv-note.cv-warn", `caffeviz cannot run it: ${layer.problem}`),
    layer.type === "Split" &&
      h(
        "div.cv-muted",
        "A Split gives each reader the same data and a diff of its own, for backward to add up.",
      ),
    blobTable([""], rows, open),
    h("pre.cv-mono.cv-panel.cvn-text", layer.text),
  ];
}

/** @param {import("../shared/host.js").Context} context */
export function render(context) {
  const { el, state, request, live, heading, announce, keys } = context;
  let { payload } = context;
  /** @type {any} */
  let chart;
  /** @type {ReturnType<typeof graph> | null} */
  let drawing = null;
  /** @type {number | null} */
  let zoom = null; // Null fits the width.
  let finder = select("Layer", [], null, () => {});

  const pane = blobPane(context);
  const [tools, notes, legend] = [
    h("div.cv-row.cvn-tools"),
    h("div.cv-stack.cvn-notes"),
    h("div.cv-row.cv-muted"),
  ];
  const failure = h("div.cv-note.cv-warn", { role: "alert", hidden: true });
  const [stage, panel] = [h("div.cvn-stage", { role: "group", "aria-label": "Layers" }), h("div.cv-stack")];
  const side = h("div.cv-stack.cvn-side", pane.element, panel);
  const main = h("div.cvn-main", stage, side);
  el.append(tools, notes, failure, main, legend);

  /** @type {import("./graph.js").Actions} */
  const actions = {
    choose(layer) {
      state.set("selection", layer?.name ?? null);
      const hasValues = (/** @type {any} */ blob) => blob.key !== undefined;
      const own = layer ? [...layer.params, ...layer.tops].map((i) => chart.blobs[i]).find(hasValues) : null;
      state.set("blob", own?.key ?? null);
    },
    open(blob, layer) {
      if (layer) state.set("selection", layer.name);
      state.set("blob", blob.key ?? null);
    },
  };
  const place = () =>
    chart.layers.findIndex((/** @type {any} */ layer) => layer.name === state.get("selection"));
  const step = (/** @type {number} */ by) => () =>
    actions.choose(chart.layers[Math.max(0, Math.min(chart.layers.length - 1, place() + by))]);

  const fitting = () => {
    const em = Number.parseFloat(getComputedStyle(stage).fontSize);
    return Math.max(SMALLEST_FIT, Math.min(1, (stage.clientWidth - 2) / em / chart.size[0] || 1));
  };
  /** Zoom about the middle of what is in view. */
  function resize() {
    const middle = (stage.scrollTop + stage.clientHeight / 2) / stage.scrollHeight;
    const isScrolled = stage.scrollTop > 0;
    stage.style.setProperty("--cvn-zoom", zoom ?? fitting());
    if (isScrolled) stage.scrollTop = middle * stage.scrollHeight - stage.clientHeight / 2;
    reveal(
      stage.querySelector("[data-layer][aria-pressed=true]") ??
        (!isScrolled && stage.querySelector(".cvn-box")),
    );
  }
  const zoomBy = (/** @type {number} */ factor) => () => {
    zoom = Math.max(0.1, Math.min(2, (zoom ?? fitting()) * factor));
    resize();
  };

  /** Scroll the stage, and not the notebook. @param {Element | null | false} element */
  function reveal(element) {
    if (!element) return;
    const [inner, outer] = [element.getBoundingClientRect(), stage.getBoundingClientRect()];
    if (inner.top < outer.top + 12 || inner.bottom > outer.bottom - 12)
      stage.scrollTop += inner.top - outer.top - outer.height / 3;
    if (inner.left < outer.left || inner.right > outer.right)
      stage.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  }

  function drawSelection() {
    const layer = chart.layers[place()];
    const hint = `Click a layer for its settings${chart.blobs.some(({ key }) => key) ? ", or a blob to see inside it" : ""}. PageUp and PageDown step through the layers.`;
    fill(panel, layer ? layerPanel(layer, chart.blobs, actions.open) : [], h("div.cv-muted", hint));
    finder.set(layer?.name ?? null);
    markChosen(stage, "layer", layer?.name);
    markChosen(el, "blob", state.get("blob"));
    drawing?.mark(layer?.name);
    reveal(stage.querySelector("[data-layer][aria-pressed=true]"));
    announce(
      layer
        ? `Layer ${layer.name}, ${layer.type} ${layer.hint}. ${layer.problem}`
        : `${chart.facts.join(", ")}.`,
    );
  }

  const refresh = () =>
    request("refresh").catch(({ message }) =>
      Object.assign(failure, { textContent: message, hidden: false }),
    );

  function drawTools() {
    const focused = tools.querySelector(":focus")?.textContent;
    const choice = (/** @type {string} */ name, /** @type {import("../shared/dom.js").Choices} */ choices) =>
      segmented({ tab: "Show", phase: "Phase", field: "Heads of" }[name], choices, state.get(name), (value) =>
        state.set(name, value),
      );
    const names = chart.layers.map((/** @type {any} */ layer) => layer.name);
    finder = select("Layer", [[null, "none"], ...names], null, (name) =>
      actions.choose(chart.layers[names.indexOf(name)]),
    );
    fill(
      tools,
      choice("tab", [
        ["graph", "Graph"],
        ["table", "Table"],
      ]),
      payload.charts.length > 1 && choice("phase", ["TRAIN", "TEST"]),
      drawing && payload.isLive && h("span.cv-field", "Heads of", choice("field", ["data", "diff"])),
      finder,
      h("span.cv-grow"),
      drawing &&
        h(
          "span.cv-segmented",
          button("−", zoomBy(0.8), { "aria-label": "Zoom out" }),
          button("+", zoomBy(1.25), { "aria-label": "Zoom in" }),
        ),
      live && payload.isLive && button("Refresh", refresh, { title: "Look at the net again" }),
    );
    [...tools.querySelectorAll("button")].find((control) => control.textContent === focused)?.focus();
  }

  function draw() {
    chart =
      payload.charts.find((/** @type {any} */ { phase }) => phase === state.get("phase")) ??
      payload.charts[0];
    drawing = state.get("tab") === "graph" ? graph(chart, state.get("field"), actions) : null;
    heading(payload.name, [chart.phase, ...chart.facts].filter(Boolean).join(" · "));
    drawTools();
    fill(
      notes,
      chart.notes.length > 0 && h("div.cv-note", chart.notes.join(" ")),
      skippedList(payload.skipped),
    );
    const { scrollTop, scrollLeft } = stage;
    fill(stage, drawing?.element ?? layerTable(chart, actions).firstChild);
    stage.classList.toggle("cvn-rows", !drawing);
    stage.style.setProperty("--cvn-width", drawing ? `${chart.size[0] + 2}em` : "100%");
    main.classList.toggle("cvn-wide", payload.isLive || chart.blobs.some(({ key }) => key));
    Object.assign(stage, { scrollTop, scrollLeft });
    const meanings = Object.entries(HEADS).map(([head, [, , meaning]]) =>
      h("span", headBadge(head), ` ${meaning}`),
    );
    fill(legend, meanings, live && h("span", "Heads are as they were when shown or refreshed."));
    legend.hidden = !payload.isLive;
    drawSelection();
    resize();
  }

  draw();
  pane.show(payload.opened);
  onAppearance(el, resize);
  for (const name of ["tab", "phase", "field"]) state.on(name, draw);
  state.on("selection", drawSelection);
  keys({
    PageUp: step(-1),
    PageDown: step(1),
    ArrowUp: step(-1),
    ArrowDown: step(1),
    "+": zoomBy(1.25),
    "=": zoomBy(1.25),
    "-": zoomBy(0.8),
    Escape: () => actions.choose(null),
  });
  return {
    update(fresh) {
      payload = fresh;
      draw();
      pane.show();
    },
  };
}
