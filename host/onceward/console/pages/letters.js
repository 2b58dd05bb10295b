// A pipeline's dead letters: grouped by code, and one by one.

/** @import { Letter, LetterGroup, Page, Pipeline } from "../core/types.js" */
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, plural, sum } from "../core/format.js";
import { Live } from "../core/live.js";
import { amended, here, link } from "../core/route.js";
import { redraw } from "../core/screen.js";
import { may } from "../core/session.js";
import { badge, card, loaded, lookUp, mono, muted, tabs, when } from "../ui/parts.js";
import { LIMIT, pager, table } from "../ui/table.js";
import { isUnsettled, NEED_FORCE, settleButtons } from "./settle.js";

/** @param {string} name @param {AbortSignal} until */
export function letters(name, until) {
  const { code, status, after } = here().query;
  const path = ["pipelines", name, "dead-letters"];
  /** @type {Live<LetterGroup[]>} */
  const summary = new Live(() => get([...path, "summary"], { query: { status } }), until);
  /** @type {Live<Page<Letter>>} */
  const page = new Live(() => get(path, { query: { code, status, after, limit: LIMIT } }), until);
  /** @type {Set<number>} */
  const ticked = new Set();
  /** Whether the choice is all that match the filter, on every page. */
  let isWhole = false;

  /** @param {Letter[]} some @param {boolean} isOn */
  function tick(some, isOn) {
    some.forEach(({ id }) => (isOn ? ticked.add(id) : ticked.delete(id)));
    isWhole = false;
    redraw();
  }

  /** @param {string} label @param {Letter[]} some */
  function checkbox(label, some) {
    const open = some.filter((letter) => isUnsettled(letter.status));
    return h("input", {
      type: "checkbox",
      "aria-label": label,
      disabled: !open.length || !may("operate", name),
      checked: open.length > 0 && open.every(({ id }) => isWhole || ticked.has(id)),
      change: (event) => tick(open, event.target.checked),
    });
  }

  /** @param {Letter[]} items @param {LetterGroup[]} groups */
  function toolbar(items, groups) {
    const matching = groups.filter((group) => isUnsettled(group.status) && (!code || group.code === code));
    const all = sum(matching.map((group) => group.count));
    const chosen = items.filter((letter) => ticked.has(letter.id) && isUnsettled(letter.status));
    const mayNeedForce = (isWhole ? matching : chosen).some((one) => NEED_FORCE.includes(one.code));
    const choice = isWhole
      ? {
          // Those that fail while the question is open were not counted, so they are left alone.
          body: { code, until: justAfter(matching) },
          words: `all ${plural(all, "dead letter")}${code ? ` with the code ${code}` : ""}`,
        }
      : { body: { ids: chosen.map(({ id }) => id) }, words: plural(chosen.length, "dead letter") };
    const many = isWhole ? all : chosen.length;
    const takeAll = () => {
      tick(items, true);
      isWhole = true;
    };
    return [
      many > 0 && h("span.chosen", null, `${count(many)} selected`),
      all > many && may("operate", name) && h("button.link", { click: takeAll }, `Select all ${count(all)}`),
      settleButtons(name, many ? { ...choice, mayNeedForce } : null, () => tick(items, false)),
    ];
  }

  /** @param {Page<Letter>} found */
  const list = (found) => [
    table(
      found.items,
      [
        [checkbox("Select this page", found.items), (row) => checkbox(`Select ${row.id}`, [row]), "tight"],
        ["Event", (row) => h("a.mono.clip", { href: link([...path, row.id]) }, row.event_id || `#${row.id}`)],
        ["Key", (row) => h("span.clip", null, lookUp(name, row.key))],
        ["Code", (row) => mono(row.code)],
        ["Reason", (row) => h("span", { title: row.reason }, row.reason), "fill"],
        ["Status", (row) => badge(row.status)],
        ["Failed", (row) => when(row.failed_at), "number"],
      ],
      { none: "No dead letters here.", key: (row) => row.id },
    ),
    pager(found),
  ];

  return (/** @type {Pipeline} */ { dead_letters: { queued } }) => [
    h(
      "div.filters",
      null,
      tabs(
        "Status",
        [undefined, "resolved", "discarded"].map((one) => [
          one ?? "unsettled",
          amended({ status: one }),
          one === status,
        ]),
        "segments",
      ),
      queued > 0 && muted(`${plural(queued, "command")} waiting for the pipeline to run`),
    ),
    card(
      "By code",
      code ? h("a", { href: amended({ code: null }) }, "Show every code") : null,
      loaded(summary, (groups) => byCode(groups, status, code)),
    ),
    card(code ? mono(code) : "Dead letters", toolbar(page.value?.items ?? [], summary.value ?? []), loaded(page, list)),
  ];
}

/** @param {LetterGroup[]} groups @param {string | undefined} status @param {string | undefined} current */
const byCode = (groups, status, current) =>
  table(
    groups,
    [
      [
        "Code",
        ({ code }) => h("a.mono", { href: amended({ code }), "aria-current": code === current && "true" }, code),
      ],
      ["Count", (group) => h("b", null, count(group.count)), "number"],
      ["Status", (group) => badge(group.status)],
      ["For example", (group) => group.example_reason, "wrap"],
      ["First", (group) => when(group.first_failed_at), "number"],
      ["Last", (group) => when(group.last_failed_at), "number"],
    ],
    { none: status ? `None was ${status}.` : "Nothing needs settling.", key: (group) => group.code + group.status },
  );

/** @param {LetterGroup[]} groups */
const justAfter = (groups) => new Date(Math.max(0, ...groups.map((group) => Date.parse(group.last_failed_at))) + 1);
