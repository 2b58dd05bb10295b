//! Gift cards. The key is the card, and its state is what is left on it.

use onceward_sdk::prelude::*;

#[derive(Event)]
enum Card {
    Issued { amount: u64 },
    Spent { amount: u64 },
}

#[derive(State)]
struct Balance {
    left: u64,
}

#[handler]
fn gift_card(cx: &mut Context, event: Card, state: &mut Option<Balance>) -> Result {
    let left = match (event, state.as_ref()) {
        (Card::Issued { amount }, None) => amount,
        (Card::Issued { .. }, Some(_)) => return reject("issued-twice"),
        (Card::Spent { .. }, None) => return not_yet("not issued"),
        (Card::Spent { amount }, Some(card)) if amount > card.left => return reject("overspent"),
        (Card::Spent { amount }, Some(card)) => card.left - amount,
    };
    *state = Some(Balance { left });
    cx.log(Level::Info, format!("{left} left"));
    cx.emit("balances", "BalanceChanged", state)?;
    Ok(())
}

/// `cargo test` runs this natively, with no Wasm.
#[test]
fn an_early_spend_waits_for_its_card() {
    let mut key = TestKey::new(gift_card);
    assert!(key.send(Card::Spent { amount: 30 }).is_not_yet());
    assert!(key.send(Card::Issued { amount: 100 }).is_applied()); // wakes the spend
    assert!(key.send(Card::Spent { amount: 71 }).is_rejected("overspent"));
    assert_eq!(key.state().unwrap().left, 70);
    assert_eq!(key.emitted("balances").len(), 2);
}
