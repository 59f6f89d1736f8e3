// A Datum as a view of its own.

import { h } from "../shared/dom.js";
import { mountRecord } from "./record.js";

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, request, heading, announce, keys }) {
  heading("Datum", payload.about);
  const box = h("div.cv-fill.cv-stack.cvr-alone");
  el.classList.add("cvr-frame");
  el.append(box);
  const viewer = mountRecord(box, payload, (args) => request("planes", args));
  if (viewer) keys(viewer.keys);
  announce(`A Datum: ${payload.about}; ${payload.label}.`);
}
