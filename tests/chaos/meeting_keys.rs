//! Two hosts that write the same keys, because those keys' events lie in several partitions.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use onceward_tests::*;

use crate::rig::*;
use crate::verdict::wait_finished;

const STATEMENTS: &str = "statements";

/// A ledger entry or a statement line, with its amount and currency.
type Side = (&'static str, i64, &'static str);

const ENTRY: Side = ("LedgerEntry", 100, "EUR");
const LINE: Side = ("StatementLine", 100, "EUR");
const CASES: [(&str, &[Side]); 7] = [
    ("MATCHED", &[ENTRY, LINE]),
    ("AMOUNT_MISMATCH", &[ENTRY, ("StatementLine", 99, "EUR")]),
    ("CURRENCY_MISMATCH", &[ENTRY, ("StatementLine", 99, "USD")]),
    ("DUPLICATE", &[ENTRY, LINE, LINE]),
    ("DUPLICATE", &[ENTRY, ENTRY, LINE]),
    ("MISSING_STATEMENT", &[ENTRY]),
    ("MISSING_LEDGER", &[LINE]),
];

#[test]
fn two_hosts_reconcile_two_topics_in_any_order() {
    let (rig, mut random) = (Rig::new(), seeded());
    rig.broker.create_topic(STATEMENTS, 5);
    rig.store.query(
        "CREATE TABLE reconcile_results (transaction_id text PRIMARY KEY, day date NOT NULL, status text NOT NULL,
             ledger_amount bigint, ledger_currency text, statement_amount bigint, statement_currency text)",
    );
    let (reconcile, table) = (plugin("plugins/reconcile", &[]), "tables = [\"reconcile_results\"]");
    let config = Config::new(&rig.broker, &rig.store).pipeline(PIPELINE, &[EVENTS, STATEMENTS], &reconcile, table);
    let hosts: [Host; 2] = start(&config);
    rig.wait_shared(&hosts);

    // Every deadline has passed, so timers race with the other sides too.
    let occurred_at = Timestamp::now() - SignedDuration::from_hours(48);
    let (mut expected, mut events) = (BTreeMap::new(), Vec::new());
    for number in 0..size(3000, 50_000) {
        let (id, (status, sides)) = (format!("t-{number}"), CASES[random.usize(..CASES.len())]);
        for (kind, amount, currency) in sides {
            let payload = json!({"transactionId": id, "amount": amount, "currency": currency});
            let event = Event::new(kind, &id, payload).at(occurred_at);
            // Most sides arrive at nearly the same moment as their partners, and some long before or after.
            let copies = if random.u8(..20) == 0 { 2 } else { 1 };
            let mut place = || number + if random.u8(..5) == 0 { random.i64(-2000..2000) } else { random.i64(-5..5) };
            events.extend((0..copies).map(|_| (place(), event.clone())));
        }
        expected.insert(id, json!(status));
    }
    events.sort_by_key(|(place, _)| *place);

    timed(&format!("{} events", events.len()), || {
        for chunk in events.chunks(200) {
            for (topic, kind) in [(EVENTS, ENTRY.0), (STATEMENTS, LINE.0)] {
                rig.broker.produce(topic, chunk.iter().map(|(_, event)| event).filter(|event| event.kind == kind));
            }
            thread::sleep(Duration::from_millis(50));
        }
        rig.store.wait_consumed(PIPELINE, &rig.broker, STATEMENTS);
        wait_finished(&rig, EVENTS);
    });

    let (states, rows) = (rig.store.states(PIPELINE), rig.store.query("SELECT * FROM reconcile_results"));
    assert_eq!([states.len(), rows.len()], [expected.len(); 2]);
    for row in rows {
        let id = row["transaction_id"].as_str().unwrap();
        assert_eq!([&states[id]["status"], &row["status"]], [&expected[id]; 2], "{id}");
    }
    assert_eq!(rig.store.count("onceward_dead_letters"), 0);
}

#[test]
fn transfers_across_two_hosts_with_kills_keep_the_books() {
    const ACCOUNTS: usize = 200;
    const OPENING: i64 = 1000;
    let (rig, mut random) = (Rig::new(), seeded());
    // With no unique index, a transfer that applied twice would show here.
    rig.store.query("CREATE TABLE ledger (line bigserial, event_id text, account text, amount bigint)");
    let (wallet, table) = (plugin("plugins/wallet", &[]), "tables = [\"ledger\"]\ndlq = \"off\"");
    let config = Config::new(&rig.broker, &rig.store).pipeline(PIPELINE, &[EVENTS], &wallet, table);
    let hosts: [Host; 2] = start(&short_sessions(config));
    let account = |number| format!("a-{}", number % ACCOUNTS);
    rig.broker.produce(EVENTS, (0..ACCOUNTS).map(|it| Event::new("Deposit", account(it), json!({"amount": OPENING}))));

    let (count, kills) = size((4000, 2), (100_000, 20));
    let transfers = Vec::from_iter((0..count).map(|_| {
        let from = random.usize(..ACCOUNTS);
        let payload = json!({"to": account(from + random.usize(1..ACCOUNTS)), "amount": random.i64(1..400)});
        Event::new("Transfer", account(from), payload)
    }));
    timed(&format!("{count} transfers and {kills} kills"), || {
        for round in transfers.chunks(count / kills) {
            rig.store.wait_consumed(PIPELINE, &rig.broker, EVENTS);
            rig.wait_shared(&hosts);
            let fatal = random.usize(round.len() / 200..round.len() / 100);
            for (index, chunk) in round.chunks(100).enumerate() {
                rig.broker.produce(EVENTS, chunk.iter().chain(&chunk[..3]));
                if index == fatal {
                    hosts[random.usize(..2)].restart();
                }
                thread::sleep(Duration::from_millis(30));
            }
        }
        wait_finished(&rig, EVENTS);
    });

    let states = rig.store.states(PIPELINE);
    let balances: BTreeMap<_, _> = states.iter().map(|(key, it)| (&**key, it["balance"].as_i64().unwrap())).collect();
    assert_eq!(balances.values().sum::<i64>(), ACCOUNTS as i64 * OPENING);

    let ledger = rig.store.query("SELECT * FROM ledger ORDER BY line");
    let (mut booked, mut lines) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for line in &ledger {
        let balance = booked.entry(line["account"].as_str().unwrap()).or_default();
        *balance += line["amount"].as_i64().unwrap();
        assert!(*balance >= 0, "an account was overdrawn at {line}");
        lines.entry(line["event_id"].as_str().unwrap()).or_default().push(json!([line["account"], line["amount"]]));
    }
    assert_eq!(booked, balances);

    let dead = rig.store.query("SELECT event_id, code FROM onceward_dead_letters");
    let codes = BTreeMap::from_iter(dead.iter().map(|it| (it["event_id"].as_str().unwrap(), it["code"].as_str())));
    assert_eq!(codes.len(), dead.len());
    for Event { id, key, payload, .. } in &transfers {
        let amount = payload["amount"].as_i64().unwrap();
        let posted = vec![json!([key, -amount]), json!([payload["to"], amount])];
        match codes.get(&**id) {
            Some(code) => assert_eq!((*code, lines.get(&**id)), (Some("overdraft"), None), "{id}"),
            None => assert_eq!(lines.get(&**id), Some(&posted), "{id}"),
        }
    }
    assert!((1..count / 2).contains(&dead.len()), "the load should have some overdrafts, and had {}", dead.len());
    println!("{} applied, and {} refused as overdrafts", count - dead.len(), dead.len());
}
