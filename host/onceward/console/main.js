// Signs in, then keeps the page that the URL names on the screen.

/** @import { Child } from "./core/dom.js" */
/** @import { Pipeline } from "./core/types.js" */
import { get } from "./core/api.js";
import { h } from "./core/dom.js";
import { health } from "./core/health.js";
import { record } from "./core/history.js";
import { Live } from "./core/live.js";
import { here } from "./core/route.js";
import { show } from "./core/screen.js";
import { overview } from "./pages/overview.js";
import { pipelinePage } from "./pages/pipeline.js";
import { search } from "./pages/search.js";
import { signIn } from "./pages/sign-in.js";
import { listenForShortcuts } from "./ui/keys.js";
import { loaded } from "./ui/parts.js";
import { focusMain, shell } from "./ui/shell.js";
import { restoreTheme } from "./ui/theme.js";

restoreTheme();
await signIn();
listenForShortcuts();

// It runs on every page, so that the charts have a past when they are opened.
const cluster = new Live(async () => {
  /** @type {Pipeline[]} */
  const pipelines = await get(["pipelines"]);
  pipelines.forEach(record);
  return pipelines;
});

let visit = new AbortController();
addEventListener("hashchange", navigate);
navigate();

function navigate() {
  visit.abort();
  visit = new AbortController();
  document.querySelector("dialog")?.close();
  const { path } = here();
  const view = pageAt(path, visit.signal);
  show(() => {
    const troubled = cluster.value?.filter((pipeline) => health(pipeline).concerns.length).length;
    document.title = `${troubled ? `(${troubled}) ` : ""}${[...path.slice(1, 3).reverse(), "Onceward"].join(" · ")}`;
    return shell(cluster, h("div.page", { "data-key": path.slice(0, 2).join("/") }, loaded(cluster, view)));
  });
  scrollTo(0, 0);
  if (!document.activeElement?.closest("main")) focusMain();
}

/**
 * A page starts to read what it needs, until it is left, and returns its view.
 * @param {string[]} path
 * @param {AbortSignal} until
 * @returns {(pipelines: Pipeline[]) => Child}
 */
function pageAt([section, name, ...rest], until) {
  if (section === "pipelines" && name) return pipelinePage(name, rest, until);
  return section === "search" ? search(until) : overview;
}
