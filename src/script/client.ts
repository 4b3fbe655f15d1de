// Written by `mcpx types --write`, for editors. It has only types: mcpx supplies the module when it runs a script.

export type RawResult = { content: any[]; structuredContent?: any; isError?: boolean; [key: string]: any };
export type Artifact = { id: string; name: string; path: string; mimeType: string; bytes: number; saved: string };
export type Failure = { kind: string; message: string; hint?: string | null };
export type Found = { namespace: string; tool: string; function: string; description: string; signature: string };
export type Level = "debug" | "info" | "warn" | "error";

type Result<R> = 0 extends 1 & R ? R : R extends object ? R & { raw: RawResult } : R;
type Given<A extends unknown[]> = A extends [] ? [args?: object] : A;
type Tool<F> = F extends (...args: infer A) => Promise<infer R>
  ? { (...args: Given<A>): Promise<Result<R>>; raw(...args: Given<A>): Promise<RawResult> }
  : never;
/** A server's own name for a tool works too. */
type OwnNames = { [name: `${string}${"-" | "." | " " | "/"}${string}`]: Tool<(args?: any) => Promise<any>> };
type Namespace<N> = { [F in keyof N]: Tool<N[F]> } & OwnNames;
export type Tools = { [N in keyof typeof $catalog as Exclude<N, "$">]: Namespace<(typeof $catalog)[N]> };

/** The second argument of a plugin's functions. Calls made with it count as those of the plugin's caller. */
export type PluginContext = { tools: Tools; call(tool: string, args?: object): Promise<any>; session: string | null };
/** `tool` is `NS.TOOL`, and `cwd` is the caller's directory. All of this is frozen. */
export type HookCall = Readonly<{ tool: string; args: Readonly<Record<string, any>>; session: string | null; cwd: string }>;
type Change<C> = C | undefined | void | Promise<C | undefined | void>;
/** A `result` is a `RawResult`, a text or any other value. Throw to refuse the call. */
export type Before = (call: HookCall, context: PluginContext) => Change<{ args: object } | { result: unknown }>;
export type After = (call: HookCall & { result: Readonly<RawResult> }, context: PluginContext) => Change<{ result: unknown }>;
export type PluginTools = Record<string, {
  description?: string;
  inputSchema?: object;
  outputSchema?: object;
  annotations?: { readOnlyHint?: boolean; destructiveHint?: boolean };
  run(args: any, context: PluginContext): unknown;
}>;

type Write = (template: unknown, ...attrs: unknown[]) => void;
export type Log = Write & Record<Level, Write> & { enabled(level: Level): boolean; with(attrs: object): Log };

declare global {
  var tools: Tools;
  var log: Log;
  var ToolError: new () => Error & Failure & { tool: string; raw?: RawResult };
  /** Prints a value at once. */
  var emit: (value: unknown) => void;
  var call: (tool: string, args?: object) => Promise<any>;
  /** Runs the calls at once, and answers in order. */
  var batch: (calls: { tool: string; args?: object }[]) => Promise<{ ok: boolean; result?: any; error?: Failure }[]>;
  var search: (words: string, limit?: number) => Promise<Found[]>;
  /** The declaration of `NS.TOOL`. */
  var describe: (name: string) => Promise<string>;
  var readResource: { (uri: string): Promise<any>; (namespace: string, uri: string): Promise<any> };
  /** Answers servers' questions with the form's content, or declines them with nothing. */
  var onElicit: (handler: (question: { message: string; schema: any; url?: string; call: string }) => unknown) => void;
  var artifact: {
    /** Saves text, bytes, JSON, or the image or file in a result. */
    (name: string, data: unknown, mimeType?: string): Promise<Artifact>;
    read(which: string | Artifact): Promise<string>;
    bytes(which: string | Artifact): Promise<Uint8Array>;
  };
  var session: {
    id: string;
    list(): Promise<any[]>;
    name(name: string, id?: string): Promise<any>;
    keepalive(time: string, id?: string): Promise<any>;
    stop(id?: string): Promise<any>;
  };
}

export const { tools, log, ToolError, emit, call, batch, search, describe, readResource, artifact, session, onElicit } = globalThis;
export default tools;

// A namespace with no value in it would not be one itself.
declare namespace $catalog {
  export const $: never;
}
