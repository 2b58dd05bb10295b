// Who is signed in. The token is kept for this tab only, and leaves it only in the Authorization header.

/** @import { Identity, Role } from "./types.js" */

const KEY = "onceward.token";
/** Each includes those before it. */
const ROLES = ["view", "operate", "deploy", "admin"];

export const session = {
  token: sessionStorage.getItem(KEY) ?? "",
  /** @type {Identity | null} */
  identity: null,
};

/** @param {Identity} identity */
export function begin(identity) {
  session.identity = identity;
  sessionStorage.setItem(KEY, session.token);
}

/** Loading the page afresh forgets all that the token was shown. */
export function end() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/**
 * Whether to offer something. The host decides whether it is allowed.
 * @param {Role} role
 * @param {string} pipeline
 */
export function may(role, pipeline) {
  const held = Object.entries(session.identity?.roles ?? {}).filter(([on]) => on === "*" || on === pipeline);
  return held.some(([, own]) => ROLES.indexOf(own) >= ROLES.indexOf(role));
}
