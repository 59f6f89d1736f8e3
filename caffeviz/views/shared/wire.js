// Reads what wire.py packs.

const MARK = "\0";
/** @type {Record<string, new (buffer: any, start: number, length: number) => ArrayBufferView>} */
const TYPES = {
  i1: Int8Array,
  u1: Uint8Array,
  i2: Int16Array,
  u2: Uint16Array,
  i4: Int32Array,
  u4: Uint32Array,
  f4: Float32Array,
  f8: Float64Array,
};

/**
 * @param {ArrayBufferView | ArrayBuffer} message
 * @returns {any} the data, with flat typed arrays where Python had numpy arrays or bytes
 */
export function unpack(message) {
  const buffer = ArrayBuffer.isView(message)
    ? message.buffer.slice(message.byteOffset, message.byteOffset + message.byteLength)
    : message;
  const length = new DataView(buffer).getUint32(0, true);
  /** @param {any} value */
  const revive = (value) => {
    if (value === null || typeof value !== "object") return value;
    const marked = value[MARK];
    if (typeof marked === "string") return Number(marked);
    if (marked) return new TYPES[marked[0]](buffer, 4 + length + marked[1], marked[2]);
    if (Array.isArray(value)) for (let i = 0; i < value.length; i++) value[i] = revive(value[i]);
    else for (const key of Object.keys(value)) value[key] = revive(value[key]);
    return value;
  };
  return revive(JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length))));
}
