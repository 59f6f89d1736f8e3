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

/** @param {Element} element one that is in the document @returns {"light" | "dark"} */
export const themeOf = (element) =>
  Number(getComputedStyle(element).getPropertyValue("--cv-dark")) ? "dark" : "light";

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
