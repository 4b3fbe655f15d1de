// Runs a compiled script on deno, bun or node. channel.rs describes the pipes to mcpx.

import { Buffer } from "node:buffer";
import fs from "node:fs";
import { createRequire } from "node:module";
import process from "node:process";

import prelude from "../prelude.js";

/** @typedef {import("../prelude.js").Reply & {id: number}} Reply */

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
    // Node 20 has `JSON.rawJSON`, which is needed to keep every digit of a large integer, only behind a flag.
    (await import("node:v8")).setFlagsFromString("--harmony-json-parse-with-source");
    Object.assign(JSON, { rawJSON: (await import("node:vm")).runInNewContext("JSON.rawJSON") });
  }

  /** @type {(id: number, request: string) => void} */
  function send(id, request) {
    const bytes = Buffer.from(`${id} ${request}\n`);
    for (let sent = 0; sent < bytes.length;) sent += fs.writeSync(requests, bytes, sent, bytes.length - sent);
  }

  /** Makes a buffer to read into, and a function that returns the complete replies after each read. */
  function reader() {
    /** @type {Buffer[]} */
    let parts = [];
    const buffer = Buffer.alloc(1 << 16);
    /** @type {(length: number) => Reply[]} */
    function take(length) {
      // The end of the pipe means that mcpx has exited.
      if (!length) exit(1);
      const end = buffer.lastIndexOf("\n", length - 1) + 1;
      const lines = end ? Buffer.concat([...parts.splice(0), buffer.subarray(0, end - 1)]).toString().split("\n") : [];
      parts.push(Buffer.from(buffer.subarray(end, length)));
      return lines.map((line) => JSON.parse(line));
    }
    return { buffer, take };
  }

  const syncReader = reader();
  const asyncReader = reader();
  // A read is pending only while a request is pending. So the runtime exits by itself when the script is
  // idle.
  let pending = 0;
  const listen = () =>
    fs.read(replies, asyncReader.buffer, 0, asyncReader.buffer.length, null, (error, length) => {
      const arrived = asyncReader.take(error ? 0 : length);
      pending -= arrived.length;
      if (pending > 0) listen();
      for (const reply of arrived) control.settle(reply.id, reply);
    });

  const control = prelude({
    ask(request) {
      send(0, request);
      for (;;) {
        const length = fs.readSync(answers, syncReader.buffer, 0, syncReader.buffer.length, null);
        const [answer] = syncReader.take(length);
        if (answer) return answer;
      }
    },
    start(id, request) {
      send(id, request);
      pending += 1;
      if (pending === 1) listen();
    },
    exit: () => exit(),
    toBase64: (bytes) => Buffer.from(bytes).toString("base64"),
    fromBase64: (text) => new Uint8Array(Buffer.from(text, "base64")),
  }, setup);

  process.on("unhandledRejection", (reason, promise) => control.rejected(promise, reason));
  // Deno passes the reason before the promise, so take the last argument.
  process.on("rejectionHandled", (...args) => control.handled(args.at(-1)));
  process.on("uncaughtException", control.fail);
  process.on("beforeExit", control.finish);
  // A runtime cannot exit while one of its threads is reading. An empty request makes mcpx close that pipe.
  process.on("exit", () => {
    if (pending > 0) send(0, "");
  });
  void control.run(load());
}
