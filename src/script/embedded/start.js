// Sets up timers and globals on the embedded engine, and then runs the prelude.
// `process` and the web APIs are loaded on first use, to keep the start fast.

/**
 * @typedef {object} Engine
 * @property {import("../prelude.js").Host["ask"]} ask
 * @property {import("../prelude.js").Host["start"]} start
 * @property {(timer: number, ms: number) => void} setTimer
 * @property {(timer: number) => void} clearTimer
 * @property {(timer: number, isReferenced: boolean) => void} setReferenced Sets whether this timer keeps the script running.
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
  const timerFunction = (repeats) => (callback, ms, ...args) => {
    const timer = ++lastTimer;
    const arm = () => engine.setTimer(timer, Math.max(Number(ms) || 0, repeats ? 1 : 0));
    timers.set(timer, () => {
      if (repeats) arm();
      else timers.delete(timer);
      callback(...args);
    });
    arm();
    const handle = {
      ref() {
        engine.setReferenced(timer, true);
        return handle;
      },
      unref() {
        engine.setReferenced(timer, false);
        return handle;
      },
      [Symbol.toPrimitive]: () => timer,
    };
    return handle;
  };
  /** @param {unknown} handle */
  const clear = (handle) => {
    const timer = Number(handle);
    if (timers.delete(timer)) engine.clearTimer(timer);
  };
  Object.assign(globalThis, {
    setTimeout: timerFunction(false),
    setInterval: timerFunction(true),
    clearTimeout: clear,
    clearInterval: clear,
    console: {},
  });

  for (const name of ["process", "URL", "URLSearchParams", "TextEncoder", "TextDecoder", "structuredClone"]) {
    /** @param {unknown} value */
    const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    const get = () => {
      const value = name === "process" ? engine.load("process.js").default : engine.load("web.js")[name];
      set(value);
      return value;
    };
    Object.defineProperty(globalThis, name, { get, set, configurable: true });
  }

  const control = prelude({
    ask: engine.ask,
    start: engine.start,
    // The event loop in mod.rs notices that the script has ended, so there is nothing to do here.
    exit() {},
    toBase64: (bytes) => bytes.toBase64(),
    fromBase64: (text) => Uint8Array.fromBase64(text),
  }, setup);
  return { ...control, fireTimer: (/** @type {number} */ timer) => timers.get(timer)?.() };
}
