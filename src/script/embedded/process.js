// The members of Node's `process` that the embedded engine has. runtime_choice.rs lists them.

import { content, native } from "./native.js";

/** @type {(name: string) => {write(data: string | Uint8Array): boolean}} */
const stream = (name) => ({ write: (data) => native(name, content(data)) });

/** @type {{argv: string[], env: Record<string, string>, cwd: string}} */
const facts = native("process");
/** @type {number | undefined} */
let exitCode;

const process = {
  argv: facts.argv,
  env: facts.env,
  cwd: () => facts.cwd,
  stdout: stream("stdout"),
  stderr: stream("stderr"),
  get exitCode() {
    return exitCode;
  },
  set exitCode(code) {
    exitCode = code;
    native("exitCode", (code ?? 0) & 255);
  },
  /** @param {number} [code] */
  exit(code) {
    process.exitCode = code ?? exitCode;
    native("exit");
    // Spin until the engine interrupts the script. A script could catch an exception, but not that interrupt.
    for (;;);
  },
};

export default process;
export const { argv, env, cwd, stdout, stderr, exit } = process;
