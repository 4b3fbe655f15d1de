// The functions of `node:fs` that the embedded engine has. needs.rs lists them, and their options.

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
function coding(encoding) {
  const name = (encoding ?? "utf8").toLowerCase().replace("-", "");
  if (name === "utf8" || name === "base64" || name === "hex") return name;
  throw unsupported(`the encoding ${encoding}`);
}

/** Stands in for a Buffer. */
class Bytes extends Uint8Array {
  /** @param {string} [encoding] */
  toString(encoding) {
    const name = coding(encoding);
    if (name === "utf8") return new TextDecoder("utf-8", { ignoreBOM: true }).decode(this);
    return name === "hex" ? this.toHex() : this.toBase64();
  }
  static {
    // A Buffer's look for text too, where these would quietly find nothing.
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
  if (encoding && coding(encoding) === "utf8") return native("readText", pathOf(path));
  const bytes = new Bytes(Uint8Array.fromBase64(native("readBytes", pathOf(path))));
  return encoding ? bytes.toString(encoding) : bytes;
}

/** @type {(append: boolean) => (path: Path, data: string | Uint8Array, options?: string | Options) => void} */
const writer = (append) => (path, data, options) => {
  const name = coding(optionsOf(options, "encoding").encoding);
  const decoded = typeof data !== "string" || name === "utf8" ? data : Uint8Array[name === "hex" ? "fromHex" : "fromBase64"](data);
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
const promised = (work) => async (...args) => work(...args);

export const promises = {
  readFile: promised(readFileSync),
  writeFile: promised(writeFileSync),
  appendFile: promised(appendFileSync),
  readdir: promised(readdirSync),
  mkdir: promised(mkdirSync),
  rm: promised(rmSync),
  unlink: promised(unlinkSync),
};

export default { readFileSync, writeFileSync, appendFileSync, existsSync, readdirSync, mkdirSync, rmSync, unlinkSync, promises };
