// The small pieces that pages are made of.

/** @import { Problem } from "../core/api.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Concern } from "../core/health.js" */
/** @import { Live } from "../core/live.js" */
/** @import { Tone } from "../core/types.js" */
import { h } from "../core/dom.js";
import { DASH, relative, sentence, stamp } from "../core/format.js";
import { link } from "../core/route.js";

/** The statuses of records, dead letters and deployments. Any other is grey. @type {Map<string, Tone>} */
const TONES = new Map([
  ["applied", "good"],
  ["resolved", "good"],
  ["live", "good"],
  ["shadow", "info"],
  ["canary", "info"],
  ["redriving", "info"],
  ["open", "warn"],
  ["parked", "warn"],
  ["retry", "warn"],
  ["not-yet", "warn"],
  ["rolled-back", "warn"],
  ["dead", "bad"],
]);

/** @param {string} word @param {Tone} [tone] */
export const badge = (word, tone = TONES.get(word) ?? "idle") => h(`span.badge.${tone}`, null, word);

/** @param {Child} text */
export const mono = (text) => h("span.mono", null, text ?? DASH);

/** @param {Child[]} text */
export const muted = (...text) => h("span.muted", null, text);

/** @param {Child[]} words */
export const empty = (...words) => h("p.empty", null, words);

/** @param {string} at */
export const when = (at) => h("time", { datetime: at, title: stamp(at) }, relative(at));

/** A key or an event id, which leads to its story. @param {string} pipeline @param {string | null} name */
export const lookUp = (pipeline, name) =>
  name == null ? muted("none") : h("a.mono", { href: link(["search"], { q: name, pipeline }) }, name);

/** @param {Child} title @param {Child} aside @param {Child[]} content */
export const card = (title, aside, ...content) =>
  h("section.card", null, h("header", null, h("h2", null, title), h("div.aside", null, aside)), content);

/** @param {string} label @param {string} value @param {Child} note @param {Tone | false} [tone] */
export const stat = (label, value, note, tone) =>
  h("div.stat", null, h("span", null, label), h("strong", { class: tone }, value), h("small", null, note));

/** @param {[string, Child][]} pairs */
export const facts = (...pairs) =>
  h(
    "dl.facts",
    null,
    pairs.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
  );

/** @param {number} share From 0 to 1. */
export const bar = (share) =>
  h("svg.bar", { "aria-hidden": "true" }, h("rect", { width: `${100 * (share || 0)}%`, height: "100%", rx: 2 }));

/** @param {string} label @param {[text: Child, href: string, isCurrent: boolean][]} choices @param {string} [style] */
export const tabs = (label, choices, style = "tabs") =>
  h(
    `nav.${style}`,
    { "aria-label": label },
    choices.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "page" }, text)),
  );

/** The API puts commands in backticks. @param {string} text */
export const prose = (text) =>
  sentence(text)
    .split(/`(onceward [^`]*)`/)
    .map((part, index) => (index % 2 ? h("code", null, part) : part));

/** @param {Problem} problem */
export const problemBox = ({ code, message, at, fix }) =>
  h(
    "div.notice.bad",
    { role: "alert" },
    badge(code, "bad"),
    h(
      "div",
      null,
      h("p", null, prose(message)),
      at ? h("p", null, h("b", null, "At: "), at) : null,
      fix ? h("p", null, h("b", null, "Fix: "), prose(fix)) : null,
    ),
  );

/** @param {string} pipeline @param {Concern} concern @param {Child} [subject] */
export const concernBox = (pipeline, { code, reason, tone, hosts, key }, subject) =>
  h(
    `div.notice.${tone}`,
    null,
    badge(code, tone),
    h(
      "p",
      null,
      subject,
      prose(reason),
      key != null && [": ", lookUp(pipeline, key)],
      hosts.length > 0 && muted(` · on ${hosts.join(", ")}`),
    ),
  );

/**
 * What has been read, below the problem if the last read failed.
 * @template T
 * @param {Live<T>} live
 * @param {(value: T) => Child} view
 */
export const loaded = ({ value, problem }, view) => [
  problem && problemBox(problem),
  value === undefined ? !problem && h("p.empty.loading", null, "Loading…") : view(value),
];
