// Values for lookups, and writes to the user's tables.

import { Decimal } from "./decimal.ts";
import { isObject, refuse } from "./json.ts";

/** As the host takes it. A `number` here is a float. */
export type Plain = null | boolean | bigint | number | string;
/** The column's type converts it. */
export type Value = Plain | Decimal | Date;
export type Row = Record<string, Value>;
export type Cells = Record<string, Plain>;

const COMPARISONS = {
  "=": "equal",
  "!=": "not-equal",
  "<": "less",
  "<=": "at-most",
  ">": "greater",
  ">=": "at-least",
} as const;
type Sign = keyof typeof COMPARISONS;

/** Values to equal, or to compare with, as in `{ sku: "a", on_hand: { ">=": 3 } }`. */
export type Where = Record<string, Value | Partial<Record<Sign, Value>>>;

export interface Condition {
  column: string;
  comparison: (typeof COMPARISONS)[Sign];
  value: Plain;
}

/** What the host has no exact type for goes as text. */
export function plain(value: unknown): Plain {
  if (value === null || typeof value === "boolean" || typeof value === "string") return value;
  if (typeof value === "number") return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (typeof value === "bigint") return BigInt.asIntN(64, value) === value ? value : String(value);
  if (value instanceof Decimal) return value.text;
  return value instanceof Date ? value.toISOString() : refuse("a value for SQL", value);
}

export function cells(row: Row = {}): Cells {
  return Object.fromEntries(Object.entries(row).map(([column, value]) => [column, plain(value)]));
}

export function conditions(where: Where): Condition[] {
  return Object.entries(where).flatMap(([column, test]) => {
    const tests = Object.entries(isObject(test) ? test : { "=": test });
    // A condition that fell away would widen the write.
    if (!tests.length) refuse(`a value or a comparison for ${column}`, test);
    return tests.map(([sign, value]) => {
      if (!Object.hasOwn(COMPARISONS, sign)) refuse(`one of ${Object.keys(COMPARISONS).join(" ")}`, sign);
      return { column, comparison: COMPARISONS[sign as Sign], value: plain(value) };
    });
  });
}
