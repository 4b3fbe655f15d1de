// The tools that the plugin offers to the model. A tool returns text, or throws an error that says why it failed.

import { ask, askOrRun, type Notice, type Request, run } from "./daemon.ts";
import type { Daemons } from "./daemons.ts";

export interface Tool {
  name: string;
  description: string;
  /** v1 makes every parameter required, so an empty string stands for none. */
  properties: Record<string, { type: "string"; description?: string; enum?: string[] }>;
  required: string[];
  run(args: Record<string, string>, request: () => Request): Promise<string>;
}

type Namespace = { namespace: string; tools: number; description: string; error: string | null; starting: boolean };
type Found = { signature: string; description: string };
type Entry = { time: string; level: string; message: string; session?: string };

const LOG_LINES = 50;
/** The limit on a script's output, in characters. Endless output must not fill the editor's memory. */
const MAX_SCRIPT_OUTPUT = 4 << 20;

const summary = (text: string) => text.trim().split("\n")[0].slice(0, 160);
const lines = <Row>(rows: Row[], line: (row: Row) => string, otherwise: string) => rows.map(line).join("\n") || otherwise;

/** Unquotes a JSON string. Any other JSON is returned as it is, because parsing could round a large number. */
const plain = (json: string): string => (json.startsWith('"') ? JSON.parse(json) : json);

const discover: Tool = {
  name: "mcpx_discover",
  description: "Find MCP tools to call with mcpx_exec. ls: the namespaces. search: tools by what they do. types: full declarations.",
  properties: {
    action: { type: "string", enum: ["ls", "search", "types"] },
    query: { type: "string", description: "For search, words. For types, NS or NS.TOOL, separated by spaces. For ls, empty." },
  },
  required: ["action"],
  async run({ action, query = "" }, request) {
    if (action === "ls") {
      const line = ({ namespace, tools, description, error, starting }: Namespace) =>
        error
          ? `${namespace} (${starting ? "starting" : "error"}): ${error}`
          : `${namespace} (${tools} tools) ${summary(description)}`.trim();
      return lines(await askOrRun<Namespace[]>("ls", {}, ["ls"], request()), line, "No server is configured.");
    }
    if (!query.trim()) throw new Error(`${action} needs a query`);
    if (action === "search") {
      const line = ({ signature, description }: Found) => (description ? `${signature} // ${summary(description)}` : signature);
      const found = await askOrRun<Found[]>("search", { query, brief: true }, ["search", "--brief", "--", query], request());
      return lines(found, line, "No tool matches.");
    }
    const names = query.split(/[\s,]+/).filter(Boolean);
    const blocks = await askOrRun<{ types: string }[]>("types", { names }, ["types", "--", ...names], request());
    return lines(blocks, ({ types }) => types, "There are none.");
  },
};

function formatNotice({ type, message, output = {} }: Notice): string {
  if (type === "warning") return `warning: ${message}\n`;
  if (output.artifact) return `(saved ${output.artifact.name} as artifact ${output.artifact.id})\n`;
  if (output.emit) return `${plain(output.emit)}\n`;
  return output.log ? `${output.log.line}\n` : (output.bytes?.[1] ?? "");
}

const exec: Tool = {
  name: "mcpx_exec",
  description:
    "Run TypeScript that calls MCP tools as `await NS.tool({...})`, and get what it prints and returns. " +
    "Top-level await and return work. A call gives its result as a value, and throws if it fails.",
  properties: { code: { type: "string" } },
  required: ["code"],
  async run({ code }, request) {
    let output = "";
    const onNotice = (notice: Notice) => {
      if (output.length > MAX_SCRIPT_OUTPUT) return;
      output += formatNotice(notice);
      if (output.length > MAX_SCRIPT_OUTPUT) output += "\n(further output is left out)\n";
    };
    const execRequest = { ...request(), onNotice };
    try {
      const { result, exitCode } = await ask<{ result: string | null; exitCode: number }>("exec", { code }, execRequest);
      if (exitCode) throw new Error(`the script exited with ${exitCode}`);
      output += plain(result ?? "");
    } catch (cause) {
      if (output && cause instanceof Error) throw new Error(output + cause.message, { cause });
      // `--remote` runs the script in the daemon, so that it gets the same permissions as through `exec` above.
      const { stdout, stderr, isOk } = await run(["exec", "--remote", "-"], execRequest, cause, code);
      if (!isOk) throw new Error(stdout + stderr || "the script failed", { cause });
      output = stderr + stdout;
    }
    return output.trimEnd() || "The script printed nothing. `return` a value to see it.";
  },
};

const observe: Tool = {
  name: "mcpx_observe",
  description: "See how mcpx's servers are doing. status: running instances. log: the latest entries. stats: calls, errors and times.",
  properties: {
    action: { type: "string", enum: ["status", "log", "stats"] },
    server: { type: "string", description: "For log and stats, one server's name, or empty for all." },
  },
  required: ["action"],
  async run({ action, server }, request) {
    const params = server ? { server } : {};
    const args = server ? ["--", server] : [];
    if (action === "status") return JSON.stringify(await askOrRun("status", {}, ["status"], request()));
    if (action === "stats") {
      const rows = await askOrRun<object[]>("stats", params, ["stats", ...args], request());
      return lines(rows, (row) => JSON.stringify(row), "No calls yet.");
    }
    const entries = await askOrRun<Entry[]>("log", { ...params, lines: LOG_LINES }, ["log", `-n${LOG_LINES}`, ...args], request());
    const line = ({ time, level, message, session }: Entry) => `${time} ${level} ${message}${session ? ` [${session}]` : ""}`;
    return lines(entries, line, "Nothing is logged.");
  },
};

const daemonTools = (daemons: Daemons): Tool[] => [
  {
    name: "mcpx_daemon_status",
    description: "List the mcpx daemons, and say which one this project uses.",
    properties: {},
    required: [],
    run: () => daemons.status(),
  },
  {
    name: "mcpx_daemon_select",
    description: "Make this project use another mcpx daemon, from now on. Servers' state stays with the old one.",
    properties: { name: { type: "string" } },
    required: ["name"],
    run: async ({ name }) => daemons.select(name),
  },
  {
    name: "mcpx_daemon_forget",
    description: "Make this project use its default mcpx daemon again.",
    properties: {},
    required: [],
    run: async () => daemons.forget(),
  },
];

export const offeredTools = (daemons: Daemons): Tool[] => [
  ...(daemons.options.tools ? [discover, exec, observe] : []),
  ...(daemons.names.length > 1 ? daemonTools(daemons) : []),
];

/** Validates a tool's arguments, which v1 does not do. `null` counts as absent, because models send it for that. */
export function validateArgs({ properties, required }: Tool, input: unknown): Record<string, string> {
  const given: Record<string, unknown> = Object(input);
  const read = ([name, { enum: words }]: [string, Tool["properties"][string]]) => {
    const value = given[name] ?? (required.includes(name) ? undefined : "");
    if (typeof value === "string" && (words?.includes(value) ?? true)) return [name, value];
    throw new Error(`${name}: expected ${words?.join(", ") ?? "a string"}`);
  };
  return Object.fromEntries(Object.entries(properties).map(read));
}
