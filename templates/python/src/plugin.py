"""Gift cards. The key is the card, and its state is what is left on it."""

from dataclasses import dataclass

from onceward import Context, NotYet, Reject, handler


@dataclass
class Issued:
    amount: int


@dataclass
class Spent:
    amount: int


@dataclass
class Balance:
    left: int


@handler
def gift_card(cx: Context, event: Issued | Spent, card: Balance | None) -> Balance:
    if event.amount < 0:
        raise Reject("invalid-payload", "the amount is negative")
    match event:
        case Issued(amount):
            if card:
                raise Reject("issued-twice")
            card = Balance(left=amount)
        case Spent(amount):
            if not card:
                raise NotYet("not issued")
            if amount > card.left:
                raise Reject("overspent")
            card.left -= amount
    cx.log("info", f"{card.left} left")
    cx.emit("balances", "BalanceChanged", card)
    return card
