// Finds a daemon's address, by the same rules as mcpx's config/paths.rs and config/endpoint.rs.

import { statSync } from "node:fs";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

export type Env = Record<string, string | undefined>;

/** `endpoint` is `unix:` and an absolute path, or a URL. */
export interface Address {
  endpoint: string;
  token?: string;
}

const DEFAULT_PORT = "7463";

export const socketOf = ({ endpoint }: Address) => (endpoint.startsWith("unix:") ? endpoint.slice(5) : undefined);

/** Formats an address for a message, without the parts of a URL that may be secret. */
export const formatAddress = (address: Address) => (socketOf(address) ? address.endpoint : new URL(address.endpoint).origin);

export function stateDirectory(env: Env, cwd: string): string {
  if (env.MCPX_STATE_DIR) return resolve(cwd, env.MCPX_STATE_DIR);
  const declared = env.XDG_STATE_HOME ?? "";
  return join(isAbsolute(declared) ? declared : join(env.HOME || homedir(), ".local/state"), "mcpx");
}

function isDirectory(path = ""): boolean {
  try {
    return isAbsolute(path) && statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** The address of the daemon on this machine. */
export function local(env: Env, cwd: string): Address {
  if (env.MCPX_DAEMON_ENDPOINT?.startsWith("unix:")) return parse(env.MCPX_DAEMON_ENDPOINT, cwd);
  const usesRuntime = !env.MCPX_STATE_DIR && process.platform !== "darwin";
  const runtime = usesRuntime && [env.XDG_RUNTIME_DIR, `/run/user/${process.getuid?.()}`].find((path) => isDirectory(path));
  return { endpoint: `unix:${join(runtime ? join(runtime, "mcpx") : stateDirectory(env, cwd), "daemon.sock")}` };
}

/** The address of the daemon that a command with these variables would use. */
export const addressFromEnv = (env: Env, cwd: string) =>
  env.MCPX_DAEMON_ENDPOINT ? parse(env.MCPX_DAEMON_ENDPOINT, cwd, env.MCPX_DAEMON_TOKEN) : local(env, cwd);

export function parse(text: string, cwd: string, token?: string): Address {
  if (text.startsWith("unix:")) return { endpoint: `unix:${resolve(cwd, text.slice(5))}` };
  const url = text.includes("://") ? text : withScheme(text);
  if (/^[/.]/.test(text) || !/^https?:/i.test(url) || !URL.canParse(url)) {
    throw new Error("an endpoint is unix:PATH, HOST:PORT, :PORT or an http(s) URL");
  }
  return { endpoint: new URL(url).href, token: token?.trim() || undefined };
}

/** Uses `https` for any other machine, so the token is sent there unencrypted only if the user wrote `http://`. */
function withScheme(text: string): string {
  const [, written, port = DEFAULT_PORT] = /^(.*?)(?::([^:\]]*))?$/s.exec(/^\d+$/.test(text) ? `:${text}` : text) ?? [];
  const host = written || "127.0.0.1";
  const isLocal = host === "localhost" || host === "[::1]" || (isIP(host) === 4 && host.startsWith("127."));
  return `${isLocal ? "http" : "https"}://${host}:${port}`;
}
