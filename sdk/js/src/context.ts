// What a handler can ask and do.

import type { Host, Level } from "./host.ts";
import { bytes, encode } from "./json.ts";
import type { Reply, Request } from "./service.ts";
import { decode, shapeOf, t, type Infer, type Spec } from "./shape.ts";
import { cells, conditions, plain, type Row, type Value, type Where } from "./sql.ts";
import { readState } from "./state.ts";
import { Retry } from "./stop.ts";
import { fromMillis, toMillis } from "./time.ts";

const MOST_AGE = 2 ** 32 - 1;

/**
 * What a plugin can ask of the host as it starts. `require` refuses the deploy if a grant is missing, with the config
 * line that adds it. `granted` is for one that the plugin can do without.
 */
export type Init = Pick<Host, "require" | "granted" | "log">;

/**
 * The event in hand, and the world around it.
 *
 * When the host must fetch an answer it ends the run by a throw, and runs the handler again from the start. So keep
 * nothing in globals.
 */
export class Context<Timer extends string = string> {
  readonly #host: Host;
  readonly #occurredAt: number;
  readonly #hasTimer: (name: string) => boolean;
  /** A timer has none. */
  readonly schemaVersion: number | undefined;

  constructor(host: Host, occurredAt: number, schemaVersion: number | undefined, hasTimer: (name: string) => boolean) {
    this.#host = host;
    this.#occurredAt = occurredAt;
    this.#hasTimer = hasTimer;
    this.schemaVersion = schemaVersion;
  }

  get key(): string {
    return this.#host.key();
  }

  get eventId(): string {
    return this.#host.eventId();
  }

  /** The event's `occurredAt`, or the time that the timer was set for. */
  get occurredAt(): Date {
    return fromMillis(this.#occurredAt);
  }

  /** When this attempt began. Under a backlog that is long after `occurredAt`. */
  get now(): Date {
    return fromMillis(this.#host.now());
  }

  /** Counts from 1. */
  get attempt(): number {
    return this.#host.attempt();
  }

  /** The last Kafka header of that name. */
  header(name: string): Uint8Array | undefined {
    return this.#host.header(name);
  }

  log(level: Level, message: string): void {
    this.#host.log(level, message);
  }

  /** Has `onTimer` called for this key at that time. Setting it again moves it. */
  setTimer(name: Timer, dueAt: Date): void {
    if (!this.#hasTimer(name)) {
      throw new TypeError(`the handler takes no timer "${name}"; it needs \`onTimer\`, and that in \`timers\``);
    }
    this.#host.setTimer(name, toMillis(dueAt));
  }

  /** Does nothing if the timer is not set. */
  cancelTimer(name: Timer): void {
    this.#host.cancelTimer(name);
  }

  /** Sends an event to Kafka after the commit, by default under the key in hand. */
  emit(topic: string, eventType: string, payload: unknown, { key }: { key?: string } = {}): void {
    this.#host.emit(topic, key, eventType, encode(payload));
  }

  /** The state of another key of this pipeline. The key in hand cannot be named. */
  get<S extends Spec>(key: string, spec: S): Infer<S> | undefined {
    const stored = this.#host.get(key);
    return stored && readState(spec, stored);
  }

  /** Sets another key's state, in the same commit as the key in hand. */
  put<S extends Spec>(key: string, spec: S, state: Infer<S>): void {
    this.#host.put(key, shapeOf(spec).write(state));
  }

  /** Deletes another key's state, in the same commit as the key in hand. */
  delete(key: string): void {
    this.#host.put(key, undefined);
  }

  /**
   * Calls an HTTP service at least once, under an `Idempotency-Key` that is stable for the event and the label.
   * Throws `Unavailable` on a failure, a timeout, an open breaker, or 401, 403, 408, 429 or 5xx.
   */
  call(service: string, request: Partial<Request> & { json?: unknown } = {}): Reply {
    const { method = "POST", path = "", label = service, json } = request;
    const headers = { ...request.headers };
    if (json !== undefined && !Object.keys(headers).some((name) => name.toLowerCase() === "content-type")) {
      headers["content-type"] = "application/json";
    }
    const body = bytes(json === undefined ? (request.body ?? "") : encode(json));
    return this.#host.call(service, { method, path, headers, body, label });
  }

  /** Whether a list that operators keep holds the value. */
  listed(list: string, value: string): boolean {
    return this.#host.listed(list, value);
  }

  /** The rows of a named query from the config. With `maxAge`, in milliseconds, no older cached answer is used. */
  lookup<S extends Spec>(name: string, values: Value[], row: S, { maxAge }: { maxAge?: number } = {}): Infer<S>[] {
    const rows = this.#host.lookup(name, values.map(plain), maxAge && Math.min(Math.max(maxAge, 0), MOST_AGE));
    return decode(t.array(row), rows, (why) => new Retry(`the rows of lookup "${name}": ${why}`));
  }

  /** Writes in the event's transaction. A row that the database refuses makes the event a dead letter. */
  insertRow(table: string, row: Row): void {
    this.#host.insert(table, cells(row));
  }

  /** The columns of `key` must have a unique index. */
  upsertRow(table: string, key: Row, rest: Row): void {
    this.#host.upsert(table, cells(key), cells(rest));
  }

  /** Assigns `set` and increments by `add`. Unless just `expect` rows match, the event is a dead letter. */
  updateRows(table: string, where: Where, { set, add, expect }: { set?: Row; add?: Row; expect: number }): void {
    this.#host.update(table, cells(set), cells(add), conditions(where), t.int.read(expect));
  }

  /** Deletes exactly `expect` rows, or however many there are. */
  deleteRows(table: string, where: Where, { expect }: { expect?: number } = {}): void {
    this.#host.delete(table, conditions(where), expect);
  }
}
