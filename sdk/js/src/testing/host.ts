// The fake host: its answers to a handler, and the commit of what the handler did.

import type { Capability, Host, Level } from "../host.ts";
import { bytes, encode, parse, type Json } from "../json.ts";
import { Unavailable, type Reply, type Request } from "../service.ts";
import type { Cells, Condition, Plain } from "../sql.ts";
import type { Stored } from "../state.ts";
import { Reject } from "../stop.ts";
import { Table } from "./table.ts";

/** Every topic is granted. A service, list, lookup or table is granted by giving it a fake. */
export interface Fakes {
  services?: Record<string, (request: Request) => Reply>;
  lists?: Record<string, string[]>;
  /** Each is called with the lookup's arguments, and returns the rows. */
  lookups?: Record<string, (...values: Plain[]) => unknown[]>;
  /** Empty tables, each given by the columns of its primary key. */
  tables?: Record<string, string[]>;
}

export interface Emitted {
  key: string;
  type: string;
  payload: Json;
}

export interface Attempt {
  key: string;
  eventId: string;
  headers: Record<string, string | Uint8Array>;
  attempts: number;
}

/** The attempt in hand, and its effects so far. */
function begin(attempt: Attempt) {
  return {
    ...attempt,
    states: new Map<string, Stored | undefined>(),
    timers: new Map<string, number | undefined>(),
    emits: [] as [string, Emitted][],
    writes: [] as [string, (table: Table) => void][],
  };
}

function fake<T>(found: T | undefined, kind: string, name: string): T {
  if (found === undefined) throw new Error(`the test has no ${kind} "${name}": give TestKey one in \`${kind}s\``);
  return found;
}

export class FakeHost implements Host {
  readonly #stateVersion: number;
  readonly #fakes: Fakes;
  #run = begin({ key: "", eventId: "", headers: {}, attempts: 0 });
  #tables: Map<string, Table>;
  clock = Date.UTC(2027, 0, 1);
  timers: { key: string; name: string; at: number }[] = [];
  readonly states = new Map<string, Stored | undefined>();
  readonly emitted: [string, Emitted][] = [];
  readonly calls: [string, Request][] = [];
  readonly logs: [Level, string][] = [];
  readonly required: [Capability, string][] = [];

  constructor(stateVersion: number, fakes: Fakes) {
    this.#stateVersion = stateVersion;
    this.#fakes = fakes;
    this.#tables = new Map(Object.entries(fakes.tables ?? {}).map(([name, key]) => [name, new Table(name, key)]));
  }

  begin(attempt: Attempt): void {
    this.#run = begin(attempt);
  }

  stage(key: string, json: string | undefined): void {
    this.#run.states.set(key, json === undefined ? undefined : { version: this.#stateVersion, json });
  }

  /** Keeps all of the run's effects or none. Gives the keys whose state changed. */
  commit(): string[] {
    const { key, states, timers, emits, writes } = this.#run;
    const written = new Map([...new Map(writes).keys()].map((name) => [name, this.table(name).copy()]));
    for (const [name, write] of writes) write(fake(written.get(name), "table", name));
    this.#tables = new Map([...this.#tables, ...written]);

    this.timers = this.timers.filter((timer) => timer.key !== key || !timers.has(timer.name));
    for (const [name, at] of timers) if (at !== undefined) this.timers.push({ key, name, at });
    this.emitted.push(...emits);
    const changed = [...states].filter(
      ([each, state]) => encode(state ?? null) !== encode(this.states.get(each) ?? null),
    );
    for (const [each, state] of changed) this.states.set(each, state);
    return changed.map(([each]) => each);
  }

  table(name: string): Table {
    return fake(this.#tables.get(name), "table", name);
  }

  key(): string {
    return this.#run.key;
  }

  eventId(): string {
    return this.#run.eventId;
  }

  header(name: string): Uint8Array | undefined {
    const value = this.#run.headers[name];
    return value === undefined ? undefined : bytes(value);
  }

  now(): number {
    return this.clock;
  }

  attempt(): number {
    return this.#run.attempts;
  }

  granted(capability: Capability, name: string): boolean {
    return capability === "emit" || Object.hasOwn(this.#fakes[`${capability}s`] ?? {}, name);
  }

  require(capability: Capability, name: string): void {
    this.required.push([capability, name]);
  }

  log(level: Level, message: string): void {
    this.logs.push([level, message]);
  }

  setTimer(name: string, dueAt: number): void {
    this.#run.timers.set(name, dueAt);
  }

  cancelTimer(name: string): void {
    this.#run.timers.set(name, undefined);
  }

  emit(topic: string, key: string | undefined, type: string, payload: string): void {
    this.#run.emits.push([topic, { key: key ?? this.key(), type, payload: parse(payload) }]);
  }

  get(key: string): Stored | undefined {
    return (this.#run.states.has(this.#other(key)) ? this.#run.states : this.states).get(key);
  }

  put(key: string, json: string | undefined): void {
    this.stage(this.#other(key), json);
  }

  call(service: string, request: Request): Reply {
    const answer = fake(this.#fakes.services?.[service], "service", service);
    this.calls.push([service, request]);
    const reply = answer(request);
    if ([401, 403, 408, 429].includes(reply.status) || reply.status >= 500)
      throw new Unavailable(`status ${reply.status}`);
    return reply;
  }

  listed(list: string, value: string): boolean {
    return fake(this.#fakes.lists?.[list], "list", list).includes(value);
  }

  lookup(name: string, values: Plain[]): string {
    return encode(fake(this.#fakes.lookups?.[name], "lookup", name)(...values));
  }

  insert(table: string, row: Cells): void {
    this.#run.writes.push([table, (it) => it.insert(row)]);
  }

  upsert(table: string, key: Cells, rest: Cells): void {
    this.#run.writes.push([table, (it) => it.upsert(key, rest)]);
  }

  update(table: string, set: Cells, add: Cells, where: Condition[], expect: number): void {
    requireCondition(table, where);
    this.#run.writes.push([table, (it) => it.update(set, add, where, expect)]);
  }

  delete(table: string, where: Condition[], expect: number | undefined): void {
    requireCondition(table, where);
    this.#run.writes.push([table, (it) => it.delete(where, expect)]);
  }

  #other(key: string): string {
    if (key === this.key())
      throw new Reject("invalid-effect", "the key in hand is reached through the handler's `state`");
    return key;
  }
}

function requireCondition(table: string, where: Condition[]): void {
  if (!where.length) throw new Reject("invalid-effect", `a write to "${table}" has no condition`);
}
