// The ways in which a handler ends without applying its event. All that it did before is thrown away.

/** The handler has no use for this event. */
export class Skip extends Error {}

/**
 * A passing fault. The event is tried again with back-off, and its key's later events wait. Anything else that the
 * handler throws has the same effect.
 */
export class Retry extends Error {}

/** The event came too early. It is tried again when its key's state changes, and later events go on. */
export class NotYet extends Error {}

/** The event can never apply, and becomes a dead letter. */
export class Reject extends Error {
  /** A short stable word for operators to group by. */
  readonly code: string;

  constructor(code: string, reason = "the plugin rejected this event") {
    super(reason);
    this.code = code;
  }
}
