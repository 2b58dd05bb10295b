// The plugin's side of the WIT: its exports, and the real host behind its imports. Only a component imports this.

import * as context from "onceward:plugin/context@0.1.0";
import * as emits from "onceward:plugin/emits@0.1.0";
import * as grants from "onceward:plugin/grants@0.1.0";
import type * as wit from "onceward:plugin/handler@0.1.0";
import * as keys from "onceward:plugin/keys@0.1.0";
import * as lists from "onceward:plugin/lists@0.1.0";
import { log } from "onceward:plugin/log@0.1.0";
import * as lookups from "onceward:plugin/lookups@0.1.0";
import * as services from "onceward:plugin/services@0.1.0";
import * as tables from "onceward:plugin/tables@0.1.0";
import * as timers from "onceward:plugin/timers@0.1.0";

import { DELETE, RawEvent, type Handler, type Instance } from "./handler.ts";
import type { Host, Level } from "./host.ts";
import { encode } from "./json.ts";
import { seeded } from "./random.ts";
import { Reply, Unavailable } from "./service.ts";
import type { Cells, Condition, Plain } from "./sql.ts";
import { NotYet, Reject, Retry, Skip } from "./stop.ts";

function value(val: Plain): tables.Value {
  if (val === null) return { tag: "null" };
  if (typeof val === "boolean") return { tag: "boolean", val };
  if (typeof val === "bigint") return { tag: "integer", val };
  return typeof val === "number" ? { tag: "float", val } : { tag: "text", val };
}

/** The bindings trap on anything but a string with a UTF-8 form. */
const text = (value: unknown) => String(value).toWellFormed();
const cells = (row: Cells) => Object.entries(row).map(([column, each]) => ({ column, value: value(each) }));
const guard = (where: Condition[]) => where.map((condition) => ({ ...condition, value: value(condition.value) }));

/** When it ends a run, the import throws. The host then ignores the outcome, even if the handler catches that. */
const host: Host = {
  key: context.key,
  eventId: context.eventId,
  header: (name) => context.header(name) ?? undefined,
  now: () => Number(context.now()),
  attempt: context.attempt,
  granted: grants.granted,
  require: grants.require,
  log: (level, message) => log(level, text(message)),
  setTimer: (name, dueAt) => timers.set(name, BigInt(dueAt)),
  cancelTimer: timers.cancel,
  emit: emits.emit,
  get: (key) => keys.get(key) ?? undefined,
  put: keys.put,
  call(service, { method, path, headers, body, label }) {
    const request = { method: method.toLowerCase() as services.Method, path, headers: Object.entries(headers), body };
    const reply = services.call(service, label, request);
    if (reply.tag === "unavailable") throw new Unavailable(reply.val);
    return new Reply(reply.val.status, reply.val.body);
  },
  listed: lists.contains,
  lookup: (name, values, maxAge) => lookups.get(name, values.map(value), maxAge),
  insert: (table, row) => tables.insert(table, cells(row)),
  upsert: (table, key, rest) => tables.upsert(table, cells(key), cells(rest)),
  update: (table, set, add, where, expect) => tables.update(table, cells(set), cells(add), guard(where), expect),
  delete: (table, where, expect) => tables.delete(table, guard(where), expect),
};

function stopped(error: unknown): wit.Outcome {
  if (error instanceof Skip) return { tag: "skipped" };
  if (error instanceof NotYet) return { tag: "not-yet", val: text(error.message) };
  if (error instanceof Reject) return { tag: "rejected", val: { code: text(error.code), reason: text(error.message) } };
  if (error instanceof Retry) return { tag: "retry", val: text(error.message) };
  // The lines of a stack are those of the bundle, which nobody has, so only its functions are named.
  const functions = (error instanceof Error && error.stack?.match(/(?<=^ +at )[^ <]+(?= \()/gm)) || [];
  return { tag: "retry", val: text([String(error), ...functions.slice(0, 5)].join(", in ")) };
}

let instance: Instance | undefined;
/** The top level of a module runs as the component is built, when there is none. */
let hasHost = false;

function printer(level: Level) {
  const show = (value: unknown) => {
    try {
      return typeof value === "string" ? value : encode(value);
    } catch {
      return String(value);
    }
  };
  return (...values: unknown[]) => void (hasHost && host.log(level, values.map(show).join(" ")));
}

/** The engine has none, so the build gives this one to the plugin and its libraries. */
export const console = {
  debug: printer("debug"),
  log: printer("info"),
  info: printer("info"),
  warn: printer("warn"),
  error: printer("error"),
};

// The engine's own was seeded in the build. A rerun must draw the same numbers, to make the same request.
const unseeded = Math.random;
let random: (() => number) | undefined;
Math.random = () => (instance ? (random ??= seeded(`${host.key()} ${host.eventId()} ${host.now()}`)) : unseeded)();

/** The functions that the component exports. */
export function exported(handler: Handler | undefined, name: string, version: string): typeof wit {
  if (typeof handler?.start !== "function") throw new TypeError("the plugin's default export must be `handler({…})`");
  const { stateVersion, schemaVersions, hasFallback } = handler;
  return {
    // This engine's bindings take a list as an array.
    describe: () => ({
      name,
      version,
      stateVersion,
      schemaVersions: schemaVersions as unknown as Uint32Array,
      hasFallback,
    }),
    init(settings) {
      hasHost = true;
      try {
        instance = handler.start(host, settings);
      } catch (error) {
        // The bindings make an `err` of a string, and trap on an Error.
        throw text(error instanceof Error ? error.message : error);
      }
    },
    handle({ tag, val }, state) {
      random = undefined;
      try {
        const trigger = tag === "event" ? new RawEvent(val.eventType, val.schemaVersion, val.payload) : val.name;
        const change = instance!(trigger, Number(tag === "event" ? val.occurredAt : val.dueAt), state ?? undefined);
        if (change === undefined) return { tag: "applied", val: { tag: "keep" } };
        return { tag: "applied", val: change === DELETE ? { tag: "delete" } : { tag: "set", val: change } };
      } catch (error) {
        return stopped(error);
      }
    },
  };
}
