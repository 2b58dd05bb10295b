// Asks for a token, unless this tab has one that still works.

import { get, Problem } from "../core/api.js";
import { h, submitted } from "../core/dom.js";
import { redraw, show } from "../core/screen.js";
import { begin, session } from "../core/session.js";
import { problemBox } from "../ui/parts.js";
import { logo } from "../ui/shell.js";

/** Resolves once someone is signed in. */
export async function signIn() {
  let problem = session.token ? await attempt(session.token) : undefined;
  if (session.identity) return;

  const { promise, resolve } = Promise.withResolvers();
  /** @param {SubmitEvent} event */
  async function submit(event) {
    problem = await attempt(submitted(event).token?.trim() ?? "");
    if (problem) redraw();
    else resolve(undefined);
  }
  const token = { id: "token", name: "token", type: "password", required: true, autocomplete: "off" };
  show(() =>
    h(
      "main.door",
      null,
      h(
        "form.card",
        { submit },
        h("h1.brand", null, logo()),
        h("label.field", null, "Token", h("input", token)),
        problem && problemBox(problem),
        h("button.button.primary", null, "Sign in"),
        h(
          "p.muted",
          null,
          "It is kept for this tab only. The first admin token is ONCEWARD_TOKEN, or in the file that the host named when it first started.",
        ),
      ),
    ),
  );
  document.getElementById("token")?.focus();
  await promise;
}

/** Returns the problem, if there is one. @param {string} token */
async function attempt(token) {
  const fix = "paste the whole token, or ask an admin for a new one";
  // A header cannot hold other characters.
  if (!/^[ -~]+$/.test(token)) return new Problem({ code: "unauthorized", detail: "that is not a token", fix });
  session.token = token;
  try {
    begin(await get(["whoami"]));
  } catch (error) {
    const problem = Problem.from(error);
    // The API's own advice is for scripts.
    return problem.status === 401 ? Object.assign(problem, { fix }) : problem;
  }
}
