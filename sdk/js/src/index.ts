/**
 * Write an Onceward plugin in TypeScript or JavaScript, and test it natively with `onceward/testing`.
 *
 * A handler is a function of an event and its key's state. What it does takes effect only if it returns.
 * @module
 */

export type { Context, Init } from "./context.js";
export { Decimal } from "./decimal.js";
export { DELETE, RawEvent, handler, type EventOf, type Handler } from "./handler.js";
export type { Capability, Level } from "./host.js";
export type { Json } from "./json.js";
export { Reply, Unavailable, type Method, type Request } from "./service.js";
export { t, type Infer, type Spec } from "./shape.js";
export type { Row, Value, Where } from "./sql.js";
export { stateVersion } from "./state.js";
export { NotYet, Reject, Retry, Skip } from "./stop.js";
