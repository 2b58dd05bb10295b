// Tables, and the way through their pages.

/** @import { Child } from "../core/dom.js" */
/** @import { Page } from "../core/types.js" */
import { h } from "../core/dom.js";
import { amended, here } from "../core/route.js";
import { empty } from "./parts.js";

/** Rows in a page. */
export const LIMIT = 50;

/**
 * @template T
 * @typedef {[head: Child, cell: (row: T) => Child, style?: "number" | "fill" | "wrap" | "tight" | "trend"]} Column
 */

/**
 * @template T
 * @param {T[]} rows
 * @param {Column<T>[]} columns
 * @param {{ none?: string, key?: (row: T) => string | number }} [options] With a key, a row that is replaced by
 *   another loses the focus, so that no key press lands on the wrong one.
 */
export function table(rows, columns, { none = "None.", key } = {}) {
  if (!rows.length) return empty(none);
  const heads = columns.map(([head, , style]) => h("th", { class: style, scope: "col" }, head));
  /** @param {T} row */
  const cells = (row) => columns.map(([, cell, style]) => h("td", { class: style }, cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": key?.(row) }, cells(row)));
  return h("div.scroll", null, h("table", null, h("thead", null, h("tr", null, heads)), h("tbody", null, body)));
}

/** @param {Page<unknown>} page */
export function pager({ next }) {
  const first = here().query.after != null && h("a.button", { href: amended({}) }, "First page");
  const more = next != null && h("a.button", { href: amended({ after: next }) }, "Next page");
  return (first || more) && h("footer", null, first, more);
}
