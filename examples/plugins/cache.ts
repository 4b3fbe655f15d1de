// A plugin that answers a repeated call from memory, for five minutes. Give it only tools that change nothing.

import type { After, Before, HookCall, PluginTools, RawResult } from "./mcpx-client";

const LIFETIME_MS = 5 * 60 * 1000;
const MAX_ENTRIES = 200;

const entries = new Map<string, { result: Readonly<RawResult>; expires: number }>();

/** In another session or directory, the same call may reach another instance of the server. */
const keyOf = ({ session, cwd, tool, args }: HookCall) => JSON.stringify([session, cwd, tool, args]);

export const before: Before = (call) => {
  const entry = entries.get(keyOf(call));
  if (entry && entry.expires > Date.now()) return { result: entry.result };
};

export const after: After = (call) => {
  if (call.result.isError) return;
  entries.set(keyOf(call), { result: call.result, expires: Date.now() + LIFETIME_MS });
  // A Map has its oldest key first.
  for (const key of entries.keys()) {
    if (entries.size > MAX_ENTRIES) entries.delete(key);
  }
};

export const tools: PluginTools = {
  clear: {
    description: "Forgets every cached result",
    run: () => entries.clear(),
  },
};
