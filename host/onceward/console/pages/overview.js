// All pipelines at a glance, with whatever needs a person first.

/** @import { Pipeline } from "../core/types.js" */
import { h } from "../core/dom.js";
import { count, DASH, duration, plural, rate, sum } from "../core/format.js";
import { gravestFirst, health, isStoreAway, toneOf } from "../core/health.js";
import { latestOf, samplesOf } from "../core/history.js";
import { link } from "../core/route.js";
import { sparkline } from "../ui/chart.js";
import { badge, card, concernBox, mono, muted, stat, when } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { backlog } from "./activity.js";

/** @param {Pipeline[]} pipelines */
export function overview(pipelines) {
  const rows = pipelines.map((pipeline) => ({ ...pipeline, ...health(pipeline), now: latestOf(pipeline.name) }));
  const concerns = rows.flatMap(({ name, concerns: own }) => own.map((concern) => ({ name, ...concern })));
  const running = rows.filter(({ state }) => state === "running").length;
  const notices = concerns.sort(gravestFirst).map((concern) => {
    const subject = h("a.subject", { href: link(["pipelines", concern.name]) }, concern.name);
    return concernBox(concern.name, concern, subject);
  });

  return [
    h("header.title", null, h("h1", null, "Pipelines")),
    h("div.notices", null, notices),
    h(
      "div.card.stats",
      null,
      stat("Running", `${running} of ${rows.length}`, concerns.length ? "see above" : "no alarms"),
      stat("Applied", rate(total(rows.map((row) => row.now?.applied))), "on all hosts"),
      stat("Lag", count(total(rows.map((row) => row.lag))), "messages not yet read"),
      backlog(pipelines),
    ),
    h(
      "section.card",
      { "aria-label": "Pipelines" },
      table(
        rows.sort(gravestFirst),
        [
          ["Pipeline", title, "fill"],
          ["State", ({ state, tone }) => badge(state, tone)],
          ["Applied", ({ now }) => rate(now?.applied), "number"],
          ["", ({ name }) => sparkline(samplesOf(name), "applied", 10), "trend"],
          ["Lag", ({ lag }) => count(lag), "number"],
          ["", ({ name }) => sparkline(samplesOf(name), "lag", 1000), "trend"],
          ["Latency", ({ now }) => duration(now?.endToEnd), "number"],
          ["Oldest", (row) => duration(row.oldest_unfinished_seconds || null), "number"],
          ["Dead", deadLetters, "number"],
        ],
        { none: "This token can see no pipeline here.", key: (row) => row.name },
      ),
    ),
    hosts(pipelines),
  ];
}

/** Of those that are known. @param {(number | null | undefined)[]} values */
function total(values) {
  const known = values.filter((value) => value != null);
  return known.length ? sum(known) : null;
}

/** @param {Pipeline} pipeline */
const title = ({ name, plugin }) => [
  h("a.strong", { href: link(["pipelines", name]) }, name),
  h("small.mono", null, plugin ? `${plugin.name} ${plugin.version}` : "no plugin"),
];

/** @param {Pipeline} pipeline */
function deadLetters(pipeline) {
  if (isStoreAway(pipeline)) return DASH;
  const { open, redriving } = pipeline.dead_letters;
  const href = link(["pipelines", pipeline.name, "dead-letters"]);
  return open + redriving ? h("a.warn.strong", { href }, count(open + redriving)) : muted("0");
}

/** @param {Pipeline[]} pipelines */
function hosts(pipelines) {
  const parts = pipelines.flatMap(({ name, hosts: own }) => own.map((host) => ({ ...host, pipeline: name })));
  const rows = [...Map.groupBy(parts, ({ name }) => name)].sort(([one], [other]) => one.localeCompare(other));
  /** @param {typeof parts} own */
  const states = (own) =>
    [...Map.groupBy(own, ({ state }) => state)].map(([state, some]) => badge(`${some.length} ${state}`, toneOf(state)));
  /** @param {typeof parts} own */
  const applied = (own) => total(own.map(({ name, pipeline }) => latestOf(pipeline)?.appliedByHost.get(name)));
  return card(
    "Hosts",
    plural(rows.length, "host"),
    table(rows, [
      ["Host", ([name]) => mono(name)],
      ["Pipelines", ([, own]) => states(own), "fill"],
      ["Partitions", ([, own]) => count(sum(own.map((part) => part.partitions))), "number"],
      ["Applied", ([, own]) => rate(applied(own)), "number"],
      ["Started", ([, own]) => when(own.map((part) => part.started_at).sort()[0] ?? ""), "number"],
    ]),
  );
}
