// A model on loopback that speaks OpenAI's chat completions, and makes the tool calls that it was given.
// It is also the proxy for all other traffic, which it refuses.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { listen } from "./user.ts";

export type Step = [tool: string, args: object];

interface Chat {
  messages: { role: string; tool_call_id?: string; content: string | { text?: string }[] | null }[];
  tools?: { function: { name: string } }[];
}

export interface Script {
  /** What to say to the model for it to follow this script. */
  prompt: string;
  steps: Step[];
  /** What the model was last told. */
  results: string[];
  system: string;
  tools: string[];
}

/** v2 connects to MCP servers while a session runs. Until it offers the next step's tool, the model passes turns with this one. */
const PASS: Step = ["shell", { command: "true" }];
const MOST_PASSES = 200;

const textOf = ({ content }: Chat["messages"][number]) =>
  Array.isArray(content) ? content.map(({ text }) => text).join("") : (content ?? "");

export class Model {
  readonly refused: string[] = [];
  readonly #scripts: Script[] = [];
  readonly #server = createServer(async (request, response) => {
    if (request.url !== "/v1/chat/completions") {
      this.refused.push(String(request.url));
      return void response.writeHead(404).end();
    }
    const delta = this.#answer((await json(request)) as Chat);
    const choices = [{ delta: { role: "assistant", ...delta } }, { delta: {}, finish_reason: "content" in delta ? "stop" : "tool_calls" }];
    const events = choices.map((choice) => JSON.stringify({ id: "1", choices: [{ index: 0, ...choice }] }));
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end([...events, "[DONE]"].map((data) => `data: ${data}\n\n`).join(""));
  }).on("connect", (request, socket) => {
    this.refused.push(String(request.url));
    socket.destroy();
  });

  start = () => listen(this.#server.unref());

  script(...steps: Step[]): Script {
    const script = { prompt: `script-${this.#scripts.length}.`, steps, results: [], system: "", tools: [] };
    this.#scripts.push(script);
    return script;
  }

  #answer({ messages, tools }: Chat) {
    const scriptOf = (message: Chat["messages"][number]) =>
      this.#scripts.find(({ prompt }) => message.role === "user" && textOf(message).includes(prompt));
    const turn = messages.slice(messages.findLastIndex(scriptOf));
    const script = scriptOf(turn[0]);
    if (!script || !tools?.length) return { content: "Nothing to do." };
    const answers = turn.filter(({ role }) => role === "tool");
    script.results = answers.filter(({ tool_call_id: id }) => id?.startsWith("call_")).map(textOf);
    script.system = messages.filter(({ role }) => role === "system").map(textOf).join("\n");
    script.tools = tools.map((tool) => tool.function.name);
    const done = script.results.length;
    if (done >= script.steps.length) return { content: "Done." };
    const passes = answers.length - done;
    const isEarly = !script.tools.includes(script.steps[done][0]) && passes < MOST_PASSES;
    const [name, args] = isEarly ? PASS : script.steps[done];
    const id = isEarly ? `pass_${passes}` : `call_${this.#scripts.indexOf(script)}_${done}`;
    return { tool_calls: [{ index: 0, id, type: "function", function: { name, arguments: JSON.stringify(args) } }] };
  }
}
