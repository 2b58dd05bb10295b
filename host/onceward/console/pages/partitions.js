// Each partition's owner, position and lag.

/** @import { Partition, Pipeline } from "../core/types.js" */
import { count, DASH, plural, sum } from "../core/format.js";
import { badge, bar, card, mono, muted } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** A few messages in flight should not look like a backlog. */
const LEAST_FULL_BAR = 1000;

/** @param {Pipeline} pipeline */
export function partitions({ topics, partitions: all, hosts }) {
  const most = Math.max(LEAST_FULL_BAR, ...all.map(({ lag }) => lag ?? 0));

  /** @param {Partition} partition */
  function state({ stopped, owner }) {
    if (stopped) return badge(stopped.code, "bad");
    if (!owner) return badge("unclaimed", "warn");
    return hosts.some(({ name }) => name === owner) ? muted("owned") : badge("owner gone", "warn");
  }

  return topics.map((topic) => {
    const rows = all.filter((partition) => partition.topic === topic);
    const owners = new Set(rows.flatMap(({ owner }) => owner ?? []));
    const lag = rows.some((row) => row.lag == null) ? null : sum(rows.map((row) => row.lag ?? 0));
    return card(
      mono(topic),
      `${plural(rows.length, "partition")} · ${plural(owners.size, "owner")} · lag ${count(lag)}`,
      table(
        rows,
        [
          ["Partition", (row) => row.partition, "number"],
          ["Owner", (row) => mono(row.owner)],
          ["State", state],
          ["Next offset", (row) => row.next_offset ?? DASH, "number"],
          ["End offset", (row) => row.end_offset ?? DASH, "number"],
          ["Lag", (row) => count(row.lag), "number"],
          ["", (row) => bar((row.lag ?? 0) / most), "fill"],
        ],
        { none: "No host has seen this topic's partitions yet." },
      ),
    );
  });
}
