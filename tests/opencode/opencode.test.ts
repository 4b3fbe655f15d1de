// The installed plugin, in the real opencode.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { Terminal } from "@xterm/headless";

import { Model, type Script, type Step } from "./model.ts";
import { asUser, here, type User } from "./user.ts";

/** Under the runner's own limit, so that a test that is stuck leaves no opencode behind. */
const DEADLINE = { timeout: 240_000, killSignal: "SIGKILL" } as const;
const PASSWORD = "only-for-this-test";
const TITLE = `"it's" $(false) é`;

const GENERATIONS = [
  {
    name: "v1",
    program: here(`node_modules/opencode-linux-${process.arch}/bin/opencode`),
    shell: (command: string): Step => ["bash", { command, description: "Runs it" }],
    subagent: (prompt: string): Step => ["task", { prompt, description: "Helps", subagent_type: "general" }],
    withOptions: (options: object) => ({ plugin: [["./plugins/mcpx/v1.ts", options]] }),
    alone: [],
    attach: "--attach",
    sessions: "/session",
    reload: "/instance/dispose",
  },
  {
    name: "v2",
    program: here(`node_modules/@opencode/cli-linux-${process.arch}/bin/opencode`),
    shell: (command: string): Step => ["shell", { command }],
    subagent: (prompt: string): Step => ["subagent", { prompt, description: "Helps", agent: "general" }],
    withOptions: (options: object) => ({ plugins: [{ package: "./plugins/mcpx", options }] }),
    alone: ["--standalone"],
    attach: "--server",
    sessions: "/api/session",
    reload: "/api/location/reload",
  },
];

async function setUp(user: User, config: object, ...flags: string[]): Promise<Model> {
  const model = new Model();
  const url = await model.start();
  const mock = { npm: "@ai-sdk/openai-compatible", options: { baseURL: `${url}/v1`, apiKey: "none" }, models: { it: {} } };
  const quiet = { autoupdate: false, share: "disabled", snapshot: false, lsp: false, enabled_providers: ["mock"] };
  user.write(".config/opencode/opencode.json", { provider: { mock }, model: "mock/it", ...quiet, ...config });
  // Unless it seems to be there, v1 fetches its plugin library, which mcpx's plugin does not use.
  mkdirSync(join(user.home, ".config/opencode/node_modules"));
  user.write(".config/opencode/package-lock.json", { packages: { "": { dependencies: { "@opencode-ai/plugin": "*" } } } });
  for (const name of ["AUTOUPDATE", "MODELS_FETCH", "FREE_MODELS", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]) user.env[`OPENCODE_DISABLE_${name}`] = "1";
  Object.assign(user.env, { HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: "127.0.0.1,localhost", TMPDIR: user.home });
  await user.mcpx(["harness", "install", "opencode", ...flags]);
  return model;
}

/** Prints the pids of the caller's two instances, and the command's own variables. */
const WHO = `mcpx exec 'return {own: (await own.whoami()).pid, family: (await family.whoami()).pid, ...Object.fromEntries(
  Object.entries(process.env).filter(([name]) => name.startsWith("MCPX_")))}'`;

function parsed({ results }: Script, step: number) {
  try {
    return JSON.parse(results[step]);
  } catch {
    assert.fail(`step ${step} of ${JSON.stringify(results)}`);
  }
}

for (const { name, program, shell, subagent, withOptions, alone, attach, sessions, reload } of GENERATIONS) {
  test(`${name}: each session has its own instance, through a reload, until it is deleted or opencode is killed`, () =>
    asUser({}, async (user) => {
      const [model, stopped] = [await setUp(user, {}), await user.watch()];
      user.env.OPENCODE_SERVER_PASSWORD = user.env.OPENCODE_PASSWORD = PASSWORD;
      const server = spawn(program, ["serve", "--hostname=127.0.0.1", "--port=0"], { cwd: user.project, env: user.env, ...DEADLINE });
      server.stderr.pipe(process.stderr);
      try {
        const [line] = await once(createInterface(server.stdout), "line");
        const [url] = /http:\S+/.exec(line) ?? assert.fail(line);
        const helper = model.script(shell(WHO));
        const [first, second] = [model.script(shell(WHO), subagent(helper.prompt), shell(WHO)), model.script(shell(WHO))];
        await user.run(program, ["run", attach, url, "--auto", "--title", TITLE, first.prompt]);
        const send = async (method: string, path: string) =>
          assert((await fetch(url + path, { method, headers: { authorization: `Basic ${btoa(`opencode:${PASSWORD}`)}` } })).ok);
        await send("POST", reload);
        await user.run(program, ["run", attach, url, "--auto", second.prompt]);
        const [one, again, child, other] = [parsed(first, 0), parsed(first, 2), parsed(helper, 0), parsed(second, 0)];

        assert.equal(again.own, one.own);
        assert.equal(new Set([one.own, child.own, other.own]).size, 3);
        assert.equal(child.family, one.family);
        assert.notEqual(other.family, one.family);
        assert.equal((await user.mcpx(["session", "list"])).length, 3);

        const id = one.MCPX_SESSION_ID;
        assert.deepEqual(
          [one.MCPX_HARNESS, one.MCPX_CALL_ID, one.MCPX_WORKTREE, one.MCPX_SESSION_DIRECTORY, one.MCPX_DAEMON_ENDPOINT],
          ["opencode", "call_1_0", user.project, user.project, `unix:${user.home}/mcpx/daemon.sock`],
        );
        assert.deepEqual([one.MCPX_SESSION_TITLE, one.MCPX_SESSION_DEPTH, one.MCPX_PARENT_SESSION_ID], [TITLE, "0", undefined]);
        assert.match(`${one.MCPX_SESSION_VERSION} ${one.MCPX_SESSION_CREATED} ${one.MCPX_PROJECT_ID ?? ""}`, /^\d[\d.]+ 2\d{3}-\S+Z \S+$/);
        assert.deepEqual(
          [child.MCPX_PARENT_SESSION_ID, child.MCPX_TRACE_IDS, child.MCPX_SESSION_DEPTH],
          [id, `${child.MCPX_SESSION_ID},${id}`, "1"],
        );
        assert.deepEqual(first.tools.filter((tool) => tool.includes("mcpx")), []);
        assert.match(first.system, /MCP tools: mcpx/);

        await send("DELETE", `${sessions}/${id}`);
        await Promise.all([one.own, one.family, child.own].map(stopped));
        assert.equal((await user.mcpx(["call", "own.whoami", "--session", other.MCPX_SESSION_ID])).pid, other.own);
        server.kill("SIGKILL");
        await Promise.all([other.own, other.family].map(stopped));
        assert.deepEqual(model.refused, []);
      } finally {
        server.kill("SIGKILL");
      }
    }));

  test(`${name}: the options and the gateway work with no mcpx on PATH, and an exit ends the session`, () =>
    asUser({ opencode: { toolTiming: true, env: "standard" }, daemon: { endpoints: { spare: "unix:spare.sock" } } }, async (user) => {
      const model = await setUp(user, withOptions({ tools: true, instructions: true, env: "minimal" }), "--mcp");
      const stopped = await user.watch();
      rmSync(join(user.home, ".config/opencode/AGENTS.md"));
      const code = "return (await own.whoami()).pid";
      const script = model.script(
        ["mcpx_exec", { code }],
        ["mcpx_exec", { code }],
        ["mcpx_mcpx_exec", { code }],
        ["mcpx_discover", { action: "search", query: "echo" }],
        ["mcpx_exec", { code: "throw new Error('no luck')" }],
        shell("env | grep -c -e ^MCPX_SESSION -e ^MCPX_HARNESS"),
        ["mcpx_daemon_status", {}],
      );
      await user.run(program, ["run", ...alone, "--auto", script.prompt], { PATH: "/usr/bin:/bin" });
      const [pid, again, byGateway, variables] = [0, 1, 2, 5].map((step) => parsed(script, step));

      assert.deepEqual([again, variables], [pid, 1]);
      assert.equal(byGateway === pid, name === "v2", "only v2 names its session to an MCP server");
      assert.match(script.results[3], /own\.echo\(/);
      assert.match(script.results[4], /no luck/);
      assert.match(script.results[6], /spare: no daemon listens/);
      assert.equal(script.system.split("MCP servers are reached with").length, 2);
      await stopped(pid);
      const log: Record<string, string>[] = await user.mcpx(["log", "--lines", "1000"]);
      const steps = log.filter(({ harness, call_id: id }) => harness === "opencode" && id.startsWith("call_"));
      assert.deepEqual(
        steps.map(({ tool, outcome }) => `${tool} ${outcome}`).sort(),
        script.steps.map(([tool], step) => `${tool} ${step === 4 ? "error" : "ok"}`).sort(),
      );
      assert.deepEqual(model.refused, []);
    }));

  test(`${name}: the palette chooses a daemon`, () =>
    asUser({ daemon: { endpoints: { spare: "unix:spare.sock" } } }, async (user) => {
      const model = await setUp(user, {});
      if (name === "v2") rmSync(join(user.home, ".config/opencode/tui.json"));
      const command = ["stty rows 40 cols 160; exec", `'${program}'`, ...alone].join(" ");
      const env = { ...user.env, TERM: "xterm-256color" };
      const pty = spawn("script", ["--quiet", "--flush", "--command", command, "/dev/null"], { cwd: user.project, env, ...DEADLINE });
      const [closed, terminal] = [once(pty, "close"), new Terminal({ rows: 40, cols: 160, allowProposedApi: true })];
      pty.stdout.on("data", (bytes) => terminal.write(bytes, () => pty.emit("drawn")));
      const screen = () => Array.from({ length: 40 }, (_, row) => terminal.buffer.active.getLine(row)?.translateToString(true)).join("\n");
      const type = async (keys: string, expected: string, gone = "\0") => {
        pty.stdin.write(keys);
        while (!screen().includes(expected) || screen().includes(gone)) {
          await Promise.race([once(pty, "drawn"), closed.then(() => assert.fail(screen()))]);
        }
      };
      try {
        await type("", "ctrl+p");
        await type("\x10", "Switch model");
        await type("mcpx", "Choose the mcpx daemon", "Switch model");
        await type("\r", "Forget the choice");
        await type("\x1b[B\r", "This project uses spare");
        assert.equal(readdirSync(join(user.home, ".local/state/mcpx/opencode")).length, 1);
        assert.deepEqual(model.refused, []);
      } finally {
        pty.kill();
        await closed;
      }
    }));
}
