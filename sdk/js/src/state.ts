// A key's state, and how older ones are read.

import { Shape, decode, shapeOf, type Infer, type Spec } from "./shape.ts";
import { Retry } from "./stop.ts";

/** A state as the host holds it. */
export interface Stored {
  version: number;
  json: string;
}

const steps = new WeakMap<Spec, { version: number; upgrade?: (stored: Stored) => unknown }>();

/**
 * Raise a state's version when older plugins would misread it, or drop a part of it. A state of a lower version is
 * read as `earlier`, and passed through `upgrade`. Without those it is read as it is.
 */
export function stateVersion<S extends Spec, Earlier extends Spec>(
  version: number,
  spec: S,
  from?: { earlier: Earlier; upgrade: (state: Infer<Earlier>) => Infer<S> },
): Shape<Infer<S>> {
  if (!Number.isInteger(version) || version <= (from ? versionOf(from.earlier) : 0)) {
    throw new RangeError("a state's version must be above that of the earlier one, and 1 or more");
  }
  const { read, write } = shapeOf(spec);
  const shape = new Shape(read, write);
  steps.set(shape, { version, upgrade: from && ((stored) => from.upgrade(readState(from.earlier, stored))) });
  return shape;
}

export function versionOf(spec: Spec): number {
  return steps.get(spec)?.version ?? 1;
}

export function readState<S extends Spec>(spec: S, stored: Stored): Infer<S> {
  const step = steps.get(spec);
  if (step?.upgrade && stored.version < step.version) return step.upgrade(stored) as Infer<S>;
  return decode(spec, stored.json, unreadable);
}

/** The fault is not the event's, so the key keeps its order until the state or the plugin is mended. */
function unreadable(why: string): Error {
  return new Retry(`the stored state is not of its type: ${why}; repair the key, or deploy a plugin that reads it`);
}
