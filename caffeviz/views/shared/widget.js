// Runs a view as a widget: in an output of its own, or in place of its picture (see notebook.py).

import { h } from "./dom.js";
import { frame } from "./host.js";
import { replacePictures } from "./pictures.js";
import { unpack } from "./wire.js";

/** @typedef {import("./host.js").Render} Render */

const UNANSWERED = { error: "This could not be loaded." }; // The frame says why, once for the whole view.

/** What is aborted once the kernel is gone. @param {any} model */
function lifeOf(model) {
  const life = new AbortController();
  const end = () => life.abort();
  const kernel = model.widget_manager?.kernel; // Only JupyterLab has one.
  kernel?.statusChanged?.connect(() => /restarting|terminating|dead/.test(kernel.status) && end());
  kernel?.disposed?.connect(end);
  return life;
}

/**
 * Add the style sheets that the page lacks. A second copy of a shared one would undo other views' rules.
 * @param {string} sheets
 */
function addStyles(sheets) {
  const present = new Set([...document.querySelectorAll("style.cv-sheet")].map((style) => style.textContent));
  for (const sheet of sheets.split("\f"))
    if (!present.has(sheet)) document.head.append(h("style.cv-sheet", sheet));
}

/** @param {Render} render @param {any} model @param {AbortController} life */
function connect(render, model, life) {
  addStyles(model.get("_sheets"));
  /** @type {[string, Function][]} */
  const listeners = [];
  const listen = (/** @type {string} */ event, /** @type {Function} */ listener) => {
    listeners.push([event, listener]);
    model.on(event, listener);
  };
  /** Send the settings that changed, and then a message. @param {object} [message] */
  function send(message) {
    try {
      if (life.signal.aborted) return;
      model.save_changes();
      if (message) model.send(message);
    } catch {
      life.abort();
    }
  }
  /** @type {import("./host.js").State} */
  const state = {
    get: (name) => model.get(name),
    set(name, value) {
      model.set(name, value);
      queueMicrotask(send); // So that the settings that one click changes arrive together.
    },
    on: (name, listener) => listen(`change:${name}`, () => listener(model.get(name))),
  };
  const waiting = new Map();
  listen("msg:custom", (/** @type {any} */ message, /** @type {DataView[]} */ buffers) => {
    if (message.kind === "reply") waiting.get(message.id)?.(unpack(buffers[0]));
  });
  /** @type {import("./host.js").Request} */
  const ask = async (name, args) => {
    const id = Math.random().toString(36);
    const reply = await new Promise((resolve) => {
      waiting.set(id, resolve);
      send({ kind: "request", id, name, args });
      if (life.signal.aborted) resolve(UNANSWERED);
    });
    waiting.delete(id);
    if ("error" in reply) throw new Error(reply.error);
    return reply.value;
  };

  const view = frame(render, unpack(model.get("_payload")), state, ask);
  state.on("_payload", (packed) => view.update(unpack(packed)));
  const lose = () => {
    for (const resolve of waiting.values()) resolve(UNANSWERED);
    view.disconnect();
  };
  life.signal.addEventListener("abort", lose);
  if (life.signal.aborted) lose();
  const dispose = () => {
    life.signal.removeEventListener("abort", lose);
    for (const [event, listener] of listeners) model.off(event, listener);
    view.element.remove();
    view.dispose();
  };
  return { element: view.element, dispose };
}

/** The module that anywidget expects. @param {Render} render */
export const widget = (render) => ({
  /** @param {{model: any}} _ */
  initialize({ model }) {
    const life = lifeOf(model);
    return replacePictures(model, () => connect(render, model, life));
  },
  /** @param {{model: any, el: HTMLElement}} _ */
  render({ model, el }) {
    const view = connect(render, model, lifeOf(model));
    el.append(view.element);
    return view.dispose;
  },
});
