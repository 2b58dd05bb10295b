// The place in the console is in the URL's fragment, so every view has a link, and the host serves one page.

/** @import { Query } from "./api.js" */
import { queryString } from "./api.js";

/** @typedef {{ path: string[], query: Record<string, string | undefined> }} Route */

/** @returns {Route} */
export function here() {
  const [, path = "", query] = /^#?([^?]*)(.*)$/.exec(location.hash) ?? [];
  // No name of a page or a pipeline needs decoding.
  return { path: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {(string | number)[]} path @param {Query} [query] */
export const link = (path, query) => `#/${path.join("/")}${queryString(query)}`;

/** This page, with some of its query changed. @param {Query} changes */
export const amended = (changes) => link(here().path, { ...here().query, after: null, ...changes });

/** @param {string} href */
export function go(href) {
  location.hash = href;
}
