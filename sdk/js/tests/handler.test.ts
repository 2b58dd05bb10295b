// Handlers under `TestKey`. The same capabilities meet the real host in tests/e2e/languages.

import assert from "node:assert/strict";
import { test } from "node:test";

import { DELETE, Decimal, NotYet, RawEvent, Reject, Reply, handler, stateVersion, t } from "../src/index.ts";
import { TestKey } from "../src/testing/index.ts";

const HOUR = 3_600_000;
const of = (text: string) => new Decimal(text);

const Account = stateVersion(
  2,
  { balance: t.decimal },
  { earlier: { cents: t.bigint }, upgrade: ({ cents }) => ({ balance: of("0.01").times(cents) }) },
);

const bank = handler({
  events: { Open: {}, Pay: { to: t.string, amount: t.decimal } },
  state: Account,
  settings: { idle_for: t.withDefault(t.duration, HOUR) },
  timers: ["idle"],
  init: (_, host) => host.require("emit", "payments"),
  onTimer: () => DELETE,

  handle(cx, { type, payload }, account, settings) {
    cx.setTimer("idle", new Date(cx.occurredAt.getTime() + settings.idle_for));
    if (type === "Open") {
      cx.insertRow("accounts", { id: cx.key, balance: of("10.00") });
      return { balance: of("10.00") };
    }
    if (!account) throw new NotYet("not open");
    const { to, amount } = payload;
    cx.emit("payments", "Paid", payload);
    if (cx.listed("blocked", to)) throw new Reject("blocked");
    cx.call("fraud", { json: payload }).json(t.boolean);
    const cost = amount.plus(cx.lookup("fees", [cx.key], { fee: t.decimal })[0]?.fee ?? 0n);
    cx.updateRows(
      "accounts",
      { id: cx.key, balance: { ">=": cost } },
      { add: { balance: cost.times(-1n) }, expect: 1 },
    );
    cx.put(to, Account, { balance: amount.plus(cx.get(to, Account)?.balance ?? 0n) });
    account.balance = account.balance.minus(cost);
  },
});

function rig(...replies: Reply[]) {
  return new TestKey(bank, {
    services: { fraud: () => replies.shift() ?? Reply.ok(true) },
    lists: { blocked: ["thief"] },
    lookups: { fees: () => [{ fee: "0.25" }] },
    tables: { accounts: ["id"] },
  });
}

test("an early event applies once its state is there", () => {
  const [key, payload] = [rig(), { to: "shop", amount: of("2.50") }];
  assert.deepEqual(key.send("Pay", payload), { status: "not-yet", reason: "not open" });
  assert.deepEqual([key.waiting, key.timers], [1, {}]);
  assert.equal(key.send("Open", {}).status, "applied");
  assert.deepEqual([key.waiting, key.state], [0, { balance: of("7.25") }]);
  assert.deepEqual(key.rows("accounts"), [{ id: "key", balance: "7.25" }]);
  assert.deepEqual(key.emitted("payments"), [{ key: "key", type: "Paid", payload }]);
  assert.equal(new TextDecoder().decode(key.calls("fraud")[0]?.body), '{"to":"shop","amount":2.50}');
  assert.deepEqual(key.on("shop").stateJson, { balance: of("2.50") });
});

test("only an applied event leaves effects", () => {
  const key = rig();
  key.send("Open", {});
  for (const [to, amount] of Object.entries({ thief: "1", shop: "10", key: "1" })) key.sendJson("Pay", { to, amount });
  key.send("Open", {});
  const codes = key.deadLetters.map(({ code }) => code);
  assert.deepEqual(codes, ["blocked", "row-refused", "invalid-effect", "row-refused"]);
  assert.deepEqual(
    [key.state, key.emitted("payments"), key.on("shop").state],
    [{ balance: of("10.00") }, [], undefined],
  );
  assert.deepEqual(key.rows("accounts"), [{ id: "key", balance: "10.00" }]);
});

test("an update or a delete needs a condition", () => {
  const sweep = handler({
    events: { Reset: {}, Clear: {} },
    state: Account,
    handle(cx, { type }) {
      if (type === "Reset") cx.updateRows("accounts", {}, { set: { balance: 0n }, expect: 0 });
      else cx.deleteRows("accounts", {});
    },
  });
  const key = new TestKey(sweep, { tables: { accounts: ["id"] } });
  key.send("Reset", {});
  key.send("Clear", {});
  const codes = key.deadLetters.map(({ code }) => code);
  assert.deepEqual(codes, ["invalid-effect", "invalid-effect"]);
});

test("a retry holds its key and its timers", () => {
  const key = rig(new Reply(503), new Reply(404));
  key.send("Open", {});
  assert.equal(key.send("Pay", { to: "a", amount: of("1") }).reason, "the service gave no usable answer: status 503");
  assert.equal(key.send("Pay", { to: "b", amount: of("1") }).status, "behind");
  key.advance(2 * HOUR);
  assert.deepEqual([key.waiting, key.state], [2, { balance: of("10.00") }]);
  key.advance(0);
  const paid = key.emitted("payments").map(({ payload }) => (payload as { to: string }).to);
  assert.deepEqual([paid, key.state, key.timers], [["a", "b"], undefined, {}]);
});

test("events that the handler cannot read", () => {
  const key = rig();
  assert.equal(key.sendJson("constructor", {}).status, "skipped");
  assert.equal(key.sendRaw(new RawEvent("Pay", 2, "{}")).code, "unknown-version");
  assert.equal(key.sendJson("Pay", { to: "a" }).reason, "the payload of Pay: missing field `amount`");
  assert.equal(key.sendRaw(new RawEvent("Open", 1, "not JSON")).status, "applied");
});

test("an older state is upgraded, and a broken one is never taken for none", () => {
  const key = rig();
  key.importState({ cents: 150 });
  assert.deepEqual(key.state, { balance: of("1.50") });
  key.importState({ cents: 150 }, 2);
  assert.match(key.send("Open", {}).reason ?? "", /the stored state is not of its type: missing field `balance`/);
});

test("settings are strict", () => {
  assert.deepEqual(new TestKey(bank, { settings: { idle_for: "5m" } }).init(), [["emit", "payments"]]);
  const misspelled = new TestKey(bank, { settings: { idleFor: "5m" } });
  assert.throws(() => misspelled.init(), /unknown field `idleFor`; the fields are: idle_for/);
});

test("a mistake in the handler fails the test", () => {
  const events = { Go: {} };
  // @ts-expect-error: a Promise is no state.
  const eager = handler({ events, state: { n: t.int }, handle: async () => ({ n: 1 }) });
  assert.throws(() => new TestKey(eager).send("Go", {}), /cannot be async/);
  const deaf = handler({ events, handle: (cx) => cx.setTimer("later", cx.now) });
  assert.throws(() => new TestKey(deaf).send("Go", {}), /takes no timer "later"/);
  const wide = handler({ events, handle: (cx) => cx.deleteRows("accounts", { id: {} }) });
  assert.throws(() => new TestKey(wide).send("Go", {}), /a value or a comparison for id/);
});
