// A component for the tests. jco builds it, with the interface in web.wit.

export const pages = {
  /** @param {string} text */
  shout: (text) => text.toUpperCase(),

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
