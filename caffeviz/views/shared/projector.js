// Projector: a view fills the window, or its frame, in type as large as lets it fit.

import { toggle } from "./dom.js";

const SHRINK = 0.95;
const LEAST = 0.6; // Of the full size. A view that would need smaller type scrolls instead.

/**
 * Make a view follow its `projector` setting.
 * @param {HTMLElement} root in a parent of its own, which keeps its place meanwhile
 * @param {import("./host.js").State} state
 * @returns {HTMLElement} the button
 */
export function projector(root, state) {
  const place = root.parentElement;
  const isOn = () => state.get("projector");
  const button = toggle("Projector", false, (on) => state.set("projector", on));
  let [scale, timer] = [1, 0];

  /** Lessen the type while the view overflows. It does not grow again, so that stepping never jumps to and fro. */
  function shrink() {
    timer = 0;
    const overflows = root.scrollHeight > root.clientHeight + 1 || root.scrollWidth > root.clientWidth + 1;
    if (!isOn() || !overflows || scale < LEAST) return;
    scale *= SHRINK;
    root.style.setProperty("--cv-shrink", String(scale));
    shrinkSoon();
  }
  function shrinkSoon() {
    // Canvases take a frame or two to follow a new size.
    if (!timer) timer = setTimeout(shrink, 80);
  }
  const changes = new MutationObserver(shrinkSoon);

  function apply() {
    const on = isOn();
    if (on && place.offsetHeight) place.style.minHeight = `${place.offsetHeight}px`;
    button.set(on);
    root.classList.toggle("cv-projector", on);
    // JupyterLab confines fixed elements to their panel. Only a popover rises above it.
    const rises = on && !place.matches(".cv-page > *");
    root.popover = rises ? "manual" : null;
    if (rises && root.isConnected) {
      root.togglePopover?.(true);
      if (window === parent && !root.matches(":focus-within")) root.focus(); // Or keys would edit a hidden cell.
    }
    if (on) changes.observe(root, { childList: true, subtree: true, attributeFilter: ["hidden", "open"] });
    else changes.disconnect();
    // An output that is a frame of its own, as in Colab, is only as high as its content.
    if (!on) place.style.minHeight = "";
    else if (rises) place.style.minHeight ||= "min(36em, 600px)";
    scale = 1;
    root.style.removeProperty("--cv-shrink");
    shrinkSoon();
  }

  apply();
  state.on("projector", apply);
  new ResizeObserver(() => isOn() && requestAnimationFrame(apply)).observe(place); // It is on screen now.
  new ResizeObserver(() => isOn() && requestAnimationFrame(apply)).observe(root, { box: "border-box" });
  // Escape leaves Projector before any part of the view, such as a text field, gets the key.
  const leave = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Escape" || !isOn()) return;
    event.preventDefault();
    event.stopPropagation();
    state.set("projector", false);
  };
  place.addEventListener("keydown", leave, { capture: true });
  return button;
}
