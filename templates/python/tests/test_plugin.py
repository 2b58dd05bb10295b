"""After `onceward build`, `.venv/bin/pytest` runs this natively, with no Wasm."""

from onceward.testing import TestKey

from plugin import Balance, Issued, Spent, gift_card


def test_an_early_spend_waits_for_its_card() -> None:
    key = TestKey(gift_card)
    assert key.send(Spent(amount=30)).status == "not-yet"
    assert key.send(Issued(amount=100)).status == "applied"  # wakes the spend
    assert key.send(Spent(amount=71)).code == "overspent"
    assert key.state == Balance(left=70)
    assert len(key.emitted("balances")) == 2
