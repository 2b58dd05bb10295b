/**
 * Native tests of a handler: no Wasm, broker or store.
 * @module
 */

import { RawEvent, type Handler } from "../handler.ts";
import type { Capability, Level } from "../host.ts";
import { encode, parse, type Json } from "../json.ts";
import type { Request } from "../service.ts";
import { shapeOf, type Fields, type Infer, type Spec } from "../shape.ts";
import type { Cells } from "../sql.ts";
import { readState } from "../state.ts";
import { fromMillis, toMillis } from "../time.ts";
import { FakeHost, type Attempt, type Emitted, type Fakes } from "./host.ts";
import { Pipeline, type DeadLetter, type Outcome } from "./pipeline.ts";

export type { DeadLetter, Emitted, Outcome };

interface Delivery {
  /** The event's `occurredAt`. The default is now, and the clock does not move. */
  at?: Date;
  headers?: Attempt["headers"];
}

/**
 * Runs a handler as the host does, for the key "key" or, with `on`, for several.
 *
 * Events and states pass through JSON, and only an applied event leaves effects. A not-yet event runs again when its
 * key's state changes. A retry holds its key, and runs again at each `advance`; neither is ever given up. Any other
 * error, which the host would retry, fails the test. The clock starts at 2027-01-01T00:00:00Z.
 */
export class TestKey<E extends Fields, S extends Spec> {
  readonly #handler: Handler<E, S>;
  readonly #host: FakeHost;
  readonly #pipeline: Pipeline;
  #key = "key";

  constructor(handler: Handler<E, S>, { settings = {}, ...fakes }: Fakes & { settings?: object } = {}) {
    this.#handler = handler;
    this.#host = new FakeHost(handler.stateVersion, fakes);
    this.#pipeline = new Pipeline(this.#host, () => handler.start(this.#host, encode(settings)));
  }

  /** Starts the plugin, which the first event does otherwise. Gives the grants that it requires. */
  init(): [Capability, string][] {
    this.#pipeline.start();
    return this.#host.required;
  }

  /** Turns to another key, for this call and all later ones. */
  on(key: string): this {
    this.#key = key;
    return this;
  }

  /** Sends an event in the last of the plugin's schema versions. */
  send<Type extends keyof E & string>(type: Type, payload: Infer<E[Type]>, delivery?: Delivery): Outcome {
    return this.sendJson(type, parse(shapeOf(this.#handler.events[type] as Spec).write(payload)), delivery);
  }

  /** Sends a payload as a producer would write it. */
  sendJson(type: string, payload: unknown, delivery?: Delivery): Outcome {
    return this.sendRaw(new RawEvent(type, this.#handler.schemaVersions.at(-1) ?? 1, encode(payload)), delivery);
  }

  /** Sends any bytes, in any schema version. */
  sendRaw(event: RawEvent, { at = this.now, headers }: Delivery = {}): Outcome {
    return this.#pipeline.deliver(this.#key, event, toMillis(at), headers);
  }

  /** Moves the clock. Each retry runs once more, and then timers fire, each at its time. */
  advance(millis: number): void {
    this.#pipeline.advance(this.#host.clock + millis);
  }

  /** Stores a state, as an import or another version of the plugin would have. */
  importState(state: unknown, version = 1): void {
    this.#host.states.set(this.#key, { version, json: encode(state) });
    this.#pipeline.wake(this.#key);
    this.#pipeline.settle();
  }

  get now(): Date {
    return fromMillis(this.#host.clock);
  }

  get state(): Infer<S> | undefined {
    const stored = this.#host.states.get(this.#key);
    return stored && readState(this.#handler.state, stored);
  }

  /** The state as operators see it. */
  get stateJson(): Json | undefined {
    const stored = this.#host.states.get(this.#key);
    return stored && parse(stored.json);
  }

  get timers(): Record<string, Date> {
    const own = this.#host.timers.filter(({ key }) => key === this.#key);
    return Object.fromEntries(own.map(({ name, at }) => [name, fromMillis(at)]));
  }

  /** How many of the key's events are unfinished. */
  get waiting(): number {
    return this.#pipeline.inbox.filter(({ key }) => key === this.#key).length;
  }

  /** From all keys, including the events that were rejected after a wait. */
  get deadLetters(): DeadLetter[] {
    return this.#pipeline.deadLetters;
  }

  /** From all runs, applied or not. */
  get logs(): [Level, string][] {
    return this.#host.logs;
  }

  /** From all keys, in order. */
  emitted(topic: string): Emitted[] {
    return under(topic, this.#host.emitted);
  }

  calls(service: string): Request[] {
    return under(service, this.#host.calls);
  }

  /** In the order of their insertion, with integers as bigints, and decimals and times as text. */
  rows(table: string): Cells[] {
    return this.#host.table(table).rows;
  }
}

function under<T>(name: string, entries: [string, T][]): T[] {
  return entries.filter(([each]) => each === name).map(([, value]) => value);
}
