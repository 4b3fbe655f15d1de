// Runs a plugin: takes the daemon's jobs, and gives each to one of the plugin's exports.
// plugin.rs puts this after an import of the plugin, and `api/plugin.rs` defines the jobs.

/**
 * @typedef {object} Link What the prelude lends to this file.
 * @property {() => Promise<any>} nextJob Gives `null` when the daemon has gone.
 * @property {(job: number, value: unknown) => void} finish
 * @property {(job: number, thrown: unknown) => void} fail
 * @property {(job: number) => object} toolsFor
 * @property {(value: unknown) => string | undefined} toJson
 */

const HOOKS = ["before", "after"];
const BLOCK_TYPES = ["text", "image", "audio", "resource", "resource_link"];

/** @param {Record<string, any>} plugin @param {Link} link */
export async function serve(plugin, link) {
  const tools = plugin.tools ?? {};

  function list() {
    const hooks = HOOKS.filter((name) => plugin[name] !== undefined);
    if (!hooks.length && !plugin.tools) throw new Error("it exports none of before, after and tools");
    for (const name of hooks) {
      if (typeof plugin[name] !== "function") throw new Error(`its export ${name} is not a function`);
    }
    if (Array.isArray(tools)) throw new Error("its tools must be an object, whose keys are their names");
    const listed = Object.entries(tools).map(([name, tool]) => {
      if (typeof tool?.run !== "function") throw new Error(`its tools.${name} must be an object with a function run`);
      return { inputSchema: { type: "object" }, ...tool, name };
    });
    return { tools: listed, hooks };
  }

  /** Puts a value in the envelope of an MCP result, unless it is one. @param {any} value @param {boolean} [isError] */
  function envelope(value, isError) {
    if (value === undefined) return { content: [] };
    if (typeof value === "string") return { content: [{ type: "text", text: value }], isError };
    const isBlock = (/** @type {any} */ block) => BLOCK_TYPES.includes(block?.type);
    if (Array.isArray(value?.content) && value.content.every(isBlock)) return value;
    return { content: [{ type: "text", text: link.toJson(value) }], structuredContent: value, isError };
  }

  /** @type {(name: string, call: any, context: object) => Promise<object>} */
  async function runHook(name, call, context) {
    const change = await plugin[name](frozen(call), context);
    if (change === undefined || change === null) return {};
    const allowed = name === "before" ? ["args", "result"] : ["result"];
    if (!isObject(change) || Object.keys(change).some((key) => !allowed.includes(key))) {
      throw new Error(`its ${name} must return ${allowed.map((key) => `{ ${key} }`).join(", ")} or nothing`);
    }
    // To ignore such a mistake would let through what the hook is there to change.
    if ("args" in change && !isObject(change.args)) throw new Error(`its ${name} returned args that are no object`);
    if (!("result" in change)) return change;
    if (change.result === undefined) throw new Error(`its ${name} returned a result that is undefined`);
    return { ...change, result: envelope(change.result, call.result?.isError) };
  }

  /** @param {any} job */
  async function work({ id, call, before, after }) {
    const context = () => ({ ...link.toolsFor(id), session: (call ?? before ?? after).session });
    if (before) return runHook("before", before, context());
    if (after) return runHook("after", after, context());
    return call ? envelope(await tools[call.name].run(call.args, context())) : list();
  }

  for (let job; (job = await link.nextJob());) {
    const { id } = job;
    work(job).then((value) => link.finish(id, value)).catch((thrown) => link.fail(id, thrown));
  }
  // Returning a value ends the process, even if the plugin has timers.
  return null;
}

/** @param {unknown} value */
function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A change in place would be lost without a word, so it throws instead. @type {<T>(value: T) => T} */
function frozen(value) {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}
