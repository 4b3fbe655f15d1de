// Runs one tool of an installed opencode plugin, and prints the tool's answer.
// Usage: bun opencode.mjs PLUGIN_DIRECTORY TOOL ARGUMENTS

const [plugin, name, args] = process.argv.slice(2);
const { start } = await import(`${plugin}/core/plugin.ts`);
const { tools } = await start({
  name: "test",
  project: "project",
  worktree: process.cwd(),
  directory: process.cwd(),
  env: process.env,
  options: { tools: true },
  warn: console.error,
  lookUp: () => Promise.resolve({}),
});
const tool = tools.find((each) => each.name === name);
console.log(await tool.run(JSON.parse(args), { session: "one" }, new AbortController().signal));
process.exit(0);
