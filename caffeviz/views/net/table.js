// Layers and blobs in rows.

import { h } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { blobName, headBadge, STATISTICS, shapeText, statisticCells } from "./parts.js";

/**
 * @param {string[]} titles of the columns in front of the blob's
 * @param {{lead: any[], blob?: any, layer?: string, remark?: string, isContinued?: boolean}[]} rows
 * @param {(blob: any) => void} open
 */
export function blobTable(titles, rows, open) {
  const [hasStats, hasHeads] = ["stats", "heads"].map((part) => rows.some(({ blob }) => blob?.[part]));
  const number = (/** @type {any} */ text, tag = "td") => h(`${tag}.cv-number.cvn-extra`, text);
  const bytes = (/** @type {number | null} */ n) => number(n !== null && formatBytes(n));
  const cells = (
    /** @type {any} */ blob,
    /** @type {string | undefined} */ remark,
    /** @type {string | undefined} */ layer,
  ) => [
    h("td.cvn-names", blob && blobName(blob, open, layer)),
    !blob || remark
      ? h("td.cv-muted", { colspan: 7 }, remark)
      : [
          h("td", shapeText(blob.shape)),
          bytes(blob.bytes),
          hasHeads && Object.values(blob.heads).map((head) => h("td.cvn-extra", headBadge(head))),
          hasHeads && [bytes(blob.host), bytes(blob.device)],
          hasStats && statisticCells(blob.stats),
        ],
  ];
  const head = h(
    "tr",
    [...titles, "blob", "shape"].map((title) => h(title === "type" ? "th.cvn-extra" : "th", title)),
    number("size", "th"),
    hasHeads && [
      h("th.cvn-extra", "data"),
      h("th.cvn-extra", "diff"),
      number("on host", "th"),
      number("on device", "th"),
    ],
    hasStats && [STATISTICS.map((name) => number(name, "th")), h("th.cvn-extra", "histogram")],
  );
  const body = rows.map(({ lead, blob, layer, remark, isContinued }) =>
    h(
      isContinued ? "tr.cvn-continued" : "tr",
      lead.map((cell, i) => h(i ? "td.cvn-extra.cvn-type" : "td.cvn-names", cell)),
      cells(blob, remark, layer),
    ),
  );
  return h("div.cvn-rows", h("table.cv-table", h("thead", head), h("tbody", body)));
}

/** @param {any} chart @param {import("./graph.js").Actions} actions */
export function layerTable({ layers, blobs }, actions) {
  const rows = layers.flatMap((/** @type {any} */ layer) => {
    const isSplit = layer.type === "Split";
    const choose = { type: "button", "data-layer": layer.name, onclick: () => actions.choose(layer) };
    const lead = [
      h("button.cvn-link.cvn-layer-link", choose, layer.name),
      [`${layer.type} ${layer.hint} `, layer.problem !== "" && h("span.cv-badge.cv-warn", "cannot run")],
    ];
    const listed = isSplit ? layer.bottoms : [...layer.tops, ...layer.params];
    return (listed.length ? listed : [-1]).map((/** @type {number} */ index, /** @type {number} */ i) => ({
      lead: i ? ["", ""] : lead,
      blob: blobs[index],
      layer: layer.name,
      remark: layer.bottoms.includes(index) ? (isSplit ? "data shared" : "in place") : undefined,
      isContinued: i < listed.length - 1,
    }));
  });
  return blobTable(["layer", "type"], rows, actions.open);
}
