// After `onceward build`, `npm test` checks the types and runs this natively, with no Wasm.

import assert from "node:assert/strict";
import { test } from "node:test";
import { TestKey } from "onceward/testing";

import giftCard from "../src/plugin.ts";

test("an early spend waits for its card", () => {
  const key = new TestKey(giftCard);
  assert.equal(key.send("Spent", { amount: 30n }).status, "not-yet");
  assert.equal(key.send("Issued", { amount: 100n }).status, "applied"); // wakes the spend
  assert.equal(key.send("Spent", { amount: 71n }).code, "overspent");
  assert.deepEqual(key.state, { left: 70n });
  assert.equal(key.emitted("balances").length, 2);
});
