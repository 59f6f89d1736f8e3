// A page of records as cards, sized so that all of them are in sight.

import { picture } from "../record/record.js";
import { h } from "../shared/dom.js";

// In em: the space around a card's picture, a line under it, and the picture's limits.
const [SPACE, LINE, SMALLEST, CAPTIONED, LARGEST] = [0.7, 1.2, 1.5, 3, 12];

/** The file's name in a key of Caffe's converter, such as 00000007_cats/001.jpg. @param {string} key */
const shortKey = (key) => key.replace(/^\d{8}_(.*[/\\])?(?=.)/, "");

/** @param {any[]} records @param {(index: number) => void} choose */
export function cards(records, choose) {
  const isMixed = new Set(records.map(({ about }) => about)).size > 1;
  return records.map(({ index, key, caption, about, image }) =>
    h(
      "button.cvg-card",
      {
        type: "button",
        title: `${key}\n${caption}\n${about}`,
        "data-index": index,
        "aria-label": `${key}: ${caption}; ${about}`,
        onclick: () => choose(index),
      },
      image ? picture(image, "") : h("span.cvr-image.cvg-blank.cv-absent", about),
      h("b.cvg-caption", caption),
      h("span.cvg-caption.cv-mono.cv-muted", shortKey(key)),
      isMixed && image && h("span.cvg-caption.cv-muted", about.replaceAll(" × ", "×")),
    ),
  );
}

/** Choose the number of columns that gives the largest pictures. Tiny ones go without captions. @param {HTMLElement} grid */
export function fitCards(grid) {
  const em = Number.parseFloat(getComputedStyle(grid).fontSize);
  const [width, height, count] = [grid.offsetWidth / em, grid.offsetHeight / em, grid.children.length];
  const largest = (/** @type {number} */ lines) => {
    let best = { side: 0, columns: 1, lines };
    for (let columns = 1; columns <= count; columns++) {
      const rows = Math.ceil(count / columns);
      const side = Math.min(LARGEST, width / columns - SPACE, height / rows - SPACE - lines * LINE);
      if (side >= best.side) best = { side, columns, lines };
    }
    return best;
  };
  const most = Math.max(0, ...[...grid.children].map((card) => card.children.length - 1));
  let fit = largest(most);
  while (fit.lines && fit.side < CAPTIONED) fit = largest(fit.lines - 1);
  const side = Math.max(SMALLEST, fit.side);
  grid.dataset.lines = String(fit.lines);
  grid.style.setProperty("--cvg-columns", String(fit.columns));
  grid.style.setProperty("--cvg-side", `${side}em`);
}
