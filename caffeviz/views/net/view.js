// A net as a graph or a table, beside the chosen layer and the open blob.

import { onAppearance } from "../shared/colour.js";
import { button, fill, focusView, h, reveal, segmented, select } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { skippedList } from "../shared/skipped.js";
import { graph } from "./graph.js";
import { blobName, blobPane, HEADS, headBadge, markChosen, shapeText } from "./parts.js";
import { layerTable } from "./table.js";

const SMALLEST_FIT = 0.75; // A wider graph scrolls, so that it can still be read.

/** A layer's blobs and its prototxt. @param {any} layer @param {any[]} blobs @param {(blob: any) => void} open */
function layerSettings(layer, blobs, open) {
  const line = (/** @type {string} */ role, /** @type {any} */ blob) => [
    h("span.cv-muted", role),
    h(
      "span.cv-row",
      h("span", blobName(blob, open)),
      h("span", shapeText(blob.shape, "×")),
      blob.bytes !== null && h("span.cv-muted", formatBytes(blob.bytes)),
    ),
  ];
  const lines = Object.entries({ bottom: layer.bottoms, top: layer.tops, param: layer.params }).map(
    ([role, indices]) => indices.map((/** @type {number} */ i) => line(role, blobs[i])),
  );
  return [
    layer.problem !== "" && h("div.cv-note.cv-warn", `caffeviz cannot run it: ${layer.problem}`),
    layer.type === "Split" &&
      h(
        "div.cv-muted",
        "A Split gives each reader the same data and a diff of its own, for backward to add up.",
      ),
    h("div.cvn-blobs", lines),
    h("pre.cv-code.cvn-text", layer.text),
  ];
}

/** @param {import("../shared/host.js").Context} context */
export function render(context) {
  const { el, state, request, live, heading, tools, announce, keys } = context;
  let { payload } = context;
  /** @type {any} */
  let chart;
  /** @type {ReturnType<typeof graph> | null} */
  let drawing = null;
  /** @type {number | null} */
  let zoom = null; // Null fits the width.
  let finder = select("Layer", [], null, () => {});

  const pane = blobPane(context);
  const [controls, notes] = [h("div.cv-row.cvn-tools"), h("div.cv-stack.cvn-notes")];
  const [legend, facts] = [h("div.cv-row.cv-hint.cvn-legend"), h("div.cv-hint")];
  const failure = h("div.cv-note.cv-warn", { role: "alert", hidden: true });
  const listing = h("div.cvn-listing", { role: "group", "aria-label": "Layers" });
  const [about, settings] = [h("div.cv-row.cvn-about-layer"), h("div.cv-stack.cvn-settings")];
  const side = h("div.cv-stack.cvn-side", about, pane.element, settings);
  const main = h("div.cv-fill.cvn-main", h("div.cv-stack.cvn-list", controls, listing, legend), side);
  el.classList.add("cvn-view");
  el.append(notes, failure, main, facts);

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
    place() + by in chart.layers && actions.choose(chart.layers[place() + by]);

  const fitting = () => {
    const em = Number.parseFloat(getComputedStyle(listing).fontSize);
    return Math.max(SMALLEST_FIT, Math.min(1, (listing.clientWidth - 2) / em / chart.size[0] || 1));
  };
  /** Zoom about the middle of what is in view. */
  function resize() {
    const middle = (listing.scrollTop + listing.clientHeight / 2) / listing.scrollHeight;
    const isScrolled = listing.scrollTop > 0;
    listing.style.setProperty("--cvn-zoom", zoom ?? fitting());
    if (isScrolled) listing.scrollTop = middle * listing.scrollHeight - listing.clientHeight / 2;
    reveal(listing, chosen() ?? (isScrolled ? null : listing.querySelector(".cvn-box")));
  }
  const chosen = () => listing.querySelector("[data-layer][aria-pressed=true]");
  const zoomBy = (/** @type {number} */ factor) => () => {
    zoom = Math.max(0.1, Math.min(2, (zoom ?? fitting()) * factor));
    resize();
  };

  function drawSelection() {
    const [layer, key] = [chart.layers[place()], state.get("blob")];
    const own = layer ? [...layer.params, ...layer.tops].map((i) => chart.blobs[i]) : [];
    const link = (/** @type {string} */ text, /** @type {() => void} */ onclick) =>
      h("button.cvn-link", { type: "button", onclick }, text);
    const wasFocused = side.matches(":focus-within");
    fill(
      about,
      layer && [
        h("b.cvn-title", layer.name),
        h("span.cv-muted", `${layer.type} ${layer.hint}`),
        h("span.cv-grow"),
      ],
      key === null
        ? link("close", () => actions.choose(null))
        : [
            own
              .filter((blob) => blob.key)
              .slice(0, 4)
              .map((blob) => blobName(blob, actions.open, layer.name)),
            link("settings", () => state.set("blob", null)),
          ],
    );
    fill(settings, layer && layerSettings(layer, chart.blobs, actions.open));
    [about.hidden, settings.hidden, side.hidden] = [!layer, key !== null, !layer && key === null];
    if (wasFocused && !side.matches(":focus-within")) focusView(el);
    finder.set(layer?.name ?? null);
    markChosen(listing, "layer", layer?.name);
    markChosen(el, "blob", key);
    drawing?.mark(layer?.name);
    resize();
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
    const root = el.closest(".cv-root");
    const focused = root.querySelector(":is(.cv-header, .cvn-tools) :focus")?.textContent;
    const choice = (/** @type {string} */ name, /** @type {import("../shared/dom.js").Choices} */ choices) =>
      segmented({ tab: "Show", phase: "Phase", field: "Heads of" }[name], choices, state.get(name), (value) =>
        state.set(name, value),
      );
    const names = chart.layers.map((/** @type {any} */ layer) => layer.name);
    finder = select("Layer", [[null, "none"], ...names], null, (name) =>
      actions.choose(chart.layers[names.indexOf(name)]),
    );
    tools(
      choice("tab", [
        ["graph", "Graph"],
        ["table", "Table"],
      ]),
      payload.charts.length > 1 && choice("phase", ["TRAIN", "TEST"]),
      live && payload.isLive && button("Refresh", refresh, { title: "Look at the net again" }),
    );
    const zooms = [
      button("−", zoomBy(0.8), { "aria-label": "Zoom out" }),
      button("+", zoomBy(1.25), { "aria-label": "Zoom in" }),
    ];
    fill(
      controls,
      finder,
      drawing && [payload.isLive && choice("field", ["data", "diff"]), h("span.cv-segmented", zooms)],
    );
    [...root.querySelectorAll("button")]
      .find((each) => each.closest(".cv-header, .cvn-tools") && each.textContent === focused)
      ?.focus();
  }

  function draw() {
    chart =
      payload.charts.find((/** @type {any} */ { phase }) => phase === state.get("phase")) ??
      payload.charts[0];
    drawing = state.get("tab") === "graph" ? graph(chart, state.get("field"), actions) : null;
    heading(payload.name, [chart.phase, chart.facts[0]].filter(Boolean).join(" · "));
    drawTools();
    fill(
      notes,
      chart.notes.length > 0 && h("div.cv-note", chart.notes.join(" ")),
      skippedList(payload.skipped),
    );
    const { scrollTop, scrollLeft } = listing;
    fill(listing, drawing?.element ?? layerTable(chart, actions).firstChild);
    listing.classList.toggle("cvn-rows", !drawing);
    const most = chart.blobs.some((/** @type {any} */ { key }) => key) ? "38%" : "60%"; // Values need more room than settings.
    main.style.setProperty("--cvn-width", drawing ? `min(${chart.size[0] + 2}em, ${most})` : most);
    Object.assign(listing, { scrollTop, scrollLeft });
    fill(legend, "Newest copy:", Object.keys(HEADS).map(headBadge));
    legend.hidden = !payload.isLive;
    const when = live && payload.isLive && "as when shown or refreshed";
    fill(facts, [...chart.facts.slice(1), when].filter(Boolean).join(" · "));
    drawSelection();
  }

  draw();
  pane.show(payload.opened);
  onAppearance(main, resize);
  for (const name of ["tab", "phase", "field"]) state.on(name, draw);
  for (const name of ["selection", "blob"]) state.on(name, drawSelection);
  keys({
    PageUp: step(-1),
    PageDown: step(1),
    ArrowUp: step(-1),
    ArrowDown: step(1),
    "+": zoomBy(1.25),
    "=": zoomBy(1.25),
    "-": zoomBy(0.8),
    Escape: () => !side.hidden && actions.choose(null),
  });
  return {
    /** @param {any} fresh */
    update(fresh) {
      payload = fresh;
      draw();
      pane.show();
    },
  };
}
