// The frame around a view, and what its `render` is given. widget.js and page.js start it.

import { fill, h, onKeys } from "./dom.js";
import { projector } from "./projector.js";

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
 * @typedef {(context: Context) => Rendered | void} Render
 * @typedef {{update?: (payload: any) => void, dispose?: () => void}} Rendered
 * Without `update`, a new payload renders the view afresh.
 */

const NO_KERNEL = "This needs a running kernel, which a saved page lacks. Open the notebook to see more.";
const WAITING = "Waiting for the kernel, which may be busy with a cell.";
const GONE = "The kernel has stopped or restarted. Run this cell again to bring the view back to life.";

/**
 * @param {Render} render
 * @param {any} payload
 * @param {State} state
 * @param {Request | null} ask
 * @param {HTMLElement[]} [extras] more buttons for the header
 */
export function frame(render, payload, state, ask, extras = []) {
  const title = h("div.cv-heading");
  const caption = h("div.cv-sr", { role: "status" });
  const status = h("div.cv-note.cv-warn", { role: "alert", hidden: true });
  const tools = h("div.cv-tools");
  const header = h("div.cv-header", title, tools);
  let el = h("div");
  const root = h("div.cv-root", { tabindex: 0, role: "group" }, header, status, el, caption);
  const element = h("div", root);

  // A bare key must not cut or convert the notebook's cell, but saving and running it should still work.
  // JupyterLab looks for the attribute on the focused element itself.
  const guard = (/** @type {any} */ event) => {
    const isForNotebook = event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
    event.target.toggleAttribute("data-lm-suppress-shortcuts", !isForNotebook);
  };
  for (const type of ["focusin", "keydown"]) root.addEventListener(type, guard, { capture: true });

  let lasting = "";
  const report = (message = lasting) => Object.assign(status, { textContent: message, hidden: !message });
  /** Say that the kernel is gone, and put out any `.cv-running` badge. */
  const disconnect = () => {
    lasting = GONE;
    report();
    for (const badge of root.querySelectorAll(".cv-running")) badge.remove();
  };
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
  // Space would use the clicked button or menu again. One that was reached by Tab keeps the focus, and Space with it.
  /** @type {Element | null} */
  let clicked = null;
  root.addEventListener("pointerdown", (/** @type {PointerEvent} */ { target }) => {
    clicked = /** @type {Element} */ (target).closest("button, select");
  });
  for (const [type, tag] of Object.entries({ click: "button", change: "select" }))
    root.addEventListener(type, () => {
      if (!clicked?.matches(`${tag}:focus`) || !(" " in actions)) return;
      /** @type {HTMLElement} */ (clicked.parentElement.closest("[tabindex]")).focus({ preventScroll: true });
      clicked = null;
    });
  header.append(h("div.cv-tools", extras, projector(root, state)));
  /** @type {Rendered} */
  let view;
  const start = (/** @type {any} */ data) => {
    const old = el;
    el = h("div.cv-stack");
    old.replaceWith(el);
    const rendered = render({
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
    view = rendered || {};
  };
  start(payload);
  const dispose = () => view.dispose?.();
  const update = (/** @type {any} */ data) => {
    if (view.update) return view.update(data);
    dispose();
    start(data);
  };
  return { element, root, update, dispose, disconnect };
}
