// Every change goes the same way: it is offered if the role allows it, confirmed with a reason, sent, and reported.

/** @import { Options } from "../core/api.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Role } from "../core/types.js" */
import { Problem, request } from "../core/api.js";
import { h, submitted } from "../core/dom.js";
import { refreshAll } from "../core/live.js";
import { may } from "../core/session.js";
import { openDialog, toast } from "./dialog.js";
import { problemBox } from "./parts.js";

/**
 * @typedef {object} Change
 * @property {string} title A question.
 * @property {() => Child} effect What it will do, and any fields of its own.
 * @property {string} verb The button's label.
 * @property {boolean} [isDestructive]
 * @property {(fields: Record<string, string>) => [method: string, path: string[], options?: Options]} request
 * @property {(reply: any) => string} done Says what came of it.
 */

/**
 * A button that is disabled, and says why, if the token lacks the role.
 * @param {string} label
 * @param {{ role: Role, pipeline: string, style?: string, disabled?: boolean }} options
 * @param {() => unknown} click
 */
export function guarded(label, { role, pipeline, style, disabled }, click) {
  const title = !may(role, pipeline) && `This needs the ${role} role on ${pipeline}`;
  return h("button.button", { type: "button", class: style, title, disabled: disabled || !!title, click }, label);
}

/** @param {Change} change */
export function confirmChange({ title, effect, verb, isDestructive, request: requestOf, done }) {
  /** @type {Problem | undefined} */
  let problem;
  let isBusy = false;

  /** @param {Record<string, string>} fields */
  async function send(fields) {
    const [method, path, options] = requestOf(fields);
    const query = { ...options?.query, reason: fields.reason?.trim() };
    const { status, value } = await request(method, path, { ...options, query });
    if (status === 202) toast(`Nothing has changed yet: a second person must approve request ${value.id}.`, "info");
    else toast(done(value), "good");
  }

  const dialog = openDialog(
    title,
    ({ close, redraw }) => {
      /** @param {SubmitEvent} event */
      async function submit(event) {
        const fields = submitted(event);
        if (isBusy) return;
        [isBusy, problem] = [true, undefined];
        redraw();
        await send(fields).then(close, (error) => {
          problem = Problem.from(error);
          // It closes if the page is left, and a failure must still be told.
          if (!dialog.open) toast(`${verb} failed: ${problem.message}`, "bad");
        });
        isBusy = false;
        redraw();
        refreshAll();
      }
      const reason = h("input", { name: "reason", autocomplete: "off", autofocus: !isDestructive });
      return h(
        "form",
        { submit },
        h("div.effect", null, effect()),
        h("label.field", null, "Reason, for the log of operations", reason),
        problem && problemBox(problem),
        h(
          "footer",
          null,
          // A stray Enter must not destroy anything.
          h("button.button", { type: "button", click: close, disabled: isBusy, autofocus: isDestructive }, "Cancel"),
          h(`button.button.${isDestructive ? "destroy" : "primary"}`, { "aria-busy": String(isBusy) }, verb),
        ),
      );
    },
    () => isBusy,
  );
}
