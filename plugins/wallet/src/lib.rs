//! Accounts that never go below zero, and a ledger that always agrees with them. The key is the account.

use onceward_sdk::prelude::*;

#[derive(Event)]
enum Wallet {
    Deposit { amount: i64 },
    Transfer { to: String, amount: i64 },
}

#[derive(State, Default)]
struct Account {
    balance: i64,
}

#[derive(Settings)]
#[settings(init = Self::check)]
struct Settings {}

impl Settings {
    fn check(&mut self, host: &mut Init) -> Result<(), String> {
        host.require(Capability::Table, "ledger");
        Ok(())
    }
}

#[handler]
fn wallet(cx: &mut Context, event: Wallet, state: &mut Option<Account>, _: &Settings) -> Result {
    let (key, account) = (cx.key(), state.get_or_insert_default());
    match event {
        Wallet::Deposit { amount: ..=0 } | Wallet::Transfer { amount: ..=0, .. } => reject("invalid-amount"),
        Wallet::Deposit { amount } => post(cx, &key, account, amount),
        Wallet::Transfer { to, .. } if to == key => reject("same-account"),
        Wallet::Transfer { to, amount } => {
            post(cx, &key, account, -amount)?;
            let mut payee = cx.get(&to)?.unwrap_or_default();
            post(cx, &to, &mut payee, amount)?;
            cx.put(&to, &payee)
        }
    }
}

fn post(cx: &mut Context, name: &str, account: &mut Account, amount: i64) -> Result {
    account.balance = match account.balance.checked_add(amount) {
        Some(balance @ 0..) => balance,
        Some(_) => return reject_because("overdraft", format!("{name} has only {}", account.balance)),
        None => return reject("balance-too-large"),
    };
    cx.insert_row("ledger", row! { "event_id" => cx.event_id(), "account" => name, "amount" => amount })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bank() -> TestKey<Wallet, Account> {
        let mut bank = TestKey::new(wallet).with_table("ledger", &["event_id", "account"]);
        assert!(bank.on("a").send(Wallet::Deposit { amount: 100 }).is_applied());
        bank
    }

    fn transfer(to: &str, amount: i64) -> Wallet {
        Wallet::Transfer { to: to.into(), amount }
    }

    #[test]
    fn a_transfer_changes_two_accounts_and_the_ledger() {
        let mut bank = bank();
        assert!(bank.send(transfer("b", 100)).is_applied());
        assert_eq!(["a", "b"].map(|key| bank.on(key).state().unwrap().balance), [0, 100]);
        let entry = |account, amount| json!({ "event_id": "event-2", "account": account, "amount": amount });
        assert_eq!(bank.rows("ledger")[1..], [entry("a", -100), entry("b", 100)]);
    }

    #[test]
    fn a_refused_transfer_changes_nothing() {
        let mut bank = bank();
        bank.on("full").send(Wallet::Deposit { amount: i64::MAX });
        assert!(bank.on("a").send(transfer("b", 101)).is_rejected("overdraft"));
        assert!(bank.send(transfer("b", -1)).is_rejected("invalid-amount"));
        assert!(bank.send(transfer("a", 1)).is_rejected("same-account"));
        assert!(bank.send(transfer("full", 1)).is_rejected("balance-too-large"));
        assert_eq!((bank.state().unwrap().balance, bank.rows("ledger").len()), (100, 2));
    }
}
