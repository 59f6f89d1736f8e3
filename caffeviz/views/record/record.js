// One record in three steps: what is stored, the Datum's fields, and the planes.

import { mountBlob } from "../blob/viewer.js";
import { fill, h } from "../shared/dom.js";
import { formatCount, formatShape, plural } from "../shared/format.js";

/** An image element for a PNG or JPEG file. @param {Uint8Array} bytes @param {string} alt */
export function picture(bytes, alt) {
  const isExact = bytes[0] === 0x89;
  const text = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  const src = `data:image/${isExact ? "png" : "jpeg"};base64,${btoa(text)}`;
  return h(isExact ? "img.cvr-image.cvr-exact" : "img.cvr-image", { src, alt });
}

/** @param {number} number @param {string} title @param {...any} children */
const step = (number, title, ...children) =>
  h("section.cv-stack.cvr-step", h("div.cvr-title", h("span.cvr-number", number), title), children);

/** @param {any} record */
function stored({ key, size, label, image, notes, about, dump }) {
  const facts = [
    key !== null && ["key", h("span.cv-mono", key)],
    ["value", plural(size, "byte")],
    !dump && ["label", label],
  ];
  return h(
    "div.cvr-stored",
    image && picture(image, about),
    h(
      "div",
      facts.map((fact) => fact && h("div.cvr-fact", h("span.cv-label", fact[0]), " ", fact[1])),
      notes?.length > 0 && h("div.cv-muted", `Picture: ${notes.join("; ")}.`),
    ),
  );
}

/** @param {any[]} fields */
function fieldTable(fields) {
  const row = (/** @type {any} */ { name, value, size, head, hex }) =>
    h(
      "tr",
      h("td.cv-mono", name),
      h("td", value),
      h("td.cv-mono", h("b.cvr-tag", head), " ", hex),
      h("td.cv-number", formatCount(size)),
    );
  const titles = [h("th", "field"), h("th", "value"), h("th", h("span.cvr-tag", "tag"), " and bytes")];
  return h("table.cv-table", h("tr", titles, h("th.cv-number", "size")), fields.map(row));
}

/**
 * Fill an element with a `RecordSource.payload()`.
 * @param {HTMLElement} element @param {any} record @param {import("../blob/viewer.js").Fetch} fetch
 * @param {import("../shared/dom.js").Child} [title]
 * @returns the viewer of the planes, if there are any
 */
export function mountRecord(element, record, fetch, title) {
  const { dump, planes } = record;
  const viewer = h("div.cv-stack");
  const second = dump
    ? step(
        2,
        `The first ${plural(dump.count, "byte")}`,
        h("div.cv-mono.cvr-dump", dump.hex),
        h("div.cv-mono.cvr-dump.cv-muted", dump.text),
      )
    : step(2, "The Datum's fields", fieldTable(record.fields));
  const facts = h(
    "div.cv-stack.cvr-facts",
    title,
    step(1, "What is stored", stored(record)),
    second,
    record.remarks.map((/** @type {string} */ remark) => h("div.cv-muted", remark)),
  );
  const third = planes
    ? step(
        3,
        `The planes, C × H × W = ${formatShape(planes.shape)}`,
        h("div.cv-hint", record.explanation),
        viewer,
      )
    : step(3, "The planes", h("div.cv-note.cv-warn", `No planes: ${record.problem}.`));
  fill(element, h("div.cvr-record", facts, third));
  return planes && mountBlob(viewer, planes, fetch, { title: false, settings: record.settings });
}
