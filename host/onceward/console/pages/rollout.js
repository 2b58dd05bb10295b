// The live version, the candidate beside it, and where the two differ.

/** @import { Candidate, Rollout } from "../core/types.js" */
import { h } from "../core/dom.js";
import { count, DASH, plural, relative } from "../core/format.js";
import { confirmChange, guarded } from "../ui/change.js";
import { code } from "../ui/code.js";
import { badge, card, lookUp, mono, muted, stat } from "../ui/parts.js";

const share = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 });

/** @param {string} name @param {Rollout} rollout */
export function rolloutCards(name, rollout) {
  const { live, candidate } = rollout;
  if (!candidate) {
    const back = live?.previous != null && rollbackButton(name, live.previous, `deployment ${live.previous}`);
    const words = h("p.padded", null, "It handles every event. No candidate is on trial.");
    return h("div.page", null, live && card([mono(live.version), badge("live")], back, words));
  }
  const { deployment, incumbent, mode } = candidate;
  const trial = card(
    [mono(deployment.version), badge(mode, "info")],
    [mode !== "watch" && promoteButton(name, candidate), rollbackButton(name, incumbent.id, incumbent.version)],
    h("p.padded", null, explain(candidate)),
    rollout.compared + rollout.missed > 0 && comparison(rollout),
  );
  return h("div.page", null, trial, examples(name, rollout));
}

/**
 * It names its target, so that two people who roll back at once do not go back twice.
 * @param {string} name @param {number} to @param {string} words @param {"small"} [style] In a row of the history.
 */
export const rollbackButton = (name, to, words, style) =>
  guarded(style ? "Roll back to this" : "Roll back", { role: "deploy", pipeline: name, style: style ?? "danger" }, () =>
    confirmChange({
      title: `Roll ${name} back to ${words}?`,
      effect: () =>
        "That version will handle every event, and any candidate is dropped. What was applied stays applied.",
      verb: "Roll back",
      isDestructive: true,
      request: () => ["POST", ["pipelines", name, "rollback"], { query: { to } }],
      done: () => `${name} was rolled back.`,
    }),
  );

/** @param {string} name @param {Candidate} candidate */
function promoteButton(name, { deployment, incumbent }) {
  const isOneWay = deployment.state_version > incumbent.state_version;
  return guarded("Promote", { role: "deploy", pipeline: name, style: "primary" }, () =>
    confirmChange({
      title: `Promote ${deployment.version}?`,
      effect: () => [h("p", null, `It will handle every event of ${name}, on every host.`), isOneWay && oneWay()],
      verb: "Promote",
      isDestructive: isOneWay,
      request: () => ["POST", ["pipelines", name, "promote"], { query: { candidate: deployment.id } }],
      done: () => `${deployment.version} is live.`,
    }),
  );
}

export const oneWay = () =>
  h(
    "div.notice.warn",
    null,
    badge("one-way", "warn"),
    h("p", null, "The live version cannot read the states that this one writes, so there is no way back."),
  );

/** @param {Candidate} candidate */
function explain({ mode, incumbent, percent, until }) {
  const other = mono(incumbent.version);
  if (mode === "shadow") {
    return ["It sees live events. Its effects are compared with those of ", other, ", and then thrown away."];
  }
  const keys =
    mode === "canary" ? `${percent}% of the keys` : `every event, under a watch that ends ${relative(until ?? "")}`;
  return [`It handles ${keys}. If it fails where `, other, " does not, it is rolled back by itself."];
}

/** @param {Rollout} rollout */
function comparison({ compared, differing, missed, differences: { outcome, state, emits } }) {
  const verdict = compared > 0 && (differing ? "warn" : "good");
  return h(
    "div.stats",
    null,
    stat("Compared", count(compared), missed ? `in shadow; ${count(missed)} missed` : "runs in shadow"),
    stat("Differing", compared ? share.format(differing / compared) : DASH, plural(differing, "run"), verdict),
    stat("Outcome", count(outcome), "ended differently"),
    stat("State", count(state), "left another state"),
    stat("Emits", count(emits), "emitted something else"),
  );
}

/** @param {string} name @param {Rollout} rollout */
function examples(name, rollout) {
  const items = rollout.examples.map(({ event_id: id, key, kind, live, candidate }) =>
    h(
      "article.example",
      null,
      h("p", null, badge(kind, "warn"), lookUp(name, id), muted(" of the key "), lookUp(name, key)),
      h("figure", null, h("figcaption", null, "Live"), code(live, candidate)),
      h("figure", null, h("figcaption", null, "Candidate"), code(candidate, live)),
    ),
  );
  return items.length > 0 && card("Differences", "some examples", h("div.examples", null, items));
}
