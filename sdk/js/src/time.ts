// Times and durations, which the host counts in whole milliseconds.

import { refuse } from "./json.ts";

const LAST_DATE = 8.64e15;
const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i;
const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const PART = /(\d{1,15}) *(ms|s|m|h|d) */g;

/** An event can claim any date, so this stops at the ends of what a `Date` holds. */
export function fromMillis(millis: number | bigint): Date {
  return new Date(Math.min(Math.max(Number(millis), -LAST_DATE), LAST_DATE));
}

export function toMillis(time: unknown): number {
  return time instanceof Date && !Number.isNaN(time.getTime()) ? time.getTime() : refuse("a valid Date", time);
}

export function readTime(value: unknown): Date {
  if (typeof value === "number" || typeof value === "bigint") return fromMillis(value);
  const [text, day] = (typeof value === "string" && RFC_3339.exec(value)) || [];
  const time = new Date(text?.toUpperCase().replace(" ", "T") ?? NaN);
  // `Date` would take February 30 for a day in March.
  const isReal = day && !Number.isNaN(time.getTime()) && new Date(day).toISOString().startsWith(day);
  return isReal ? time : refuse("an RFC 3339 time with a zone, or epoch milliseconds", value);
}

export function readDuration(value: unknown): number {
  if (typeof value !== "string" || !value || value.replace(PART, "")) {
    refuse('a duration like "500ms", "30m" or "24h"', value);
  }
  return [...value.matchAll(PART)].reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS[unit] ?? 0), 0);
}
