// The plugin's entry point for opencode v2.

import type { Plugin } from "@opencode/plugin";

import { start } from "./core/plugin.ts";

export default {
  id: "mcpx",
  async setup(context) {
    const { directory, project } = context.location;
    const { sessions, tools, instructions } = await start({
      name: "opencode",
      project: project.id,
      worktree: project.directory === "/" ? directory : project.directory,
      directory,
      env: process.env,
      options: context.options,
      warn: console.warn,
      async lookUp(sessionID) {
        const { parentID: parent, title, location, time } = await context.session.get({ sessionID });
        return { parent, title, directory: location.directory, version: context.app.version, created: time.created };
      },
    });

    const running = new Set<{ sessionID: string; id: string; input: unknown }>();
    await context.tool.hook("execute.before", async (call) => {
      running.add(call);
      sessions.began({ session: call.sessionID, id: call.id });
      await sessions.loadDetails(call.sessionID);
    });
    await context.tool.hook("execute.after", ({ sessionID, id, tool, status }) => {
      for (const call of running) if (call.sessionID === sessionID && call.id === id) running.delete(call);
      sessions.ended({ session: sessionID, id }, tool, status === "completed");
    });

    // This hook does not get the session. The shell tool sets OPENCODE_SESSION_ID afterwards, so a setter
    // on that variable adds mcpx's variables.
    await context.shell.hook("create.before", ({ command, env }) => {
      const set = (session: string) => {
        Object.defineProperty(env, "OPENCODE_SESSION_ID", { value: session, writable: true, enumerable: true });
        const call = [...running].findLast(({ sessionID, input }) => sessionID === session && Object(input).command === command);
        Object.assign(env, sessions.variables({ session, id: call?.id }, { ...env }));
      };
      Object.defineProperty(env, "OPENCODE_SESSION_ID", { set, configurable: true, enumerable: false });
    });

    await context.session.hook("context", ({ system }) => {
      system.push(...instructions(system.map(({ text }) => text)).map((text) => ({ type: "text" as const, text })));
    });

    await context.tool.transform((editor) => {
      for (const { name, description, properties, required, run } of tools) {
        editor.add({
          name,
          description,
          input: { type: "object", properties, required },
          options: { codemode: false },
          execute: async (input, { sessionID: session, id, signal }) => ({ content: await run(input, { session, id }, signal) }),
        });
      }
    });

    const unloaded = new AbortController();
    const listen = async () => {
      for await (const event of context.event.subscribe({ signal: unloaded.signal })) {
        if (event.type === "session.deleted") sessions.deleted(event.data.sessionID);
      }
    };
    listen().catch((cause) => unloaded.signal.aborted || console.warn(`mcpx: no longer told of deleted sessions: ${cause}`));
    return () => {
      unloaded.abort();
      return sessions.close();
    };
  },
} satisfies Plugin.Plugin;
