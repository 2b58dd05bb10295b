// Requests to HTTP services, and their replies.

import { bytes, encode } from "./json.ts";
import { decode, type Infer, type Spec } from "./shape.ts";
import { Retry } from "./stop.ts";

export type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

export interface Request {
  /** The default is POST. */
  method: Method;
  /** Path and query below the granted URL. Empty for that URL itself. */
  path: string;
  headers: Record<string, string>;
  body: Uint8Array;
  /** Tells one event's calls apart, and is part of the `Idempotency-Key`. The default is the service's name. */
  label: string;
}

/** A service gave no usable answer. Catch it to fall back, or let it pass to retry. */
export class Unavailable extends Retry {
  constructor(why: string) {
    super(`the service gave no usable answer: ${why}`);
  }
}

export class Reply {
  readonly status: number;
  readonly body: Uint8Array;

  constructor(status: number, body: string | Uint8Array = "") {
    this.status = status;
    this.body = bytes(body);
  }

  /** A 200 with this JSON, for a fake service to answer with. */
  static ok(body: unknown): Reply {
    return new Reply(200, encode(body));
  }

  /** The body of a 2xx response. Throws `Unavailable` for any other, and for a body that does not fit the spec. */
  json<S extends Spec>(spec: S): Infer<S> {
    if (this.status < 200 || this.status > 299) throw new Unavailable(`status ${this.status}`);
    return decode(spec, this.body, (why) => new Unavailable(`its reply: ${why}`));
  }
}
