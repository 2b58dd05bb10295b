// From the host's bytes to a typed call and back. Wasm and native tests both run this code.

import { Context, type Init } from "./context.ts";
import type { Host } from "./host.ts";
import { bytes } from "./json.ts";
import { Shape, decode, refuseOthers, shapeOf, type Fields, type Infer, type Spec } from "./shape.ts";
import { readState, versionOf, type Stored } from "./state.ts";
import { Reject, Skip } from "./stop.ts";

/** A handler returns this to delete its key's state. */
export const DELETE: unique symbol = Symbol("DELETE");

/** An event as its producer wrote it. */
export class RawEvent {
  readonly type: string;
  readonly schemaVersion: number;
  readonly payload: Uint8Array;

  constructor(type: string, schemaVersion: number, payload: string | Uint8Array) {
    this.type = type;
    this.schemaVersion = schemaVersion;
    this.payload = bytes(payload);
  }

  /** Reads the payload, or rejects the event as `invalid-payload`. */
  json<S extends Spec>(spec: S): Infer<S> {
    return decode(spec, this.payload, (why) => new Reject("invalid-payload", `the payload of ${this.type}: ${why}`));
  }
}

/** The union of the events that these specs describe. */
export type EventOf<E> = { [Type in keyof E]: { type: Type; payload: Infer<E[Type]> } }[keyof E];

/** It returns the new state, or `DELETE`. If it returns nothing, the state stays, with any changes made to it. */
type Callback<Trigger, S, C, Timer extends string> = (
  cx: Context<NoInfer<Timer>>,
  trigger: NoInfer<Trigger>,
  state: Infer<S> | undefined,
  settings: Infer<C>,
) => NoInfer<Infer<S>> | typeof DELETE | void;

export interface Definition<E extends Fields, S extends Spec, C extends Fields, Timer extends string> {
  /** The payload of each event type. Other types are skipped, and `{}` ignores its payload. */
  events: E;
  state?: S;
  /** An unknown or bad setting refuses the deploy. */
  settings?: C;
  /** The default is `[1]`. */
  schemaVersions?: number[];
  /** With this, only these names can be set, and a stored timer of another name is rejected. */
  timers?: readonly Timer[];
  /** Runs once, before any event. What it throws refuses the deploy. */
  init?: (settings: Infer<C>, host: Init) => void;
  handle: Callback<EventOf<E>, S, C, Timer>;
  onTimer?: Callback<Timer, S, C, Timer>;
  /** Takes the events of all other schema versions, which are otherwise dead-lettered. */
  fallback?: Callback<RawEvent, S, C, Timer>;
}

/** An event, or a timer's name. */
export type Trigger = RawEvent | string;
/** Gives the new state's JSON, or undefined to keep the old. */
export type Instance = (trigger: Trigger, at: number, stored: Stored | undefined) => string | typeof DELETE | undefined;

export interface Handler<E extends Fields = Fields, S extends Spec = Spec> {
  readonly events: E;
  readonly state: S;
  readonly stateVersion: number;
  readonly schemaVersions: number[];
  readonly hasFallback: boolean;
  start(host: Host, settings: string): Instance;
}

/** Defines a plugin. Make it the default export of the file that `main` names in package.json. */
export function handler<
  E extends Fields,
  S extends Spec = Record<never, never>,
  C extends Fields = Record<never, never>,
  Timer extends string = string,
>(definition: Definition<E, S, C, Timer>): Handler<E, S> {
  const { events, state = {} as S, settings: fields = {} as C, schemaVersions = [1], timers } = definition;
  const { init, handle, onTimer, fallback } = definition;
  // A spec that is none fails the build.
  const [{ write }] = [shapeOf(state), shapeOf(events), shapeOf(fields)];
  const stateVersion = versionOf(state);
  const hasTimer = (name: string) => !!onTimer && (timers?.includes(name as Timer) ?? true);

  function route(trigger: Trigger): [Callback<never, S, C, Timer>, unknown] {
    if (typeof trigger === "string") {
      if (onTimer && hasTimer(trigger)) return [onTimer, trigger];
      // An earlier version set it. Skipping would hide a deadline that was lost by renaming a timer.
      throw new Reject("unknown-timer", `the plugin has no timer named "${trigger}"`);
    }
    const { type, schemaVersion } = trigger;
    if (!schemaVersions.includes(schemaVersion)) {
      if (fallback) return [fallback, trigger];
      throw new Reject("unknown-version", `the plugin does not read schema version ${schemaVersion}`);
    }
    const spec = Object.hasOwn(events, type) && events[type];
    if (!spec) throw new Skip();
    return [handle, { type, payload: Object.keys(spec).length ? trigger.json(spec) : {} }];
  }

  function start(host: Host, json: string): Instance {
    const strict = new Shape((value) => {
      refuseOthers(fields, value);
      return shapeOf(fields).read(value);
    });
    const settings = decode(strict, json, (why) => new Error(`bad settings: ${why}`));
    finished(init?.(settings, host));

    return (trigger, at, stored) => {
      const [callback, argument] = route(trigger);
      const cx = new Context<Timer>(
        host,
        at,
        typeof trigger === "string" ? undefined : trigger.schemaVersion,
        hasTimer,
      );
      const before = stored && readState(state, stored);
      // A branch that forgets its `return` must not wipe out a balance.
      const after = finished(callback(cx, argument as never, before, settings)) ?? before;
      if (after === DELETE) return stored && DELETE;
      const written = after === undefined ? undefined : write(after);
      return stored?.version === stateVersion && stored.json === written ? undefined : written;
    };
  }

  return { events, state, stateVersion, schemaVersions, hasFallback: !!fallback, start };
}

function finished<T>(returned: T): T {
  if (returned instanceof Promise) throw new TypeError("a handler cannot be async; every call of `cx` answers at once");
  return returned;
}
