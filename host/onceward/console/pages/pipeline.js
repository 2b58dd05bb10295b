// One pipeline: its state and alarms, above whichever tab is open.

/** @import { Child } from "../core/dom.js" */
/** @import { Pipeline } from "../core/types.js" */
import { h } from "../core/dom.js";
import { compact } from "../core/format.js";
import { health } from "../core/health.js";
import { link } from "../core/route.js";
import { confirmChange, guarded } from "../ui/change.js";
import { badge, concernBox, empty, mono, tabs } from "../ui/parts.js";
import { activity } from "./activity.js";
import { deployments } from "./deployments.js";
import { letter } from "./letter.js";
import { letters } from "./letters.js";
import { operations } from "./operations.js";
import { partitions } from "./partitions.js";

/** @typedef {(name: string, until: AbortSignal) => (pipeline: Pipeline) => Child} Tab */

/** @type {[slug: string, label: string, tab: Tab][]} */
const TABS = [
  ["", "Activity", () => activity],
  ["partitions", "Partitions", () => partitions],
  ["dead-letters", "Dead letters", letters],
  ["deployments", "Deployments", deployments],
  ["operations", "Operations", operations],
];

/** @param {string} name @param {string[]} path What follows the name. @param {AbortSignal} until */
export function pipelinePage(name, [current = "", id], until) {
  const tab = TABS.find(([slug]) => slug === current)?.[2];
  const view = tab === letters && id ? letter(name, id, until) : tab?.(name, until);

  return (/** @type {Pipeline[]} */ pipelines) => {
    const pipeline = pipelines.find((one) => one.name === name);
    if (!pipeline) return empty("This host has no pipeline named ", mono(name), " that this token can see.");
    const { state, tone, concerns } = health(pipeline);
    const { topics, plugin, dead_letters: dead } = pipeline;
    const open = dead.open > 0 && h("span.count", null, compact(dead.open));
    return [
      h(
        "header.title",
        null,
        h("h1", null, name),
        badge(state, tone),
        h(
          "div.actions",
          null,
          pauseButton(
            name,
            concerns.some(({ code }) => code === "paused"),
          ),
        ),
        h("p", null, "Reads ", mono(topics.join(", ")), plugin && [" with ", mono(`${plugin.name} ${plugin.version}`)]),
      ),
      h(
        "div.notices",
        null,
        concerns.map((concern) => concernBox(name, concern)),
      ),
      tabs(
        "This pipeline",
        TABS.map(([slug, label, own]) => [
          [label, own === letters && open],
          link(["pipelines", name, slug]),
          slug === current,
        ]),
      ),
      h("div.page", { "data-key": `${current}/${id}` }, view ? view(pipeline) : empty("There is no such page.")),
    ];
  };
}

/** @param {string} name @param {boolean} isPaused */
function pauseButton(name, isPaused) {
  const verb = isPaused ? "Resume" : "Pause";
  return guarded(verb, { role: "operate", pipeline: name, style: isPaused ? "primary" : "" }, () =>
    confirmChange({
      title: `${verb} ${name}?`,
      effect: () =>
        isPaused
          ? "Every host goes on from where it stopped."
          : "Every host stops handling its events until someone resumes it. Nothing is lost, and lag grows meanwhile.",
      verb,
      request: () => ["POST", ["pipelines", name, verb.toLowerCase()]],
      done: () => `${name} is ${isPaused ? "resumed" : "paused"}.`,
    }),
  );
}
