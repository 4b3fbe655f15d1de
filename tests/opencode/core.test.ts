// The plugin's core, with no harness, on whichever runtime runs this.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { addressFromEnv, type Env } from "../../src/harness/opencode/mcpx/core/address.ts";
import { resolveOptions } from "../../src/harness/opencode/mcpx/core/options.ts";
import { start } from "../../src/harness/opencode/mcpx/core/plugin.ts";
import type { Details } from "../../src/harness/opencode/mcpx/core/sessions.ts";
import { asUser, listen, type User } from "./user.ts";

const NO_MCPX = { PATH: "/usr/bin:/bin" };
const PID = { code: "return (await own.whoami()).pid" };
const FAMILY: Record<string, Details> = { top: {}, mid: { parent: "top" }, low: { parent: "mid", title: "a\0$(b)\n", created: 0 } };

async function plugin(user: User, options: Record<string, unknown>, env: Env = {}) {
  const [warnings, lookups]: string[][] = [[], []];
  const started = await start({
    name: "test",
    project: "p",
    worktree: user.project,
    directory: user.project,
    env: { ...user.env, ...env },
    options: { tools: true, ...options },
    warn: (warning) => warnings.push(warning),
    lookUp: async (id) => (lookups.push(id), FAMILY[id]),
  });
  const use = (name: string, args: object = {}, session = "top", signal = new AbortController().signal) =>
    (started.tools.find((tool) => tool.name === `mcpx_${name}`) ?? assert.fail(name)).run(args, { session }, signal);
  return { ...started, use, warnings, lookups };
}

test("an option beats a variable, which beats mcpx's config, and a bad one is passed over", () => {
  const warnings: string[] = [];
  const env = { MCPX_OPENCODE_ENV: "standard", MCPX_OPENCODE_TOOLS: "0", MCPX_OPENCODE_ENDPOINT: ":1" };
  const settings = Object.entries({ env: "minimal", toolTiming: true }).map(([key, value]) => ({ key: `opencode.${key}`, value }));
  const options = resolveOptions({ env: "most", tools: true, socket: "s", tool: 1 }, env, settings, (warning) => warnings.push(warning));
  assert.deepEqual(options, { env: "standard", tools: true, instructions: false, toolTiming: true, endpoint: null, socket: "s", endpoints: {} });
  assert.match(warnings.join("\n"), /^there is no option "tool".*\nthe option env is ignored: expected minimal, standard, full$/);
});

test("the daemon is where mcpx looks for it", () =>
  asUser({}, async (user) => {
    const mock = createServer((_, response) => response.writeHead(404).end());
    const { port } = new URL(await listen(mock));
    const endpoints = ["unix:d.sock", `:${port}`, port, `127.0.0.1:${port}`, `http://127.0.0.1:${port}/mcpx`];
    for (const env of [{}, { MCPX_STATE_DIR: "state" }, ...endpoints.map((endpoint) => ({ MCPX_DAEMON_ENDPOINT: endpoint }))]) {
      const rows: { selected: boolean; endpoint: string }[] = await user.mcpx(["daemons"], env);
      assert.equal(addressFromEnv({ ...user.env, ...env }, user.project).endpoint, rows.find((row) => row.selected)?.endpoint);
    }
    mock.close();
    const read = (endpoint: string) => addressFromEnv({ MCPX_DAEMON_ENDPOINT: endpoint }, "/").endpoint;
    assert.deepEqual(["box", "[::1]", "localhost:1"].map(read), ["https://box:7463/", "http://[::1]:7463/", "http://localhost:1/"]);
    for (const bad of ["/run/d.sock", "ftp://box", "box:x"]) assert.throws(() => read(bad), /an endpoint is/);
  }));

test("a command is told as much as `env` says, from one lookup of each session", () =>
  asUser({}, async (user) => {
    const told = async (options: Record<string, unknown>, session: string, env: Env = {}) => {
      const { sessions, lookups } = await plugin(user, options);
      await Promise.all([sessions.loadDetails(session), sessions.loadDetails(session)]);
      return [sessions.variables({ session, id: "c" }, { ...user.env, ...env }), lookups];
    };
    const standard = { MCPX_SESSION_ID: "low", MCPX_CALL_ID: "c", MCPX_PROJECT_ID: "p", MCPX_WORKTREE: user.project, MCPX_HARNESS: "test" };
    const endpoint = { MCPX_DAEMON_ENDPOINT: `unix:${user.home}/mcpx/daemon.sock` };
    const family = { MCPX_PARENT_SESSION_ID: "mid", MCPX_TRACE_IDS: "low,mid,top", MCPX_SESSION_DEPTH: "2" };
    const details = { MCPX_SESSION_TITLE: "a $(b)\n", MCPX_SESSION_CREATED: "1970-01-01T00:00:00.000Z" };
    assert.deepEqual(await told({}, "low"), [{ ...standard, ...endpoint, ...family, ...details }, ["low", "mid", "top"]]);
    assert.deepEqual(await told({ env: "standard" }, "low"), [{ ...standard, ...endpoint }, []]);
    assert.deepEqual(await told({ env: "standard", endpoint: "ftp://box" }, "low"), [standard, []]);
    assert.deepEqual(await told({ env: "minimal" }, "low", { MCPX_PARENT_SESSION_ID: "outer" }), [{ MCPX_SESSION_ID: "low", MCPX_PARENT_SESSION_ID: "" }, []]);
    assert.deepEqual(await told({}, "gone"), [{ ...standard, ...endpoint, MCPX_SESSION_ID: "gone", MCPX_TRACE_IDS: "gone", MCPX_SESSION_DEPTH: "0" }, ["gone"]]);
  }));

test("a new title or call makes no new instance, even of a server that inherits every variable", () =>
  asUser({ pool: { inheritEnv: ["*"] } }, async (user) => {
    const pid = async (value: string) =>
      (await user.mcpx(["call", "own.whoami"], { OPENCODE_SESSION_ID: "s", MCPX_SESSION_TITLE: value, MCPX_CALL_ID: value })).pid;
    assert.equal(await pid("one"), await pid("two"));
  }));

test("with neither daemon nor binary the tools say so, and they find a daemon that starts later", () =>
  asUser({}, async (user) => {
    const { use, sessions, instructions } = await plugin(user, { toolTiming: true, instructions: true }, NO_MCPX);
    await assert.rejects(use("exec", PID), /no daemon listens on .*, and mcpx is not on PATH/);
    sessions.began({ session: "top" });
    sessions.ended({ session: "top" }, "read", true);
    await sessions.close();
    assert.equal(instructions([])[0].split("\n").length, 4);
    assert.deepEqual(instructions(["<!-- mcpx:begin -->"]), []);

    const stopped = await user.watch();
    const pid = await use("exec", PID);
    assert.notEqual(await use("exec", PID, "mid"), pid);
    assert.equal(String((await user.mcpx(["call", "own.whoami", "--session=top"])).pid), pid);
    assert.equal(await use("exec", { code: "console.log('é'); return 'a'" }), "é\na");
    await assert.rejects(use("exec", { code: "console.log('so far'); throw new Error('no luck')" }), /so far\n.*no luck/s);
    assert.match((await use("exec", { code: "for (const c of 'abc') console.log(c.repeat(3e6)); return 1" })).slice(-60), /left out\)\n1$/);
    await assert.rejects(use("discover", { action: "list" }), /action: expected ls, search, types/);
    assert.match(await use("observe", { action: "log", server: "own" }), /own\.whoami ok in .* \[mid\]/);
    assert.match(await use("observe", { action: "stats", server: null }), /"tool":"whoami","calls":3/);
    assert.match(await use("observe", { action: "status" }), /"key":"session:top"/);
    assert.doesNotMatch(await use("observe", { action: "log" }), /test: read/);
    sessions.deleted("top");
    await stopped(Number(pid));
  }));

test("with no daemon, the binary gives what a daemon would", () =>
  asUser({ opencode: { tools: true } }, async (user) => {
    const { use } = await plugin(user, { tools: undefined });
    assert(!existsSync(join(user.home, "mcpx/daemon.sock")));
    assert.match(await use("observe", { action: "status" }), /^(null|\{)/);
    assert.equal(await use("observe", { action: "log", server: "-x" }), "Nothing is logged.");
    const outcome = (name: string, args: object) => use(name, args).catch((error: Error) => `failed: ${error.message}`);
    for (const [name, args, expected] of [
      ["discover", { action: "ls" }, /^own \(\d+ tools\)/m],
      ["discover", { action: "search", query: "--echo" }, /own\.echo\(.* \/\/ Returns its arguments/],
      ["discover", { action: "types", query: "own.echo family.echo" }, /city\?: string/],
      ["discover", { action: "types", query: "onw" }, /^failed: .*\nhint: did you mean own/],
      ["exec", { code: "return own.echo({id: '$(x)'})" }, /\$\(x\)/],
      ["observe", { action: "stats" }, /"tool":"echo"/],
    ] as const) {
      await user.mcpx(["stop"]);
      assert.match(await outcome(name, args), expected);
      assert.match(await outcome(name, args), expected);
    }
  }));

test("a request that may have run is not made again, and one that is given up on is closed", () =>
  asUser({}, async (user) => {
    const [socket, asked] = [join(user.home, "mock.sock"), [] as unknown[]];
    const mock = createServer(async (request, response) => {
      const { params } = JSON.parse(await text(request));
      asked.push(params.code);
      if (params.code === "hang") mock.emit("hanging", request.socket);
      else if (params.code === "cut") response.writeHead(200, { "content-type": "application/x-ndjson" }).end('{"resu');
      else request.socket.destroy();
    });
    await once(mock.listen(socket), "listening");
    const { use, warnings } = await plugin(user, { socket });
    assert.match(warnings[0], /going on without mcpx's config/);
    for (const code of ["drop", "cut"]) await assert.rejects(use("exec", { code }), /may have run, so it was not sent again/);
    const giveUp = new AbortController();
    const hanging = assert.rejects(use("exec", { code: "hang" }, "top", giveUp.signal), /gave up/);
    const closed = once((await once(mock, "hanging"))[0], "close");
    giveUp.abort();
    await Promise.all([hanging, closed]);
    assert.deepEqual(asked, [undefined, "drop", "cut", "hang"]);
    mock.close();
  }));

test("a chosen daemon is remembered, and gets its own token and nothing else", () =>
  asUser({ daemon: { listen: "127.0.0.1:0", tlsCert: "project/cert.pem", tlsKey: "project/key.pem" } }, async (far) => {
    const heard: string[] = [];
    const mock = createServer(async (request, response) => {
      heard.push(`${request.headers.authorization} ${await text(request)}`);
      response.writeHead(401).end();
    });
    const extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    await far.run("openssl", `req -x509 -newkey rsa:2048 -nodes -subj /CN=far ${extensions} -keyout key.pem -out cert.pem`.split(" "));
    const stopped = await far.watch();
    const endpoints = { "far-box": (await far.mcpx(["status"])).url, mock: await listen(mock) };
    const token = (await far.run(join(far.home, "bin/mcpx"), ["auth", "token"])).trim();
    await asUser({ daemon: { endpoints } }, async (user) => {
      const env = { MCPX_DAEMON_TOKEN_FAR_BOX: token, MCPX_DAEMON_TOKEN: "another's", SSL_CERT_FILE: join(far.project, "cert.pem") };
      const [one, two] = [await plugin(user, {}, env), await plugin(user, {}, env)];
      const shell = () => two.sessions.variables({ session: "top" }, { ...user.env, ...env });
      const doubter = await plugin(user, {}, { ...env, SSL_CERT_FILE: "" });
      assert.match(await doubter.use("daemon_status"), /far-box: cannot connect to .*SSL_CERT_FILE/);
      assert.match(await one.use("daemon_status"), /^local: no daemon.*\nfar-box: https.*instances: \d\nmock: .*needs its token.*\n.*default/);
      await assert.rejects(one.use("daemon_select", { name: "near" }), /there are local, far-box, mock/);

      await one.use("daemon_select", { name: "mock" });
      assert.equal(shell().MCPX_DAEMON_TOKEN, "");
      await assert.rejects(two.use("discover", { action: "ls" }), /needs its token/);
      assert.equal(heard.at(-1), 'undefined {"caller":{"session":"top"},"params":{}}');

      await one.use("daemon_select", { name: "far-box" });
      const folder = join(user.home, ".local/state/mcpx/opencode");
      const file = join(folder, readdirSync(folder)[0]);
      assert.equal(readFileSync(file, "utf8"), `{"version":1,"directory":"${user.project}","daemon":"far-box"}\n`);
      const pid = Number(await two.use("exec", PID));
      assert.equal((await user.mcpx(["call", "own.whoami"], { ...env, ...shell() })).pid, pid);

      writeFileSync(file, "{");
      assert.match(shell().MCPX_DAEMON_ENDPOINT, /^unix:/);
      assert.match(await one.use("daemon_forget"), /default daemon \(unix:/);
      assert.deepEqual(readdirSync(folder), []);
      await two.sessions.close();
      await stopped(pid);
      assert(![...heard, ...one.warnings, ...two.warnings].join().includes(token));
    });
    mock.close();
  }));

test("a command that is told the usual socket keeps its directory private", () =>
  asUser({}, async (user) => {
    mkdirSync(join(user.home, "mcpx"), { mode: 0o755 });
    await user.mcpx(["ls"], (await plugin(user, {})).sessions.variables({ session: "top" }, user.env));
    assert.equal(statSync(join(user.home, "mcpx")).mode & 0o777, 0o700);
  }));
