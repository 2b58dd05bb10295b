// A pipeline's figures and charts, its hosts, and the services that it calls.

/** @import { Pipeline, Service } from "../core/types.js" */
import { h } from "../core/dom.js";
import { compact, count, DASH, duration, rate, sum } from "../core/format.js";
import { isStoreAway, toneOf } from "../core/health.js";
import { latestOf, samplesOf } from "../core/history.js";
import { chart } from "../ui/chart.js";
import { badge, bar, card, mono, muted, stat, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @param {Pipeline} pipeline */
export function activity(pipeline) {
  return [
    figures(pipeline),
    charts(pipeline),
    hosts(pipeline),
    services(pipeline),
    h(
      "div.columns",
      null,
      tally("Outcomes", "since each host started", pipeline.totals.events, "No event has been handled yet."),
      !isStoreAway(pipeline) &&
        tally("Unfinished events", "by what they wait for", pipeline.waiting, "Nothing is waiting."),
    ),
  ];
}

/** @param {Pipeline} pipeline */
function figures(pipeline) {
  const { name, lag, rate: most, shed, outbox } = pipeline;
  const limits = [most != null && `at most ${rate(most)}`, shed.length > 0 && `shedding ${shed.join(", ")}`];
  const unsent = outbox.unsent ? `unsent, for up to ${duration(outbox.oldest_seconds)}` : "all sent";
  return h(
    "div.card.stats",
    null,
    stat("Applied", rate(latestOf(name)?.applied), limits.filter(Boolean).join("; ") || "on all hosts"),
    stat("Lag", count(lag), "messages not yet read"),
    backlog([pipeline]),
    isStoreAway(pipeline) ? unknown("Outbox") : stat("Outbox", count(outbox.unsent), unsent),
  );
}

/** What is left to do in these pipelines. @param {Pipeline[]} pipelines */
export function backlog(pipelines) {
  if (pipelines.some(isStoreAway)) return ["Oldest unfinished", "Dead letters"].map(unknown);
  const oldest = Math.max(0, ...pipelines.map((one) => one.oldest_unfinished_seconds));
  const open = sum(pipelines.map((one) => one.dead_letters.open));
  const redriving = sum(pipelines.map((one) => one.dead_letters.redriving));
  return [
    stat("Oldest unfinished", duration(oldest || null), oldest ? "read, and waiting" : "nothing waits"),
    stat("Dead letters", count(open + redriving), `${count(open)} for a person to settle`, open > 0 && "warn"),
  ];
}

/** @param {string} label */
const unknown = (label) => stat(label, DASH, "the store is away");

/** @param {Pipeline} pipeline */
function charts({ name }) {
  const samples = samplesOf(name);
  return h(
    "div.charts",
    null,
    chart(
      "Throughput",
      samples,
      [
        ["Applied", "applied", "first"],
        ["No effect", "passed", "second"],
        ["Failed", "failed", "fault"],
      ],
      { value: rate, axis: compact, least: 10 },
    ),
    chart(
      "Lag",
      samples,
      [
        ["Not yet read", "lag", "first"],
        ["Unfinished", "waiting", "third"],
      ],
      { value: count, axis: compact, least: 100 },
    ),
    chart(
      "Mean latency",
      samples,
      [
        ["End to end", "endToEnd", "first"],
        ["Commit", "commit", "third"],
        ["Plugin", "plugin", "second"],
      ],
      { value: duration, axis: duration, least: 0.01 },
    ),
  );
}

/** @param {Pipeline} pipeline */
const hosts = ({ name, group, hosts: all }) =>
  card(
    "Hosts",
    ["in the consumer group ", mono(group)],
    table(all, [
      ["Host", (host) => mono(host.name)],
      ["State", ({ state }) => badge(state, toneOf(state))],
      ["Breaker", ({ breaker }) => (breaker === "closed" ? muted(breaker) : badge(breaker, "bad"))],
      ["Plugin", (host) => mono(host.plugin_version), "fill"],
      ["Partitions", (host) => count(host.partitions), "number"],
      ["Applied", (host) => rate(latestOf(name)?.appliedByHost.get(host.name)), "number"],
      ["Started", (host) => when(host.started_at), "number"],
    ]),
  );

/** @param {Pipeline} pipeline */
function services({ hosts: all }) {
  const rows = all.flatMap((host) => host.services.map((service) => ({ ...service, host: host.name })));
  /** @param {Service} service */
  const calls = (service) => Object.entries(service.calls).map(([result, many]) => `${count(many)} ${result}`);
  const list = table(rows, [
    ["Service", (row) => mono(row.name)],
    ["From", (row) => mono(row.host)],
    ["Breaker", (row) => (row.breaker_open ? badge("open", "bad") : muted("closed"))],
    ["Calls", (row) => calls(row).join(", ") || muted("none yet"), "fill"],
    ["In flight", (row) => count(row.in_flight), "number"],
    ["Queued", (row) => count(row.queued), "number"],
  ]);
  return rows.length > 0 && card("Services", null, list);
}

/** @param {string} title @param {string} aside @param {Record<string, number>} counts @param {string} none */
function tally(title, aside, counts, none) {
  const [rows, all] = [Object.entries(counts).sort(([, one], [, other]) => other - one), sum(Object.values(counts))];
  const list = table(
    rows,
    [
      ["Kind", ([kind]) => kind],
      ["Share", ([, many]) => bar(many / all), "fill"],
      ["Events", ([, many]) => count(many), "number"],
    ],
    { none },
  );
  return card(title, aside, list);
}
