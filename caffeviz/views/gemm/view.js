// The explainer alone, with controls for the sizes and the transposes.

import { toggle } from "../shared/dom.js";
import { formatBytes, formatFlops } from "../shared/format.js";
import { explainer, numberField } from "./explainer.js";

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, state, heading, tools, announce, keys }) {
  const body = explainer({ announce, onchoose: (cell) => state.set("cell", cell) });
  const sizes = [..."MNK"].map((label, axis) =>
    numberField(label, 1, (value) => state.set("size", state.get("size").with(axis, value))),
  );
  const flips = [..."AB"].map((name, index) =>
    toggle(`Transpose ${name}`, false, (on) =>
      state.set("transposes", [...state.get("transposes")].with(index, on ? "T" : "N").join("")),
    ),
  );
  const draw = () => {
    const [[m, n, k], transposes] = [state.get("size"), state.get("transposes")];
    const bytes = (m * k + k * n + m * n) * (Number(payload.dtype.replace("float", "")) / 8);
    heading("Inside a gemm", `${formatFlops(2 * m * n * k)} on ${formatBytes(bytes)}`);
    for (const [axis, size] of [m, n, k].entries()) sizes[axis].set(size, 2 ** 31 - 1);
    for (const [index, flip] of flips.entries()) flip.set(transposes[index] === "T");
    body.show({ m, n, k, transposes, dtype: payload.dtype }, state.get("cell"));
  };
  tools(sizes, flips);
  el.append(body.element);
  for (const name of ["size", "transposes", "cell"]) state.on(name, draw);
  keys(body.keys);
  draw();
}
