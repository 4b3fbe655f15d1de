// URL, URLSearchParams, TextEncoder, TextDecoder and structuredClone. natives.rs does the parsing and
// encoding.

import { bytesOf, native, unsupported } from "./native.js";

/** @typedef {[string, string]} Pair */
/** @typedef {{read(): Pair[], write(pairs: Pair[]): void}} Store */

/** The storage of each URLSearchParams: its own list, or the query of a URL. @type {WeakMap<object, Store>} */
const stores = new WeakMap();
const storeOf = (/** @type {object} */ params) => /** @type {Store} */ (stores.get(params));

/** @type {(name: unknown, value?: unknown) => (pair: Pair) => boolean} */
const matching = (name, value) => (pair) => pair[0] === String(name) && (value === undefined || pair[1] === String(value));

export class URLSearchParams {
  /** @param {any} [init] */
  constructor(init) {
    /** @type {Pair[]} */
    let pairs = typeof init === "object" && init !== null
      ? Array.from(Symbol.iterator in init ? init : Object.entries(init), (/** @type {any} */ [name, value]) => [String(name), String(value)])
      : native("parseQuery", String(init ?? "").replace(/^\?/, ""));
    stores.set(this, { read: () => pairs, write: (changed) => (pairs = changed) });
  }
  get size() {
    return [...this].length;
  }
  /** @type {(name: string, value: unknown) => void} */
  append(name, value) {
    storeOf(this).write([...this, [String(name), String(value)]]);
  }
  /** @type {(name: string, value?: unknown) => void} */
  delete(name, value) {
    storeOf(this).write([...this].filter((pair) => !matching(name, value)(pair)));
  }
  /** @type {(name: string, value: unknown) => void} */
  set(name, value) {
    const first = [...this].findIndex(matching(name));
    const others = [...this].filter((pair) => !matching(name)(pair));
    storeOf(this).write(others.toSpliced(first < 0 ? others.length : first, 0, [String(name), String(value)]));
  }
  /** @param {string} name */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }
  /** @param {string} name */
  getAll(name) {
    return [...this].filter(matching(name)).map(([, value]) => value);
  }
  /** @type {(name: string, value?: unknown) => boolean} */
  has(name, value) {
    return [...this].some(matching(name, value));
  }
  sort() {
    storeOf(this).write([...this].toSorted(([a], [b]) => Number(a > b) - Number(a < b)));
  }
  /** @param {(value: string, name: string, params: URLSearchParams) => void} callback */
  forEach(callback) {
    for (const [name, value] of this) callback(value, name, this);
  }
  keys() {
    return this.entries().map(([name]) => name);
  }
  values() {
    return this.entries().map(([, value]) => value);
  }
  entries() {
    return storeOf(this).read().values().map((pair) => /** @type {Pair} */ ([...pair]));
  }
  [Symbol.iterator]() {
    return this.entries();
  }
  toString() {
    return native("writeQuery", [...this]);
  }
}

export class URL {
  /** @type {Record<string, string>} */
  #parts;
  #params = new URLSearchParams();

  /** @param {unknown} url @param {unknown} [base] */
  constructor(url, base) {
    this.#parts = native("url", { url: String(url), base: base === undefined ? null : String(base) });
    stores.set(this.#params, {
      read: () => native("parseQuery", this.#parts.search.slice(1)),
      write: (pairs) => this.#change("search", native("writeQuery", pairs)),
    });
  }
  /** @type {(part: string, value: unknown) => void} */
  #change(part, value) {
    this.#parts = native("url", { url: this.#parts.href, change: [part, String(value)] });
  }
  static {
    for (const part of "href origin protocol username password host hostname port pathname search hash".split(" ")) {
      Object.defineProperty(this.prototype, part, {
        /** @this {URL} */
        get() {
          return this.#parts[part];
        },
        /** @this {URL} @param {unknown} value */
        set(value) {
          this.#change(part, value);
        },
      });
    }
  }
  /** @type {(url: unknown, base?: unknown) => URL | null} */
  static parse(url, base) {
    try {
      return new URL(url, base);
    } catch {
      return null;
    }
  }
  /** @type {(url: unknown, base?: unknown) => boolean} */
  static canParse(url, base) {
    return URL.parse(url, base) !== null;
  }
  get searchParams() {
    return this.#params;
  }
  toString() {
    return this.#parts.href;
  }
  toJSON() {
    return this.#parts.href;
  }
}

export class TextEncoder {
  encoding = "utf-8";
  encode(text = "") {
    return Uint8Array.fromBase64(native("encode", String(text)));
  }
}

export class TextDecoder {
  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    this.encoding = native("encodingName", label);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }
  /** @param {ArrayBuffer | ArrayBufferView} data */
  decode(data = new Uint8Array(), { stream = false } = {}) {
    if (stream) throw unsupported("streaming decoders");
    const { encoding, fatal, ignoreBOM } = this;
    return native("decode", { base64: bytesOf(data).toBase64(), encoding, fatal, keepsBom: ignoreBOM });
  }
}

/** @param {unknown} original */
export function structuredClone(original) {
  const copies = new Map();
  /** @type {(value: any) => any} */
  function copy(value) {
    const isOpaque = [Function, Promise, WeakMap, WeakSet].some((kind) => value instanceof kind);
    if (isOpaque || typeof value === "symbol") throw new DOMException(`${String(value)} could not be cloned`, "DataCloneError");
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    const clone = emptyCopy(value);
    copies.set(value, clone);
    if (value instanceof Map) value.forEach((member, key) => clone.set(copy(key), copy(member)));
    else if (value instanceof Set) value.forEach((member) => clone.add(copy(member)));
    else if (Array.isArray(clone) || clone.constructor === Object) {
      for (const [key, member] of Object.entries(value)) {
        Object.defineProperty(clone, key, { value: copy(member), writable: true, enumerable: true, configurable: true });
      }
    }
    return clone;
  }
  /** Copies a value without its members, which may refer back to the value. @type {(value: any) => any} */
  function emptyCopy(value) {
    if (Array.isArray(value)) return Object.assign([], { length: value.length });
    if (value instanceof ArrayBuffer) return value.slice();
    if (ArrayBuffer.isView(value)) {
      return Reflect.construct(value.constructor, [copy(value.buffer), value.byteOffset, Reflect.get(value, "length") ?? value.byteLength]);
    }
    if (value instanceof Error) {
      const kind = [TypeError, RangeError, SyntaxError, ReferenceError].find((known) => value.name === known.name) ?? Error;
      return Object.assign(new kind(value.message, "cause" in value ? { cause: copy(value.cause) } : undefined), { stack: value.stack });
    }
    /** @type {any} */
    const kind = [Map, Set, Date, RegExp, Number, String, Boolean].find((known) => value instanceof known) ?? Object;
    return [Map, Set, Object].includes(kind) ? new kind() : new kind(value.valueOf());
  }
  return copy(original);
}
