// Runs a view in a saved page.

import { button, onKeys } from "./dom.js";
import { frame } from "./host.js";
import { unpack } from "./wire.js";

/** Start a saved page. @param {import("./host.js").Render} render @param {string} data packed, deflated and in base64 */
export async function page(render, data) {
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const saved = unpack(await new Response(inflated).arrayBuffer());
  const changes = new EventTarget();
  /** @type {import("./host.js").State} */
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
  const { element, root } = frame(render, saved.payload, state, null, window === parent ? [theme] : []);
  document.body.append(element);
  if (window === parent) root.focus({ preventScroll: true });
  else onKeys(document.body, { PageUp: (e) => turnSlide(e, "prev"), PageDown: (e) => turnSlide(e, "next") });
}

/** Obey `#projector`, `#step=5` or `#projector&step=5`. The view keeps the step in range. @param {import("./host.js").State} state */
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
