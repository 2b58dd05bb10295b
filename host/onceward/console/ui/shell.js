// What surrounds every page: search, the list of pipelines, and who is signed in.

/** @import { Child } from "../core/dom.js" */
/** @import { Live } from "../core/live.js" */
/** @import { Pipeline } from "../core/types.js" */
import { h, submitted } from "../core/dom.js";
import { compact, plural } from "../core/format.js";
import { health } from "../core/health.js";
import { go, here, link } from "../core/route.js";
import { end, session } from "../core/session.js";
import { keyCap, showShortcuts } from "./keys.js";
import { switchTheme } from "./theme.js";

export const logo = () => [h("img", { src: "console/icon.svg", alt: "" }), "Onceward"];

export const focusMain = () => document.querySelector("main")?.focus({ preventScroll: true });

/** @param {Live<Pipeline[]>} cluster @param {Child} page */
export function shell(cluster, page) {
  const [section, current] = here().path;
  const search = h(
    "form.search",
    { role: "search", submit: (event) => go(link(["search"], submitted(event))) },
    h("input", {
      id: "search",
      name: "q",
      placeholder: "Event id or key",
      "aria-label": "Search for an event id or a key",
      autocomplete: "off",
      spellcheck: "false",
      required: true,
      focus: (event) => event.target.select(),
    }),
    keyCap("/"),
  );
  const places = h(
    "nav",
    { "aria-label": "Pipelines" },
    h("a", { href: link([]), "aria-current": !section && "page" }, "All pipelines"),
    h("hr"),
    cluster.value?.map((pipeline) => place(pipeline, pipeline.name === current)),
  );
  const account = h(
    "footer",
    null,
    h(
      "p",
      null,
      h(`span.dot.${cluster.problem ? "bad" : "good"}`),
      cluster.problem ? "Not live" : "Live",
      h("span.who", { title: "Signed in as" }, session.identity?.name),
    ),
    h("button", { click: switchTheme }, "Theme"),
    h("button", { click: showShortcuts }, "Keys"),
    h("button", { click: end }, "Sign out"),
  );
  return h(
    "div.shell",
    { class: cluster.problem && "stale" },
    h("button.button.skip", { click: focusMain }, "Skip to the page"),
    h("aside", null, h("a.brand", { href: link([]) }, logo()), search, places, account),
    h("main", { tabindex: -1 }, page),
  );
}

/** @param {Pipeline} pipeline @param {boolean} isCurrent */
function place(pipeline, isCurrent) {
  const { name, dead_letters: dead } = pipeline;
  const { state, tone, concerns } = health(pipeline);
  const gravest = concerns[0] ?? { code: state, tone };
  return h(
    "a",
    { href: link(["pipelines", name]), "aria-current": isCurrent && "page", "data-key": name },
    h(`span.dot.${gravest.tone}`, { role: "img", "aria-label": gravest.code, title: gravest.code }),
    h("span.name", null, name),
    dead.open > 0 && h("span.count", { title: plural(dead.open, "open dead letter") }, compact(dead.open)),
  );
}
