// What the embedded engine adds to the language before the prelude runs. The rest is loaded on first use.

/**
 * @typedef {object} Engine
 * @property {import("../prelude.js").Host["ask"]} ask
 * @property {import("../prelude.js").Host["start"]} start
 * @property {(timer: number, ms: number) => void} setTimer
 * @property {(timer: number) => void} clearTimer
 * @property {(timer: number, holds: boolean) => void} holdFor Whether the script runs on for this timer.
 * @property {(name: string) => any} load Evaluates a built-in module.
 */

/**
 * @param {Engine} engine
 * @param {import("../prelude.js").Setup} setup
 * @param {typeof import("../prelude.js").default} prelude
 */
export default function start(engine, setup, prelude) {
  /** @type {Map<number, () => void>} */
  const timers = new Map();
  let lastTimer = 0;

  /** @type {(repeats: boolean) => (callback: (...args: unknown[]) => void, ms?: number, ...args: unknown[]) => object} */
  const setter = (repeats) => (callback, ms, ...args) => {
    const timer = ++lastTimer;
    const arm = () => engine.setTimer(timer, Math.max(Number(ms) || 0, repeats ? 1 : 0));
    timers.set(timer, () => {
      if (repeats) arm();
      else timers.delete(timer);
      callback(...args);
    });
    arm();
    const handle = {
      ref: () => (engine.holdFor(timer, true), handle),
      unref: () => (engine.holdFor(timer, false), handle),
      [Symbol.toPrimitive]: () => timer,
    };
    return handle;
  };
  const clear = (/** @type {unknown} */ timer) => void (timers.delete(Number(timer)) && engine.clearTimer(Number(timer)));
  Object.assign(globalThis, {
    setTimeout: setter(false),
    setInterval: setter(true),
    clearTimeout: clear,
    clearInterval: clear,
    console: {},
  });

  for (const name of ["process", "URL", "URLSearchParams", "TextEncoder", "TextDecoder", "structuredClone"]) {
    /** @param {unknown} value */
    const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    const get = () => Reflect.get(set(name === "process" ? engine.load("process.js").default : engine.load("web.js")[name]), name);
    Object.defineProperty(globalThis, name, { get, set, configurable: true });
  }

  const control = prelude({
    ask: engine.ask,
    start: engine.start,
    // The engine sees for itself that the script is over.
    exit() {},
    toBase64: (bytes) => bytes.toBase64(),
    fromBase64: (text) => Uint8Array.fromBase64(text),
  }, setup);
  return { ...control, ring: (/** @type {number} */ timer) => timers.get(timer)?.() };
}
