// JSON that loses no digit, as `JSON.parse` would of a large integer or a decimal.

import { Decimal } from "./decimal.ts";

/** An integer is a `number` where that is exact, and else a `bigint`. Any other number is read as a `Decimal`. */
export type Json = null | boolean | number | bigint | Decimal | string | Json[] | { [name: string]: Json };

/** A value is not of its type. Each container adds its step to the path as this passes through. */
export class Mismatch extends TypeError {
  #path = "";
  readonly #problem = this.message;

  under(step: string): this {
    this.#path = step + this.#path;
    this.message = `\`${this.#path.replace(/^\./, "")}\`: ${this.#problem}`;
    return this;
  }
}

export function refuse(expected: string, found: unknown): never {
  const isWhole = typeof found === "object" && found !== null && !(found instanceof Decimal);
  const shown = isWhole
    ? Object.prototype.toString.call(found)
    : typeof found === "string"
      ? `"${found}"`
      : String(found);
  throw new Mismatch(`expected ${expected}, and found ${shown.slice(0, 80)}`);
}

/** Converts the value at a field or an index, and adds that to the path of a mismatch. */
export function at<T, U>(step: string | number, convert: (value: T) => U, value: T): U {
  try {
    return convert(value);
  } catch (error) {
    throw error instanceof Mismatch ? error.under(typeof step === "number" ? `[${step}]` : `.${step}`) : error;
  }
}

export function isObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Finds every number that a double may not hold exactly, and some text in strings too. */
const MAYBE_INEXACT = /(?:^|[\s:,[])-?(?:\d{16}|\d+[.eE])/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export function parse(json: string | Uint8Array): Json {
  try {
    const text = typeof json === "string" ? json : utf8(json);
    const parsed = JSON.parse(text) as Json;
    return MAYBE_INEXACT.test(text) ? parseExactly(text) : parsed;
  } catch (error) {
    throw new Mismatch(error instanceof URIError ? "it is not UTF-8" : `it is not JSON: ${(error as Error).message}`);
  }
}

/** In a component `TextDecoder` is itself JavaScript, and these functions are native. They refuse the same bytes. */
function utf8(bytes: Uint8Array): string {
  let latin1 = "";
  for (let start = 0; start < bytes.length; start += 8192) {
    latin1 += Reflect.apply(String.fromCharCode, null, bytes.subarray(start, start + 8192));
  }
  return decodeURIComponent(escape(latin1));
}

/** Sets each inexact number aside, and leaves its index and a half in its place. No other fraction is then left. */
function parseExactly(valid: string): Json {
  const exact: Json[] = [];
  const marked = valid.replace(STRING_OR_NUMBER, (token) => {
    if (token.startsWith('"')) return token;
    const isInteger = !/[.eE]/.test(token);
    if (isInteger && Number.isSafeInteger(Number(token))) return token;
    return `${exact.push(isInteger ? BigInt(token) : new Decimal(token)) - 1}.5`;
  });
  return JSON.parse(marked, (_, value: Json) =>
    typeof value === "number" && value % 1 ? exact[value - 0.5] : value,
  ) as Json;
}

/** Writes any value by its own type: a `Date` as epoch milliseconds, and no field that is undefined. */
export function encode(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "number") return Number.isFinite(value) ? String(value) : refuse("a finite number", value);
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
  if (value instanceof Decimal) return value.text;
  if (value instanceof Date) return encode(value.getTime());
  if (Array.isArray(value)) return encodeArray(value, encode);
  return isObject(value) ? encodeObject(value, encode) : refuse("something with a JSON form", value);
}

export function encodeArray(values: unknown[], write: (value: unknown) => string): string {
  return `[${Array.from(values, (value, index) => at(index, write, value)).join(",")}]`;
}

export function encodeObject(object: Record<string, unknown>, write: (value: unknown) => string): string {
  let text = "";
  for (const name of Object.keys(object)) {
    if (object[name] !== undefined) text += `,${JSON.stringify(name)}:${at(name, write, object[name])}`;
  }
  return `{${text.slice(1)}}`;
}

export function bytes(text: string | Uint8Array): Uint8Array {
  return typeof text === "string" ? new TextEncoder().encode(text) : text;
}
