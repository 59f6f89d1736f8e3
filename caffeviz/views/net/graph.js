// The boxes and edges that Python has laid out.

import { h, svg } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { headBadge, shapeText } from "./parts.js";

/**
 * @typedef {object} Actions
 * @property {(layer: any) => void} choose
 * @property {(blob: any, layer?: any) => void} open
 */

/** @param {number[][]} route */
function curve(route) {
  const [x, y] = route.at(-1);
  const steps = route.slice(1).map(([x1, y1], i) => {
    const [[x0, y0], end] = [route[i], y1 === y ? y - 0.5 : y1];
    return `C${x0} ${(y0 + end) / 2} ${x1} ${(y0 + end) / 2} ${x1} ${end}`;
  });
  return [
    svg("path.cvn-line", { d: `M${route[0]}${steps.join("")}` }),
    svg("path", { d: `M${x} ${y}l-.3 -.6h.6z` }),
  ];
}

/**
 * @param {any} chart @param {string} field whose heads are shown @param {Actions} actions
 * @returns {{element: HTMLElement, mark: (name: string | null) => void}} its sizes are in em
 */
export function graph({ size, box: [width, row], boxes, edges, layers, blobs }, field, actions) {
  const cell = (/** @type {any} */ text) => h("span.cvn-name", text);

  /** @param {string} kind @param {any} layer @param {number} line @param {string} caption */
  function layerRow(kind, layer, line, caption) {
    const about = `${layer.type} ${layer.hint}`;
    const isFailing = layer.problem !== "";
    return h(
      `button.cvn-row.cvn-${kind}${line ? "" : ".cvn-lead"}${isFailing ? ".cvn-failing" : ""}`,
      {
        type: "button",
        tabindex: -1,
        title: layer.name,
        "data-layer": layer.name,
        "aria-label": `layer ${layer.name}, ${about}${isFailing ? ", cannot run" : ""}`,
        onclick: () => actions.choose(layer),
      },
      cell(caption),
      h("span.cvn-about", about, isFailing && h("b", " (!)")),
    );
  }

  /** @param {string} kind @param {any} blob @param {any} layer @param {string} caption */
  function blobRow(kind, blob, layer, caption) {
    const head = blob.heads?.[field];
    return h(
      `button.cvn-row.cvn-${kind}`,
      {
        type: "button",
        tabindex: -1,
        title: blob.name,
        "data-blob": blob.key,
        "aria-label": `blob ${blob.name}, ${shapeText(blob.shape)}${head ? `, ${head}` : ""}`,
        onclick: () => actions.open(blob, layer),
      },
      cell(caption),
      h("span.cvn-shape", shapeText(blob.shape, "×")),
      kind === "top" && blob.bytes !== null && h("span.cvn-about", formatBytes(blob.bytes)),
      head && headBadge(head),
    );
  }

  const drawn = boxes.map((/** @type {{at: number[], rows: [string, number, string][]}} */ { at, rows }) =>
    h(
      "div.cvn-box",
      {
        style: {
          left: `${at[0]}em`,
          top: `${at[1]}em`,
          width: `${width}em`,
          height: `${row * rows.length}em`,
        },
      },
      rows.map(([kind, index, caption], line) =>
        ["layer", "split"].includes(kind)
          ? layerRow(kind, layers[index], line, caption)
          : blobRow(kind, blobs[index], layers[rows[0][1]], caption),
      ),
    ),
  );
  const lines = edges.map((/** @type {any} */ { route, blob }) => {
    const [x, y] = route.at(-1);
    const isLeft = route.at(-2)[0] > x + 4; // The name goes on the side that the edge does not come from.
    const place = { x: x + (isLeft ? -0.5 : 0.5), y: y - 0.45, "text-anchor": isLeft ? "end" : "start" };
    return svg("g", curve(route), blob !== null && svg("text", place, blobs[blob].name.slice(0, 12)));
  });
  const wires = svg("svg.cvn-edges", { viewBox: `0 0 ${size.join(" ")}`, "aria-hidden": true }, lines);
  const element = h(
    "div.cvn-graph",
    { style: { width: `${size[0]}em`, height: `${size[1]}em` } },
    wires,
    drawn,
  );

  /** Light a layer's box and its edges. @param {string | null} name */
  function mark(name) {
    const holds = (/** @type {[string, number]} */ [kind, i]) =>
      ["layer", "split"].includes(kind) && layers[i].name === name;
    const chosen = boxes.findIndex((/** @type {any} */ box) => box.rows.some(holds));
    for (const [i, box] of drawn.entries()) box.classList.toggle("cvn-lit", i === chosen);
    for (const [i, line] of lines.entries())
      if (line.classList.toggle("cvn-lit", edges[i].ends.includes(chosen))) wires.append(line);
  }
  return { element, mark };
}
