// One request to a daemon, or one run of the binary in its place.

import { execFile } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { createInterface } from "node:readline";
import { rootCertificates } from "node:tls";

import { type Address, type Env, shown, socketOf } from "./address.ts";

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
  /** The connection is no reason for this process to keep running. */
  isIdle?: boolean;
}

type Failure = { kind: string; message: string; hint?: string | null };

/** No daemon has begun the request, so it may be made another way. Any other error may have come after it ran. */
export class Absent extends Error {}

const MOST_OUTPUT = 64 << 20;

const failure = ({ kind, message, hint }: Failure) =>
  new (kind === "stopping" ? Absent : Error)(hint ? `${message}\nhint: ${hint}` : message);

function open(name: string, { address, caller, signal }: Request): http.ClientRequest {
  const socketPath = socketOf(address);
  // A connection of its own: on one that is kept, a daemon's exit would look like a request that was lost.
  const options = { method: "POST", agent: false, signal };
  if (socketPath) {
    // The request holds the caller's variables. Neither runtime can ask who the peer is; launchd binds as root.
    const owner = statSync(socketPath, { throwIfNoEntry: false })?.uid;
    if (owner === undefined) throw new Absent(`no daemon listens on ${socketPath}`);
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
  new Error(`the daemon at ${shown(address)} needs its token, which \`mcpx auth token\` prints there`);

export function ask<Reply>(name: string, params: object, request: Request): Promise<Reply> {
  const { address, caller, signal } = request;
  return new Promise((resolve, reject) => {
    const lost = (cause?: NodeJS.ErrnoException) => {
      if (signal?.aborted) return reject(new Error(`gave up waiting for the daemon at ${shown(address)}`));
      if (cause?.code === "ECONNREFUSED" || cause?.code === "EAGAIN") return reject(new Absent(`no daemon listens on ${shown(address)}`));
      if (/CERT|SIGNATURE/.test(cause?.code ?? "")) {
        return reject(new Error(`cannot connect to ${shown(address)} (${cause?.code}); for a certificate of your own, set SSL_CERT_FILE`));
      }
      const why = cause?.code ? ` (${cause.code})` : "";
      reject(new Error(`no answer from the daemon at ${shown(address)}${why}; the request may have run, so it was not sent again`));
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
    if (request.isIdle) sending.on("socket", (socket) => socket.unref());
    sending.on("response", (response) => {
      response.on("error", lost);
      if (response.headers["content-type"] === "application/x-ndjson") {
        return createInterface(response).on("line", take).on("error", lost).on("close", lost);
      }
      const stranger = new Error(`${shown(address)} answers HTTP ${response.statusCode}, and not as a daemon does`);
      reject(response.statusCode === 401 ? needsToken(address) : stranger);
      return response.destroy();
    });
    // Another machine is told nothing of this one's files or variables.
    const profiles = caller.env.MCPX_PROFILE?.split(",").map((profile) => profile.trim()).filter(Boolean);
    const told = socketOf(address) ? { ...caller, pid: process.pid } : { session: caller.session, profiles };
    sending.end(JSON.stringify({ caller: told, params }));
  });
}

/** Runs `mcpx`, if that is on the caller's PATH and the daemon that is `absent` is one that it can stand in for. */
export function run(args: string[], request: Request, absent: unknown, input = "") {
  const { address, caller, signal } = request;
  if (!(absent instanceof Absent) || !socketOf(address)) throw absent;
  const env = { ...caller.env, MCPX_DAEMON_ENDPOINT: address.endpoint, MCPX_SESSION: caller.session };
  return new Promise<{ stdout: string; stderr: string; isOk: boolean }>((resolve, reject) => {
    const child = execFile("mcpx", args, { cwd: caller.cwd, env, signal, maxBuffer: MOST_OUTPUT }, (error, stdout, stderr) => {
      if (error?.code === "ENOENT") reject(new Error(`${absent.message}, and mcpx is not on PATH\nhint: mcpx service install`));
      else if (error && typeof error.code !== "number") reject(new Error(`mcpx did not finish (${error.code ?? error.signal})`));
      else resolve({ stdout, stderr, isOk: !error });
    });
    child.stdin?.on("error", () => {}).end(input);
  });
}

/** An operation, or with no daemon the command whose `--json` is the same. */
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
