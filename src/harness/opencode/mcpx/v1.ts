// The plugin's entry point for opencode v1.

import type { Hooks, PluginInput, PluginModule, PluginOptions, ToolDefinition } from "@opencode-ai/plugin";

import { start } from "./core/plugin.ts";

const LOADED = Symbol.for("mcpx.hooks");

async function hooks({ client, project, directory, worktree }: PluginInput, options: PluginOptions): Promise<Hooks> {
  const { sessions, tools, instructions } = await start({
    name: "opencode",
    project: project.id,
    // Outside a repository, opencode's worktree is the root.
    worktree: worktree === "/" ? directory : worktree,
    directory,
    env: process.env,
    options,
    warn: (message) => void client.app.log({ body: { service: "mcpx", level: "warn", message } }).catch(() => {}),
    async lookUp(id) {
      const { data } = await client.session.get({ path: { id } });
      return data && { parent: data.parentID, title: data.title, directory: data.directory, version: data.version, created: data.time.created };
    },
  });
  const define = ({ description, properties, run }: (typeof tools)[number]): ToolDefinition => ({
    description,
    // opencode accepts JSON schemas too, although its types require zod. zod is not used here, because it is
    // missing until opencode has downloaded it from npm.
    args: properties as unknown as ToolDefinition["args"],
    execute: (args, context) => run(args, { session: context.sessionID, id: (context as { callID?: string }).callID }, context.abort),
  });
  return {
    tool: Object.fromEntries(tools.map((tool) => [tool.name, define(tool)])),
    async "shell.env"({ sessionID: session, callID: id }, { env }) {
      if (!session) return;
      await sessions.loadDetails(session);
      Object.assign(env, sessions.variables({ session, id }, { ...process.env, ...env }));
    },
    "tool.execute.before": async ({ sessionID: session, callID: id }) => sessions.began({ session, id }),
    "experimental.chat.system.transform": async (_, { system }) => void system.push(...instructions(system)),
    async event({ event }) {
      if (event.type === "session.deleted") sessions.deleted(event.properties.info.id);
      // The end of a call is read from this event, because `tool.execute.after` does not run for a failed call.
      const part = event.type === "message.part.updated" ? event.properties.part : undefined;
      if (part?.type === "tool" && (part.state.status === "completed" || part.state.status === "error")) {
        sessions.ended({ session: part.sessionID, id: part.callID }, part.tool, part.state.status === "completed");
      }
    },
    dispose: () => sessions.close(),
  };
}

export default {
  id: "mcpx",
  /**
   * opencode loads the plugin from the plugin folder, and again if a config names this file to give it options.
   * The second load then replaces the hooks of the first.
   */
  async server(input: PluginInput & { [LOADED]?: Hooks }, options) {
    const earlier = input[LOADED];
    if (earlier && !options) return {};
    for (const name in earlier) Reflect.deleteProperty(earlier, name);
    return (input[LOADED] = await hooks(input, options ?? {}));
  },
} satisfies PluginModule;
