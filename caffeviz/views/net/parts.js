// Small pieces that the graph, the table and the inspector share.

import { mountBlob } from "../blob/viewer.js";
import { button, fill, focusView, h, svg } from "../shared/dom.js";
import { formatNumber } from "../shared/format.js";

/** @type {Record<string, [string, string]>} a head's short word and classes */
export const HEADS = {
  HEAD_AT_CPU: ["CPU", ".cv-host.cv-current"],
  HEAD_AT_GPU: ["GPU", ".cv-device.cv-current"],
  SYNCED: ["both", ".cv-good.cv-current"],
  UNINITIALIZED: ["none", ".cv-absent"],
};

/** @param {string} head */
export const headBadge = (head) =>
  h(`span.cv-badge.cvn-head${HEADS[head][1]}`, { title: head }, HEADS[head][0]);

/** @param {(number | null)[] | null} shape @param {string} [between] */
export const shapeText = (shape, between = " × ") =>
  shape ? shape.map((size) => size ?? "?").join(between) || "scalar" : "?";

/**
 * A blob's name: a button if it has values to open.
 * @param {any} blob @param {(blob: any) => void} open @param {string} [layer] whose name it need not repeat
 */
export function blobName({ name, key }, open, layer) {
  const text =
    name === layer ? "top" : layer && name.startsWith(`${layer}.`) ? name.slice(layer.length + 1) : name;
  const attributes = { type: "button", "aria-label": name, "data-blob": key, onclick: () => open({ key }) };
  return key === undefined ? text : h("button.cvn-link", attributes, text);
}

export const STATISTICS = ["min", "max", "mean", "std"];

/** The cells for STATISTICS and a histogram. @param {any} stats */
export function statisticCells(stats) {
  if (!stats) return h("td.cvn-extra", { colspan: STATISTICS.length + 1 });
  const { histogram, odd } = stats;
  const most = Math.max(...histogram);
  const bars = histogram.map(
    (/** @type {number} */ n, /** @type {number} */ i) => `M${i} 12v${-Math.ceil((12 * n) / most)}h1V12z`,
  );
  return [
    STATISTICS.map((name) =>
      h("td.cv-number.cvn-extra", histogram.length > 0 && formatNumber(stats[name], 3)),
    ),
    h(
      "td.cvn-extra",
      histogram.length > 1 &&
        svg(
          "svg.cvn-spark",
          { viewBox: `0 0 ${histogram.length} 12`, "aria-hidden": true },
          svg("path", { d: bars.join("") }),
        ),
      Object.entries(odd).map(([kind, count]) => h("span.cv-badge.cv-bad", `${count} ${kind}`)),
    ),
  ];
}

/** Mark the buttons of a blob or layer. @param {Element} root @param {string} kind @param {string | null} key */
export function markChosen(root, kind, key) {
  for (const element of root.querySelectorAll(`[data-${kind}]`))
    element.ariaPressed = String(element.getAttribute(`data-${kind}`) === key);
}

/**
 * The viewer of the blob that the state names.
 * @param {import("../shared/host.js").Context} context
 * @returns {{element: HTMLElement, show: (opened?: [string, any][]) => Promise<void>}}
 */
export function blobPane({ el, payload, state, request, live }) {
  const element = h("div.cv-stack.cvn-pane", { hidden: true });
  const saved = new Map(live ? [] : payload.opened);
  const close = () => {
    focusView(el);
    state.set("blob", null);
  };
  let turn = 0;
  /** @param {[string, any][]} opened */
  async function show(opened = []) {
    const [key, mine] = [state.get("blob"), ++turn];
    markChosen(el, "blob", key);
    if (key === null) return void Object.assign(element, { hidden: true });
    const known = new Map(opened).get(key) ?? saved.get(key);
    const blob = known ?? (await request("blob", { key }).catch((error) => error.message));
    if (mine !== turn) return;
    element.hidden = false;
    if (typeof blob === "string") return fill(element, h("div.cv-note.cv-warn", { role: "alert" }, blob));
    const field = blob.fields.diff && state.get("field") === "diff" ? "diff" : blob.settings.field;
    const current = Object.entries(blob.fields[field].sides).find(([, side]) => side.state === "current");
    const settings = { field, side: current?.[0] ?? blob.settings.side };
    mountBlob(element, blob, (args) => request("page", { key, args }), { settings });
    element.append(button("Close", close, { class: "cvn-close" }));
  }
  state.on("blob", () => show());
  return { element, show };
}
