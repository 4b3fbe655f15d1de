// Tracks the harness's sessions. It gives each command the variables that identify its session, and stops a
// session's instances when the session ends.
// Only `request` can throw, and nothing here keeps the harness waiting for longer than TIMEOUT_MS.

import { setTimeout } from "node:timers/promises";

import { type Address, addressFromEnv, type Env, socketOf } from "./address.ts";
import { NoDaemonError, ask, type Request } from "./daemon.ts";
import { type Daemons, TIMEOUT_MS, type Context, errorMessage } from "./daemons.ts";

export interface Details {
  parent?: string;
  title?: string;
  directory?: string;
  version?: string;
  /** The creation time, in milliseconds since the epoch. */
  created?: number;
}

export interface Harness extends Context {
  name: string;
  project: string;
  worktree: string;
  lookUp(session: string): Promise<Details | undefined>;
}

export interface Call {
  session: string;
  id?: string;
}

interface Session {
  lookup?: Promise<void>;
  details?: Details;
  /** The variables of the session's last shell. They may differ from those of this process. */
  env: Env;
  /** The daemons on which the session may have instances, by endpoint. */
  used: Map<string, Address>;
  /** The endpoints of the daemons that will stop the session's instances when this process ends. */
  held: Set<string>;
  /** When each running call began. */
  calls: Map<string | undefined, number>;
}

const MAX_TITLE_LENGTH = 1000;

const withTimeout = (work: Promise<unknown>) => Promise.race([work, setTimeout(TIMEOUT_MS, undefined, { ref: false })]);

export class Sessions {
  readonly #harness: Harness;
  readonly #daemons: Daemons;
  readonly #known = new Map<string, Session>();
  readonly #tasks = new Set<Promise<unknown>>();

  constructor(harness: Harness, daemons: Daemons) {
    this.#harness = harness;
    this.#daemons = daemons;
  }

  #session(id: string): Session {
    const session = this.#known.get(id) ?? { env: this.#harness.env, used: new Map(), held: new Set(), calls: new Map() };
    this.#known.set(id, session);
    return session;
  }

  /** The session and its ancestors, nearest first. */
  #lineage(id: string): string[] {
    const ids = new Set([id]);
    for (const each of ids) ids.add(this.#known.get(each)?.details?.parent ?? id);
    return [...ids];
  }

  /** Looks up a session and its ancestors, once each. A failed lookup is tried again on the next call. */
  async loadDetails(id: string): Promise<void> {
    if (this.#daemons.options.env !== "full") return;
    const session = this.#session(id);
    const lookUp = async () => {
      session.details ??= await this.#harness.lookUp(id);
      if (!session.details) throw new Error("it is not there");
      if (session.details.parent) await this.loadDetails(session.details.parent);
    };
    session.lookup ??= withTimeout(lookUp()).then(
      () => {},
      (cause) => {
        session.lookup = undefined;
        this.#harness.warn(`cannot look up the session ${id}: ${errorMessage(cause)}`);
      },
    );
    await session.lookup;
  }

  /** Returns the variables to add to `env` for a command. Call `loadDetails` for its session first. */
  variables({ session: id, id: call }: Call, env: Env): Record<string, string> {
    const { name, project, worktree, directory, warn } = this.#harness;
    const session = this.#session(id);
    session.env = env;
    const level = this.#daemons.options.env;
    let address: Address | undefined;
    try {
      address = level === "minimal" ? addressFromEnv(env, directory) : this.#daemons.current(env);
      this.#use(id, address);
    } catch (cause) {
      warn(errorMessage(cause));
    }
    const details = session.details ?? {};
    const lineage = this.#lineage(id);
    const standard = {
      MCPX_CALL_ID: call,
      MCPX_PROJECT_ID: project,
      MCPX_WORKTREE: worktree,
      MCPX_HARNESS: name,
      ...(address && { MCPX_DAEMON_ENDPOINT: address.endpoint }),
      // A command sends this token to its daemon, so it must be the token of the chosen daemon.
      ...(address && !socketOf(address) && address.token !== env.MCPX_DAEMON_TOKEN && { MCPX_DAEMON_TOKEN: address.token }),
    };
    const full = {
      MCPX_PARENT_SESSION_ID: details.parent,
      MCPX_TRACE_IDS: lineage.join(","),
      // A process cannot be started with a NUL in a variable, or with a huge one.
      MCPX_SESSION_TITLE: details.title?.replaceAll("\0", " ").slice(0, MAX_TITLE_LENGTH).replace(/\p{Surrogate}/gu, ""),
      MCPX_SESSION_DIRECTORY: details.directory,
      MCPX_SESSION_VERSION: details.version,
      MCPX_SESSION_DEPTH: String(lineage.length - 1),
      MCPX_SESSION_CREATED: new Date(details.created ?? NaN).toJSON() ?? undefined,
    };
    const wanted: Env = {
      // Clear these first. If another harness started this one, they would describe the outer session.
      ...Object.fromEntries(Object.keys(full).map((variable) => [variable, undefined])),
      MCPX_SESSION_ID: id,
      ...(level !== "minimal" && standard),
      ...(level === "full" && full),
    };
    return Object.fromEntries(Object.entries(wanted).flatMap(([key, value]) => (value || env[key] ? [[key, value ?? ""]] : [])));
  }

  /** Records that the session uses a daemon. Its ancestors do too, because a subagent can start their instances. */
  #use(id: string, address: Address) {
    for (const each of this.#lineage(id)) this.#session(each).used.set(address.endpoint, address);
  }

  /** Builds a request with the variables that the call's shell would have. Throws if the endpoint is invalid. */
  request(call: Call): Request {
    const base = this.#session(call.session).env;
    const address = this.#daemons.current(base);
    const env = { ...base, ...this.variables(call, base) };
    this.#use(call.session, address);
    return { address, caller: { cwd: this.#harness.directory, env, session: env.MCPX_SESSION || call.session } };
  }

  began({ session, id }: Call) {
    if (!this.#known.has(session)) void this.#daemons.load();
    this.#session(session).calls.set(id, performance.now());
  }

  ended(call: Call, tool: string, isOk: boolean) {
    const calls = this.#known.get(call.session)?.calls;
    const start = calls?.get(call.id);
    if (start === undefined) return;
    calls?.delete(call.id);
    for (const id of this.#lineage(call.session)) this.#hold(id);
    if (!this.#daemons.options.toolTiming) return;
    const params = { harness: this.#harness.name, tool, callId: call.id, isOk, durationMs: performance.now() - start };
    this.#inBackground(async () => ask("harness/record", params, { ...this.request(call), signal: AbortSignal.timeout(TIMEOUT_MS) }));
  }

  /**
   * Asks each local daemon to stop the session's instances when this process ends, even by a crash.
   * The daemon answers at once if the session has no instances, and otherwise keeps the connection open.
   */
  #hold(id: string) {
    const { used, held } = this.#session(id);
    for (const [endpoint, address] of used) {
      if (held.has(endpoint) || !socketOf(address)) continue;
      held.add(endpoint);
      const hold = (onNotice: () => void) => ask("session/hold", {}, { ...this.#minimalRequest(id, address), onNotice, isBackground: true });
      this.#inBackground(() => new Promise<unknown>((done, fail) => hold(() => done(null)).finally(() => held.delete(endpoint)).then(done, fail)));
    }
  }

  #minimalRequest(session: string, address: Address): Request {
    return { address, caller: { cwd: this.#harness.directory, env: { SSL_CERT_FILE: this.#harness.env.SSL_CERT_FILE }, session } };
  }

  #stop(id: string, address: Address) {
    this.#inBackground(() => ask("session/stop", {}, { ...this.#minimalRequest(id, address), signal: AbortSignal.timeout(TIMEOUT_MS) }));
  }

  /** Stops the instances of a deleted session. Another process may have run that session. */
  deleted(id: string) {
    this.variables({ session: id }, this.#session(id).env);
    for (const address of this.#session(id).used.values()) this.#stop(id, address);
    this.#known.delete(id);
  }

  /**
   * Called when the plugin is unloaded, which may be only for a reload. Sessions on a TCP daemon are stopped now.
   * They are never held, because a TCP connection can drop while this process is still running.
   */
  async close(): Promise<void> {
    for (const [id, { used }] of this.#known) {
      this.#hold(id);
      for (const address of used.values()) if (!socketOf(address)) this.#stop(id, address);
    }
    // This timer keeps the process alive. The held connections do not, so it could exit before they are set up.
    const finished = new AbortController();
    await Promise.race([Promise.all(this.#tasks), setTimeout(TIMEOUT_MS, undefined, { signal: finished.signal })]);
    finished.abort();
  }

  /** Runs `work` without waiting for it. A failure is a warning, unless no daemon is running. */
  #inBackground(work: () => Promise<unknown>) {
    const task = work()
      .catch((cause) => cause instanceof NoDaemonError || this.#harness.warn(errorMessage(cause)))
      .finally(() => this.#tasks.delete(task));
    this.#tasks.add(task);
  }
}
