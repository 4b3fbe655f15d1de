// Defines a script's globals, and starts and ends the script. It is the same on every runtime.
// requests.rs handles the requests that are sent from here.

/**
 * @typedef {object} Reply Each string contains JSON.
 * @property {string} [value]
 * @property {string} [envelope]
 * @property {string} [error]
 * @property {boolean} [hasLongDigits]
 *
 * @typedef {object} Host
 * @property {(request: string) => Reply} ask Sends a request, and blocks until the reply arrives.
 * @property {(id: number, request: string) => void} start Sends a request. The reply arrives through `settle`.
 * @property {() => void} exit
 * @property {(bytes: Uint8Array) => string} toBase64
 * @property {(text: string) => Uint8Array} fromBase64
 *
 * @typedef {object} Setup
 * @property {string} session
 * @property {string[]} namespaces
 * @property {string[]} globals The namespaces that are also globals.
 * @property {string} path
 * @property {string[]} args
 * @property {string | null} export
 * @property {string} logLevel
 * @property {boolean} logSource
 * @property {Record<string, string> | null} env The only variables that the script may read, or null for all.
 * @property {boolean} isPlugin
 */

/** How long calls that were not awaited may continue after the script has returned a value. */
const GRACE_MS = 2000;
const LEVELS = ["debug", "info", "warn", "error"];

/** @param {Host} host @param {Setup} setup */
export default function prelude(host, setup) {
  const { parse, stringify } = JSON;
  const { setTimeout } = globalThis;
  /** @type {(text: string) => unknown} */
  const rawJSON = Reflect.get(JSON, "rawJSON");

  class ToolError extends Error {
    name = "ToolError";
  }

  // An integer that is too large for a double is received as a BigInt, and a BigInt is sent as a JSON number.

  /** @type {(value: unknown) => boolean} */
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);

  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keepDigits = (_key, value, context) =>
    isRounded(value) && context && /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;

  Object.defineProperty(BigInt.prototype, "toJSON", {
    value() {
      return rawJSON(String(this));
    },
    writable: true,
    configurable: true,
  });

  /**
   * A replacer for arguments. It throws on a value that JSON would silently change.
   * @type {(this: any, key: string, value: unknown) => unknown}
   */
  function argumentReplacer(key, value) {
    if (typeof value === "string") return value.toWellFormed();
    const subject = key || "the argument";
    if (typeof value === "number") {
      if (!Number.isFinite(value)) throw new RangeError(`${subject} is ${value}`);
      if (!isRounded(value) || String(value).includes("e")) return value;
      throw new RangeError(`${subject} may have been rounded; write it as a BigInt, as in 123n`);
    }
    // A fast path for plain objects, which are by far the most common case.
    if (value === this[key] && value?.constructor === Object) return value;
    if (value instanceof Promise) throw new TypeError(`${subject} is a Promise; await it`);
    if (this[key] instanceof Uint8Array) throw new TypeError(`${subject} is bytes; send them as text or base64`);
    return outputReplacer.call(this, key, value);
  }

  /**
   * A replacer for output. It converts values that JSON.stringify would lose or make very large.
   * @type {(this: any, key: string, value: unknown) => unknown}
   */
  function outputReplacer(key, value) {
    if (typeof value !== "object") return value;
    if (this[key] instanceof Uint8Array) return { type: "blob", blob: host.toBase64(this[key]) };
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Promise) return "[Promise: await it]";
    return value instanceof Error ? { name: value.name, message: value.message } : value;
  }

  /** @type {(value: unknown) => string | undefined} */
  function toJson(value) {
    if (typeof value === "string") return stringify(value.toWellFormed());
    const json = stringify(value);
    // A replacer is slow, so it is used only if the JSON shows signs of a Map, a Set, an Error or bytes.
    const signs = ["{}", 'Error"', '{"0":', '"Buffer"', '"errno"'];
    return signs.some((sign) => json?.includes(sign)) ? stringify(value, outputReplacer) : json;
  }

  /** Converts any value to JSON for display. This never throws. @type {(value: unknown) => string} */
  function displayJson(value) {
    try {
      return toJson(typeof value !== "object" || value instanceof Error ? String(value) : value) ?? "null";
    } catch {
      return '"[circular]"';
    }
  }

  // Requests.

  /** @type {(reply: Reply, json?: string) => any} */
  const read = (reply, json) => parse(json ?? "null", reply.hasLongDigits ? keepDigits : undefined);

  /** @type {(name: string, json: string) => any} */
  function ask(name, json) {
    const reply = host.ask(`{"${name}":${json}}`);
    if (reply.error) throw Object.assign(new ToolError(), parse(reply.error));
    return read(reply, reply.value);
  }

  /** @type {Map<number, (reply: Reply) => void>} */
  const waiting = new Map();
  let lastRequestId = 0;

  /** @type {(name: string, params: unknown, tool?: string, wantsEnvelope?: boolean) => Promise<any>} */
  function request(name, params, tool, wantsEnvelope) {
    // Create the error now, while the script's own line is on the stack.
    const failure = new ToolError();
    return new Promise((resolve, reject) => {
      const json = stringify({ [name]: params }, argumentReplacer);
      waiting.set(++lastRequestId, (reply) => {
        const { envelope, error } = reply;
        const question = error && handler && parse(error).data?.awaiting;
        if (question) return resolve(answer(question, tool, wantsEnvelope));
        /** @type {unknown} */
        let raw;
        const parseEnvelope = () => envelope && (raw ??= read(reply, envelope));
        if (wantsEnvelope && envelope) return resolve(parseEnvelope());
        const result = error ? Object.assign(failure, parse(error), { tool }) : read(reply, reply.value);
        // If the result has its own `raw` member, keep that one.
        if (envelope && typeof result === "object" && result !== null && !Object.hasOwn(result, "raw")) {
          Object.defineProperty(result, "raw", { get: parseEnvelope, configurable: true });
        }
        return error ? reject(result) : resolve(result);
      });
      host.start(lastRequestId, json);
    });
  }

  /** @type {((question: unknown) => unknown) | undefined} */
  let handler;

  /** @type {(question: {id: string}, tool?: string, wantsEnvelope?: boolean) => Promise<unknown>} */
  async function answer(question, tool, wantsEnvelope) {
    const name = tool === undefined ? "answerForResource" : "answer";
    const send = (/** @type {unknown} */ given) => request(name, { id: question.id, answer: given }, tool, wantsEnvelope);
    try {
      return await send(await handler?.(question) ?? { action: "decline", content: null });
    } catch (error) {
      // If the handler threw, the call is still waiting for an answer.
      await send({ action: "cancel", content: null }).catch(() => {});
      throw error;
    }
  }

  // The daemon looks a name up only when it is called, so a script starts only the servers that it uses.

  /** @type {(tool: string, args?: unknown, wantsEnvelope?: boolean, job?: number) => Promise<unknown>} */
  const callTool = (tool, args, wantsEnvelope, job) =>
    request("call", { tool, args: args ?? {}, wantsEnvelope, job }, tool, wantsEnvelope);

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

  /** @type {(name: string, job?: number) => any} */
  const namespace = (name, job) =>
    lazyObject(
      () => ask("functions", stringify(name)),
      (tool) =>
        Object.assign((/** @type {unknown} */ args) => callTool(`${name}.${tool}`, args, false, job), {
          raw: (/** @type {unknown} */ args) => callTool(`${name}.${tool}`, args, true, job),
        }),
    );

  /** @param {{tool: string, args?: unknown}[]} calls */
  const batch = (calls) =>
    Promise.all(calls.map(({ tool, args }) =>
      callTool(tool, args).then(
        (result) => ({ ok: true, result }),
        ({ kind, message, hint }) => ({ ok: false, error: { kind: kind ?? "arguments", message, hint } }),
      )
    ));

  /** @type {(name: string, data: any, mimeType?: string) => Promise<unknown>} */
  function save(name, data, mimeType) {
    const bytes = data instanceof ArrayBuffer ? new Uint8Array(data) : data;
    const content = bytes instanceof Uint8Array ? { base64: host.toBase64(bytes) } : { value: data };
    return request("saveArtifact", { name, mimeType, content });
  }

  /** @type {(which: any, asText: boolean) => Promise<string>} */
  const load = (which, asText) => request("readArtifact", { id: which?.id ?? which?.path ?? which, asText });

  const session = {
    id: setup.session,
    list: () => request("listSessions", {}),
    /** @type {(name: string, id?: string) => Promise<unknown>} */
    async name(name, id) {
      const named = await request("nameSession", { name, session: id });
      if (id === undefined) session.id = named.id;
      return named;
    },
    /** @type {(time: string, id?: string) => Promise<unknown>} */
    keepalive: (time, id) => request("keepAlive", { idleTimeout: String(time), session: id }),
    stop: (/** @type {string=} */ id) => request("stopSession", { session: id }),
  };

  // Output.

  /** @type {(stream: string) => (...values: unknown[]) => void} */
  const printer = (stream) => (...values) => {
    if (values.length > 1 && typeof values[0] === "string") {
      values[0] = values[0].replace(/%[sdifjoO]/g, (specifier) => {
        if (values.length < 2) return specifier;
        const json = displayJson(values.splice(1, 1)[0]);
        return json.startsWith('"') ? parse(json) : json;
      });
    }
    ask(stream, `[${values.map(displayJson)}]`);
  };

  /** @type {(bound: object) => unknown} */
  function logger(bound) {
    const enabled = (/** @type {string} */ level) => LEVELS.indexOf(level) >= LEVELS.indexOf(setup.logLevel);
    /** @type {(level: string) => (...values: any[]) => void} */
    const writer = (level) => enabled(level) ? (...values) => {
      const own = values.length > 1 && values[1]?.constructor === Object ? values.splice(1, 1)[0] : {};
      const attrs = Object.entries({ ...bound, ...own }).map(([key, value]) =>
        `${toJson(key)}:${typeof value === "object" ? displayJson(value) : toJson(value) ?? "null"}`
      );
      const stack = stringify(setup.logSource ? new Error().stack : null);
      ask("log", `{"level":"${level}","parts":[${values.map(displayJson)}],"attrs":{${attrs}},"stack":${stack}}`);
    } : () => {};
    const methods = Object.fromEntries(LEVELS.map((level) => [level, writer(level)]));
    return Object.assign(writer("info"), methods, { enabled, with: (/** @type {object} */ more) => logger({ ...bound, ...more }) });
  }

  const stdout = printer("print");
  const stderr = printer("printError");
  Object.assign(console, { log: stdout, info: stdout, debug: stdout, dir: stdout, table: stdout });
  Object.assign(console, { warn: stderr, error: stderr, trace: stderr });
  Object.assign(globalThis, {
    tools: lazyObject(() => setup.namespaces, namespace),
    call: (/** @type {string} */ tool, /** @type {unknown} */ args) => callTool(tool, args),
    batch,
    search: (/** @type {string} */ query, /** @type {number=} */ limit) => request("search", { query, limit }),
    describe: (/** @type {string} */ name) => request("describe", name),
    /** @type {(first: string, second?: string) => Promise<unknown>} */
    readResource: (first, second) => request("readResource", second ? { namespace: first, uri: second } : { uri: first }),
    artifact: Object.assign(save, {
      read: (/** @type {unknown} */ which) => load(which, true),
      bytes: (/** @type {unknown} */ which) => load(which, false).then(host.fromBase64),
    }),
    emit: (/** @type {unknown} */ value) => void ask("emit", toJson(value) ?? "null"),
    /** @param {typeof handler} given */
    onElicit(given) {
      ask("hasHandler", String(Boolean(given)));
      handler = given;
    },
    log: logger({}),
    session,
    ToolError,
  });
  for (const name of setup.globals) {
    const builtIn = Reflect.get(globalThis, name);
    const members = namespace(name);
    // With a server named `fetch`, both `fetch(url)` and `fetch.fetch({url})` work.
    const value = typeof builtIn === "function"
      ? new Proxy(builtIn, { get: (_, key) => (key in builtIn ? builtIn[key] : members[key]) })
      : members;
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }

  // A script that returns no value runs until everything that it started has finished.
  // A script that returns a value is done, and its remaining calls get only GRACE_MS.

  /** @type {Map<unknown, unknown>} */
  const unhandled = new Map();
  /** @type {{json?: string} | undefined} */
  let returned;
  let isOver = false;

  /** @param {any} thrown */
  function fail(thrown) {
    if (isOver) return;
    isOver = true;
    ask("fail", stringify(describeThrown(thrown)));
    host.exit();
  }

  /** @param {any} thrown */
  function describeThrown(thrown) {
    const text = (/** @type {string} */ key) => (typeof thrown?.[key] === "string" ? thrown[key].toWellFormed() : undefined);
    const fields = Object.fromEntries(["name", "message", "stack", "hint", "kind", "tool"].map((key) => [key, text(key)]));
    if (fields.message === undefined) {
      return { message: `the script threw ${typeof thrown === "object" ? displayJson(thrown) : toJson(thrown)}` };
    }
    return { ...fields, data: thrown instanceof ToolError ? Reflect.get(thrown, "data") : null };
  }

  /** @returns {import("./plugin.js").Link} */
  const pluginLink = () => ({
    nextJob: () => request("nextJob", {}),
    finish: (job, value) => ask("finishJob", `{"job":${job},"value":${toJson(value)}}`),
    fail: (job, thrown) => ask("failJob", stringify({ job, thrown: describeThrown(thrown) })),
    toolsFor: (job) => ({
      tools: lazyObject(() => [], (name) => namespace(name, job)),
      call: (/** @type {string} */ tool, /** @type {unknown} */ args) => callTool(tool, args, false, job),
    }),
    toJson,
  });

  function finish() {
    // An unhandled rejection fails the script, even if the promise was never awaited.
    for (const reason of unhandled.values()) fail(reason);
    if (!returned) fail({ message: "the script waits for a promise that nothing will settle" });
    if (isOver) return;
    isOver = true;
    ask("finish", `{"abandoned":${waiting.size}${returned?.json ? `,"result":${returned.json}` : ""}}`);
    host.exit();
  }

  /** @param {Record<string, any>} module */
  function main(module) {
    if (setup.isPlugin) return module.default(pluginLink());
    if (setup.export === null) {
      const entry = module.__body ?? module.default;
      return typeof entry === "function" ? entry(setup.args) : entry;
    }
    if (typeof module[setup.export] === "function") return module[setup.export](...setup.args);
    const names = Object.keys(module).filter((name) => typeof module[name] === "function");
    return fail({ kind: "usage", message: `the script exports no function ${setup.export}`, hint: `it has ${names.join(", ") || "none"}` });
  }

  return {
    /** @param {Promise<Record<string, any>>} loading */
    run: (loading) =>
      loading.then(main).then((value) => {
        returned = { json: toJson(value) };
        if (returned.json) setTimeout(finish, waiting.size ? GRACE_MS : 0);
      }).catch(fail),
    /** @type {(id: number, reply: Reply) => void} */
    settle(id, reply) {
      const resume = waiting.get(id);
      waiting.delete(id);
      resume?.(reply);
      if (returned?.json) setTimeout(() => waiting.size || finish(), 0);
    },
    rejected: (/** @type {unknown} */ promise, /** @type {unknown} */ reason) => unhandled.set(promise, reason),
    handled: (/** @type {unknown} */ promise) => unhandled.delete(promise),
    fail,
    /** The runtime calls this when the script has nothing left to wait for. */
    finish,
  };
}
