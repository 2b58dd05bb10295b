// conform-rust, in TypeScript.

import { DELETE, NotYet, Reject, Retry, Skip, Unavailable, handler, stateVersion, t } from "onceward";
import type { Context, Json } from "onceward";

let adds = 0;
let granted: boolean[];

const Notes = stateVersion(
  2,
  { total: t.bigint, seen: t.json },
  { earlier: { hundreds: t.bigint }, upgrade: (old) => ({ total: old.hundreds * 100n, seen: null }) },
);

export default handler({
  events: {
    Add: { amount: t.bigint },
    End: { how: t.string },
    "look.around": {},
    Money: { units: t.bigint, price: t.decimal, rest: t.json },
    Forget: {},
    Arm: { name: t.string, at: t.time },
    Disarm: { name: t.string },
    Transfer: { to: t.string, amount: t.bigint },
    Evict: { otherKey: t.string },
    Call: { path: t.string },
    Listed: { list: t.string, value: t.string },
    Lookup: { id: t.string },
    Stock: { id: t.string, units: t.bigint, price: t.decimal },
    Take: { id: t.string, units: t.bigint },
    Remove: { id: t.string },
  },
  state: Notes,
  settings: { topic: t.string, grace_period: t.withDefault(t.duration, 0) },

  init({ topic }, host) {
    if (!topic) throw new Error("the topic is empty");
    host.require("emit", topic);
    granted = ["bank", "absent"].map((name) => host.granted("service", name));
  },

  handle(cx, { type, payload }, state, settings) {
    const total = state?.total ?? 0n;
    const saw = (seen: Json) => ({ total, seen });
    switch (type) {
      case "Add":
        return { total: total + payload.amount, seen: ++adds };
      case "End":
        cx.emit(settings.topic, "Ended", payload.how);
        cx.setTimer("later", new Date(cx.now.getTime() + 3_600_000));
        cx.put(`${cx.key}-other`, Notes, { total: 0n, seen: null });
        end(cx, payload.how, total);
        return saw(cx.attempt);
      case "look.around":
        cx.log("warn", "looking at 日本");
        console.log("printed", { n: 1n });
        return saw({
          key: cx.key,
          eventId: cx.eventId,
          schemaVersion: cx.schemaVersion ?? null,
          occurredAt: cx.occurredAt.getTime(),
          now: cx.now.getTime(),
          granted,
          graceEnds: cx.occurredAt.getTime() + settings.grace_period,
          headers: [cx.header("trace"), cx.header("absent")].map((value) => (value ? [...value] : null)),
        });
      case "Money":
        cx.emit(settings.topic, "Money", payload, { key: "till" });
        return { total: total + payload.units, seen: payload };
      case "Forget":
        return DELETE;
      case "Arm":
        cx.setTimer(payload.name, payload.at);
        break;
      case "Disarm":
        cx.cancelTimer(payload.name);
        break;
      case "Transfer": {
        const payee = cx.get(payload.to, Notes) ?? { total: 0n, seen: null };
        cx.put(payload.to, Notes, { ...payee, total: payee.total + payload.amount });
        return { total: total - payload.amount, seen: null };
      }
      case "Evict":
        cx.delete(payload.otherKey);
        break;
      case "Call":
        try {
          const [json, headers] = [{ nonce: Math.random() }, { "x-from": "plugin" }];
          return saw(
            cx.call("bank", { method: "PUT", path: payload.path, json, headers, label: "first" }).json(t.json),
          );
        } catch (error) {
          if (error instanceof Unavailable) return saw(error.message);
          throw error;
        }
      case "Listed":
        return saw(cx.listed(payload.list, payload.value));
      case "Lookup":
        return saw(cx.lookup("stock", [payload.id], t.json, { maxAge: 0 }));
      case "Stock": {
        const { id, units, price } = payload;
        cx.insertRow("stock", { id, units: 0, note: null, ratio: 0.5, is_sold: false });
        cx.upsertRow("stock", { id }, { units, price, since: cx.occurredAt });
        break;
      }
      case "Take": {
        const { id, units } = payload;
        cx.updateRows(
          "stock",
          { id, units: { ">=": units } },
          { set: { is_sold: true }, add: { units: -units }, expect: 1 },
        );
        break;
      }
      case "Remove":
        cx.deleteRows("stock", { id: payload.id, ratio: { ">": 0, "<": 1, "<=": 0.5, "!=": 0.25 } }, { expect: 1 });
    }
    return saw(null);
  },

  onTimer: (cx, name, state) => ({
    total: state?.total ?? 0n,
    seen: [name, cx.occurredAt.getTime(), cx.schemaVersion ?? null],
  }),

  fallback: (_, raw, state) => ({ total: state?.total ?? 0n, seen: [raw.type, raw.schemaVersion, raw.json(t.json)] }),
});

function end(cx: Context, how: string, total: bigint): void {
  if (how === "skip") throw new Skip();
  if (how === "retry" || (how === "retry-once" && cx.attempt === 1)) throw new Retry("not now");
  if (how === "not-yet" && !total) throw new NotYet("no total");
  if (how === "reject") throw new Reject("asked-to", "it said so");
  if (how === "crash") throw new RangeError("bad amount");
  if (how === "hog") new ArrayBuffer(1 << 28);
  if (how === "recurse") end(cx, how, total);
  while (how === "spin");
}
