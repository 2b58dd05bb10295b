// Types that exist at run time. They check JSON as it is read and written, and give TypeScript its types.

import { Decimal } from "./decimal.ts";
import { Mismatch, at, encode, encodeArray, encodeObject, isObject, parse, refuse, type Json } from "./json.ts";
import { readDuration, readTime, toMillis } from "./time.ts";

export class Shape<T> {
  /** From what `parse` gives. An absent field is undefined. */
  readonly read: (value: unknown) => T;
  /** The empty string stands for a field that is left out. */
  readonly write: (value: unknown) => string;

  constructor(read: (value: unknown) => T, write = (value: unknown) => encode(read(value))) {
    this.read = read;
    this.write = write;
  }
}

/** One of `t`, or an object whose fields are specs. */
export type Spec = Shape<unknown> | Fields;
export interface Fields {
  readonly [name: string]: Spec;
}

/** The type of the values that a spec describes. */
export type Infer<S> = S extends Shape<infer T> ? T : Flat<Mandatory<S> & Optional<S>>;
type MayLack<S> = { [K in keyof S]: S[K] extends Shape<infer T> ? (undefined extends T ? K : never) : never }[keyof S];
type Mandatory<S> = { -readonly [K in Exclude<keyof S, MayLack<S>>]: Infer<S[K]> };
type Optional<S> = { -readonly [K in MayLack<S>]?: Infer<S[K]> };
type Flat<T> = { [K in keyof T]: T[K] } & {};

const objects = new WeakMap<Fields, Shape<unknown>>();

export function shapeOf<S extends Spec>(spec: S): Shape<Infer<S>> {
  if (spec instanceof Shape) return spec as Shape<Infer<S>>;
  if (!isObject(spec)) refuse("a type such as t.string, or an object of those", spec);
  if (!objects.has(spec)) objects.set(spec, object(spec));
  return objects.get(spec) as Shape<Infer<S>>;
}

function asObject(value: unknown): Record<string, unknown> {
  return isObject(value) ? value : refuse("an object", value);
}

function asArray(value: unknown): unknown[] {
  return Array.isArray(value) ? value : refuse("an array", value);
}

export function refuseOthers(fields: Fields, value: unknown): void {
  const other = Object.keys(asObject(value)).find((name) => !Object.hasOwn(fields, name));
  if (other !== undefined) {
    throw new Mismatch(`unknown field \`${other}\`; the fields are: ${Object.keys(fields).join(", ") || "none"}`);
  }
}

/** Reading ignores other fields. Writing refuses them, since they would be lost. */
function object(fields: Fields): Shape<unknown> {
  const parts = Object.entries(fields).map(([name, spec]) => {
    return { name, label: `,${JSON.stringify(name)}:`, shape: at(name, shapeOf, spec) as Shape<unknown> };
  });
  function field<T>(from: Record<string, unknown>, name: string, convert: (value: unknown) => T): T {
    if (Object.hasOwn(from, name)) return at(name, convert, from[name]);
    try {
      return convert(undefined);
    } catch {
      throw new Mismatch(`missing field \`${name}\``);
    }
  }
  return new Shape(
    (value) => {
      const from = asObject(value);
      const read: Record<string, unknown> = {};
      for (const { name, shape } of parts) {
        const found = field(from, name, shape.read);
        if (found !== undefined) read[name] = found;
      }
      return read;
    },
    (value) => {
      refuseOthers(fields, value);
      let text = "";
      for (const { name, label, shape } of parts) {
        const written = field(value as Record<string, unknown>, name, shape.write);
        if (written) text += label + written;
      }
      return `{${text.slice(1)}}`;
    },
  );
}

function isInteger(value: unknown): value is number | bigint {
  return typeof value === "bigint" || Number.isSafeInteger(value);
}

function readString(value: unknown): string {
  if (typeof value !== "string") refuse("a string", value);
  return value.isWellFormed() ? value : refuse("Unicode text", value);
}

function readInt(value: unknown): number {
  const expected = typeof value === "bigint" ? "a `number` below 2^53 (t.bigint takes any)" : "a whole number";
  return Number.isSafeInteger(value) ? (value as number) : refuse(expected, value);
}

function readFloat(value: unknown): number {
  const number = value instanceof Decimal || typeof value === "bigint" ? Number(String(value)) : value;
  return Number.isFinite(number) ? (number as number) : refuse("a finite number", value);
}

function readDecimal(value: unknown): Decimal {
  if (value instanceof Decimal) return value;
  const isExact = isInteger(value) || (typeof value === "string" && /^-?(0|[1-9]\d*)(\.\d+)?$/.test(value));
  return isExact ? new Decimal(String(value)) : refuse("a decimal number", value);
}

function inner(shape: Shape<unknown>): (value: unknown) => string {
  return (value) => shape.write(value) || "null";
}

/** The types of fields. */
export const t = {
  string: new Shape(readString),
  boolean: new Shape((value) => (typeof value === "boolean" ? value : refuse("true or false", value))),
  /** A whole number of any size. Use it for amounts in minor units. */
  bigint: new Shape((value) => (isInteger(value) ? BigInt(value) : refuse("a whole number", value))),
  /** A whole number that a `number` holds exactly. A larger one is refused, and never rounded. */
  int: new Shape(readInt),
  /** Read from a number or from a string such as "12.50", and written as a number. */
  decimal: new Shape(readDecimal),
  /** Rounded to the nearest double, so not for money. */
  float: new Shape(readFloat),
  /** Read from RFC 3339 or epoch milliseconds, and written as the latter. */
  time: new Shape(readTime, (value) => String(toMillis(value))),
  /** Milliseconds. In JSON it is text, such as "500ms", "30m" or "1h 30m". */
  duration: new Shape(readDuration, (value) => `"${readDuration(`${readInt(value)}ms`)}ms"`),
  /** Anything, with its numbers exact. */
  json: new Shape((value) => (value === undefined ? refuse("JSON", value) : (value as Json))),

  oneOf<const T extends string>(...choices: T[]): Shape<T> {
    const expected = `one of ${choices.map(encode).join(", ")}`;
    return new Shape((value) => (choices.includes(value as T) ? (value as T) : refuse(expected, value)));
  },

  array<S extends Spec>(item: S): Shape<Infer<S>[]> {
    const shape = shapeOf(item);
    return new Shape(
      (value) => asArray(value).map((each, index) => at(index, shape.read, each)),
      (value) => encodeArray(asArray(value), inner(shape)),
    );
  },

  /** An object with any keys. It inherits none, so a key such as "constructor" is like any other. */
  record<S extends Spec>(item: S): Shape<Record<string, Infer<S>>> {
    const shape = shapeOf(item);
    return new Shape(
      (value) => {
        const read = Object.create(null) as Record<string, Infer<S>>;
        for (const [name, each] of Object.entries(asObject(value))) read[name] = at(name, shape.read, each);
        return read;
      },
      (value) => encodeObject(asObject(value), inner(shape)),
    );
  },

  /** Undefined if the field is absent or null. */
  optional<S extends Spec>(spec: S): Shape<Infer<S> | undefined> {
    const { read, write } = shapeOf(spec);
    return new Shape(
      (value) => (value == null ? undefined : read(value)),
      (value) => (value == null ? "" : write(value)),
    );
  },

  /** For a field that may be absent. */
  withDefault<S extends Spec>(spec: S, value: Infer<S>): Shape<Infer<S>> {
    const { read, write } = shapeOf(spec);
    // Kept as JSON, so that no two events share one array or object.
    const json = write(value);
    return new Shape((found) => read(found === undefined ? parse(json) : found), write);
  },
};

/** Reads JSON. If it does not fit, this throws what `fail` makes of the reason. */
export function decode<S extends Spec>(spec: S, json: string | Uint8Array, fail: (why: string) => Error): Infer<S> {
  const shape = shapeOf(spec);
  try {
    return shape.read(parse(json));
  } catch (error) {
    throw error instanceof Mismatch ? fail(error.message) : error;
  }
}
