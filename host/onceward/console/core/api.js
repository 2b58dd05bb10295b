// Talks to the admin API. Paths are relative, so the console also works behind a proxy that adds a prefix.

import { parseExactly } from "./json.js";
import { end, session } from "./session.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/**
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {object} [body] A file goes as it is, and anything else as JSON.
 * @property {boolean} [exact] The reply holds users' JSON, whose numbers must keep their digits.
 */

/** A read that hangs must not leave old figures looking live. */
const READ_DEADLINE = 15_000;

/** An error as the API words it. */
export class Problem extends Error {
  /** @param {{ status?: number, code: string, detail: string, at?: string, fix?: string }} fields */
  constructor({ status, code, detail, at, fix }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.at = at;
    this.fix = fix;
  }

  /** @param {unknown} error */
  static from(error) {
    return error instanceof Problem ? error : new Problem({ code: "console-fault", detail: String(error) });
  }
}

/**
 * @param {string} method
 * @param {(string | number)[]} path The segments after `/v1`.
 * @param {Options} [options]
 * @returns {Promise<{ status: number, value: any }>}
 */
export async function request(method, path, { query, body, exact } = {}) {
  const { status, ok, text } = await send(`v1/${path.map(segment).join("/")}${queryString(query)}`, {
    method,
    headers: { Authorization: `Bearer ${session.token}` },
    body: body instanceof Blob ? body : JSON.stringify(body),
    cache: "no-store",
    signal: method === "GET" ? AbortSignal.timeout(READ_DEADLINE) : null,
  });
  if (ok) return { status, value: (exact ? parseExactly : JSON.parse)(text || "null") };
  if (status === 401 && session.identity) end();
  throw problemIn(status, text);
}

/** @param {(string | number)[]} path @param {Options} [options] */
export const get = async (path, options) => (await request("GET", path, options)).value;

/** With its `?`, and without the parameters that are empty. @param {Query} [query] */
export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} url @param {RequestInit} init */
async function send(url, init) {
  try {
    const reply = await fetch(url, init);
    return { status: reply.status, ok: reply.ok, text: await reply.text() };
  } catch {
    const fix =
      init.method === "GET"
        ? "check that it is running, or open the console on another host"
        : "look in the log of operations before you try again: the change may have been made";
    throw new Problem({ code: "host-unreachable", detail: "the host did not answer", fix });
  }
}

/** @param {number} status @param {string} text */
function problemIn(status, text) {
  try {
    const problem = JSON.parse(text);
    if (problem.code && problem.detail) return new Problem(problem);
  } catch {
    // A proxy's own error page.
  }
  return new Problem({ status, code: "bad-reply", detail: `something other than the host answered, with ${status}` });
}

/** A browser would take `.` and `..` for folders, so those keys go in the API's hex spelling. @param {string | number} part */
function segment(part) {
  return encodeURIComponent(part === "." || part === ".." ? `\\x${"2e".repeat(part.length)}` : part);
}
