// The four states of a head, with the operation that this step makes.

import { h, svg } from "../shared/dom.js";
import { HEADS } from "./steps.js";
import { write } from "./words.js";

const NODES = [
  [165, 15],
  [58, 84],
  [272, 84],
  [165, 156],
];
// From, to, whether it copies, and its two ends.
/** @type {[number, number, boolean, ...number[]][]} */
const EDGES = [
  [0, 1, false, 132, 31, 78, 68],
  [0, 2, false, 198, 31, 252, 68],
  [1, 2, true, 118, 79, 212, 79],
  [2, 1, true, 212, 89, 118, 89],
  [1, 3, true, 62, 100, 112, 145],
  [2, 3, true, 268, 100, 218, 145],
  [3, 1, false, 136, 140, 92, 100],
  [3, 2, false, 194, 140, 238, 100],
];
const LABELS = [
  ["any cpu", 72, 42],
  ["any gpu", 258, 42],
  ["mutable gpu", 165, 70],
  ["mutable cpu", 165, 104],
  ["read gpu", 52, 132],
  ["read cpu", 278, 132],
  ["mutable", 165, 132],
];

/** @param {boolean} copies @param {...number} ends */
function arrow(copies, ...[x1, y1, x2, y2]) {
  const [length, angle] = [Math.hypot(x2 - x1, y2 - y1), (Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI];
  return svg(
    `g.pl-edge${copies ? "" : ".pl-free"}`,
    { transform: `translate(${x1} ${y1}) rotate(${angle})` },
    svg("line", { x2: length - 7 }),
    svg("path", { d: `M${length} 0l-9 4.5v-9z` }),
  );
}

/** @param {import("./cursor.js").Cursor} cursor */
export function diagram(cursor) {
  const edges = EDGES.map(([, , copies, ...ends]) => arrow(copies, ...ends));
  const nodes = NODES.map(([x, y], head) =>
    svg(
      "g.pl-node",
      svg("rect", { x: x - 56, y: y - 13, width: 112, height: 26, rx: 13 }),
      svg("text", { x, y: y + 4.5 }, HEADS[head]),
    ),
  );
  const words = [...LABELS, ["copies", 54, 172], ["no copy", 304, 172]].map(([text, x, y]) =>
    svg("text", { x, y }, text),
  );
  const legend = [arrow(true, 4, 168, 30, 168), arrow(false, 250, 168, 276, 168)];
  const picture = svg("svg", { viewBox: "0 0 330 178", role: "img" }, edges, legend, words, nodes);
  const label = h("div.cv-label.cv-mono");
  const draw = () => {
    const { steps, stepAt } = cursor.route;
    const [step, { operation }] = [stepAt[cursor.focus], cursor];
    const row = cursor.whole ? undefined : operation.touches.at(operation.kind === "call" ? -1 : 0)?.row;
    const now = row === undefined ? -1 : cursor.asking ? operation.old : (steps.lane(row, step).head ?? -1);
    const old = cursor.asking || cursor.whole ? -1 : operation.old;
    for (const [head, node] of nodes.entries()) {
      node.classList.toggle("pl-now", head === now);
      node.classList.toggle("pl-was", head === old);
    }
    for (const [index, edge] of edges.entries())
      edge.classList.toggle("pl-taken", EDGES[index][0] === old && EDGES[index][1] === now);
    picture.classList.toggle("pl-asking", cursor.asking);
    write(label, now < 0 ? "" : steps.rowName(row));
    picture.setAttribute(
      "aria-label",
      now < 0 ? HEADS.join(", ") : [...new Set([HEADS[old] ?? HEADS[now], HEADS[now]])].join(" to "),
    );
  };
  return { element: h("div.pl-diagram", label, picture), draw };
}
