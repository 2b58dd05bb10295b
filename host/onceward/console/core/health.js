// How a pipeline stands across its hosts: one word, and what a person should know first.

/** @import { Hindrance, Pipeline, Tone } from "./types.js" */
import { plural } from "./format.js";

/** @typedef {Hindrance & { tone: Tone, hosts: string[], key?: string }} Concern */

/** A host with nothing to do, which is no trouble while another is at work. */
const SPARE = ["standby", "no-partitions"];
/** Meant, or soon over by itself. */
const MILD = ["paused", "rate-limited", "backpressure", "starting", "joining", "open-transaction"];
const GRAVITY = ["bad", "warn", "idle", "good"];

/** @param {string} state @returns {Tone} */
export function toneOf(state) {
  if (state === "running") return "good";
  if (SPARE.includes(state)) return "idle";
  return MILD.includes(state) ? "warn" : "bad";
}

/** The counts that come from the store are then zeros that mean nothing. @param {Pipeline} pipeline */
export const isStoreAway = ({ why }) => why?.code === "store-unreachable" || why?.code === "store-unfit";

/** @param {{ tone: Tone }} one @param {{ tone: Tone }} other */
export const gravestFirst = (one, other) => GRAVITY.indexOf(one.tone) - GRAVITY.indexOf(other.tone);

/** @param {Pipeline} pipeline @returns {{ state: string, tone: Tone, concerns: Concern[] }} */
export function health(pipeline) {
  const { hosts, held_key: held } = pipeline;
  /** @type {Map<string, Concern>} */
  const found = new Map();
  /** @param {Hindrance} hindrance @param {Tone} tone @param {string} [host] */
  const note = (hindrance, tone, host) => {
    const concern = found.get(hindrance.reason) ?? { ...hindrance, tone, hosts: [] };
    if (host) concern.hosts.push(host);
    found.set(hindrance.reason, concern);
  };

  const isManned = hosts.some(({ state }) => !SPARE.includes(state));
  for (const { why, name } of [...hosts, { why: pipeline.why, name: undefined }]) {
    if (why && !(isManned && SPARE.includes(why.code))) note(why, toneOf(why.code), name);
  }
  const state = [...found.values()].sort(gravestFirst)[0]?.code ?? "running";

  for (const host of hosts) {
    host.alarms.forEach((alarm) => note(alarm, "bad", host.name));
    for (const { name } of host.services.filter((service) => service.breaker_open)) {
      note(
        { code: "service-down", reason: `calls to ${name} keep failing, so its breaker is open` },
        "warn",
        host.name,
      );
    }
  }
  pipeline.alarms.forEach((alarm) => note(alarm, "bad"));
  const orphans = pipeline.partitions.filter(({ owner }) => owner && !hosts.some(({ name }) => name === owner));
  if (orphans.length && state === "running") {
    const reason = `no host has taken over ${plural(orphans.length, "partition")} whose owner has gone`;
    note({ code: "owner-gone", reason }, "warn");
  }

  // Naming the hosts helps only if some are spared.
  const concerns = [...found.values()].map((one) => (one.hosts.length < hosts.length ? one : { ...one, hosts: [] }));
  // Keys are held for moments all day, by calls and retries.
  if (held && pipeline.oldest_unfinished_seconds > 30) {
    const reason = `a key is held, with ${plural(held.behind, "event")} behind it`;
    concerns.push({ code: "key-held", reason, tone: "warn", hosts: [], key: held.key });
  }
  return { state, tone: toneOf(state), concerns: concerns.sort(gravestFirst) };
}
