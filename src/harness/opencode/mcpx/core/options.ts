// The plugin's options. In order of precedence, they come from its own config, the environment, mcpx's config
// and the defaults.

import type { Env } from "./address.ts";
import declared from "./options.json" with { type: "json" };

export interface Options {
  env: "minimal" | "standard" | "full";
  tools: boolean;
  instructions: boolean;
  toolTiming: boolean;
  endpoint: string | null;
  socket: string | null;
  /** `daemon.endpoints`, by name. */
  endpoints: Record<string, string>;
}

/** mcpx's settings, in the form that `mcpx settings --json` prints. */
export type Settings = { key: string; value: unknown }[];

type Declaration = { variable: string; default: unknown; words?: string[] };

const SWITCHES = new Map([["true", true], ["1", true], ["false", false], ["0", false]]);

function read(declaration: Declaration, value: unknown): [value: unknown, expected: string] {
  if (typeof declaration.default === "boolean") return [SWITCHES.get(String(value)), "true or false"];
  const fits = typeof value === "string" && (declaration.words?.includes(value) ?? true);
  return [fits ? value : undefined, declaration.words?.join(", ") ?? "a string"];
}

/** An invalid value is ignored. The warning about it does not quote the value, which may be a secret. */
export function resolveOptions(given: Record<string, unknown>, env: Env, settings: Settings, warn: (text: string) => void): Options {
  const setting = (key: string) => settings.find((row) => row.key === key)?.value;
  for (const name of Object.keys(given).filter((key) => !Object.hasOwn(declared, key))) {
    warn(`there is no option ${JSON.stringify(name)}; there are ${Object.keys(declared).join(", ")}`);
  }
  const sources = [
    (name: string) => [`the option ${name}`, given[name]],
    (_: string, { variable }: Declaration) => [variable, env[variable]],
    (name: string) => [`opencode.${name}`, setting(`opencode.${name}`)],
  ];
  const options: Record<string, unknown> = { endpoints: setting("daemon.endpoints") ?? {} };
  for (const source of sources) {
    // `endpoint` and `socket` both name the daemon, so the first source that sets either one decides both.
    const hasDaemon = "endpoint" in options || "socket" in options;
    for (const [name, declaration] of Object.entries<Declaration>(declared)) {
      const [place, written] = source(name, declaration);
      if (name in options || (written ?? "") === "" || (hasDaemon && declaration.default === null)) continue;
      const [value, expected] = read(declaration, written);
      if (value === undefined) warn(`${place} is ignored: expected ${expected}`);
      else options[name] = value;
    }
  }
  for (const [name, declaration] of Object.entries(declared)) options[name] ??= declaration.default;
  return options as unknown as Options;
}
