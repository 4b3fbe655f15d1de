// Sends requests from the built-in modules to natives.rs.

/** @type {(name: string, params?: unknown) => any} */
export function native(name, params) {
  const wellFormed = (/** @type {string} */ _, /** @type {unknown} */ value) =>
    typeof value === "string" ? value.toWellFormed() : value;
  const request = JSON.stringify({ [name]: params ?? null }, wellFormed);
  const reply = Reflect.get(globalThis, "__mcpxNative")(request);
  const { Ok: value, Err: error } = JSON.parse(reply);
  if (!error) return value;
  const ErrorClass = error.code === "ERR_INVALID_ARG" ? TypeError : Error;
  throw Object.assign(new ErrorClass(error.message), { code: error.code });
}

/** @type {(data: ArrayBuffer | ArrayBufferView) => Uint8Array} */
export const bytesOf = (data) =>
  ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);

/** Wraps text or bytes in the form that natives.rs expects. @param {string | ArrayBufferView} data */
export function content(data) {
  if (typeof data === "string") return { text: data };
  if (ArrayBuffer.isView(data)) return { base64: bytesOf(data).toBase64() };
  throw new TypeError("the data must be a string or bytes");
}

/** @param {string} what */
export const unsupported = (what) =>
  Object.assign(new Error(`the embedded engine does not have ${what}`), { hint: "run it with --runtime deno, bun or node" });
