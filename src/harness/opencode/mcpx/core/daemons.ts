// The daemons that a project can use, and the one that was chosen for it.

import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

import { type Address, addressFromEnv, type Env, local, parse, formatAddress, socketOf, stateDirectory } from "./address.ts";
import { ask, askOrRun } from "./daemon.ts";
import { type Options, type Settings, resolveOptions } from "./options.ts";

/** How long opencode may have to wait for anything that the model did not ask for. */
export const TIMEOUT_MS = 3000;

const LOCAL = "local";

export const errorMessage = (cause: unknown) => (cause instanceof Error ? cause.message : String(cause));

export interface Context {
  directory: string;
  env: Env;
  /** The plugin's own config. */
  options: Record<string, unknown>;
  warn(text: string): void;
}

export class Daemons {
  options: Options;
  readonly #context: Context;
  readonly #choiceFile: string;

  constructor(context: Context) {
    this.#context = context;
    this.options = resolveOptions(context.options, context.env, [], context.warn);
    const name = createHash("sha256").update(context.directory).digest("hex").slice(0, 32);
    this.#choiceFile = join(stateDirectory(context.env, context.directory), "opencode", `${name}.json`);
  }

  /** Loads mcpx's settings from the local daemon, or from the `mcpx` command if no daemon is running. */
  async load(): Promise<this> {
    const { directory: cwd, env, options } = this.#context;
    try {
      const usual = this.#usual(env);
      const address = socketOf(usual) ? usual : local(env, cwd);
      const request = { address, caller: { cwd, env }, signal: AbortSignal.timeout(TIMEOUT_MS) };
      this.options = resolveOptions(options, env, await askOrRun<Settings>("harness/settings", {}, ["settings"], request), () => {});
    } catch (cause) {
      this.#context.warn(`going on without mcpx's config: ${errorMessage(cause)}`);
    }
    return this;
  }

  get names(): string[] {
    return [...new Set([LOCAL, ...Object.keys(this.options.endpoints)])];
  }

  /**
   * The daemon that the user chose, unless it is no longer configured. The file is read each time, because the
   * command palette runs in another process.
   */
  get chosen(): string | undefined {
    try {
      const { version, daemon } = JSON.parse(readFileSync(this.#choiceFile, "utf8"));
      return version === 1 && this.names.includes(daemon) ? daemon : undefined;
    } catch {
      return undefined;
    }
  }

  current(env: Env): Address {
    const { chosen } = this;
    return chosen === undefined ? this.#usual(env) : this.#named(chosen, env);
  }

  #usual(env: Env): Address {
    const { endpoint, socket } = this.options;
    const named = endpoint ?? (socket && `unix:${socket}`);
    return named ? parse(named, this.#context.directory, env.MCPX_DAEMON_TOKEN) : addressFromEnv(env, this.#context.directory);
  }

  /** Returns the address of a named daemon. Each daemon gets only its own token. */
  #named(name: string, env: Env): Address {
    const { directory } = this.#context;
    if (!Object.hasOwn(this.options.endpoints, name)) return local(env, directory);
    const own = env[`MCPX_DAEMON_TOKEN_${name.toUpperCase().replace(/[^A-Z0-9]/gu, "_")}`];
    const address = parse(this.options.endpoints[name], directory, own);
    const usual = this.#usual(env);
    return !own && address.endpoint === usual.endpoint ? usual : address;
  }

  /** Describes a daemon's address and status in one line. */
  async describe(name: string): Promise<string> {
    const { directory: cwd, env } = this.#context;
    try {
      const request = { address: this.#named(name, env), caller: { cwd, env }, signal: AbortSignal.timeout(TIMEOUT_MS) };
      const { version, instances } = await ask<{ version: string; instances: unknown[] }>("status", {}, request);
      return `${formatAddress(request.address)}, mcpx ${version}, instances: ${instances.length}`;
    } catch (cause) {
      return errorMessage(cause);
    }
  }

  async status(): Promise<string> {
    const lines = await Promise.all(this.names.map(async (name) => `${name}: ${await this.describe(name)}`));
    return [...lines, this.#using()].join("\n");
  }

  select(daemon: string): string {
    if (!this.names.includes(daemon)) throw new Error(`no daemon is named ${JSON.stringify(daemon)}; there are ${this.names.join(", ")}`);
    this.#named(daemon, this.#context.env);
    const draft = `${this.#choiceFile}.${randomUUID()}`;
    mkdirSync(dirname(draft), { recursive: true, mode: 0o700 });
    writeFileSync(draft, `${JSON.stringify({ version: 1, directory: this.#context.directory, daemon })}\n`, { mode: 0o600 });
    renameSync(draft, this.#choiceFile);
    return this.#using();
  }

  forget(): string {
    rmSync(this.#choiceFile, { force: true });
    return this.#using();
  }

  #using(): string {
    return `This project uses ${this.chosen ?? "its default daemon"} (${formatAddress(this.current(this.#context.env))}).`;
  }
}
