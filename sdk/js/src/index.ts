/**
 * Write an Onceward plugin in TypeScript or JavaScript, and test it natively with `onceward/testing`.
 *
 * A handler is a function of an event and its key's state. What it does takes effect only if it returns.
 * @module
 */

export type { Context, Init } from "./context.ts";
export { Decimal } from "./decimal.ts";
export { DELETE, RawEvent, handler, type EventOf, type Handler } from "./handler.ts";
export type { Capability, Level } from "./host.ts";
export type { Json } from "./json.ts";
export { Reply, Unavailable, type Method, type Request } from "./service.ts";
export { t, type Infer, type Spec } from "./shape.ts";
export type { Row, Value, Where } from "./sql.ts";
export { stateVersion } from "./state.ts";
export { NotYet, Reject, Retry, Skip } from "./stop.ts";
