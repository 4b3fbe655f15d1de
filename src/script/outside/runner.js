// Runs a compiled script on deno, bun or node. channel.rs describes the way to mcpx.

import { Buffer } from "node:buffer";
import fs from "node:fs";
import { createRequire } from "node:module";
import process from "node:process";

import prelude from "../prelude.js";

/** @typedef {import("../prelude.js").Reply & {ticket: number}} Reply */

/** @param {URL} dir @param {import("../prelude.js").Setup} setup @param {() => Promise<any>} load */
export default async function run(dir, setup, load) {
  const requests = fs.openSync(new URL("requests", dir), "w");
  const answers = fs.openSync(new URL("answers", dir), "r");
  const replies = fs.openSync(new URL("replies", dir), "r");
  const { exit } = process;

  if (setup.env) {
    Reflect.get(globalThis, "Deno")?.permissions.revokeSync({ name: "write" });
    Object.defineProperty(process, "env", { value: setup.env });
  }
  process.argv.splice(1, Infinity, setup.path, ...setup.args);
  const dirname = setup.path.replace(/\/[^/]*$/, "");
  Object.assign(globalThis, { Buffer, process, require: createRequire(setup.path), __filename: setup.path, __dirname: dirname });
  if (!("rawJSON" in JSON)) {
    // Node 20 has what keeps every digit of a number behind a flag.
    (await import("node:v8")).setFlagsFromString("--harmony-json-parse-with-source");
    Object.assign(JSON, { rawJSON: (await import("node:vm")).runInNewContext("JSON.rawJSON") });
  }

  /** @type {(ticket: number, request: string) => void} */
  function send(ticket, request) {
    const bytes = Buffer.from(`${ticket} ${request}\n`);
    for (let sent = 0; sent < bytes.length;) sent += fs.writeSync(requests, bytes, sent, bytes.length - sent);
  }

  /** Takes what was read, and gives the replies that are complete. */
  function reader() {
    /** @type {Buffer[]} */
    let parts = [];
    const buffer = Buffer.alloc(1 << 16);
    /** @type {(length: number) => Reply[]} */
    function take(length) {
      // mcpx is gone.
      if (!length) exit(1);
      const end = buffer.lastIndexOf("\n", length - 1) + 1;
      const lines = end ? Buffer.concat([...parts.splice(0), buffer.subarray(0, end - 1)]).toString().split("\n") : [];
      parts.push(Buffer.from(buffer.subarray(end, length)));
      return lines.map((line) => JSON.parse(line));
    }
    return { buffer, take };
  }

  const [now, later] = [reader(), reader()];
  // A read is out only while a request is, so the runtime itself sees when there is nothing left to do.
  let out = 0;
  const listen = () =>
    fs.read(replies, later.buffer, 0, later.buffer.length, null, (error, length) => {
      const arrived = later.take(error ? 0 : length);
      out -= arrived.length;
      if (out) listen();
      for (const reply of arrived) control.settle(reply.ticket, reply);
    });

  const control = prelude({
    ask(request) {
      send(0, request);
      for (;;) {
        const [answer] = now.take(fs.readSync(answers, now.buffer, 0, now.buffer.length, null));
        if (answer) return answer;
      }
    },
    start(ticket, request) {
      send(ticket, request);
      if (!out++) listen();
    },
    exit: () => exit(),
    toBase64: (bytes) => Buffer.from(bytes).toString("base64"),
    fromBase64: (text) => new Uint8Array(Buffer.from(text, "base64")),
  }, setup);

  process.on("unhandledRejection", (reason, promise) => control.rejected(promise, reason));
  // Deno gives the reason first.
  process.on("rejectionHandled", (...args) => control.handled(args.at(-1)));
  process.on("uncaughtException", control.fail);
  process.on("beforeExit", control.finish);
  // A runtime cannot exit while one of its threads is reading.
  process.on("exit", () => out && send(0, ""));
  void control.run(load());
}
