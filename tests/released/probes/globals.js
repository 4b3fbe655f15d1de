// A script for `mcpx run`. It prints the type of each global, and of the members of the globals that mcpx defines.

const WITH_MEMBERS = ["artifact", "console", "log", "process", "session"];

for (const name of Object.getOwnPropertyNames(globalThis).toSorted()) {
  if (name.startsWith("_")) continue;
  const value = Reflect.get(globalThis, name);
  console.log(name, typeof value);
  if (!WITH_MEMBERS.includes(name)) continue;
  for (const member of Object.keys(value).toSorted()) {
    console.log(`${name}.${member}`, typeof value[member]);
  }
}
