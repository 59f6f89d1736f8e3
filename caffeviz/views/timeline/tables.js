// The tables under the chart: the waits and the layers in sight, and what memory holds.

import { h } from "../shared/dom.js";
import { formatCount, formatSeconds, plural } from "../shared/format.js";

import { amount, total } from "./memory.js";
import { key } from "./panel.js";

/** @typedef {import("./items.js").Items} Items */
/** @typedef {ReturnType<typeof import("./panel.js").timelinePanel>} Panel */

const [LINES_LISTED, LAYERS_LISTED, BUFFERS_LISTED] = [20, 400, 30];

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

/** @param {string} title of the timeline, if there are two @param {string} words */
const titled = (title, words) => (title ? `${title}: ${words}` : words[0].toUpperCase() + words.slice(1));

const time = (/** @type {number} */ seconds) => (seconds ? formatSeconds(seconds) : "–");

/**
 * The items that share a key, each group in order of time. Items whose key is empty are left out.
 * @param {Items} timeline @param {(kind: import("./items.js").Kind) => string} keyOf
 */
function groups(timeline, keyOf) {
  const keys = timeline.data.kinds.map(keyOf);
  /** @type {Map<string, number[]>} */
  const found = new Map();
  for (const key of keys) if (key) found.set(key, []);
  for (let item = 0; found.size && item < timeline.start.length; item++)
    found.get(keys[timeline.data.kind[item]])?.push(item);
  return [...found.values()].map((items) => items.sort((a, b) => timeline.start[a] - timeline.start[b]));
}

/**
 * The seconds between two times in which at least one of the items goes on.
 * @param {Items} timeline @param {number[]} items in order of time @param {number} from @param {number} to
 */
function covered(timeline, items, from, to) {
  let [total, reached] = [0, from];
  for (const item of items) {
    total += timeline.within(item, reached, to);
    reached = Math.max(reached, timeline.end[item]);
  }
  return total;
}

// What is out of sight stays in a table, at its end, so that zooming does not change the table's height.

/** @param {Panel} panel @param {number} which @param {string} title */
export function waitsTable({ chart, pick }, which, title) {
  const [timeline, { from, to }] = [chart.timelines[which], chart.axis];
  const lines = groups(timeline, ({ style, name, where }) => (style === "wait" ? `${name}\n${where}` : ""))
    .map((all) => {
      const seen = all.filter((item) => timeline.end[item] >= from && timeline.start[item] <= to);
      return { all, seen, seconds: seen.reduce((sum, item) => sum + timeline.within(item, from, to), 0) };
    })
    .sort((a, b) => b.seconds - a.seconds);
  const rows = lines.slice(0, LINES_LISTED).map(({ all, seen, seconds }) => {
    const { name, where } = timeline.kind(all[0]);
    const sentence =
      seen.length > 1
        ? `${name}() holds the host ${plural(seen.length, "time")} here, for ${time(seconds)} in all.`
        : undefined;
    return row(
      [name, where && [h("span.cv-muted", " at "), h("span.cv-mono", where)]],
      [formatCount(seen.length), time(seconds)],
      () => pick({ which, items: seen.length ? seen : [all[0]], sentence }),
    );
  });
  const none = h("tr", h("td.cv-muted", { colspan: 3 }, "The host never waits."));
  const heading = titled(title, chart.times ? "longest waits in sight" : "longest waits");
  return table([heading, "count", "time"], rows.length ? rows : [none]);
}

/** @param {Panel} panel @param {number} which @param {string} title */
export function layersTable({ chart, pick }, which, title) {
  const [timeline, { from, to }] = [chart.timelines[which], chart.axis];
  const lane = (/** @type {number} */ item) => timeline.rows[timeline.rowOf[item]].lane;
  const layers = groups(timeline, ({ style, layer }) => (style === "wait" ? "" : layer))
    .map((items) => {
      const work = items.filter((item) => lane(item) !== "layers");
      const sides = [true, false].map((onHost) => work.filter((item) => (lane(item) === "host") === onHost));
      return { items, sides, seconds: sides.map((side) => covered(timeline, side, from, to)) };
    })
    .sort((a, b) => Math.max(...b.seconds) - Math.max(...a.seconds));

  /** Zoom to the layer's longest run, of those in sight if any is. @param {(typeof layers)[number]} entry */
  function visit({ items, sides }) {
    const seen = items.filter((item) => timeline.within(item, from, to));
    const length = (/** @type {number} */ item) => timeline.end[item] - timeline.start[item];
    const longest = (seen.length ? seen : items).reduce((a, b) => (length(b) > length(a) ? b : a));
    const [host, device] = sides
      .map((side) => covered(timeline, side, 0, chart.total))
      .map((seconds) => (seconds ? formatSeconds(seconds) : "no time"));
    const sentence = `In all, ${timeline.kind(longest).layer} takes ${host} on the host and ${device} on the device.`;
    chart.zoomTo({ which, items: [longest] });
    pick({ which, items: [longest, ...items], sentence });
  }
  const rows = layers
    .slice(0, LAYERS_LISTED)
    .map((entry) => row(timeline.kind(entry.items[0]).layer, entry.seconds.map(time), () => visit(entry)));
  return table([titled(title, chart.times ? "layers in sight" : "layers"), "host", "device"], rows);
}

/**
 * What is held at the moment that is pointed at or picked, or else at the fullest one in sight.
 * @param {Panel} panel @param {number} which @param {string} title
 */
export function memoryTable({ chart, described }, which, title) {
  const [{ memory }, choice] = [chart.timelines[which], described()];
  if (!memory) return h("div.tl-table");
  const chosen = choice?.which === which ? choice.moment : undefined;
  const moment = chosen ?? memory.fullest(chart.axis.from, chart.axis.to);
  const held = memory.held(moment);
  const rows = held.slice(0, BUFFERS_LISTED).map(({ kind, count }) => {
    const swatch = key({ fill: memory.data.colours[kind.band] });
    const name = h("td", { title: kind.where }, swatch, kind.name, " ", h("span.cv-muted", kind.place));
    return h("tr", name, h("td.cv-number", amount({ kind, count })));
  });
  if (held.length > rows.length) {
    rows.push(h("tr", h("td.cv-muted", "all others"), h("td.cv-number", total(held.slice(rows.length)))));
  }
  const time = memory.time[moment] ?? chart.axis.from;
  const when = moment === memory.data.peak.moment ? "the peak" : chart.moment(time);
  const element = table([titled(title, `held at ${when}`), total(held)], rows);
  element.classList.add("tl-held");
  return element;
}
