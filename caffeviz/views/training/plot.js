// One panel of curves over iterations.

import { axes, linear, logarithmic } from "../shared/axes.js";
import { h, svg } from "../shared/dom.js";
import { formatCount, formatNumber } from "../shared/format.js";

/** @param {number} value @param {string} unit */
const valueText = (value, unit) =>
  unit === "%" && Number.isFinite(value) ? `${formatNumber(100 * value, 3)}%` : formatNumber(value, 3);

/** A scale that holds all of a panel's finite values. @param {any} panel @param {boolean} isLog */
function scaleOf({ series, unit }, isLog) {
  const all = series.flatMap((/** @type {any} */ { y, low = [], high = [] }) => [...y, ...low, ...high]);
  const values = all.filter((/** @type {number} */ v) => Math.abs(v) < 1e300 && (!isLog || v > 1e-300));
  if (!values.length || unit === "%") return linear(0, 1);
  if (isLog) return logarithmic(Math.min(...values) / 1.12, Math.max(...values) * 1.12);
  const [low, high] = [Math.min(...values, 0), Math.max(...values)];
  return linear(low, high > low ? high + (high - low) * 0.05 : low + (Math.abs(low) || 1));
}

/** The index of the point that is nearest to an iteration. @param {ArrayLike<number>} x @param {number} at */
export function nearest(x, at) {
  let best = 0;
  for (let i = 1; i < x.length; i++) if (Math.abs(x[i] - at) <= Math.abs(x[best] - at)) best = i;
  return best;
}

/** @param {any} curve */
const ink = (curve) => ({ color: `var(--cv-series-${curve.colour})` });

/**
 * @param {any} panel @param {import("../shared/axes.js").Size} size
 * @param {{span: number[], isLog: boolean, isLast: boolean}} options
 * @returns {{element: SVGElement, point: (at: number | null) => void, valueAt: (event: MouseEvent) => number}}
 */
export function plot(panel, size, { span, isLog, isLast }) {
  const format = (/** @type {number} */ tick) => formatCount(Math.round(tick));
  const { element, x, y, valueAt, top, bottom } = axes(
    panel.title,
    size,
    { scale: linear(span[0], span[1], 1), format, title: "iteration", labels: isLast },
    { scale: scaleOf(panel, isLog), format: (value) => valueText(value, panel.unit) },
  );
  const places = (/** @type {any} */ xs, /** @type {any} */ ys) =>
    Array.from(xs, (at, i) =>
      Number.isFinite(y(ys[i])) ? `${x(at).toFixed(1)} ${y(ys[i]).toFixed(1)}` : null,
    );

  const curve = (/** @type {any} */ each) => {
    const points = places(each.x, each.y);
    const line = points.map((point, i) => (point ? `${points[i - 1] ? "L" : "M"}${point}` : "")).join("");
    const band = each.low
      ? [...places(each.x, each.high), ...places(each.x, each.low).reverse()].filter(Boolean)
      : [];
    const dots = (each.marked && points.length <= 60) || points.length === 1 ? points.filter(Boolean) : [];
    return svg(
      "g",
      { style: ink(each), "data-series": each.name },
      band.length > 0 && svg("path.cvt-band", { d: `M${band.join("L")}z` }),
      svg(each.marked ? "path.cvt-line.cvt-dashed" : "path.cvt-line", { d: line }),
      svg("path.cvt-dots", { d: dots.map((point) => `M${point}h0`).join("") }),
    );
  };
  const cursor = svg("path.cvt-cursor");
  element.append(...panel.series.map(curve), cursor);
  const point = (/** @type {number | null} */ at) =>
    cursor.setAttribute("d", at === null ? "" : `M${x(at)} ${top}V${bottom}`);
  return { element, point, valueAt };
}

/** A curve's key and its value near an iteration. @param {any} curve @param {string} unit @param {number} at */
export function reading(curve, unit, at) {
  const i = nearest(curve.x, at);
  const count = curve.counts?.[i] ?? 1;
  const where = `${count > 1 ? `, mean of ${formatCount(count)} up to` : " at"} ${formatCount(curve.x[i] ?? 0)}`;
  return h(
    "span.cvt-reading",
    h(curve.marked ? "span.cvt-key.cvt-dashed" : "span.cvt-key", { style: ink(curve) }),
    curve.name,
    curve.x.length > 0 && [" ", h("b.cv-value", valueText(curve.y[i], unit)), where],
  );
}
