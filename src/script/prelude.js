// Defines a script's globals on top of the few functions that engine.rs provides.

/**
 * @typedef {object} Host
 * @property {(ticket: number, tool: string, args: string) => void} call
 * @property {(ticket: number, ms: number) => void} setTimer
 * @property {(ticket: number) => void} clearTimer
 * @property {(namespace: string) => string[]} functions
 * @property {string} sessionId
 * @property {(verb: string, value: string, id?: string) => string} session
 * @property {(channel: string, text: string) => void} write
 *
 * @typedef {object} Reply Every string is JSON. A timer's reply is empty.
 * @property {string} [envelope]
 * @property {string} [value]
 * @property {string} [error]
 * @property {boolean} [hasLongDigits]
 */

// oxlint-disable-next-line no-unused-expressions -- the engine takes the value of this file, and calls it
(/** @param {Host} host @param {string[]} namespaces */ function (host, namespaces) {
  const { parse, stringify } = JSON;
  /** @type {(text: string) => unknown} */
  const rawJSON = Reflect.get(JSON, "rawJSON");

  class ToolError extends Error {
    name = "ToolError";
  }

  // Integers: one that a double cannot hold arrives as a BigInt, and a BigInt leaves as its digits.

  /** @type {(value: unknown) => boolean} */
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);

  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keepDigits = (_key, value, context) =>
    isRounded(value) && context && /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;

  /** Refuses the arguments that JSON would silently change. @type {(key: string, value: unknown) => unknown} */
  function faithful(key, value) {
    const subject = key || "the argument";
    if (value instanceof Promise) throw new TypeError(`${subject} is a Promise; await it`);
    if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`${subject} is ${value}`);
    if (isRounded(value) && !String(value).includes("e")) {
      throw new RangeError(`${subject} may have been rounded; write it as a BigInt, as in 123n`);
    }
    return typeof value === "string" ? value.toWellFormed() : visible(key, value);
  }

  Object.defineProperty(BigInt.prototype, "toJSON", {
    value() {
      return rawJSON(String(this));
    },
    writable: true,
    configurable: true,
  });

  // Output.

  /** What JSON.stringify would silently print as `{}`. @type {(key: string, value: unknown) => unknown} */
  function visible(_key, value) {
    if (typeof value !== "object") return value;
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Promise) return "[Promise: await it]";
    return value instanceof Error ? { name: value.name, message: value.message } : value;
  }

  /** @type {(value: unknown) => string | undefined} */
  function toJson(value) {
    const json = stringify(value);
    return json?.includes("{}") || json?.includes('"ToolError"') ? stringify(value, visible) : json;
  }

  /** @type {(value: unknown) => string} */
  function show(value) {
    if (typeof value !== "object" || value instanceof Error) return String(value).toWellFormed();
    try {
      return toJson(value) ?? "undefined";
    } catch {
      return "[circular]";
    }
  }

  /** @type {(channel: string) => (...values: unknown[]) => void} */
  const printer = (channel) => (...values) => host.write(channel, values.map(show).join(" "));

  /** Fills `{name}` in a message from the object after it. @type {(level: string) => (...values: any[]) => void} */
  const logger = (level) => (message, ...rest) => {
    const [attributes] = rest;
    const filled = show(message).replace(/\{(\w+)\}/g, (hole, name) =>
      name in Object(attributes) ? show(attributes[name]) : hole,
    );
    printer(level)(filled, ...rest.slice(filled === show(message) ? 0 : 1));
  };

  // Calls and timers.

  /** @type {Map<number, (reply: Reply) => void>} */
  const waiting = new Map();
  let lastTicket = 0;

  /** @type {(tool: string, args: unknown, wantsEnvelope: boolean) => Promise<unknown>} */
  function call(tool, args, wantsEnvelope) {
    // Made now, while the user's line is on the stack.
    const failure = new ToolError();
    return new Promise((resolve, reject) => {
      host.call(++lastTicket, tool, stringify(args ?? {}, faithful));
      waiting.set(lastTicket, ({ envelope, value, error, hasLongDigits }) => {
        /** @type {(json: string) => any} */
        const read = (json) => parse(json, hasLongDigits ? keepDigits : undefined);
        /** @type {unknown} */
        let raw;
        const whole = () => envelope && (raw ??= read(envelope));
        if (wantsEnvelope && envelope) return resolve(whole());
        const result = error ? Object.assign(failure, parse(error), { tool }) : read(value ?? "null");
        // A result's own `raw` member is data, and stays.
        if (typeof result === "object" && result !== null && !Object.hasOwn(result, "raw")) {
          Object.defineProperty(result, "raw", { get: whole, configurable: true });
        }
        return error ? reject(result) : resolve(result);
      });
    });
  }

  /** @type {(repeats: boolean) => (callback: (...args: unknown[]) => void, ms?: number, ...args: unknown[]) => number} */
  const timer = (repeats) => (callback, ms, ...args) => {
    const ticket = ++lastTicket;
    const arm = () => {
      host.setTimer(ticket, Number(ms) || 0);
      waiting.set(ticket, () => {
        if (repeats) arm();
        callback(...args);
      });
    };
    arm();
    timers.add(ticket);
    return ticket;
  };
  /** @type {Set<number>} */
  const timers = new Set();

  /** @param {number} ticket */
  function clearTimer(ticket) {
    if (timers.delete(ticket)) {
      waiting.delete(ticket);
      host.clearTimer(ticket);
    }
  }

  // Names are looked up by the daemon when they are called, so a script starts no server it does not use.

  /** @type {(names: () => string[], member: (name: string) => unknown) => any} */
  const lazyObject = (names, member) =>
    new Proxy({}, {
      // `await` and JSON.stringify probe every object for these two.
      get: (_, name) => (typeof name === "symbol" || name === "then" || name === "toJSON" ? undefined : member(name)),
      has: (_, name) => names().includes(String(name)),
      ownKeys: names,
      getOwnPropertyDescriptor: (_, name) =>
        names().includes(String(name)) ? { value: member(String(name)), enumerable: true, configurable: true } : undefined,
    });

  /** @param {string} name */
  function namespace(name) {
    /** @type {string[] | undefined} */
    let functions;
    return lazyObject(
      () => (functions ??= host.functions(name)),
      (tool) =>
        Object.assign((/** @type {unknown} */ args) => call(`${name}.${tool}`, args, false), {
          raw: (/** @type {unknown} */ args) => call(`${name}.${tool}`, args, true),
        }),
    );
  }

  /** @type {(verb: string, value: string, id?: string) => Promise<any>} */
  const sessionVerb = async (verb, value, id) => parse(host.session(verb, String(value), id));

  const session = {
    id: host.sessionId,
    list: () => sessionVerb("list", ""),
    /** @type {(name: string, id?: string) => Promise<unknown>} */
    async name(name, id) {
      const named = await sessionVerb("name", name, id);
      if (id === undefined) session.id = named.id;
      return named;
    },
    keepalive: (/** @type {string} */ time, /** @type {string=} */ id) => sessionVerb("keepalive", time, id),
    stop: (/** @type {string=} */ id) => sessionVerb("stop", "", id),
  };

  /** @type {Map<unknown, unknown>} */
  const unhandled = new Map();
  const [stdout, stderr] = [printer("stdout"), printer("stderr")];

  Object.assign(globalThis, {
    tools: lazyObject(() => namespaces, namespace),
    console: {
      log: stdout,
      info: stdout,
      debug: stdout,
      dir: stdout,
      table: stdout,
      warn: stderr,
      error: stderr,
      trace: stderr,
    },
    log: Object.assign(logger("info"), ...["debug", "info", "warn", "error"].map((level) => ({ [level]: logger(level) }))),
    emit: (/** @type {unknown} */ value) => host.write("emit", toJson(value) ?? "null"),
    ToolError,
    session,
    process: { env: { MCPX_SESSION: host.sessionId } },
    setTimeout: timer(false),
    setInterval: timer(true),
    clearTimeout: clearTimer,
    clearInterval: clearTimer,
  });
  Object.defineProperty(globalThis, "__mcpxRejected", {
    value: (/** @type {unknown} */ promise, /** @type {unknown} */ reason, /** @type {boolean} */ isHandled) =>
      isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason),
  });
  for (const name of namespaces) {
    if (!(name in globalThis)) Reflect.set(globalThis, name, namespace(name));
  }

  return {
    start: (/** @type {() => Promise<unknown>} */ main) => main().then(toJson),
    /** @type {(ticket: number, reply: Reply) => void} */
    settle(ticket, reply) {
      const resume = waiting.get(ticket);
      waiting.delete(ticket);
      resume?.(reply);
    },
    /** A failure that nothing caught fails the script, even if it was not awaited. */
    finish() {
      for (const reason of unhandled.values()) throw reason;
    },
  };
});
