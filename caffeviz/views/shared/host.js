// Runs a view's `render` in its frame, either as a widget or in a saved page.

import { button, fill, h, onKeys } from "./dom.js";
import { projector } from "./projector.js";
import { unpack } from "./wire.js";

/**
 * @typedef {object} State The view's synced traits. In a saved page they are plain variables.
 * @property {(name: string) => any} get
 * @property {(name: string, value: any) => void} set
 * @property {(name: string, listener: (value: any) => void) => void} on called on a change from either side
 *
 * @typedef {(name: string, args?: Record<string, any>) => Promise<any>} Request
 * Calls the view's `answer_<name>(**args)` in the kernel. It rejects with an Error whose message is
 * written for the reader: catch it, and show it in a `.cv-note`.
 *
 * @typedef {object} Context
 * @property {HTMLElement} el an empty column to draw in; it may not be in the document yet. In Projector it
 *   has the height that the header leaves, and a `.cv-fill` in it, or in a `.cv-stack` in it, takes what is spare
 * @property {any} payload
 * @property {State} state
 * @property {Request} request
 * @property {boolean} live false in a saved page, where every request is refused
 * @property {(title: string, detail?: import("./dom.js").Child) => void} heading
 * @property {(...controls: import("./dom.js").Child[]) => void} tools puts the view's own switches in the header
 * @property {(sentence: string) => void} announce tells screen readers what is shown now
 * @property {(actions: Record<string, (event: KeyboardEvent) => unknown>) => void} keys as `onKeys`, for the view
 *
 * @typedef {(context: Context) => void | {update?: (payload: any) => void, dispose?: () => void}} Render
 * Without `update`, a new payload renders the view afresh.
 */

const NO_KERNEL = "This needs a running kernel, which a saved page lacks. Open the notebook to see more.";
const WAITING = "Waiting for the kernel. If it was restarted, run this cell again.";

/**
 * @param {Render} render
 * @param {any} payload
 * @param {State} state
 * @param {Request | null} ask
 * @param {HTMLElement[]} [extras] more buttons for the header
 */
function frame(render, payload, state, ask, extras = []) {
  const title = h("div.cv-heading");
  const caption = h("div.cv-sr", { role: "status" });
  const status = h("div.cv-note.cv-warn", { role: "alert", hidden: true });
  const tools = h("div.cv-tools");
  const header = h("div.cv-header", title, tools);
  let el = h("div");
  const root = h("div.cv-root", { tabindex: 0, role: "group" }, header, el, status, caption);
  const element = h("div", root);

  // A bare key must not cut or convert the notebook's cell, but saving and running it should still work.
  // JupyterLab looks for the attribute on the focused element itself.
  const guard = (/** @type {any} */ event) => {
    const isForNotebook = event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
    event.target.toggleAttribute("data-lm-suppress-shortcuts", !isForNotebook);
  };
  for (const type of ["focusin", "keydown"]) root.addEventListener(type, guard, { capture: true });

  const report = (message = "") => Object.assign(status, { textContent: message, hidden: !message });
  /** @type {Request} */
  const request = async (name, args = {}) => {
    if (!ask) throw new Error(NO_KERNEL);
    const slow = setTimeout(report, 1500, WAITING);
    return ask(name, args).finally(() => {
      clearTimeout(slow);
      report();
    });
  };

  /** @type {Record<string, (event: KeyboardEvent) => unknown>} */
  const actions = {};
  onKeys(root, actions);
  header.append(h("div.cv-tools", extras, projector(root, state)));
  /** @type {ReturnType<Render>} */
  let view;
  const start = (/** @type {any} */ data) => {
    const old = el;
    el = h("div.cv-stack");
    old.replaceWith(el);
    view = render({
      el,
      payload: data,
      state,
      request,
      live: Boolean(ask),
      heading(text, detail) {
        fill(title, h("span.cv-title", text), detail && h("span.cv-muted", detail));
        root.setAttribute("aria-label", text);
      },
      tools: (...controls) => fill(tools, controls),
      announce: (sentence) => fill(caption, sentence),
      keys: (more) => Object.assign(actions, more),
    });
  };
  start(payload);
  const dispose = () => view?.dispose?.();
  const update = (/** @type {any} */ data) => {
    if (view?.update) return view.update(data);
    dispose();
    start(data);
  };
  return { element, root, update, dispose };
}

/** The module that anywidget expects. @param {Render} render */
export const widget = (render) => ({
  /** @param {{model: any, el: HTMLElement}} _ */
  render({ model, el }) {
    /** @type {State} */
    const state = {
      get: (name) => model.get(name),
      set(name, value) {
        model.set(name, value);
        model.save_changes();
      },
      on: (name, listener) => model.on(`change:${name}`, () => listener(model.get(name))),
    };
    const waiting = new Map();
    model.on("msg:custom", (/** @type {any} */ message, /** @type {DataView[]} */ buffers) => {
      if (message.kind === "reply") waiting.get(message.id)?.(unpack(buffers[0]));
    });
    /** @type {Request} */
    const ask = async (name, args) => {
      const id = Math.random().toString(36);
      const reply = await new Promise((resolve) => {
        waiting.set(id, resolve);
        model.send({ kind: "request", id, name, args });
      });
      waiting.delete(id);
      if ("error" in reply) throw new Error(reply.error);
      return reply.value;
    };
    const view = frame(render, unpack(model.get("_payload")), state, ask);
    state.on("_payload", (packed) => view.update(unpack(packed)));
    el.append(view.element);
    return view.dispose;
  },
});

/** Start a saved page. @param {Render} render @param {string} data packed, deflated and in base64 */
export async function page(render, data) {
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const saved = unpack(await new Response(inflated).arrayBuffer());
  const changes = new EventTarget();
  /** @type {State} */
  const state = {
    get: (name) => saved.state[name],
    set(name, value) {
      if (JSON.stringify(value) === JSON.stringify(saved.state[name])) return;
      saved.state[name] = value;
      changes.dispatchEvent(new Event(name));
    },
    on: (name, listener) => changes.addEventListener(name, () => listener(saved.state[name])),
  };
  const { dataset } = document.documentElement;
  const theme = button("Light / dark", () => {
    const now = dataset.cvTheme;
    const dark = now ? now === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.cvTheme = dark ? "light" : "dark";
  });
  followAddress(state);
  addEventListener("hashchange", () => followAddress(state));
  const { element, root } = frame(render, saved.payload, state, null, [theme]);
  document.body.append(element);
  if (window === parent) root.focus({ preventScroll: true });
  else onKeys(document.body, { PageUp: (e) => turnSlide(e, "prev"), PageDown: (e) => turnSlide(e, "next") });
}

/** Obey `#projector`, `#step=5` or `#projector&step=5`. The view keeps the step in range. @param {State} state */
function followAddress(state) {
  const asked = new URLSearchParams(location.hash.slice(1).replaceAll("#", "&"));
  if (asked.has("projector")) state.set("projector", true);
  if (/^\d+$/.test(asked.get("step") ?? "")) state.set("step", Number(asked.get("step")));
}

/**
 * Hand a key that the view has no use for, and the focus, to the slide deck around this page.
 * @param {KeyboardEvent} event @param {"prev" | "next"} method of reveal.js, which also listens across origins
 */
function turnSlide({ key, code, keyCode }, method) {
  parent.focus();
  const press = new KeyboardEvent("keydown", { key, code, keyCode, bubbles: true });
  if (frameElement) frameElement.ownerDocument.body.dispatchEvent(press);
  else parent.postMessage(JSON.stringify({ method, args: [] }), "*");
}
