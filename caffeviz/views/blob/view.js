// The blob viewer as a view of its own, whose settings Python reads and writes.

import { button, h } from "../shared/dom.js";
import { describeBlob, mountBlob } from "./viewer.js";

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, state, request, live, heading, tools, keys }) {
  const names = Object.keys(payload.settings);
  const [body, failure] = [h("div.cv-stack"), h("div.cv-note.cv-warn", { role: "alert", hidden: true })];
  el.append(failure, body);
  const refresh = () =>
    request("refresh").catch(({ message }) =>
      Object.assign(failure, { textContent: message, hidden: false }),
    );
  /** @type {ReturnType<typeof mountBlob>} */
  let viewer;
  const update = (/** @type {any} */ blob) => {
    heading(blob.name, describeBlob(blob));
    tools(live && blob.kind !== "array" && button("Refresh", refresh, { title: "Look at it again" }));
    viewer = mountBlob(body, blob, (args) => request("page", args), {
      title: false,
      settings: Object.fromEntries(names.map((name) => [name, state.get(name)])),
      onchange: state.set,
    });
    keys(viewer.keys);
  };
  update(payload);
  for (const name of names) state.on(name, (value) => viewer.set(name, value));
  return { update };
}
