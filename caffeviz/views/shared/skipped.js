// The fields that a file held and stock Caffe lacks.

import { h } from "./dom.js";
import { plural } from "./format.js";

/** @param {string[]} skipped */
export const skippedList = (skipped) =>
  skipped.length > 0 &&
  h(
    "details.cv-note.cv-warn",
    { open: skipped.length === 1 },
    h("summary", `Skipped ${plural(skipped.length, "field")} that stock Caffe lacks`),
    h(
      "div.cv-mono",
      { style: { "max-height": "6em", overflow: "auto" } },
      skipped.map((line) => h("div", line)),
    ),
  );
