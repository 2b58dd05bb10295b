// The three ways to settle dead letters, for one, for a selection or for a whole group.

import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { confirmChange, guarded } from "../ui/change.js";

/**
 * @typedef {object} Choice
 * @property {object} body Says to the API which.
 * @property {string} words Says it to a person.
 * @property {boolean} mayNeedForce
 */

/** Dead letters with these codes may repeat an effect, so the API replays them only by force. */
export const NEED_FORCE = ["id-conflict", "too-old"];

/** @param {string} status */
export const isUnsettled = (status) => status === "open" || status === "redriving";

const WAYS = [
  { verb: "Replay", effect: "Each runs again, with the live plugin. One that fails again comes back here." },
  { verb: "Resolve", effect: "For events that were put right some other way. They will never be applied." },
  { verb: "Discard", effect: "They will never be applied, and this cannot be undone. Their bodies are kept." },
];

/** @param {string} pipeline @param {Choice | null} choice @param {() => void} [after] */
export function settleButtons(pipeline, choice, after) {
  return WAYS.map(({ verb, effect }) => {
    const isReplay = verb === "Replay";
    const force = () =>
      h(
        "label.check",
        null,
        h("input", { type: "checkbox", name: "force" }),
        "Force those whose id is taken or too old to check. This can apply an event twice.",
      );
    /** @param {Choice} chosen */
    const ask = ({ body, words, mayNeedForce }) =>
      confirmChange({
        title: `${verb} ${words}?`,
        effect: () => [h("p", null, effect), isReplay && mayNeedForce && force()],
        verb,
        isDestructive: !isReplay,
        request: (fields) => [
          "POST",
          ["pipelines", pipeline, "dead-letters", verb.toLowerCase()],
          { body: fields.force ? { ...body, force: true } : body },
        ],
        done: ({ queued, need_force: left }) => {
          after?.();
          const rest = left ? ` Left alone, for want of force: ${left}.` : "";
          return `${plural(queued, "dead letter")} queued to ${verb.toLowerCase()}.${rest}`;
        },
      });
    const style = isReplay ? "primary" : verb === "Discard" ? "danger" : "";
    return guarded(verb, { role: "operate", pipeline, style, disabled: !choice }, () => choice && ask(choice));
  });
}
