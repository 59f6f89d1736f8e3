/**
 * What is out of sight, scrolls, is too small or is overprinted in a view. Runs in the page, for harness.py.
 * @param {HTMLElement} root @param {Element[]} parts
 */
export default function misfits(root, parts) {
  const found = [];
  const isProjector = root.matches(".cv-projector");
  const scroller = isProjector ? null : root.closest(".jp-WindowedPanel-outer");
  if (!isProjector) root.scrollIntoView({ block: "start", behavior: "instant" });
  const room = scroller?.getBoundingClientRect() ?? new DOMRect(0, 0, innerWidth, innerHeight);
  const box = root.getBoundingClientRect();
  const name = (/** @type {any} */ node) =>
    JSON.stringify(node.textContent.trim().slice(0, 30) || node.className);

  /** The part of a rectangle that no ancestor cuts off. @param {Element} element @param {DOMRect} rectangle */
  function seen(element, { left, top, right, bottom }) {
    for (let outer = element; outer !== root; outer = outer.parentElement) {
      if (getComputedStyle(outer).overflow === "visible") continue;
      const clip = outer.getBoundingClientRect();
      [left, top] = [Math.max(left, clip.left), Math.max(top, clip.top)];
      [right, bottom] = [Math.min(right, clip.right), Math.min(bottom, clip.bottom)];
    }
    return { left, top, right, bottom, width: right - left, height: bottom - top };
  }

  for (const part of parts.length ? parts : [root]) {
    const whole = part.getBoundingClientRect();
    const { top, bottom, left, right, width, height } = seen(part, whole);
    const past = Math.max(room.top - top, bottom - room.bottom, room.left - left, right - room.right);
    if (!whole.height || height < whole.height - 2 || width < whole.width - 2)
      found.push(`${name(part)} is hidden or cut off`);
    else if (past > 1) found.push(`${name(part)} ends ${Math.round(past)} px out of sight`);
  }
  const wider = Math.max(root.scrollWidth - root.clientWidth, box.right - room.right);
  if (wider > 1) found.push(`the view is ${Math.round(wider)} px too wide`);
  if (isProjector) {
    const [taller, em] = [root.scrollHeight - root.clientHeight, getComputedStyle(root).fontSize];
    if (taller > 1) found.push(`the view scrolls by ${taller} px`);
    if (box.width < innerWidth - 20 || box.height < innerHeight - 1) found.push("the window is not filled");
    if (Number.parseFloat(em) < 16 && innerWidth >= 1024) found.push(`the type is only ${em}`);
  }

  const lines = [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    const element = node.parentElement;
    const isDrawn = element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
    if (!node.textContent.trim() || !isDrawn || element.closest(".cv-sr")) continue;
    const range = new Range();
    range.selectNodeContents(node);
    for (const rect of range.getClientRects()) lines.push({ node, ...seen(element, rect) });
  }
  const shown = lines.filter(({ width, height }) => width > 1 && height > 1);
  for (const [i, a] of shown.entries()) {
    for (const b of shown.slice(0, i)) {
      const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      const slidesUnder = [a, b].filter(({ node }) => node.parentElement.closest("th")).length === 1;
      if (a.node !== b.node && !slidesUnder && across > 2 && down > 0.4 * Math.max(a.height, b.height))
        found.push(`${name(a.node)} overprints ${name(b.node)}`);
    }
  }
  return found;
}
