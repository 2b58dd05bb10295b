// What is read from JSON, what is refused, and what is written.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Decimal, t, type Spec } from "../src/index.ts";
import { encode, parse } from "../src/json.ts";
import { shapeOf } from "../src/shape.ts";

const read = (spec: Spec, json: string | Uint8Array) => shapeOf(spec).read(parse(json));

test("numbers pass through with every digit, and text that looks like them stays text", () => {
  let seed = 1;
  const below = (end: number) => (seed = (seed * 48_271) % 2_147_483_647) % end;
  const digits = () => Array.from({ length: 1 + below(25) }, () => below(10)).join("");
  const maybe = (text: string) => (below(2) ? text : "");
  const number = () => `${maybe("-")}${1 + below(9)}${maybe(digits())}${maybe(`.${digits()}`)}${maybe(maybe("E-7"))}`;
  for (let round = 0; round < 3000; round++) {
    const [bare, nested] = [number(), `{"a\\\\":[${number()},":${number()}\\" ${number()}"],"__proto__":${number()}}`];
    assert.equal(encode(parse(bare)), bare);
    assert.equal(encode(parse(nested.replace(":[", ": [\n"))), nested);
  }
  assert.deepEqual(parse("[9007199254740991,9007199254740992]"), [9007199254740991, 9007199254740992n]);
});

test("each type reads what it writes", () => {
  const cases: [Spec, string, unknown][] = [
    [t.bigint, "-9223372036854775808", -(2n ** 63n)],
    [t.decimal, '"12.50"', new Decimal("12.50")],
    [t.float, "0.1", 0.1],
    [t.time, '"2027-01-02t10:00:00.1234+01:00"', new Date("2027-01-02T09:00:00.123Z")],
    [t.time, "9223372036854775807", new Date(8.64e15)],
    [t.duration, '"1h 30m5ms"', 5_400_005],
    [t.array(t.optional(t.oneOf("a"))), '["a",null]', ["a", undefined]],
    [
      t.record(t.int),
      '{"__proto__":1}',
      Object.defineProperty(Object.create(null), "__proto__", { value: 1, enumerable: true }),
    ],
    [{ a: t.optional(t.int), toString: t.withDefault(t.array(t.int), [1]) }, '{"other":1}', { toString: [1] }],
  ];
  for (const [spec, json, value] of cases) {
    assert.deepEqual(read(spec, json), value);
    assert.deepEqual(read(spec, shapeOf(spec).write(value)), value);
  }
});

test("what does not fit is refused by name", () => {
  const cases: [Spec, string | Uint8Array, RegExp][] = [
    [t.int, "9007199254740993", /t\.bigint takes any/],
    [t.bigint, "1.0", /expected a whole number/],
    [t.decimal, '"1,5"', /expected a decimal/],
    [t.decimal, "[--1.5]", /not JSON/],
    [t.float, "1e999", /expected a finite number/],
    [t.string, new Uint8Array([34, 255, 34]), /not UTF-8/],
    [t.string, '"\\ud800"', /Unicode/],
    [t.time, '"2027-01-02T09:00:00"', /with a zone/],
    [t.time, '"2027-02-30T09:00:00Z"', /RFC 3339/],
    [t.duration, "30", /a duration like/],
    [{ a: t.int }, "[1]", /expected an object/],
    [{ lines: t.array({ sku: t.string }) }, '{"lines":[{}]}', /`lines\[0\]`: missing field `sku`/],
  ];
  for (const [spec, json, why] of cases) assert.throws(() => read(spec, json), why);
});

test("what would lose something is not written", () => {
  const { write } = shapeOf({ left: t.bigint, price: t.optional(t.decimal) });
  assert.throws(() => write({ left: 2 ** 53 }), /`left`: expected a whole number/);
  assert.throws(() => write({ left: 1n, price: 0.1 + 0.2 }), /`price`: expected a decimal/);
  assert.throws(() => write({ left: 1n, lfet: 2n }), /unknown field `lfet`/);
  assert.throws(() => encode({ a: [new Map()] }), /`a\[0\]`: expected something with a JSON form/);
});

test("decimals count exactly", () => {
  const of = (text: string) => new Decimal(text);
  const results = [of("0.1").plus("0.2"), of("1e2").minus("100.05"), of("19.99").times(3n).times("0.5")];
  assert.deepEqual(results.map(String), ["0.3", "-0.05", "29.985"]);
  const rounded = ["0.125", "0.135", "-0.1251", "-0.004", "7"].map((text) => String(of(text).round(2)));
  assert.deepEqual(rounded, ["0.12", "0.14", "-0.13", "0.00", "7.00"]);
  assert.deepEqual(
    ["9.99", "10.0", "1e2"].map((text) => of(text).compare(10n)),
    [-1, 0, 1],
  );
  assert.throws(() => of("9") > of("10"), /takes no operator/);
  assert.throws(() => of("1e999999999").plus(1n), RangeError);
});
