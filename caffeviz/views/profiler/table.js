// The sortable table, and the sentence about its selected row.

import { button, fill, h } from "../shared/dom.js";
import { formatBytes, formatFlops, formatSeconds } from "../shared/format.js";
import { figure, percent, ridge, sizeText, tone } from "./rows.js";

/** @typedef {import("./rows.js").Row} Row */
/** @typedef {{name: string, key: (row: Row) => any, show: (row: Row) => any, number?: boolean, traced?: boolean}} Column */

/** @param {Row} row */
const spread = (row) => (row.high - row.low) / 2 / row.total;

/** @type {(name: string, key: (row: Row) => number, format: (value: number) => string) => Column} */
const numeric = (name, key, format) => ({ name, key, show: (row) => format(key(row)), number: true });

/** @type {Column[]} */
const COLUMNS = [
  {
    name: "Called from",
    key: (row) => row.shape.place,
    show: (row) => h("div.cv-pf-from", row.shape.place),
    traced: true,
  },
  { name: "M × N × K", key: (row) => row.shape.flops, show: (row) => sizeText(row.shape) },
  { name: "Op", key: (row) => row.shape.transposes, show: (row) => row.shape.transposes, traced: true },
  {
    name: "Side",
    key: (row) => row.series.label,
    show: ({ series }) => [
      h(`b.cv-pf-side.${tone(series.side)}`, series.label),
      " ",
      h("span.cv-muted", series.source),
    ],
  },
  numeric("Time", (row) => row.total, formatSeconds),
  {
    ...numeric("±", spread, percent),
    show: (row) => (row.series.source === "measured" ? percent(spread(row)) : ""),
  },
  numeric("GFLOP/s", (row) => row.shape.flops / row.total / 1e9, figure),
  numeric("FLOP/B", (row) => row.shape.intensity, figure),
  numeric("Of roof", (row) => (row.share * row.compute) / row.total, percent),
];

/** @param {boolean} traced whether rows come from a trace @param {() => void} onsort */
export function sortableTable(traced, onsort) {
  const columns = COLUMNS.filter((column) => traced || !column.traced);
  /** @type {Column | null} */
  let sorted = null;
  let sign = 1;
  const cell = (/** @type {string} */ tag, /** @type {Column} */ column, /** @type {any[]} */ ...rest) =>
    h(column.number ? `${tag}.cv-number` : tag, ...rest);
  const heads = columns.map((column) => {
    const sort = () => {
      sign = sorted === column ? -sign : column.number ? -1 : 1;
      sorted = column;
      for (const head of heads) head.removeAttribute("aria-sort");
      own.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      onsort();
    };
    const own = cell(
      "th",
      column,
      { scope: "col" },
      button(column.name, sort, column.name === "±" ? { "aria-label": "Spread" } : {}),
    );
    return own;
  });
  const body = h("tbody");
  const words = new Intl.Collator("en", { numeric: true });
  return {
    element: h("table.cv-table.cv-pf-table", h("thead", h("tr", heads)), body),
    /** Show the rows, and give them in the order shown. @param {Row[]} rows */
    show(rows) {
      const ordered = rows.toSorted((first, second) => {
        const [a, b] = [first, second].map((row) => sorted?.key(row) ?? 0);
        return sign * (typeof a === "string" ? words.compare(a, b) : a - b);
      });
      const cells = (/** @type {Row} */ row) => columns.map((column) => cell("td", column, column.show(row)));
      fill(
        body,
        ordered.map((row) => h("tr", { "data-row": row.index }, cells(row))),
      );
      return ordered;
    },
  };
}

/** @param {Row} row */
export function nameOf({ shape, series }) {
  const extras = [shape.transposes, shape.dtype].filter((word) => !series.label.includes(word));
  const name = [sizeText(shape), ...extras, series.label].join(", ");
  return `${shape.place ? `${shape.place}: ` : ""}${name} (${series.source}).`;
}

/** What a call costs, at the speed that the table and the chart of speeds show. @param {Row} row @param {boolean} resident */
export function costText({ shape, series, total, upload, compute, download }, resident) {
  const cost = `${formatFlops(shape.flops)} in ${formatSeconds(total)}, at ${figure(shape.flops / total / 1e9)} GFLOP/s`;
  if (series.side === "cpu") return ` It does ${cost}.`;
  if (resident) return ` With no copies it does ${cost}.`;
  return (
    ` With its copies it does ${cost}: ${formatSeconds(upload)} to upload ${formatBytes(shape.input)}, ` +
    `${formatSeconds(compute)} to compute and ${formatSeconds(download)} to download ${formatBytes(shape.output)}.`
  );
}

/** Which ceiling is over a row, at the speed that the roofline shows. @param {Row} row */
export function roofText(row) {
  const { shape, roof } = row;
  const brief = row.method === "gemm" && row.share < 0.2 && row.compute < 50e-6;
  const limit =
    shape.intensity < ridge(roof)
      ? `below the ridge at ${figure(ridge(roof))}, so its roof is memory bandwidth`
      : `above the ridge at ${figure(ridge(roof))}, so its roof is arithmetic`;
  const reached =
    row.share > 1.005
      ? "above that roof, which is main memory's: these operands stay in a cache"
      : `${percent(row.share)} of that roof${brief ? ": a call this short is mostly the cost of making it" : ""}`;
  return (
    ` It does ${formatFlops(shape.flops)} on ${formatBytes(shape.nbytes)}, or ${figure(shape.intensity)} a byte: ` +
    `${limit}. It computes at ${figure(row.speed / 1e9)} GFLOP/s, ${reached}.`
  );
}
