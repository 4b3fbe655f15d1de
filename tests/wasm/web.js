// A component for the tests. jco builds it, with the interface in web.wit.

import { get as setting } from "wasi:config/store@0.2.0-draft";

export const pages = {
  /** @param {string} text */
  shout: (text) => text.toUpperCase() + (setting("SUFFIX") ?? ""),

  /** @param {{url: string}} page */
  async get({ url }) {
    try {
      return await (await fetch(url)).text();
    } catch (error) {
      // A thrown string becomes the `result`'s error.
      throw String(error);
    }
  },
};
