const NUMBER = /^(-?(?:0|[1-9]\d*))(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;
/** An event can claim any exponent, and its digits would have to be made. */
const MOST_PLACES = 1000;

type Operand = Decimal | bigint | string;

/** An exact decimal number. One that is only passed on keeps its very spelling. */
export class Decimal {
  readonly text: string;

  /** Takes no `number`, which has already lost what this is meant to keep. */
  constructor(value: string | bigint) {
    this.text = String(value);
    if (typeof value === "number" || !NUMBER.test(this.text)) {
      throw new TypeError(`${this.text} is not a decimal; give a bigint, or a string like "12.50"`);
    }
  }

  plus(other: Operand): Decimal {
    const [left, right, places] = align(this, other);
    return join(left + right, places);
  }

  minus(other: Operand): Decimal {
    const [left, right, places] = align(this, other);
    return join(left - right, places);
  }

  times(other: Operand): Decimal {
    const [[left, leftPlaces], [right, rightPlaces]] = [split(this), split(other)];
    return join(left * right, leftPlaces + rightPlaces);
  }

  /** Below, at or above zero, as this is less than, equal to or greater than the other. */
  compare(other: Operand): number {
    const [left, right] = align(this, other);
    return left < right ? -1 : left > right ? 1 : 0;
  }

  /** To just that many places. A half goes to the even digit. */
  round(places: number): Decimal {
    const [units, had] = split(this);
    if (had <= places) return join(units * power(places - had), places);
    const [unit, size] = [power(had - places), units < 0n ? -units : units];
    const [down, twiceRest] = [size / unit, (size % unit) * 2n];
    const rounded = twiceRest > unit || (twiceRest === unit && down % 2n === 1n) ? down + 1n : down;
    return join(units < 0n ? -rounded : rounded, places);
  }

  toString(): string {
    return this.text;
  }

  /** Or `a + b` would join two strings, and `a > b` compare them. */
  valueOf(): never {
    throw new TypeError("a Decimal takes no operator; use its methods, such as `plus` and `compare`");
  }
}

function power(places: number): bigint {
  return 10n ** BigInt(places);
}

/** The digits as an integer, and how many of them follow the point. */
function split(value: Operand): [bigint, number] {
  const { text } = value instanceof Decimal ? value : new Decimal(value);
  const [, whole = "", fraction = "", exponent = "0"] = NUMBER.exec(text) ?? [];
  const [units, places] = [BigInt(whole + fraction), fraction.length - Number(exponent)];
  if (Math.abs(places) > MOST_PLACES) throw new RangeError(`a Decimal can count with ${MOST_PLACES} places at most`);
  return places < 0 ? [units * power(-places), 0] : [units, places];
}

function align(one: Operand, other: Operand): [bigint, bigint, number] {
  const [[left, leftPlaces], [right, rightPlaces]] = [split(one), split(other)];
  const places = Math.max(leftPlaces, rightPlaces);
  return [left * power(places - leftPlaces), right * power(places - rightPlaces), places];
}

function join(units: bigint, places: number): Decimal {
  if (places <= 0) return new Decimal(units * power(-places));
  const digits = String(units < 0n ? -units : units).padStart(places + 1, "0");
  return new Decimal(`${units < 0n ? "-" : ""}${digits.slice(0, -places)}.${digits.slice(-places)}`);
}
