// The parts around the picture: statistics with a histogram, the element's readout, the storage strip.

import { button, h, svg } from "../shared/dom.js";
import { formatBytes, formatCount, formatNumber, plural } from "../shared/format.js";
import { offsetOf } from "./navigation.js";

/** @typedef {import("./page.js").Page} Page @typedef {import("./panels.js").Panel} Panel */

/** A stored value in the fewest digits that give it back. @param {number} value @param {string} dtype */
function formatExact(value, dtype) {
  if (!Number.isFinite(value)) return formatNumber(value);
  for (let digits = 1; dtype === "float32" && digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}

/**
 * @param {{histogram: number[], min: number, max: number, finite: number}} stats
 * @param {number | undefined} selected the selected element's value
 */
function histogram({ histogram: counts, min, max, finite }, selected) {
  const [peak, second = 0] = counts.toSorted((a, b) => b - a);
  const isLog = second > 0 && peak > 8 * second; // Or one spike, as after a ReLU, would flatten the rest.
  const height = (/** @type {number} */ n) => (isLog ? Math.log1p(n) / Math.log1p(peak) : n / peak) * 100;
  const bin = Math.min(counts.length - 1, Math.floor(((selected - min) / (max - min)) * counts.length));
  const bars = counts.map((n, i) => {
    const tall = n && Math.max(2, height(n));
    const box = { x: i + 0.08, width: 0.84, y: 100 - tall, height: tall };
    return svg(i === bin && Number.isFinite(selected) ? "rect.cvb-lit" : "rect", box);
  });
  const counted = counts.reduce((a, b) => a + b);
  const sample = counted < finite ? ", sampled" : "";
  const caption = `histogram${isLog ? ", log counts" : ""}${sample}`;
  const box = { viewBox: "0 0 48 100", preserveAspectRatio: "none", role: "img", "aria-label": caption };
  return h(
    "div.cvb-spread",
    h("div.cv-label", caption),
    svg("svg.cvb-histogram", box, bars),
    h("div.cvb-ticks", h("span", formatNumber(min, 3)), h("span", formatNumber(max, 3))),
  );
}

/**
 * The statistics of one whole side. Its extremes and odd values are buttons that lead to them.
 * @param {any} stats @param {any} blob @param {number | undefined} selected @param {(offset: number) => void} go
 */
export function statistics(stats, { count, colours }, selected, go) {
  const link = (/** @type {string} */ label, /** @type {string} */ text, /** @type {number} */ offset) =>
    button(text, () => go(offset), { class: "cvb-link", "aria-label": `Go to ${label}: ${text}` });
  const share = (/** @type {number} */ n) => `${formatCount(n)} (${formatNumber((100 * n) / count, 3)}%)`;
  /** @type {import("../shared/dom.js").Child[][]} */
  const rows = !stats.finite
    ? []
    : [
        ["min", link("the minimum", formatNumber(stats.min), stats.argmin)],
        ["max", link("the maximum", formatNumber(stats.max), stats.argmax)],
        ["mean", formatNumber(stats.mean)],
        ["std", formatNumber(stats.std)],
        ["zeros", share(stats.zeros)],
      ];
  for (const [kind, n] of Object.entries(stats.odd)) {
    const [glyph, token] = colours.odd[kind];
    const key = h("span.cvb-key", { style: { background: `var(--cv-${token})` } }, glyph);
    rows.push([[key, kind], link(`the first ${kind}`, formatCount(n), stats.marks[kind][0])]);
  }
  const list = rows.map(([name, value]) => h("div", h("span.cv-muted", name), h("span", value)));
  return [h("div.cvb-stats", list), stats.min < stats.max && histogram(stats, selected)];
}

/** "(1·3 + 2)·4 + 0": how Blob.offset gets there. @param {number[]} index @param {number[]} shape */
const offsetSum = (index, shape) =>
  index.map(String).reduce((sum, i, axis) => `${axis > 1 ? `(${sum})` : sum}·${shape[axis]} + ${i}`);

/**
 * An element's index, flat offset and value on each side.
 * @param {any} blob @param {Page} page @param {Panel[]} panels @param {number[]} index @param {boolean} bgr
 */
export function readout(blob, page, panels, index, bgr) {
  const item = (/** @type {string} */ label, /** @type {any} */ value) =>
    h("span", h("span.cv-muted", `${label} `), h("span.cv-mono", value), " ");
  const sum = index.length > 1 && index.length <= 6 ? `${offsetSum(index, blob.shape)} = ` : "";
  const at = page.positionOf(index);
  const { axis, stride, count } = page.colour;
  const values = panels
    .filter((panel) => panel.values)
    .map(({ name, values }) => {
      const label = panels.length > 1 ? name : "value";
      if (at === null) return item(label, "not in this sample: zoom in");
      const text = (/** @type {number} */ i) =>
        name === "difference" ? formatNumber(values[i]) : formatExact(values[i], blob.dtype);
      if (axis === null) return item(label, h("b", text(at)));
      const channels = [...(bgr ? "BGRA" : "RGBA").slice(0, count)].map((letter, c) =>
        item(letter, h(c === index[axis] ? "b" : "span", text(at + (c - index[axis]) * stride))),
      );
      return panels.length > 1 ? h("span", h("span.cv-muted", `${name} `), channels) : channels;
    });
  const offset = offsetOf(index, blob.shape);
  return [item("index", `[${index.join(", ")}]`), item("offset", `${sum}${offset}`), values];
}

/**
 * The flat buffer: the count within the capacity, the stretch that the page lies in, and the selected element.
 * @param {any} blob @param {Page | null} page @param {number[] | null} selected
 */
export function storage({ shape, count, capacity, itemsize, kind, block }, page, selected) {
  const percent = (/** @type {number} */ n) => `${(100 * n) / (capacity || 1)}%`;
  const part = (/** @type {string} */ name, /** @type {number} */ from, /** @type {number} */ length) =>
    h(`div.cvb-${name}`, { style: { left: percent(from), width: percent(length) } });
  const edge = (/** @type {(run: any) => number} */ pick) => offsetOf(page.runs.map(pick), shape);
  const [first, last] = page ? [edge((run) => run.start), edge((run) => run.stop - 1)] : [0, -1];
  const offset = selected && offsetOf(selected, shape);
  const strip = h(
    "div.cvb-strip",
    { "aria-hidden": true },
    part("used", 0, count),
    page && part("shown", first, last + 1 - first),
    capacity <= 200 && h("div.cvb-cells", { style: { "background-size": `${percent(1)} 100%` } }),
    selected && part("spot", offset, 1),
  );
  const more =
    !block && count
      ? ", not allocated"
      : page && last + 1 - first < count
        ? " · shaded: where this page lies"
        : "";
  const spare = capacity > count ? `, ${formatCount(capacity - count)} spare (hatched)` : "";
  const size =
    kind === "blob"
      ? `count ${formatCount(count)} of capacity ${formatCount(capacity)}`
      : plural(count, "value");
  return [
    h(
      "div.cvb-ticks",
      h(
        "span",
        h("span.cv-label", "storage "),
        `${size}${spare} · ${formatBytes(capacity * itemsize)}${more}`,
      ),
      selected &&
        h("span", `selected: element ${formatCount(offset)}, byte ${formatCount(offset * itemsize)}`),
    ),
    capacity > 0 && strip,
  ];
}
