// The part of the plugin that does not depend on a harness. It runs on Bun and Node.

import { Daemons } from "./daemons.ts";
import { type Call, type Harness, Sessions } from "./sessions.ts";
import { offeredTools, validateArgs } from "./tools.ts";

/** The first line of the section that `mcpx harness install` adds to AGENTS.md. */
const MARKER = "<!-- mcpx:begin -->";

const INSTRUCTIONS = [
  `${MARKER} MCP servers are reached with the \`mcpx\` command; \`mcpx ls\` lists them.`,
  "Find a tool with `mcpx search WORDS`, and read its parameters with `mcpx types NS.TOOL`.",
  "Call one with `mcpx call NS.TOOL key=value`, or several with `mcpx exec 'return await NS.tool({...})'`.",
  "A stateful server, such as a browser, keeps its state for this session from one command to the next.",
].join("\n");

export async function start(given: Harness) {
  const warned = new Set<string>();
  const warn = (text: string) => {
    if (warned.has(text)) return;
    warned.add(text);
    given.warn(`mcpx: ${text}`);
  };
  const harness = { ...given, warn };
  const daemons = await new Daemons(harness).load();
  const sessions = new Sessions(harness, daemons);
  const tools = offeredTools(daemons).map((tool) => ({
    ...tool,
    async run(input: unknown, call: Call, signal: AbortSignal): Promise<string> {
      await sessions.loadDetails(call.session);
      return tool.run(validateArgs(tool, input), () => ({ ...sessions.request(call), signal }));
    },
  }));
  /** Returns the text to add to a system prompt, or nothing if the prompt already has the guidance. */
  const instructions = (system: string[]) =>
    daemons.options.instructions && !system.some((text) => text.includes(MARKER)) ? [INSTRUCTIONS] : [];
  return { sessions, tools, instructions };
}
