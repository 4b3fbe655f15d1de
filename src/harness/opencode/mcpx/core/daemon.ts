// Sends one request to a daemon, or runs the `mcpx` command if no daemon is running.

import { execFile } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { createInterface } from "node:readline";
import { rootCertificates } from "node:tls";

import { type Address, type Env, formatAddress, socketOf } from "./address.ts";

export interface Caller {
  cwd: string;
  env: Env;
  session?: string;
}

export interface Notice {
  type: string;
  message?: string;
  output?: { bytes?: [string, string]; emit?: string; log?: { line: string }; artifact?: { name: string; id: string } };
}

export interface Request {
  address: Address;
  caller: Caller;
  signal?: AbortSignal;
  onNotice?: (notice: Notice) => void;
  /** If set, the open connection does not keep this process running. */
  isBackground?: boolean;
}

type Failure = { kind: string; message: string; hint?: string | null };

/** No daemon received the request, so it is safe to retry. After any other error, the request may have run. */
export class NoDaemonError extends Error {}

const MAX_OUTPUT_BYTES = 64 << 20;

const failure = ({ kind, message, hint }: Failure) =>
  new (kind === "stopping" ? NoDaemonError : Error)(hint ? `${message}\nhint: ${hint}` : message);

function open(name: string, { address, caller, signal }: Request): http.ClientRequest {
  const socketPath = socketOf(address);
  // Each request gets a new connection. On a reused one, a daemon's exit would look like a lost request.
  const options = { method: "POST", agent: false, signal };
  if (socketPath) {
    // Check the socket's owner, because the request contains the caller's variables. Neither Bun nor Node can
    // get the peer's uid. Root is allowed because launchd creates the socket as root.
    const owner = statSync(socketPath, { throwIfNoEntry: false })?.uid;
    if (owner === undefined) throw new NoDaemonError(`no daemon listens on ${socketPath}`);
    if (owner !== 0 && owner !== process.getuid?.()) throw new Error(`${socketPath} belongs to another user`);
    return http.request({ ...options, socketPath, path: `/v1/${name}` });
  }
  if (/[^!-~]/.test(address.token ?? "")) throw needsToken(address);
  const url = new URL(address.endpoint);
  url.pathname = `${url.pathname.replace(/\/+$/, "")}/v1/${name}`;
  const headers = address.token ? { authorization: `Bearer ${address.token}` } : {};
  if (url.protocol === "http:") return http.request(url, { ...options, headers });
  const file = caller.env.SSL_CERT_FILE;
  return https.request(url, { ...options, headers, ca: file ? [...rootCertificates, readFileSync(file, "utf8")] : undefined });
}

const needsToken = (address: Address) =>
  new Error(`the daemon at ${formatAddress(address)} needs its token, which \`mcpx auth token\` prints there`);

export function ask<Reply>(name: string, params: object, request: Request): Promise<Reply> {
  const { address, caller, signal } = request;
  return new Promise((resolve, reject) => {
    const lost = (cause?: NodeJS.ErrnoException) => {
      if (signal?.aborted) return reject(new Error(`gave up waiting for the daemon at ${formatAddress(address)}`));
      if (cause?.code === "ECONNREFUSED" || cause?.code === "EAGAIN") return reject(new NoDaemonError(`no daemon listens on ${formatAddress(address)}`));
      if (/CERT|SIGNATURE/.test(cause?.code ?? "")) {
        return reject(new Error(`cannot connect to ${formatAddress(address)} (${cause?.code}); for a certificate of your own, set SSL_CERT_FILE`));
      }
      const why = cause?.code ? ` (${cause.code})` : "";
      reject(new Error(`no answer from the daemon at ${formatAddress(address)}${why}; the request may have run, so it was not sent again`));
    };
    const take = (text: string) => {
      try {
        const line: { notice?: Notice; result: Reply; error?: Failure } = JSON.parse(text);
        if (line.notice) request.onNotice?.(line.notice);
        else if (line.error) reject(failure(line.error));
        else resolve(line.result);
      } catch {
        lost();
      }
    };
    const sending = open(name, request).on("error", lost);
    if (request.isBackground) sending.on("socket", (socket) => socket.unref());
    sending.on("response", (response) => {
      response.on("error", lost);
      if (response.headers["content-type"] === "application/x-ndjson") {
        return createInterface(response).on("line", take).on("error", lost).on("close", lost);
      }
      const notADaemon = new Error(`${formatAddress(address)} answers HTTP ${response.statusCode}, and not as a daemon does`);
      reject(response.statusCode === 401 ? needsToken(address) : notADaemon);
      return response.destroy();
    });
    // The caller's directory and variables are never sent to another machine.
    const profiles = caller.env.MCPX_PROFILE?.split(",").map((profile) => profile.trim()).filter(Boolean);
    const sent = socketOf(address) ? { ...caller, pid: process.pid } : { session: caller.session, profiles };
    sending.end(JSON.stringify({ caller: sent, params }));
  });
}

/**
 * Runs the `mcpx` command after a request failed with `failedWith`. That error is thrown again unless it says
 * that a local daemon is not running.
 */
export function run(args: string[], request: Request, failedWith: unknown, input = "") {
  const { address, caller, signal } = request;
  if (!(failedWith instanceof NoDaemonError) || !socketOf(address)) throw failedWith;
  const env = { ...caller.env, MCPX_DAEMON_ENDPOINT: address.endpoint, MCPX_SESSION: caller.session };
  return new Promise<{ stdout: string; stderr: string; isOk: boolean }>((resolve, reject) => {
    const child = execFile("mcpx", args, { cwd: caller.cwd, env, signal, maxBuffer: MAX_OUTPUT_BYTES }, (error, stdout, stderr) => {
      if (error?.code === "ENOENT") reject(new Error(`${failedWith.message}, and mcpx is not on PATH\nhint: mcpx service install`));
      else if (error && typeof error.code !== "number") reject(new Error(`mcpx did not finish (${error.code ?? error.signal})`));
      else resolve({ stdout, stderr, isOk: !error });
    });
    child.stdin?.on("error", () => {}).end(input);
  });
}

/** Sends a request. If no daemon is running, runs `mcpx --json` with `args`, which prints the same reply. */
export async function askOrRun<Reply>(name: string, params: object, args: string[], request: Request): Promise<Reply> {
  try {
    return await ask(name, params, request);
  } catch (cause) {
    const { stdout, stderr, isOk } = await run(["--json", ...args], request, cause);
    const reply = stdout ? JSON.parse(stdout) : null;
    if (!isOk && (reply === null || reply.error)) throw reply ? failure(reply.error) : new Error(stderr.trim());
    return reply;
  }
}
