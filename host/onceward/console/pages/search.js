// Looks a name up as an event id and as a key, in one pipeline or in all.

/** @import { EventHistory, KeyReport, Pipeline } from "../core/types.js" */
import { h } from "../core/dom.js";
import { Live } from "../core/live.js";
import { amended, here } from "../core/route.js";
import { empty, mono, problemBox } from "../ui/parts.js";
import { eventCard, find, keyCard } from "./story.js";

/** @param {AbortSignal} until */
export function search(until) {
  const { q: name = "", pipeline: only } = here().query;
  // Each pipeline is asked by itself, so that one whose store is away hides nothing of the others.
  /** @type {Map<string, Live<{ event: EventHistory | null, key: KeyReport | null }>>} */
  const asked = new Map();

  /** @param {string} pipeline */
  function ask(pipeline) {
    const read = async () => {
      const [event, key] = await Promise.all([find(pipeline, "events", name), find(pipeline, "keys", name)]);
      return { event, key };
    };
    const live = asked.get(pipeline) ?? new Live(read, until);
    asked.set(pipeline, live);
    return { pipeline, value: live.value, problem: live.problem };
  }

  return (/** @type {Pipeline[]} */ pipelines) => {
    const answers = pipelines.filter((one) => !only || one.name === only).map((one) => ask(one.name));
    const found = answers.flatMap(({ pipeline, value, problem }) => [
      problem && problemBox(Object.assign(problem, { at: pipeline })),
      value?.event && eventCard(pipeline, value.event),
      value?.key && keyCard(pipeline, value.key),
    ]);
    const scope = only
      ? ["In ", mono(only), ". ", h("a", { href: amended({ pipeline: null }) }, "Search all pipelines")]
      : "As an event id and as a key, in all pipelines";
    const nothing = answers.every(({ value }) => value)
      ? empty("No event and no key has this name. It must match exactly.")
      : h("p.empty.loading", null, "Searching…");
    return [
      h("header.title", null, h("h1", null, mono(name)), h("p", null, scope)),
      found.some(Boolean) ? found : h("div.card", null, nothing),
    ];
  };
}
