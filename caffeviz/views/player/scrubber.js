// The scrubber. It draws the bytes that each side holds, the copies, and a mark for each finding.

import { colour, onAppearance } from "../shared/colour.js";
import { h } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { PLACES } from "./steps.js";

const MARKS = 50; // At most. A finding has one where it first occurs, and a tick wherever else.

/**
 * Host bytes rise from the middle and device bytes hang from it.
 * @param {HTMLCanvasElement} canvas @param {import("./cursor.js").Cursor} cursor @param {number} most bytes
 */
function paint(canvas, { route, known, predicting }, most) {
  const scale = devicePixelRatio;
  const [width, height] = [Math.round(canvas.clientWidth * scale), Math.round(canvas.clientHeight * scale)];
  Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  const [count, middle, gap] = [route.last + 1, height / 2, height * 0.2];
  const x = (/** @type {number} */ position) => (position * width) / count;
  const inks = PLACES.map((place) => colour(canvas, place));
  route.steps.data.held.forEach((/** @type {Float64Array} */ held, /** @type {number} */ side) => {
    const peaks = new Float64Array(width);
    route.stepAt.subarray(0, known + 1).forEach((step, position) => {
      for (let column = Math.floor(x(position)); column < x(position + 1); column++)
        peaks[column] = Math.max(peaks[column], held[step]);
    });
    Object.assign(pen, { fillStyle: inks[side], globalAlpha: 0.35 });
    peaks.forEach((bytes, column) => {
      const tall = bytes && Math.max(scale, (bytes / most) * (middle - gap));
      pen.fillRect(column, side ? middle + gap : middle - gap - tall, 1, tall);
    });
  });
  pen.globalAlpha = 1;
  pen.fillStyle = colour(canvas, "warn");
  for (const { at } of predicting ? [] : route.findings)
    for (const centre of new Set(at.map((position) => Math.round(x(position + 0.5)))))
      pen.fillRect(centre - scale, 0, 2 * scale, gap);
  for (const [side, way] of ["d2h", "h2d"].entries()) {
    const [tip, half] = [(side ? 0.9 : -0.9) * gap, gap * 0.85];
    let taken = -1;
    pen.fillStyle = inks[side];
    for (const position of route.copies[way].at) {
      const centre = x(position + 0.5);
      if (centre < taken || position > known) continue;
      taken = centre + 1.5 * gap;
      pen.fill(new Path2D(`M${centre} ${middle + tip}l${half} ${-2 * tip}h${-2 * half}z`));
    }
  }
}

/** The most bytes that each side of a trace holds. @param {{held: Float64Array[]}} data */
const peaksOf = ({ held }) => held.map((bytes) => bytes.reduce((a, b) => Math.max(a, b)));

/**
 * @param {import("./cursor.js").Cursor} cursor
 * @param {(action: () => void) => () => void} manual wraps what the reader does
 * @param {{held: Float64Array[]}[]} traces all that are shown, which share one scale
 */
export function scrubber(cursor, manual, traces) {
  const { route } = cursor;
  const share = (/** @type {number} */ position) => (100 * position) / (route.last + 1);
  const most = Math.max(1, ...traces.flatMap(peaksOf));
  const canvas = h("canvas", { role: "img", "aria-label": "Bytes held and copies, step by step" });
  const oninput = manual(() => cursor.jump(Math.min(input.valueAsNumber, cursor.limit)));
  const input = h("input", { type: "range", min: 0, max: route.last, "aria-label": "Step", oninput });
  input.style.inset = `0 ${share(0.5)}%`;
  input.style.width = `${100 - share(1)}%`;

  const marked = new Map();
  for (const finding of route.findings) {
    const bucket = Math.floor((share(finding.at[0] + 0.5) * MARKS) / 100);
    if (!marked.has(bucket)) marked.set(bucket, { finding, position: finding.at[0] });
  }
  const marks = [...marked.values()].map(({ finding, position }) => {
    const label = `${finding.kind} at step ${route.stepAt[position]}`;
    const style = { left: `${share(position + 0.5)}%` };
    const onclick = manual(() => cursor.jump(position));
    return h("button.pl-mark", { tabindex: -1, title: label, "aria-label": label, style, onclick }, "!");
  });
  const [head, curtain, flags] = [h("div.pl-playhead"), h("div.pl-curtain"), h("div", marks)];
  const track = h("div.pl-track", canvas, curtain, input, head, flags);
  const [host, device] = peaksOf(route.steps.data).map(formatBytes);
  const legend = `Bytes on the host (up, at most ${host}) and the device (down, at most ${device}). ▼ copies to the device and ▲ to the host.`;
  const repaint = () => track.offsetWidth && paint(canvas, cursor, most);
  onAppearance(track, repaint);

  const draw = () => {
    const { position, whole, predicting, known } = cursor;
    input.value = position;
    input.setAttribute("aria-valuetext", `step ${route.stepAt[position]} of ${route.steps.last}`);
    const start = whole?.start ?? position;
    head.style.left = `${share(start)}%`;
    head.style.width = `${share(position - start + 1)}%`;
    curtain.style.left = `${share(known + 1)}%`;
    if (predicting || !curtain.hidden) repaint();
    curtain.hidden = !predicting;
    flags.hidden = predicting;
    track.title = predicting ? "" : legend;
  };
  return { element: track, draw };
}
