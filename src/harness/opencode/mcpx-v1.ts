// opencode v1 loads every file in its plugin folder and calls all their exports, so the other files are in a
// subfolder. v2 loads that subfolder, but also this file, which therefore needs an empty `setup`.

import v1 from "./mcpx/v1.ts";

export default { ...v1, id: "mcpx-v1", setup() {} };
