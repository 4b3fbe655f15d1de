// `node:fs/promises`.

import { promises } from "./fs.js";

export default promises;
export const { readFile, writeFile, appendFile, readdir, mkdir, rm, unlink } = promises;
