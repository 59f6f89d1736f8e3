// Phrases that several parts of the player use.

import { h } from "../shared/dom.js";
import { formatBytes, plural } from "../shared/format.js";
import { PLACES } from "./steps.js";

/** The sides that a copy leaves and reaches. @param {string} way such as "h2d" */
export const endsOf = (way) => [way[0], way[2]].map((letter) => Number(letter === "d"));

/** "host → device". @param {string} way */
export const wayText = (way) =>
  endsOf(way)
    .map((side) => PLACES[side])
    .join(" → ");

/** "2 copies, 48 B". @param {import("./route.js").Traffic} traffic */
export const trafficText = ({ copies, bytes }) =>
  plural(copies, "copy", "copies") + (copies ? `, ${formatBytes(bytes)}` : "");

/** The badge that says whether a step copied. @param {{way: string, nbytes: number}} operation */
export const verdict = ({ way, nbytes }) =>
  way
    ? h(`span.cv-badge.cv-${PLACES[endsOf(way)[1]]}`, `copies ${formatBytes(nbytes)} ${wayText(way)}`)
    : h("span.cv-badge", "no copy");

/** Change an element's text only if it differs, which spares the browser a layout. @param {Element} element @param {string} text */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
