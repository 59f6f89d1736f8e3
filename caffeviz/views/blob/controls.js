// The blob viewer's switches and sliders, and the words that say how much is on screen.

import { button, h, segmented, slider, toggle } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";

/** @typedef {import("./navigation.js").Navigation} Navigation */

/** The buttons that choose what is drawn. @param {any} blob @param {any} settings @param {(name: string, value: any) => void} set */
export function switches(blob, settings, set) {
  /** @type {(name: string, label: string, choices: any[]) => any} */
  const choose = (name, label, choices) =>
    choices.length > 1 && segmented(label, choices, settings[name], (value) => set(name, value));
  const { sides } = blob.fields[settings.field];
  const side = (/** @type {string} */ name) => {
    const { state, adopted, pinned } = sides[name];
    return [
      name,
      [
        h(`span.cvb-chip.cv-${name}.cv-${state}`),
        `${name}: ${state}`,
        adopted && ", adopted",
        pinned && ", pinned",
      ],
    ];
  };
  const layout = blob.layouts[settings.arrange];
  const isBank = layout.names.includes("input");
  const layouts = [
    ["image", "Image"],
    ["channels", "Channels"],
    ["images", isBank ? "Colour filters" : "All images"],
    ["filters", isBank ? "Filter bank" : "All items"],
  ].filter(([name]) => name in blob.layouts);
  const scales = [
    ["shared", "Shared scale"],
    layout.tiles.length > 0 && ["channel", "Per channel"],
    ["clipped", "Clip 1%"],
  ];
  const orders = [
    [true, "BGR"],
    [false, "RGB"],
  ];
  return {
    source: [
      choose("field", "Data or diff", Object.keys(blob.fields)),
      sides.host &&
        sides.device &&
        choose("side", "Side", [side("host"), side("device"), ["both", "Compare"]]),
    ],
    layouts: choose("arrange", "Layout", layouts),
    colours: [
      choose("scale", "Colour scale", scales.filter(Boolean)),
      layout.colour === null
        ? toggle("Grey", settings.grey, (on) => set("grey", on))
        : choose("bgr", "Channel order", orders),
    ],
  };
}

/**
 * A slider for each axis that has more pages. `show` makes them follow the cursor.
 * @param {Navigation} navigation @param {(axis: number, i: number) => void} go
 */
export function pagers(navigation, go) {
  const spans = navigation.spans[navigation.zoom];
  const controls = navigation.pagedAxes.map((axis) => {
    const [span, size, name] = [spans[axis], navigation.shape[axis], navigation.layout.names[axis]];
    const format = (/** @type {number} */ page) =>
      `${span > 1 ? `${page * span}–${Math.min(size, (page + 1) * span) - 1}` : `[${page}]`} of ${formatCount(size)}`;
    const control = slider(name, { max: Math.ceil(size / span) - 1, format }, (page) =>
      go(axis, page * span),
    );
    return { control, show: () => control.set(Math.floor(navigation.at[axis] / span)) };
  });
  return {
    elements: controls.map(({ control }) => control),
    show: () => controls.map(({ show }) => show()),
  };
}

/** @param {Navigation} navigation @param {(by: number) => void} zoom */
export function zoomButtons({ spans, zoom: now }, zoom) {
  if (spans.length === 1) return null;
  /** @type {(text: string, label: string, by: number, atEnd: boolean) => HTMLElement} */
  const one = (text, label, by, atEnd) =>
    button(text, () => zoom(by), { "aria-label": label, "aria-disabled": atEnd });
  const both = [one("−", "Zoom out", -1, now === 0), one("+", "Zoom in", 1, now === spans.length - 1)];
  return h("span.cv-field", "zoom", h("span.cv-segmented", both));
}

/** What is left out, such as "64 of 96 channels". @param {Navigation} navigation @param {import("./page.js").Page} page */
export function truncation({ shape, layout }, page) {
  const parts = [];
  for (const { axis, start, stop, step } of [page.outer, page.inner, page.y, page.x]) {
    if (axis === null) continue;
    const plane = { [layout.x]: layout.y === null ? "value" : "column", [layout.y]: "row" }[axis];
    const name = plane ?? layout.names[axis].replace(/axis .*/, "tile");
    const which = stop - start > 1 ? `${start}–${stop - 1}` : start;
    if (stop - start < shape[axis]) {
      parts.push(`${formatCount(stop - start)} of ${formatCount(shape[axis])} ${name}s (${which})`);
    }
    if (step > 1) parts.push(`1 ${name} in ${formatCount(step)}`);
  }
  const hint = page.isSampled ? " Zoom in for every value." : "";
  return parts.length ? `Showing ${parts.join(", ")}.${hint}` : "";
}

/**
 * What a reader should know about the two sides' values.
 * @param {any} blob @param {any} settings @param {(offset: number) => void} go to an element
 */
export function sideNote(blob, { field, side }, go) {
  const { sides, difference } = blob.fields[field];
  const { host, device } = sides;
  if (!host || !device || host.buffer === null || device.buffer === null) return null;
  const count = difference && `${formatCount(difference.count)} of ${formatCount(blob.count)} differ. `;
  const first = difference && button("Go to the first", () => go(difference.first), { class: "cvb-link" });
  if (difference && host.state === device.state)
    return [
      "Both sides count as current, yet ",
      count,
      "A push has not landed, or an old array was written. ",
      first,
    ];
  if (side === "both") return difference ? [count, first] : "The two sides are identical.";
  if (sides[side].state !== "stale") return null;
  const same = difference ? "" : ", though its values are the same";
  return `The ${side}'s copy is stale${same}: the next access there will copy over it.`;
}
