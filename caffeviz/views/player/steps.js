// Looking steps up in what payload.py sends. Nothing here depends on the step shown before.

export const HEADS = ["UNINITIALIZED", "HEAD_AT_CPU", "HEAD_AT_GPU", "SYNCED"];
export const PLACES = ["host", "device"];
const SPAN = 2 ** 24;
/** @type {Record<string, Function>} */
const TYPES = {
  uint8: Uint8Array,
  int32: Int32Array,
  uint32: Uint32Array,
  float32: Float32Array,
  float64: Float64Array,
};

/**
 * @typedef {{row: number, side: number, reads: number, writes: number}} Touch
 * @typedef {{kind: string, title: string, sentence: string, calls: string, way: string, branch: string,
 *   nbytes: number, old: number, new: number, touches: Touch[]}} Operation
 * @typedef {{state: string, note: string, values: number[] | null}} Cell
 * @typedef {{name: string, shape: number[], count: number, memory: number, size: number,
 *   head: number | null, cells: Cell[]}} Lane
 * @typedef {{at: Float64Array, values: Uint8Array | Uint16Array | Uint32Array}} Changes
 */

/** The blob that a row belongs to: each has one for its data, and then one for its diff. @param {number} row */
export const blobOf = (row) => Math.floor(row / 2);

/**
 * The index of the last item that is at most `value`, or -1.
 * @param {ArrayLike<any>} sorted @param {number} value @param {(item: any) => number} [key]
 */
export function lastAtMost(sorted, value, key = Number) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (key(sorted[middle]) <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** @param {Changes} history @param {number} key @param {number} step */
function valueAt({ at, values }, key, step) {
  const index = lastAtMost(at, key * SPAN + step);
  return at[index] >= key * SPAN ? values[index] : undefined;
}

/** Every value that a key ever has. @param {Changes} history @param {number} key */
const valuesOf = ({ at, values }, key) =>
  values.subarray(lastAtMost(at, key * SPAN - 1) + 1, lastAtMost(at, (key + 1) * SPAN - 1) + 1);

export class Steps {
  /** @param {any} data */
  constructor(data) {
    this.data = data;
    this.last = data.operationOf.length - 1;
    this.bare = new Set(data.bare);
    /** @type {Map<number, Set<number>>} the rows that ever use each memory that is shared */
    this.users = new Map();
    const firstUser = new Int32Array(data.sizes.length).fill(-1);
    data.memoryOf.values.forEach((/** @type {number} */ memory, /** @type {number} */ index) => {
      const row = Math.floor(data.memoryOf.at[index] / SPAN);
      if (firstUser[memory] < 0) firstUser[memory] = row;
      else if (firstUser[memory] !== row)
        this.users.set(memory, (this.users.get(memory) ?? new Set([firstUser[memory]])).add(row));
    });
  }

  /** @param {number} step @returns {Operation} */
  operation(step) {
    const { worded, numbers, touches, touchEnds, operationOf } = this.data;
    const entries = (/** @type {any} */ columns, /** @type {number} */ index) =>
      Object.fromEntries(Object.keys(columns).map((name) => [name, columns[name][index]]));
    /** @type {any} */
    const operation = entries(numbers, operationOf[step]);
    for (const name in worded) operation[name] = this.word(name, step);
    operation.touches = Array.from(this.rows(step), (_, i) =>
      entries(touches, touchEnds[operationOf[step]] + i),
    );
    return operation;
  }

  /** The rows that a step touches. @param {number} step @returns {Uint32Array} */
  rows(step) {
    const { touches, touchEnds, operationOf } = this.data;
    return touches.row.subarray(touchEnds[operationOf[step]], touchEnds[operationOf[step] + 1]);
  }

  /** One word of a step's operation, without building the rest. @param {string} name @param {number} step */
  word(name, step) {
    return this.data.words[this.data.worded[name][this.data.operationOf[step]]];
  }

  /** The step that an event of the trace belongs to. @param {number} event */
  ofEvent(event) {
    return Math.min(this.last, lastAtMost(this.data.endOf, event - 1) + 1);
  }

  /** @param {number} step */
  site(step) {
    const [file, line, via, layer, pass] = this.data.sites[this.data.siteOf[step]];
    return { file, line, via, layer, pass };
  }

  /** @param {number} row */
  rowName(row) {
    return this.data.names[blobOf(row)] + (this.bare.has(blobOf(row)) ? "" : [".data", ".diff"][row % 2]);
  }

  /** The shapes in which a row ever has values to show. @param {number} row @returns {number[][]} */
  shapesWithValues(row) {
    const { memoryOf, formOf, contentOf, forms } = this.data;
    const known = (/** @type {number} */ m) =>
      valuesOf(contentOf, 2 * m).length + valuesOf(contentOf, 2 * m + 1).length;
    return valuesOf(memoryOf, row).some(known)
      ? [...new Set(valuesOf(formOf, row))].map((f) => forms[f][0])
      : [];
  }

  /** @param {number} row @param {number} step */
  memory(row, step) {
    return valueAt(this.data.memoryOf, row, step) ?? -1;
  }

  /** The other rows that use a row's memory. @param {number} row @param {number} step */
  sharers(row, step) {
    const memory = this.memory(row, step);
    const users = [...(this.users.get(memory) ?? [])];
    return users.filter((other) => other !== row && this.memory(other, step) === memory);
  }

  /** As `Steps.lane` in steps.py. @param {number} row @param {number} step @returns {Lane} */
  lane(row, step) {
    const { data } = this;
    const memory = this.memory(row, step);
    const [shape, dtype] = data.forms[valueAt(data.formOf, row, step) ?? 0];
    const state = data.states[valueAt(data.stateOf, memory, step) ?? 0];
    const count = shape.reduce((/** @type {number} */ a, /** @type {number} */ b) => a * b, 1);
    const cells = state.cells.map((/** @type {Cell} */ cell, /** @type {number} */ side) => {
      const content = valueAt(data.contentOf, 2 * memory + side, step);
      const known =
        ["current", "stale"].includes(cell.state) && content !== undefined && step < data.valuesEnd;
      return known ? { ...cell, values: this.values(content, TYPES[dtype], count) } : cell;
    });
    return {
      name: this.rowName(row),
      shape,
      count,
      memory,
      size: data.sizes[memory],
      head: state.head,
      cells,
    };
  }

  /** @param {number} content @param {any} Type @param {number} count @returns {number[]} */
  values(content, Type, count) {
    const { contents, contentEnds, maxValues } = this.data;
    const bytes = contents.slice(contentEnds[content], contentEnds[content + 1]);
    const length = Math.min(count, maxValues, Math.floor(bytes.length / Type.BYTES_PER_ELEMENT));
    return Array.from(new Type(bytes.buffer, 0, length));
  }
}
