// Uploads a plugin. The host first checks it and says what would change, and only then is the question asked.

/** @import { Plan } from "../core/types.js" */
import { Problem, request } from "../core/api.js";
import { h, submitted } from "../core/dom.js";
import { redraw } from "../core/screen.js";
import { may } from "../core/session.js";
import { confirmChange } from "../ui/change.js";
import { card, empty, problemBox, prose } from "../ui/parts.js";
import { oneWay } from "./rollout.js";

const MODES = [
  { mode: "shadow", label: "Shadow", verb: "Start the shadow", hint: "Compare it on live events, with no effect." },
  { mode: "canary", label: "Canary", verb: "Start the canary", hint: "Give it a stable share of the keys." },
  { mode: "", label: "Live", verb: "Deploy", hint: "Give it every event now." },
];

/** @param {string} name */
export function uploadForm(name) {
  const path = ["pipelines", name, "plugin"];
  let [chosen, isBusy] = [MODES[0], false];
  /** @type {Problem | undefined} */
  let problem;

  /** @param {SubmitEvent} event */
  async function submit(event) {
    const [{ percent }, form] = [submitted(event), /** @type {HTMLFormElement} */ (event.target)];
    if (isBusy || !chosen) return;
    const { mode, verb } = chosen;
    [isBusy, problem] = [true, undefined];
    redraw();
    try {
      const file = /** @type {File} */ (new FormData(form).get("file"));
      // A copy, so that a rebuild cannot come between what was reviewed and what is deployed.
      const body = new Blob([await file.arrayBuffer()]);
      const { value: plan } = await request("PUT", path, { body, query: { mode, percent, dry_run: true } });
      confirmChange({
        title: `Upload ${file.name} to ${name}?`,
        effect: () => review(plan),
        verb,
        isDestructive: plan.one_way,
        request: () => ["PUT", path, { body, query: { mode, percent } }],
        done: () => `${file.name} is ${mode ? `running as a ${mode}` : "live"}.`,
      });
    } catch (error) {
      problem = Problem.from(error);
    }
    isBusy = false;
    redraw();
  }

  /** @param {typeof MODES[number]} one */
  function option(one) {
    const change = () => {
      chosen = one;
      redraw();
    };
    const radio = h("input", { type: "radio", name: "mode", value: one.mode, checked: one === chosen, change });
    return h("label.option", null, radio, h("b", null, one.label), h("small", null, one.hint));
  }

  const file = { type: "file", name: "file", accept: ".wasm", required: true };
  const percent = { type: "number", name: "percent", min: 1, max: 100, value: 10, required: true };
  const form = () =>
    h(
      "form.upload",
      { submit },
      h("div.options", { role: "radiogroup", "aria-label": "How it starts" }, MODES.map(option)),
      h(
        "div.row",
        null,
        h("label.field.grow", null, "Component, from onceward build", h("input", file)),
        chosen?.mode === "canary" && h("label.field", null, "Percent of keys", h("input", percent)),
        h("button.button.primary", { "aria-busy": String(isBusy) }, isBusy ? "Checking…" : "Review changes"),
      ),
      problem && problemBox(problem),
    );
  return () => card("Upload a plugin", null, may("deploy", name) ? form() : empty("This needs the deploy role."));
}

/** @param {Plan} plan */
const review = ({ changes, one_way: isOneWay }) => [
  h(
    "ul.changes",
    null,
    changes.map((change) => h("li", null, prose(change))),
  ),
  isOneWay && oneWay(),
];
