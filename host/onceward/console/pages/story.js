// The story of an event, and the state of a key.

/** @import { EventHistory, KeyReport, Step, Waiting } from "../core/types.js" */
import { get, Problem } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, DASH, duration, stamp } from "../core/format.js";
import { link } from "../core/route.js";
import { code } from "../ui/code.js";
import { badge, card, empty, lookUp, mono, muted, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** Null if the pipeline has not met it. @param {string} pipeline @param {"events" | "keys"} kind @param {string} name */
export const find = (pipeline, kind, name) =>
  get(["pipelines", pipeline, kind, name], { exact: true }).catch((error) => {
    if (Problem.from(error).status === 404) return null;
    throw error;
  });

/** @param {string} pipeline @param {EventHistory} event */
export const eventCard = (pipeline, event) =>
  card(
    ["Event in ", home(pipeline)],
    [h("span", null, "key ", lookUp(pipeline, event.key)), badge(event.status)],
    steps(event),
    event.waiting && waiting(pipeline, [event.waiting]),
  );

/** @param {string} pipeline @param {KeyReport} key */
export const keyCard = (pipeline, key) =>
  card(
    ["Key in ", home(pipeline)],
    [key.state_version != null && `state version ${key.state_version} ·`, mono(key.version)],
    key.state == null ? empty("It has no state.") : code(JSON.stringify(key.state)),
    key.timers.length > 0 &&
      table(key.timers, [
        ["Timer", (timer) => mono(timer.name)],
        ["Due", (timer) => [stamp(timer.due_at), muted(" · ", when(timer.due_at))], "fill"],
      ]),
    key.waiting.length > 0 && waiting(pipeline, key.waiting),
  );

/** @param {EventHistory} event */
export const steps = (event) =>
  table(event.steps, [
    ["When", (step) => stamp(step.at)],
    ["Outcome", (step) => badge(step.status)],
    ["Why", why, "wrap"],
    ["Message", (step) => mono(step.topic && `${step.topic}/${step.partition} @ ${step.offset}`)],
    ["Plugin", (step) => mono(step.plugin_version)],
    ["Try", (step) => step.attempt, "number"],
    ["Took", (step) => duration(step.duration_us / 1e6 || null), "number"],
  ]);

/** @param {Step} step */
const why = (step) => [step.code && [mono(step.code), ": "], step.reason];

/** @param {string} pipeline */
const home = (pipeline) => h("a", { href: link(["pipelines", pipeline]) }, pipeline);

/** @param {string} pipeline @param {Waiting[]} items */
function waiting(pipeline, items) {
  /** @param {Waiting} item */
  const letter = ({ dead_letter: id }) =>
    id != null && h("a", { href: link(["pipelines", pipeline, "dead-letters", id]) }, `Dead letter ${id}`);
  return table(items, [
    ["Unfinished event", (item) => lookUp(pipeline, item.event_id)],
    ["Waits for", (item) => [badge(item.waits_for, "warn"), item.holds_key && muted("holds its key")]],
    ["Why", (item) => item.reason, "wrap"],
    ["Until", (item) => (item.until ? when(item.until) : DASH)],
    ["Tries", (item) => count(item.attempts), "number"],
    ["", letter, "number"],
  ]);
}
