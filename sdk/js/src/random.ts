/** A stand-in for `Math.random` that follows from the text: SplitMix64, seeded by FNV-1a. Not fit for secrets. */
export function seeded(seed: string): () => number {
  const wrap = (value: bigint) => BigInt.asUintN(64, value);
  let state = 0xcbf29ce484222325n;
  for (const character of seed) state = wrap((state ^ BigInt(character.codePointAt(0) ?? 0)) * 0x100000001b3n);
  return () => {
    state = wrap(state + 0x9e3779b97f4a7c15n);
    let mixed = wrap((state ^ (state >> 30n)) * 0xbf58476d1ce4e5b9n);
    mixed = wrap((mixed ^ (mixed >> 27n)) * 0x94d049bb133111ebn);
    return Number((mixed ^ (mixed >> 31n)) >> 11n) / 2 ** 53;
  };
}
