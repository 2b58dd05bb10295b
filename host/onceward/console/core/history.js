// Turns the hosts' running totals into rates and means, and keeps the last minutes of them in this tab.

/** @import { Pipeline, Totals } from "./types.js" */
import { sum } from "./format.js";
import { isStoreAway } from "./health.js";

/**
 * @typedef {object} Sample
 * @property {number} at
 * @property {number | null} lag
 * @property {number | null} waiting
 * @property {number | null} applied This and the next two are events a second.
 * @property {number | null} passed Finished with no effect.
 * @property {number | null} failed
 * @property {number | null} endToEnd This and the next two are means, in seconds.
 * @property {number | null} commit
 * @property {number | null} plugin
 * @property {Map<string, number>} appliedByHost
 */

const KEPT = 15 * 60_000;
/** Readings that are closer than this give a noisy rate. */
const SHORTEST = 1500;

/** @type {Map<string, { last: Pipeline, samples: Sample[] }>} */
const histories = new Map();

/** @param {string} name */
export const samplesOf = (name) => histories.get(name)?.samples ?? [];

/** @param {string} name */
export const latestOf = (name) => samplesOf(name).at(-1);

/** @param {Pipeline} pipeline */
export function record(pipeline) {
  const [at, known] = [Date.now(), histories.get(pipeline.name)];
  if (at - (latestOf(pipeline.name)?.at ?? 0) < SHORTEST) return;
  const samples = (known?.samples ?? []).filter((old) => old.at > at - KEPT);
  histories.set(pipeline.name, { last: pipeline, samples: [...samples, sample(at, known?.last, pipeline)] });
}

/**
 * Each host is compared with itself, by its own clock, so one that joins, leaves or restarts makes no spike.
 * @param {number} at
 * @param {Pipeline | undefined} before
 * @param {Pipeline} pipeline
 * @returns {Sample}
 */
function sample(at, before, pipeline) {
  const steps = pipeline.hosts.flatMap((host) => {
    const was = before?.hosts.find(({ name, started_at }) => name === host.name && started_at === host.started_at);
    const seconds = was ? (Date.parse(host.at) - Date.parse(was.at)) / 1000 : 0;
    if (!was || seconds <= 0) return [];
    /** @param {(totals: Totals) => number} read */
    const rise = (read) => read(host.totals) - read(was.totals);
    /** @param {string[]} outcomes */
    const pace = (outcomes) => rise(({ events }) => sum(outcomes.map((outcome) => events[outcome] ?? 0))) / seconds;
    return { name: host.name, rise, pace };
  });
  /** @param {string[]} outcomes */
  const rate = (...outcomes) => (steps.length ? sum(steps.map((step) => step.pace(outcomes))) : null);
  /** @param {"processing" | "end_to_end" | "commit"} timing */
  const mean = (timing) => {
    const count = sum(steps.map((step) => step.rise((totals) => totals[timing].count)));
    return count ? sum(steps.map((step) => step.rise((totals) => totals[timing].seconds))) / count : null;
  };
  return {
    at,
    lag: pipeline.lag,
    waiting: isStoreAway(pipeline) ? null : sum(Object.values(pipeline.waiting)),
    applied: rate("applied"),
    passed: rate("duplicate", "skipped", "filtered", "shed", "discarded"),
    failed: rate("retry", "dead"),
    endToEnd: mean("end_to_end"),
    commit: mean("commit"),
    plugin: mean("processing"),
    appliedByHost: new Map(steps.map((step) => [step.name, step.pace(["applied"])])),
  };
}
