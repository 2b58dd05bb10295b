// Gift cards. The key is the card, and its state is what is left on it.

import { NotYet, Reject, handler, t } from "onceward";

export default handler({
  events: { Issued: { amount: t.bigint }, Spent: { amount: t.bigint } },
  state: { left: t.bigint },

  handle(cx, { type, payload: { amount } }, card) {
    if (amount < 0n) throw new Reject("invalid-payload", "the amount is negative");
    if (type === "Issued") {
      if (card) throw new Reject("issued-twice");
      card = { left: amount };
    } else {
      if (!card) throw new NotYet("not issued");
      if (amount > card.left) throw new Reject("overspent");
      card.left -= amount;
    }
    cx.log("info", `${card.left} left`);
    cx.emit("balances", "BalanceChanged", card);
    return card;
  },
});
