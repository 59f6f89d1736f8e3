// The theme's colours for canvases. HTML and SVG should use var(--cv-…) directly.

import { h } from "./dom.js";

/**
 * Red, green and blue of a token such as "host", in the theme that the element has now.
 * @param {Element} element one that is in the document
 * @param {string} token
 * @returns {number[]}
 */
export function rgb(element, token) {
  const probe = element.appendChild(h("span", { hidden: true, style: { color: `var(--cv-${token})` } }));
  const channels = getComputedStyle(probe).color.match(/[\d.]+/g) ?? [128, 128, 128];
  probe.remove();
  return channels.slice(0, 3).map(Number);
}

/** A token as a canvas fill style. @param {Element} element @param {string} token */
export const colour = (element, token) => `rgb(${rgb(element, token)})`;

/**
 * The zero-centred colour map of the present theme.
 * @param {Element} element
 * @returns {(t: number) => number[]} red, green and blue for a value from -1 to 1 (clipped)
 */
export function diverging(element) {
  const stops = Array.from({ length: 7 }, (_, i) => rgb(element, `map-${i}`));
  const table = Array.from({ length: 255 }, (_, step) => {
    const at = (step / 254) * 6;
    const low = Math.min(5, Math.floor(at));
    return stops[low].map((channel, i) => Math.round(channel + (stops[low + 1][i] - channel) * (at - low)));
  });
  return (t) => table[Math.round(127 + 127 * Math.max(-1, Math.min(1, t || 0)))];
}

/** Black or white, whichever reads better on a colour. @param {ArrayLike<number>} on */
export const inkOn = (on) => (0.299 * on[0] + 0.587 * on[1] + 0.114 * on[2] > 140 ? "#000" : "#fff");

/**
 * Call `redraw` once the element is on screen, and again when its width, type size or theme changes.
 * A `.cv-fill` is also redrawn when its height changes.
 * @param {HTMLElement} element gains one invisible child, which must be left in it
 * @param {() => void} redraw
 */
export function onAppearance(element, redraw) {
  const sensor = h("div.cv-sensor");
  element.append(sensor);
  const observer = new ResizeObserver(() => sensor.offsetWidth && requestAnimationFrame(() => redraw()));
  observer.observe(sensor);
  if (element.matches(".cv-fill")) observer.observe(element);
}
