// Elements and controls. Strings always become text nodes, so no user's text is ever read as markup.

/** @typedef {Node | string | number | null | undefined | false | Child[]} Child */

/** @param {unknown[]} children @returns {(Node | string)[]} */
const nodes = (children) =>
  children
    .flat(Number.POSITIVE_INFINITY)
    .filter((child) => child != null && child !== false)
    .map((child) => (child instanceof Node ? child : String(child)));

/** @param {any} element @param {string[]} classes @param {any[]} rest */
function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const key in value) element.style.setProperty(key, value[key]);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...nodes(rest));
  return element;
}

/**
 * An HTML element: `h("div.cv-row", { title: "…", onclick, style: { "min-width": "2em" } }, ...children)`.
 * The attributes are optional. Children may be nested in arrays; null and false are skipped.
 * @param {string} tag with optional classes
 * @param {...(Record<string, any> | Child)} rest
 * @returns {any}
 */
export function h(tag, ...rest) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElement(name), classes, rest);
}

/** As `h`, for SVG. @param {string} tag @param {...(Record<string, any> | Child)} rest @returns {any} */
export function svg(tag, ...rest) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", name), classes, rest);
}

/** Replace an element's children. @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
}

/**
 * @param {Child} label
 * @param {(event: MouseEvent) => void} onclick
 * @param {Record<string, any>} [attributes] such as `"aria-label"`, or `class: "cv-primary"`
 * @returns {HTMLButtonElement}
 */
export function button(label, onclick, attributes = {}) {
  return h("button.cv-button", { type: "button", onclick, ...attributes }, label);
}

// Each control below is an element with `set(value)`, which shows a value without calling `onchange`.

/** An on/off button. @param {Child} label @param {boolean} on @param {(on: boolean) => void} onchange */
export function toggle(label, on, onchange) {
  const set = (/** @type {boolean} */ value) => element.setAttribute("aria-pressed", String(value));
  const element = button(label, () => {
    const value = element.getAttribute("aria-pressed") !== "true";
    set(value);
    onchange(value);
  });
  set(on);
  return Object.assign(element, { set });
}

/** @typedef {(string | [any, Child])[]} Choices each a value, or [value, label] */

/** @param {Choices} choices @returns {[any, Child][]} */
const pairs = (choices) => choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));

/**
 * @param {string} tag @param {string} role @param {string} itemRole @param {string} flag
 * @returns {(label: string, choices: Choices, value: any, onchange: (value: any) => void) => any}
 */
const chooser = (tag, role, itemRole, flag) => (label, choices, value, onchange) => {
  const items = pairs(choices).map(([choice, text]) => {
    const choose = () => {
      set(choice);
      onchange(choice);
    };
    return { choice, element: button(text, choose, { role: itemRole }) };
  });
  const set = (/** @type {any} */ chosen) => {
    for (const item of items) item.element.setAttribute(flag, String(item.choice === chosen));
  };
  set(value);
  const buttons = items.map((item) => item.element);
  return Object.assign(h(tag, { role, "aria-label": label }, buttons), { set });
};

/** A few exclusive choices side by side (role "radio"). The label is for screen readers. */
export const segmented = chooser("div.cv-segmented", "radiogroup", "radio", "aria-checked");

/** A row of tabs (role "tab"); `onchange` draws the panel. */
export const tabs = chooser("div.cv-tabs", "tablist", "tab", "aria-selected");

/**
 * A labelled drop-down list, for many choices.
 * @param {string} label @param {Choices} choices @param {any} value @param {(value: any) => void} onchange
 */
export function select(label, choices, value, onchange) {
  const items = pairs(choices);
  const list = h(
    "select.cv-input",
    { "aria-label": label, onchange: () => onchange(items[list.selectedIndex][0]) },
    items.map(([, text]) => h("option", text)),
  );
  const set = (/** @type {any} */ chosen) => {
    list.selectedIndex = items.findIndex(([choice]) => choice === chosen);
  };
  set(value);
  return Object.assign(h("label.cv-field", h("span", label), list), { set });
}

/**
 * A labelled slider that shows its value. Its `input` property is the range element.
 * @param {string} label
 * @param {{min?: number, max: number, step?: number, value?: number, format?: (v: number) => string}} range
 * @param {(value: number) => void} onchange
 */
export function slider(label, { min = 0, max, step = 1, value = min, format = String }, onchange) {
  const shown = h("span.cv-value", { style: { "min-width": `${format(max).length}ch` } });
  const set = (/** @type {number} */ now) => {
    input.value = now;
    shown.textContent = format(now);
    input.setAttribute("aria-valuetext", format(now));
  };
  const oninput = () => {
    set(input.valueAsNumber);
    onchange(input.valueAsNumber);
  };
  const input = h("input", { type: "range", min, max, step, "aria-label": label, oninput });
  set(value);
  return Object.assign(h("label.cv-field.cv-slider", h("span", label), input, shown), { set, input });
}

/**
 * Handle keys pressed inside an element. Names are `event.key`'s, or "Shift+ArrowLeft".
 * Keys that the focused control needs itself (typing, a slider's arrows, Space on a button) are left to it.
 * An action returns false if it had nothing to do, as PageDown on the last page, and the key then travels on.
 * @param {HTMLElement} element
 * @param {Record<string, (event: KeyboardEvent) => unknown>} actions
 */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    const target = /** @type {Element} */ (event.target);
    const native =
      target.matches("textarea, select, input:not([type=range], [type=checkbox])") ||
      (target.matches("[type=range]") && /^(Arrow|Home|End)/.test(event.key)) ||
      (target.matches("button, summary, [type=checkbox]") && [" ", "Enter"].includes(event.key));
    if (!action || native || event.ctrlKey || event.metaKey || event.altKey) return;
    if ((event.shiftKey && event.key === "Enter") || action(event) === false) return;
    event.preventDefault();
    event.stopPropagation();
  });
}

/** Scroll a box, and not the page, until a part of it shows. @param {Element} box @param {Element | null} part */
export function reveal(box, part) {
  if (!part) return;
  const [outer, inner] = [box.getBoundingClientRect(), part.getBoundingClientRect()];
  const top = outer.top + (box.querySelector("thead")?.offsetHeight ?? 0);
  if (inner.top < top || inner.bottom > outer.bottom)
    box.scrollTop += inner.top - top - Math.max(0, outer.bottom - top - inner.height) / 3;
  if (inner.width < outer.width && (inner.left < outer.left || inner.right > outer.right))
    box.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
}

/** Give the keys back to the view, as when the focused control is removed. @param {Element} part of the view */
export const focusView = (part) =>
  /** @type {HTMLElement} */ (part.closest(".cv-root")).focus({ preventScroll: true });

/** Whether the reader asks for no animation. CSS animations are stopped already; scripts ask here. */
export const reducedMotion = () => matchMedia("(prefers-reduced-motion: reduce)").matches;
