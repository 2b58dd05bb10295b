use super::*;

type Key = TestKey<Input, Transaction>;

const DAY: Duration = Duration::hours(24);

fn key() -> Key {
    TestKey::new(reconcile).with_settings(json!({ "breaks_topic": "breaks" })).with_table(RESULTS, &["transaction_id"])
}

fn ledger(amount: i64) -> Input {
    Input::LedgerEntry { amount, currency: "EUR".into() }
}

fn statement(amount: i64) -> Input {
    Input::StatementLine { amount, currency: "EUR".into() }
}

fn notices(key: &Key) -> Vec<String> {
    key.emitted("breaks")
        .iter()
        .map(|it| format!("{} {}", it.event_type, it.payload["status"].as_str().unwrap()))
        .collect()
}

#[test]
fn a_clean_match_announces_nothing_and_leaves_no_timer() {
    let mut key = key();
    key.send(statement(100));
    key.send(ledger(100));
    assert_eq!((key.state().unwrap().status, notices(&key), key.timers()), (Status::Matched, vec![], vec![]));
}

#[test]
fn a_missing_side_is_a_break_until_it_comes() {
    let mut key = key();
    key.send_at(key.now() - Duration::millis(1), ledger(100));
    key.advance(Duration::millis(DAY.as_millis() - 2));
    assert_eq!(key.state().unwrap().status, Status::Waiting);
    key.advance(Duration::millis(1));
    assert_eq!(key.rows(RESULTS)[0]["status"], "MISSING_STATEMENT");
    key.send(statement(100));
    assert_eq!(notices(&key), ["BreakFound MISSING_STATEMENT", "BreakHealed MATCHED"]);
    let row = json!({
        "transaction_id": "key", "day": "2026-12-31", "status": "MATCHED",
        "ledger_amount": 100, "ledger_currency": "EUR", "statement_amount": 100, "statement_currency": "EUR",
    });
    assert_eq!(key.rows(RESULTS), [row]);
}

#[test]
fn each_break_is_announced_once() {
    let mut key = key();
    for event in [ledger(100), statement(99), statement(100), ledger(100)] {
        assert!(key.send(event).is_applied());
    }
    assert_eq!(notices(&key), ["BreakFound AMOUNT_MISMATCH", "BreakFound DUPLICATE"]);
}

#[test]
fn it_needs_no_grant_by_default() {
    let mut key = TestKey::new(reconcile);
    assert_eq!(key.init(), Ok(vec![]));
    assert!(key.send(ledger(-100)).is_applied());
}

#[derive(Clone, Copy, Debug)]
struct Line {
    event_type: &'static str,
    amount: i64,
    currency: &'static str,
    hours_ago: u64,
}

/// The status of a set of lines, read off the whole set at once.
fn model(lines: &[Line], hours_passed: u64) -> &'static str {
    let (ours, theirs): (Vec<&Line>, _) = lines.iter().partition(|line| line.event_type == "LedgerEntry");
    match (&ours[..], &theirs[..]) {
        ([a], [b]) if a.currency != b.currency => "CURRENCY_MISMATCH",
        ([a], [b]) if a.amount != b.amount => "AMOUNT_MISMATCH",
        ([_], [_]) => "MATCHED",
        ([one], []) | ([], [one]) if one.hours_ago + hours_passed < 24 => "WAITING",
        ([_], []) => "MISSING_STATEMENT",
        ([], [_]) => "MISSING_LEDGER",
        _ => "DUPLICATE",
    }
}

#[test]
fn the_result_depends_on_the_set_of_events_and_never_on_their_order() {
    let mut statuses = std::collections::BTreeSet::new();
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut lines: Vec<_> = (0..rng.usize(1..=4))
            .map(|_| Line {
                event_type: ["LedgerEntry", "StatementLine"][rng.usize(..2)],
                amount: rng.i64(1..=2),
                currency: ["EUR", "EUR", "USD"][rng.usize(..3)],
                hours_ago: 12 * rng.u64(..3),
            })
            .collect();
        let mut results = (0..4).map(|_| {
            rng.shuffle(&mut lines);
            let (mut key, mut hours_passed) = (key(), 0);
            let start = key.now();
            for (index, line) in lines.iter().enumerate() {
                let (amount, currency) = (line.amount, line.currency.into());
                let event = match line.event_type {
                    "LedgerEntry" => Input::LedgerEntry { amount, currency },
                    _ => Input::StatementLine { amount, currency },
                };
                assert!(key.send_at(start - Duration::hours(line.hours_ago), event).is_applied());
                let hours = 12 * rng.u64(..3);
                key.advance(Duration::hours(hours));
                hours_passed += hours;
                let status = model(&lines[..=index], hours_passed);
                assert_eq!(key.state_json().unwrap()["status"], status, "seed {seed}: {lines:?}");
                statuses.insert(status);
            }
            key.advance(DAY);
            (key.state_json(), key.rows(RESULTS))
        });
        let first = results.next().unwrap();
        results.for_each(|other| assert_eq!(first, other, "seed {seed}"));
    }
    assert_eq!(statuses.len(), 7, "the cases must reach every status");
}
