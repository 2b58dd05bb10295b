//! Matches our ledger against a statement. The key is the transaction's id.

use onceward_sdk::prelude::*;

#[cfg(test)]
mod tests;

const RESULTS: &str = "reconcile_results";

#[derive(Event)]
enum Input {
    LedgerEntry {
        amount: i64,
        currency: String,
    },
    StatementLine {
        amount: i64,
        currency: String,
    },
    #[event(timer)]
    Deadline,
}

#[derive(Data, Clone, Copy, Debug, Default, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Status {
    #[default]
    Waiting,
    Matched,
    Duplicate,
    CurrencyMismatch,
    AmountMismatch,
    MissingLedger,
    MissingStatement,
}

/// All of it follows from the set of events seen, whatever their order.
#[derive(State, Default)]
struct Transaction {
    status: Status,
    ledger: Option<Side>,
    statement: Option<Side>,
}

/// Of a side that came more than once, the least is kept: the earliest, with the other fields to break a tie.
#[derive(Data, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Side {
    occurred_at: Timestamp,
    amount: i64,
    currency: String,
}

#[derive(Settings)]
#[settings(init = Self::check)]
#[serde(default)]
struct Settings {
    match_within: Duration,
    breaks_topic: Option<String>,
    #[serde(skip)]
    keeps_results: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { match_within: Duration::hours(24), breaks_topic: None, keeps_results: false }
    }
}

impl Settings {
    fn check(&mut self, host: &mut Init) -> Result<(), String> {
        if let Some(topic) = &self.breaks_topic {
            host.require(Capability::Emit, topic);
        }
        self.keeps_results = host.granted(Capability::Table, RESULTS);
        Ok(())
    }
}

#[derive(Data)]
struct Notice {
    transaction_id: String,
    status: Status,
    ledger: Option<Side>,
    statement: Option<Side>,
}

#[handler]
fn reconcile(cx: &mut Context, event: Input, state: &mut Option<Transaction>, settings: &Settings) -> Result {
    let before = state.as_ref().map(|it| it.status);
    let it = state.get_or_insert_default();
    let occurred_at = cx.occurred_at();
    let repeated = match event {
        Input::LedgerEntry { amount, currency } => add(&mut it.ledger, Side { occurred_at, amount, currency }),
        Input::StatementLine { amount, currency } => add(&mut it.statement, Side { occurred_at, amount, currency }),
        Input::Deadline if before == Some(Status::Waiting) => false,
        Input::Deadline => return skip(),
    };
    it.status = match (&it.ledger, &it.statement) {
        _ if repeated || before == Some(Status::Duplicate) => Status::Duplicate,
        (Some(ours), Some(theirs)) if ours.currency != theirs.currency => Status::CurrencyMismatch,
        (Some(ours), Some(theirs)) if ours.amount != theirs.amount => Status::AmountMismatch,
        (Some(_), Some(_)) => Status::Matched,
        _ if before.is_none() => Status::Waiting,
        // One side, which has not just come: this is its deadline.
        (Some(_), None) => Status::MissingStatement,
        (None, _) => Status::MissingLedger,
    };

    // Even a deadline that has passed goes through the timer, which waits for the backlog: the other side may be in it.
    if it.status == Status::Waiting {
        cx.set_timer(Input::Deadline, occurred_at + settings.match_within);
    } else if before == Some(Status::Waiting) {
        cx.cancel_timer(Input::Deadline);
    }
    if let Some(topic) = &settings.breaks_topic {
        announce(cx, topic, before.unwrap_or_default(), it)?;
    }
    if settings.keeps_results {
        keep_result(cx, it)?;
    }
    Ok(())
}

/// Tells whether that side had come before.
fn add(slot: &mut Option<Side>, side: Side) -> bool {
    let repeated = slot.is_some();
    *slot = slot.take().into_iter().chain([side]).min();
    repeated
}

fn announce(cx: &mut Context, topic: &str, before: Status, it: &Transaction) -> Result {
    let event_type = match (before, it.status) {
        _ if before == it.status => return Ok(()),
        (Status::Waiting, Status::Matched) => return Ok(()),
        (_, Status::Matched) => "BreakHealed",
        _ => "BreakFound",
    };
    let (ledger, statement) = (it.ledger.clone(), it.statement.clone());
    cx.emit(topic, event_type, &Notice { transaction_id: cx.key(), status: it.status, ledger, statement })
}

fn keep_result(cx: &mut Context, it: &Transaction) -> Result {
    let (ledger, statement) = (it.ledger.as_ref(), it.statement.as_ref());
    let first = ledger.into_iter().chain(statement).map(|side| side.occurred_at).min();
    let key = row! { "transaction_id" => cx.key() };
    let rest = row! {
        "day" => first.map(Timestamp::date),
        "status" => json!(it.status).as_str(),
        "ledger_amount" => ledger.map(|side| side.amount),
        "ledger_currency" => ledger.map(|side| &side.currency),
        "statement_amount" => statement.map(|side| side.amount),
        "statement_currency" => statement.map(|side| &side.currency),
    };
    cx.upsert_row(RESULTS, key, rest)
}
