// The functions of `node:fs` that the embedded engine has. runtime_choice.rs lists them and their options.

import { content, native, unsupported } from "./native.js";

/** @typedef {string | URL | number} Path */
/** @typedef {{encoding?: string | null, recursive?: boolean, force?: boolean}} Options */

/** @type {(path: Path) => string} */
function pathOf(path) {
  if (path === 0) return "/dev/stdin";
  if (typeof path === "number") throw unsupported("file descriptors");
  return typeof path === "string" ? path : decodeURIComponent(path.pathname);
}

/** @type {(given: string | Options | undefined | null, ...known: string[]) => Options} */
function optionsOf(given, ...known) {
  const options = typeof given === "string" ? { encoding: given } : given ?? {};
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown) throw unsupported(`the option ${unknown}`);
  return options;
}

/** @type {(encoding?: string | null) => "utf8" | "base64" | "hex"} */
function encodingName(encoding) {
  const name = (encoding ?? "utf8").toLowerCase().replace("-", "");
  if (name === "utf8" || name === "base64" || name === "hex") return name;
  throw unsupported(`the encoding ${encoding}`);
}

/** A minimal substitute for Node's Buffer. */
class Bytes extends Uint8Array {
  /** @param {string} [encoding] */
  toString(encoding) {
    const name = encodingName(encoding);
    if (name === "utf8") return new TextDecoder("utf-8", { ignoreBOM: true }).decode(this);
    return name === "hex" ? this.toHex() : this.toBase64();
  }
  static {
    // On a Buffer, these methods can search for a string. On a Uint8Array they would silently find nothing,
    // so that use throws.
    for (const name of /** @type {const} */ (["includes", "indexOf", "lastIndexOf"])) {
      Object.defineProperty(this.prototype, name, {
        /** @param {unknown[]} args */
        value(...args) {
          if (typeof args[0] !== "number") throw unsupported(`a Buffer's ${name}`);
          return Reflect.apply(Uint8Array.prototype[name], this, args);
        },
      });
    }
  }
}

/** @type {(path: Path, options?: string | Options) => string | Bytes} */
export function readFileSync(path, options) {
  const { encoding } = optionsOf(options, "encoding");
  if (encoding && encodingName(encoding) === "utf8") return native("readText", pathOf(path));
  const bytes = new Bytes(Uint8Array.fromBase64(native("readBytes", pathOf(path))));
  return encoding ? bytes.toString(encoding) : bytes;
}

/** @type {(append: boolean) => (path: Path, data: string | Uint8Array, options?: string | Options) => void} */
const writer = (append) => (path, data, options) => {
  const name = encodingName(optionsOf(options, "encoding").encoding);
  let decoded = data;
  if (typeof data === "string" && name === "hex") decoded = Uint8Array.fromHex(data);
  if (typeof data === "string" && name === "base64") decoded = Uint8Array.fromBase64(data);
  if (path === 1 || path === 2) native(path === 1 ? "stdout" : "stderr", content(decoded));
  else native("write", { path: pathOf(path), content: content(decoded), append });
};

export const writeFileSync = writer(false);
export const appendFileSync = writer(true);

/** @type {(path: Path) => boolean} */
export const existsSync = (path) => native("exists", pathOf(path));

/** @type {(path: Path, options?: string | Options) => string[]} */
export function readdirSync(path, options) {
  optionsOf(options, "encoding");
  return native("list", pathOf(path));
}

/** @type {(path: Path, options?: Options) => void} */
export const mkdirSync = (path, options) => void native("makeDirectory", { path: pathOf(path), ...optionsOf(options, "recursive") });

/** @type {(path: Path, options?: Options) => void} */
export const rmSync = (path, options) => void native("remove", { path: pathOf(path), ...optionsOf(options, "recursive", "force") });

/** @type {(path: Path) => void} */
export const unlinkSync = (path) => rmSync(path);

/** @type {(work: (...args: any[]) => unknown) => (...args: unknown[]) => Promise<unknown>} */
const promisify = (work) => async (...args) => work(...args);

export const promises = {
  readFile: promisify(readFileSync),
  writeFile: promisify(writeFileSync),
  appendFile: promisify(appendFileSync),
  readdir: promisify(readdirSync),
  mkdir: promisify(mkdirSync),
  rm: promisify(rmSync),
  unlink: promisify(unlinkSync),
};

export default { readFileSync, writeFileSync, appendFileSync, existsSync, readdirSync, mkdirSync, rmSync, unlinkSync, promises };
