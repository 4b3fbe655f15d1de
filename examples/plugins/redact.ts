// A plugin that hides email addresses and access keys in results. Add your own patterns to the list.

import type { After } from "./mcpx-client";

const PATTERNS = [
  /\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+/g,
  // Keys of AWS and GitHub.
  /\bAKIA[0-9A-Z]{16}\b/g,
  /\bgh[opsur]_\w{36,}/g,
];

function redact(value: unknown): unknown {
  if (typeof value === "string") return PATTERNS.reduce((text, pattern) => text.replace(pattern, "[hidden]"), value);
  if (Array.isArray(value)) return value.map(redact);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [redact(key), redact(member)]));
}

export const after: After = ({ result }) => ({ result: redact(result) });
