// The log of what people and hosts have changed, the latest first.

/** @import { Operation, Page } from "../core/types.js" */
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { stamp } from "../core/format.js";
import { Live } from "../core/live.js";
import { here } from "../core/route.js";
import { badge, card, loaded } from "../ui/parts.js";
import { LIMIT, pager, table } from "../ui/table.js";

/** @param {string} name @param {AbortSignal} until */
export function operations(name, until) {
  const query = { after: here().query.after, limit: LIMIT };
  /** @type {Live<Page<Operation>>} */
  const log = new Live(() => get(["pipelines", name, "operations"], { query, exact: true }), until);

  /** @param {Page<Operation>} page */
  const list = (page) => [
    table(
      page.items,
      [
        ["When", ({ at }) => stamp(at.replace(/\.\d+/, ""))],
        ["Who", ({ actor }) => actor],
        ["Action", ({ action }) => badge(action, "idle")],
        ["Reason", ({ reason }) => reason, "wrap"],
        ["Detail", ({ detail }) => pairs(detail), "wrap"],
      ],
      { none: "Nothing has been changed.", key: ({ id }) => id },
    ),
    pager(page),
  ];
  return () => card("Operations", "every change, by a person or by a host", loaded(log, list));
}

/** The fields that are set. @param {unknown} detail */
const pairs = (detail) =>
  Object.entries(detail ?? {})
    .filter(([, value]) => value != null)
    .map(([field, value]) => {
      const text = typeof value === "string" ? value : JSON.stringify(value, (_, part) => part ?? undefined);
      return h("span.pair", null, h("span.muted", null, `${field} `), h("span.mono", null, text));
    });
