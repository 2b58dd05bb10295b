// A fake SQL table.

import { Decimal } from "../decimal.ts";
import { encode } from "../json.ts";
import { conditions, type Cells, type Condition, type Plain } from "../sql.ts";
import { Reject } from "../stop.ts";

const ORDERS = {
  equal: [0],
  "not-equal": [-1, 1],
  less: [-1],
  "at-most": [-1, 0],
  greater: [1],
  "at-least": [0, 1],
};

/** Decimals come as text, which a real column would convert. */
const isNumeric = (value: Plain) => /^-?(0|[1-9]\d*)(\.\d+)?$/.test(String(value));

function holds(row: Cells, { column, comparison, value }: Condition): boolean {
  const found = row[column] ?? null;
  // As in SQL, nothing compares to null.
  if (found === null || value === null) return false;
  const areNumeric = isNumeric(found) && isNumeric(value);
  const order = areNumeric
    ? new Decimal(`${found}`).compare(`${value}`)
    : Number(found > value) - Number(found < value);
  return ORDERS[comparison].includes(order);
}

function sum(left: Plain, right: Plain): Plain {
  if (left === null || right === null) return null;
  if (typeof left === "number" || typeof right === "number") return Number(left) + Number(right);
  return typeof left === "bigint" && typeof right === "bigint"
    ? left + right
    : new Decimal(`${left}`).plus(`${right}`).text;
}

/** A refusal leaves it half written, so write to a copy. */
export class Table {
  readonly #name: string;
  readonly #primaryKey: string[];
  rows: Cells[];

  constructor(name: string, primaryKey: string[], rows: Cells[] = []) {
    this.#name = name;
    this.#primaryKey = primaryKey;
    this.rows = rows;
  }

  copy(): Table {
    return new Table(
      this.#name,
      this.#primaryKey,
      this.rows.map((row) => ({ ...row })),
    );
  }

  insert(row: Cells): void {
    this.rows.push(row);
    this.#checkUnique();
  }

  upsert(key: Cells, rest: Cells): void {
    const [found] = this.#pick(conditions(key), undefined);
    if (found) Object.assign(found, rest);
    else this.insert({ ...key, ...rest });
  }

  update(set: Cells, add: Cells, where: Condition[], expect: number): void {
    for (const row of this.#pick(where, expect)) {
      for (const [column, by] of Object.entries(add)) row[column] = sum(row[column] ?? null, by);
      Object.assign(row, set);
    }
    this.#checkUnique();
  }

  delete(where: Condition[], expect: number | undefined): void {
    const picked = new Set(this.#pick(where, expect));
    this.rows = this.rows.filter((row) => !picked.has(row));
  }

  #pick(where: Condition[], expect: number | undefined): Cells[] {
    const picked = this.rows.filter((row) => where.every((condition) => holds(row, condition)));
    if (picked.length !== (expect ?? picked.length))
      this.#refuse(`expected ${expect} rows, and found ${picked.length}`);
    return picked;
  }

  #checkUnique(): void {
    const keys = new Set(this.rows.map((row) => encode(this.#primaryKey.map((column) => row[column] ?? null))));
    if (this.#primaryKey.length && keys.size < this.rows.length) {
      this.#refuse(`another row has the same ${this.#primaryKey.join(" and ")}`);
    }
  }

  #refuse(why: string): never {
    throw new Reject("row-refused", `table "${this.#name}": ${why}`);
  }
}
