// The list of steps, with its folds. Only the rows in view are drawn.

import { fill, h } from "../shared/dom.js";
import { formatBytes, plural } from "../shared/format.js";
import { Fold, startOf } from "./folds.js";
import { lastAtMost, PLACES } from "./steps.js";
import { endsOf, trafficText, wayText } from "./words.js";

const ROW_EM = 1.65;

/** @param {import("./cursor.js").Cursor} cursor @param {(action: () => void) => () => void} manual */
export function outline(cursor, manual) {
  const { route } = cursor;
  const { steps } = route;
  const [rows, sheet] = [h("div.pl-items"), h("div")];
  const list = h("div.pl-list", { style: { "--row": `${ROW_EM}em` }, onscroll: () => paint() }, sheet);
  sheet.append(rows);
  /** @type {import("./folds.js").Item[]} */
  let items = [];
  /** @type {number[]} */
  let depths = [];
  let [opened, painted, current] = ["", "", 0];

  /** @param {Fold} fold @param {number} depth */
  function flatten(fold, depth) {
    for (const item of fold.items) {
      items.push(item);
      depths.push(depth);
      if (item instanceof Fold && item.open) flatten(item, depth + 1);
    }
  }

  /** @param {Fold} fold */
  function foldRow(fold) {
    const toggle = manual(() => {
      fold.open = !fold.open;
      opened = "";
      if (fold.open && cursor.whole === fold) cursor.enter();
      else cursor.moved(false);
    });
    const traffic = route.traffic(fold.start, fold.end);
    const known = fold.end <= cursor.known;
    const label = `${fold.open ? "Fold" : "Unfold"} ${fold.label}`;
    return [
      h(
        "button.pl-twist",
        { type: "button", "aria-label": label, "aria-expanded": fold.open, onclick: toggle },
        fold.open ? "▾" : "▸",
      ),
      h(
        "button.pl-go",
        { type: "button", onclick: manual(() => cursor.jump(fold.end, fold)) },
        h("b", fold.label),
        ` · ${plural(fold.end - fold.start + 1, "step")}`,
      ),
      known && traffic.copies > 0 && h("span.cv-badge", trafficText(traffic)),
    ];
  }

  /** @param {number} position */
  function stepRow(position) {
    const { title, way, nbytes } = steps.operation(route.stepAt[position]);
    return [
      h("span.pl-twist", position > 0 && steps.site(route.stepAt[position]).line),
      h("button.pl-go.cv-mono", { type: "button", onclick: manual(() => cursor.jump(position)) }, title),
      way && position <= cursor.known
        ? h(`span.cv-badge.cv-${PLACES[endsOf(way)[1]]}`, `${formatBytes(nbytes)} ${wayText(way)}`)
        : null,
    ];
  }

  const rowHeight = () => sheet.getBoundingClientRect().height / items.length || 1;

  function paint() {
    const first = Math.floor(list.scrollTop / rowHeight());
    const hadFocus = rows.contains(document.activeElement);
    const count = Math.ceil(list.clientHeight / rowHeight()) + 1;
    const view = `${first} ${count} ${cursor.known} ${cursor.predicting}`;
    if (view !== painted) drawRows(first, count);
    painted = view;
    for (const [index, row] of [...rows.children].entries())
      row.ariaCurrent = first + index === current ? "step" : null;
    if (hadFocus && !rows.contains(document.activeElement))
      list.closest(".pl-pane").focus({ preventScroll: true });
  }

  /** @param {number} first @param {number} count */
  function drawRows(first, count) {
    rows.style.top = `${first * ROW_EM}em`;
    fill(
      rows,
      items.slice(first, first + count).map((item, index) => {
        const { start, end, open } = item instanceof Fold ? item : { start: item, end: item, open: false };
        const flagged = !cursor.predicting && !open && route.findingsIn(start, end).length > 0;
        return h(
          "div.pl-item",
          { style: { "--depth": depths[first + index] } },
          item instanceof Fold ? foldRow(item) : stepRow(item),
          flagged && h("span.cv-badge.cv-warn", "⚠"),
        );
      }),
    );
  }

  const draw = () => {
    const path = route.folds.path(cursor.focus);
    const state = `${cursor.folding} ${cursor.entered}`;
    if (state !== opened) {
      [items, depths, opened, painted] = [[], [], state, ""];
      if (cursor.folding) flatten(route.folds, 0);
      else items = [...route.stepAt.keys()];
      sheet.style.height = `${items.length * ROW_EM}em`;
    }
    const at = lastAtMost(items, cursor.whole?.start ?? cursor.focus, startOf);
    current = path.includes(cursor.whole) && cursor.whole.open ? items.lastIndexOf(cursor.whole, at) : at;
  };
  const scroll = () => {
    const [height, top] = [rowHeight(), list.scrollTop];
    if (current * height < top || (current + 1) * height > top + list.clientHeight)
      list.scrollTop = current * height - Math.max(0, list.clientHeight - height) / 3;
    paint();
  };
  return { element: h("div.pl-outline", h("div.cv-label", "Steps"), list), draw, scroll };
}
