// One dead letter: why it failed, its body, and what has happened to its event.

/** @import { EventHistory, WholeLetter } from "../core/types.js" */
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, stamp } from "../core/format.js";
import { Live } from "../core/live.js";
import { link } from "../core/route.js";
import { code } from "../ui/code.js";
import { badge, card, empty, facts, loaded, lookUp, mono, muted, when } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { isUnsettled, NEED_FORCE, settleButtons } from "./settle.js";
import { find, steps } from "./story.js";

/** @param {string} name @param {string} id @param {AbortSignal} until */
export function letter(name, id, until) {
  const live = new Live(async () => {
    /** @type {WholeLetter} */
    const found = await get(["pipelines", name, "dead-letters", id]);
    /** @type {EventHistory | null} */
    const history = await find(name, "events", found.event_id);
    return { found, history };
  }, until);

  return () =>
    loaded(live, ({ found, history }) => {
      const mayNeedForce = NEED_FORCE.includes(found.code);
      const choice = { body: { ids: [found.id] }, words: "this dead letter", mayNeedForce };
      return [
        h(
          "div.filters",
          null,
          h("a", { href: link(["pipelines", name, "dead-letters"], { code: found.code }) }, "← All with this code"),
          h("div.actions", null, settleButtons(name, isUnsettled(found.status) ? choice : null)),
        ),
        h("div.columns", null, card(`Dead letter ${found.id}`, badge(found.status), about(name, found)), body(found)),
        found.correction != null && card("Corrected body", "handled in place of the original", code(found.correction)),
        found.headers.length > 0 && card("Headers", null, headers(found)),
        history && card("Deliveries and attempts", null, steps(history)),
      ];
    });
}

/** @param {string} name @param {WholeLetter} found */
const about = (name, found) =>
  facts(
    ["Code", mono(found.code)],
    ["Reason", found.reason],
    ["Event", lookUp(name, found.event_id)],
    ["Key", lookUp(name, found.key)],
    ["Message", mono(`${found.topic}/${found.partition} @ ${found.offset}`)],
    ["Attempts", count(found.attempts)],
    ["Failed", [stamp(found.failed_at), muted(" · ", when(found.failed_at))]],
  );

/** @param {WholeLetter} found */
function body({ body: text, body_base64: base64, body_json: json }) {
  if (json != null) return card("Body", "as JSON, by its schema", code(json));
  if (base64 != null) return card("Body", "not UTF-8, so in base64", code(base64));
  return card("Body", null, text ? code(text) : empty("It is empty."));
}

/** @param {WholeLetter} found */
const headers = (found) =>
  table(found.headers, [
    ["Name", ({ name }) => mono(name), "wrap"],
    ["Value", ({ value }) => mono(value), "wrap"],
  ]);
