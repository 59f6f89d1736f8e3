// Where the time went: the longest waits by line, and a net's layers. A row lights its items in the chart.

import { h } from "../shared/dom.js";
import { formatSeconds, plural } from "../shared/format.js";

/** @typedef {import("./items.js").Items} Items */
/** @typedef {(choice: import("./panel.js").Choice) => void} Pick */

/** @param {string[]} headings the first is of the names, the others of numbers @param {HTMLElement[]} rows */
function table(headings, rows) {
  const head = headings.map((heading, column) => h(column ? "th.cv-number" : "th", heading));
  return h("div.tl-table", h("table.cv-table", h("thead", h("tr", head)), h("tbody", rows)));
}

/** @param {import("../shared/dom.js").Child} name @param {string[]} numbers @param {() => void} onclick */
function row(name, numbers, onclick) {
  const cells = numbers.map((number) => h("td.cv-number", number));
  return h("tr", { onclick }, h("td", h("button.tl-name", { type: "button" }, name)), cells);
}

/** @param {Items} timeline @param {number} which @param {string} title @param {Pick} pick */
export function waitsTable(timeline, which, title, pick) {
  const rows = timeline.data.waits.map((/** @type {any} */ { where, cause, seconds, items }) => {
    const sentence =
      items.length > 1
        ? `${cause}() holds the host ${plural(items.length, "time")} here, for ${formatSeconds(seconds)} in all.`
        : undefined;
    const name = [cause, where && [h("span.cv-muted", " at "), h("span.cv-mono", where)]];
    const numbers = [items.length.toLocaleString("en-US"), formatSeconds(seconds)];
    return row(name, numbers, () => pick({ which, items: [...items], sentence }));
  });
  const none = h("tr", h("td.cv-muted", { colspan: 3 }, "The host never waits."));
  return table(
    [title ? `${title}: longest waits` : "Longest waits", "count", "time"],
    rows.length ? rows : [none],
  );
}

/** @param {Items} timeline @param {number} which @param {string} title @param {Pick} pick */
export function layersTable(timeline, which, title, pick) {
  const time = (/** @type {number} */ seconds) => (seconds ? formatSeconds(seconds) : "–");
  const rows = timeline.data.layers.map((/** @type {any} */ { layer, host, device }) => {
    const [onHost, onDevice] = [host, device].map((seconds) =>
      seconds ? formatSeconds(seconds) : "no time",
    );
    const sentence = `In all, ${layer} takes ${onHost} on the host and ${onDevice} on the device.`;
    const items = () => timeline.where((item) => timeline.kind(item).layer === layer);
    return row(layer, [time(host), time(device)], () => pick({ which, items: items(), sentence }));
  });
  return table([title ? `${title}: layers` : "Layers", "host", "device"], rows);
}
