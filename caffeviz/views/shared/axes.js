// Scales and axes for charts, in SVG whose unit is the CSS pixel.

import { svg } from "./dom.js";
import { formatNumber } from "./format.js";

/**
 * @typedef {object} Scale
 * @property {number} low
 * @property {number} high
 * @property {(value: number) => number} share where a value lies, from 0 at `low` to 1 at `high`
 * @property {(share: number) => number} value the inverse
 * @property {(most: number) => number[]} ticks about so many round values, or fewer
 *
 * @typedef {{scale: Scale, format?: (value: number) => string, title?: string, labels?: boolean}} Axis
 * @typedef {{width: number, height: number, em: number}} Size
 */

/** @param {number} low @param {number} high @param {number} [least] between two ticks @returns {Scale} */
export const linear = (low, high, least = 0) => ({
  low,
  high,
  share: (value) => (value - low) / (high - low),
  value: (share) => low + share * (high - low),
  ticks(most) {
    const rough = Math.max(least, (high - low) / most);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
    const first = Math.ceil(low / step - 1e-9);
    return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
  },
});

/**
 * Ticks are powers of the base, or round values where fewer than two of those are in range.
 * @param {number} low @param {number} high @returns {Scale}
 */
export function logarithmic(low, high, base = 10) {
  const log = (/** @type {number} */ value) => Math.log(value) / Math.log(base);
  const powers = linear(log(low), log(high), 1);
  return {
    low,
    high,
    share: (value) => powers.share(log(value)),
    value: (share) => base ** powers.value(share),
    ticks(most) {
      const all = powers.ticks(1000).map((power) => base ** power);
      const every = Math.ceil(all.length / (most + 1));
      return all.length > 1 ? all.filter((_, i) => i % every === 0) : linear(low, high).ticks(most);
    },
  };
}

/** An element's room, with a guess while it is not on screen. @param {HTMLElement} element @returns {Size} */
export function sizeOf(element) {
  const em = Number.parseFloat(getComputedStyle(element).fontSize) || 13;
  return { width: element.clientWidth || 60 * em, height: element.clientHeight || 20 * em, em };
}

/**
 * A chart's grid, axes and labels. Append its marks to `element`, placed by `x` and `y`.
 * @param {string} name for screen readers
 * @param {Size} size
 * @param {Axis} across
 * @param {Axis | null} up null for rows that the caller labels
 * @param {number} [margin] on the left, in em
 */
export function axes(name, { width, height, em }, across, up, margin = 4.2) {
  const { labels = true } = across;
  const [left, right, top] = [margin * em, width - 1.5 * em, (up?.title ? 1.7 : 0.5) * em];
  const bottom = height - (!labels ? 0.5 : across.title ? 2.8 : 1.5) * em;
  const x = (/** @type {number} */ value) => left + (right - left) * across.scale.share(value);
  const y = (/** @type {number} */ value) => bottom - (bottom - top) * up.scale.share(value);
  /** @type {(axis: Axis, value: number) => string} */
  const label = ({ format = formatNumber }, value) => format(value);
  /** @type {(words: string, x: number, y: number, anchor: string) => SVGElement} */
  const text = (words, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, words);

  const longest = Math.max(...across.scale.ticks(8).map((tick) => label(across, tick).length), 3);
  const columns = across.scale.ticks(Math.max(2, (right - left) / ((2.2 + 0.55 * longest) * em)));
  const rows = up?.scale.ticks(Math.max(2, (bottom - top) / (2 * em))) ?? [];
  const grid = [
    ...columns.map((tick) => `M${x(tick)} ${top}V${bottom}`),
    ...rows.map((tick) => `M${left} ${y(tick)}H${right}`),
  ];
  const element = svg(
    "svg.cv-chart",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name },
    svg("path.cv-grid", { d: grid.join("") }),
    svg("path.cv-axis", { d: `M${left} ${top}V${bottom}H${right}` }),
    labels && columns.map((tick) => text(label(across, tick), x(tick), bottom + 1.2 * em, "middle")),
    labels && across.title && text(across.title, (left + right) / 2, height - 0.35 * em, "middle"),
    rows.map((tick) => text(label(up, tick), left - 0.45 * em, y(tick) + 0.3 * em, "end")),
    up?.title && text(up.title, 0, 0.9 * em, "start"),
  );
  /** The value on the x axis under the pointer. @param {MouseEvent} event */
  const valueAt = ({ clientX }) => {
    const box = element.getBoundingClientRect();
    return across.scale.value((((clientX - box.left) * width) / box.width - left) / (right - left));
  };
  return { element, x, y, valueAt, left, right, top, bottom };
}
