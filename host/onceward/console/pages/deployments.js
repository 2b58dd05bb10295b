// A pipeline's plugin: the candidate that is on trial, a form for the next one, and the versions so far.

/** @import { Deployment, Page, Rollout } from "../core/types.js" */
import { get } from "../core/api.js";
import { Live } from "../core/live.js";
import { here } from "../core/route.js";
import { badge, card, loaded, mono, when } from "../ui/parts.js";
import { LIMIT, pager, table } from "../ui/table.js";
import { rollbackButton, rolloutCards } from "./rollout.js";
import { uploadForm } from "./upload.js";

/** @param {string} name @param {AbortSignal} until */
export function deployments(name, until) {
  const query = { after: here().query.after, limit: LIMIT };
  /** @type {Live<Rollout>} */
  const rollout = new Live(() => get(["pipelines", name, "rollout"]), until);
  /** @type {Live<Page<Deployment>>} */
  const history = new Live(() => get(["pipelines", name, "deployments"], { query }), until);
  const upload = uploadForm(name);

  /** @param {Deployment} row */
  const goBack = (row) =>
    row.live_at && row.status === "replaced" && rollbackButton(name, row.id, row.version, "small");
  /** @param {Page<Deployment>} page */
  const list = (page) => [
    table(
      page.items,
      [
        ["Id", (row) => row.id, "number"],
        ["Version", (row) => mono(`${row.name} ${row.version}`)],
        ["Status", (row) => badge(row.status)],
        ["State version", (row) => row.state_version, "number"],
        ["By", (row) => row.deployed_by, "fill"],
        ["Deployed", (row) => when(row.deployed_at), "number"],
        ["", goBack, "number"],
      ],
      { key: (row) => row.id },
    ),
    pager(page),
  ];
  return () => [
    loaded(rollout, (value) => rolloutCards(name, value)),
    upload(),
    card("Versions", null, loaded(history, list)),
  ];
}
