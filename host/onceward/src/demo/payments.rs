//! One transaction as the ledger and the bank each saw it, for reconcile.

use serde_json::json;

use super::Traffic;

pub const LEDGER: &str = "ledger-entries";
pub const STATEMENTS: &str = "statement-lines";

pub fn tell(traffic: &mut Traffic) {
    let (transaction, amount) = (traffic.name("transaction"), traffic.random.i64(500..50_000));
    let (bank_saw, status) = match traffic.random.u8(..50) {
        0 => (Some((amount - 30, "EUR")), "AMOUNT_MISMATCH"),
        1 => (Some((amount, "USD")), "CURRENCY_MISMATCH"),
        2 => (None, "MISSING_STATEMENT"),
        _ => (Some((amount, "EUR")), "MATCHED"),
    };
    // Two days ago, so every deadline has passed: only what is still missing once the backlog is read is a break.
    let at = onceward_runtime::now() - 48 * 3_600_000;
    for (topic, event_type, saw) in
        [(LEDGER, "LedgerEntry", Some((amount, "EUR"))), (STATEMENTS, "StatementLine", bank_saw)]
    {
        if let Some((amount, currency)) = saw {
            traffic.event(
                topic,
                &transaction,
                event_type,
                at,
                json!({ "transactionId": transaction, "amount": amount, "currency": currency }),
            );
        }
    }
    traffic.expected.transactions.insert(transaction, status.into());
}
