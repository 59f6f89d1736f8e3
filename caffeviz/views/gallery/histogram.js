// The class histogram, whose bars are the label filter.

import { h } from "../shared/dom.js";
import { formatCount, plural } from "../shared/format.js";

const MOST_NAMED = 16;

/** What the bars stand for. @param {any} census */
export function describeCensus({ total, counted, distinct, bars }) {
  if (!counted) return "Labels are not counted yet";
  const among =
    counted < total
      ? `the first ${formatCount(counted)} of ${formatCount(total)}`
      : `all ${formatCount(total)}`;
  const labels =
    bars.length < distinct
      ? `The ${formatCount(bars.length)} commonest of ${plural(distinct, "label")}`
      : "Labels";
  return `${labels} in ${among} records`;
}

/** @param {any} census @param {number | null} chosen @param {(label: number | null) => void} choose */
export function histogram({ bars }, chosen, choose) {
  const counts = bars.map((/** @type {any[]} */ bar) => bar[2]);
  const [most, isNamed] = [Math.max(...counts), bars.length <= MOST_NAMED];
  const bar = (/** @type {[number, string, number]} */ [label, name, count]) =>
    h(
      "button.cvg-bar",
      {
        type: "button",
        tabindex: isNamed ? 0 : -1,
        title: `${name}: ${plural(count, "record")}`,
        "data-label": label,
        "aria-label": `${name}: ${plural(count, "record")}`,
        "aria-pressed": String(label === chosen),
        onclick: () => choose(label === chosen ? null : label),
      },
      h("span.cvg-fill", { style: { width: `${(100 * count) / most}%` } }),
      isNamed && [h("span.cvg-caption", name), h("span.cvg-count", formatCount(count))],
    );
  const range = `${formatCount(Math.min(...counts))} to ${plural(most, "record")} a label`;
  if (isNamed) return h("div.cvg-bars.cvg-named", bars.map(bar));
  const tick = (/** @type {string} */ name) => h("span.cvg-caption.cv-muted", name);
  return [
    tick(bars[0][1]),
    h("div.cvg-bars", bars.map(bar)),
    tick(bars.at(-1)[1]),
    h("span.cv-label", range),
  ];
}
