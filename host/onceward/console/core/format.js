// Figures and times, as short text. Whatever is unknown is a dash.

export const DASH = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const three = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @typedef {(value: number | null | undefined) => string} Format */

/** @type {Format} */
export const count = (value) => (value == null ? DASH : whole.format(value));

/** @type {Format} */
export const compact = (value) => (value == null ? DASH : short.format(value));

/** @type {Format} */
export const rate = (value) => (value == null ? DASH : `${value < 10 ? Number(value.toFixed(1)) : count(value)}/s`);

/** From seconds. @type {Format} */
export function duration(value) {
  if (value == null) return DASH;
  if (value === 0) return "0";
  if (value < 0.001) return `${three.format(value * 1e6)} µs`;
  if (value < 1) return `${three.format(value * 1e3)} ms`;
  return value < 60 ? `${three.format(value)} s` : span(value);
}

/** @param {string} time */
export function relative(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  if (Math.abs(seconds) < 2) return "now";
  return seconds > 0 ? `${span(seconds)} ago` : `in ${span(-seconds)}`;
}

/** Always in UTC, as the logs and the views are. @param {string} time */
export const stamp = (time) => time.replace("T", " ").replace("Z", " UTC");

/** @param {number} time Milliseconds since the epoch. */
export const clock = (time) => new Date(time).toISOString().slice(11, 19);

/** @param {number} many @param {string} noun */
export const plural = (many, noun) => `${count(many)} ${noun}${many === 1 ? "" : "s"}`;

/** The API's sentences start in lower case. @param {string} text */
export const sentence = (text) => text.replace(/^\p{Ll}(?=\p{Ll}*[ ,])/u, (first) => first.toUpperCase());

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number} seconds */
function span(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86_400) return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
  return `${Math.floor(seconds / 86_400)} days`;
}
