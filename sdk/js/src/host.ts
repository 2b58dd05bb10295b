import type { Reply, Request } from "./service.ts";
import type { Cells, Condition, Plain } from "./sql.ts";
import type { Stored } from "./state.ts";

export type Level = "debug" | "info" | "warn" | "error";
export type Capability = "emit" | "service" | "list" | "lookup" | "table";

/** What the real host and the one in tests both offer. Times are epoch milliseconds, and JSON is text. */
export interface Host {
  key(): string;
  eventId(): string;
  header(name: string): Uint8Array | undefined;
  now(): number;
  attempt(): number;
  granted(capability: Capability, name: string): boolean;
  require(capability: Capability, name: string): void;
  log(level: Level, message: string): void;
  setTimer(name: string, dueAt: number): void;
  cancelTimer(name: string): void;
  emit(topic: string, key: string | undefined, eventType: string, payload: string): void;
  get(key: string): Stored | undefined;
  put(key: string, json: string | undefined): void;
  call(service: string, request: Request): Reply;
  listed(list: string, value: string): boolean;
  lookup(name: string, values: Plain[], maxAge: number | undefined): string;
  insert(table: string, row: Cells): void;
  upsert(table: string, key: Cells, rest: Cells): void;
  update(table: string, set: Cells, add: Cells, where: Condition[], expect: number): void;
  delete(table: string, where: Condition[], expect: number | undefined): void;
}
