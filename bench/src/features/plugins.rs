//! Keys that meet, the user's tables, and lists.

use std::time::Instant;

use onceward_tests::{Event, OrderMix, Orders, Postgres, json};

use super::Figures;
use super::rig::{Rig, beside, mib, per_second};

const RECONCILE: &str = "plugins/reconcile";
const WALLET: &str = "plugins/wallet";

pub fn reconcile(postgres: &Postgres) -> Figures {
    const TRANSACTIONS: usize = 200_000;
    let run = |hosts, more| {
        let rig = Rig::new(postgres, &[5, 7]).with_tables(RECONCILE).start(hosts, RECONCILE, more);
        let side = |kind| {
            (0..TRANSACTIONS).map(move |number| {
                let id = format!("t-{number}");
                Event::new(kind, &id, json!({"transactionId": id, "amount": number + 1, "currency": "EUR"}))
            })
        };
        let rate = rig.drain([&mut side("LedgerEntry"), &mut side("StatementLine")]);
        rig.expect(TRANSACTIONS, "onceward_states WHERE state::json ->> 'status' = 'MATCHED'");
        rig.expect(if more.is_empty() { 0 } else { TRANSACTIONS }, "reconcile_results WHERE status = 'MATCHED'");
        rate
    };
    let alone = run(1, "");
    vec![
        ("reconcile: 200,000 transactions in topics of 5 and 7 partitions".into(), per_second(alone, "events")),
        ("The same on two hosts, whose keys meet".into(), beside(run(2, ""), alone)),
        (
            "The same on one host, with a table row upserted for each event".into(),
            beside(run(1, "tables = ['reconcile_results']"), alone),
        ),
    ]
}

pub fn wallet(postgres: &Postgres) -> Figures {
    const ACCOUNTS: usize = 10_000;
    const TRANSFERS: usize = 100_000;
    let run = |hosts| {
        let rig = Rig::new(postgres, &[12]).with_tables(WALLET).start(hosts, WALLET, "tables = ['ledger']");
        rig.drain([
            &mut (0..ACCOUNTS).map(|account| Event::new("Deposit", format!("a-{account}"), json!({"amount": 1000})))
        ]);
        let mut random = fastrand::Rng::with_seed(1);
        let rate = rig.drain([&mut (0..TRANSFERS).map(|_| {
            let from = random.usize(..ACCOUNTS);
            let to = (from + random.usize(1..ACCOUNTS)) % ACCOUNTS;
            Event::new("Transfer", format!("a-{from}"), json!({"to": format!("a-{to}"), "amount": 1}))
        })]);
        rig.time(
            &format!(
                "SELECT count(*) = {} AND sum(amount) = {} AS done FROM ledger",
                ACCOUNTS + 2 * TRANSFERS,
                1000 * ACCOUNTS
            ),
            || (),
        );
        rate
    };
    let alone = run(1);
    vec![
        ("wallet: random transfers among 10,000 accounts, two ledger rows each".into(), per_second(alone, "events")),
        ("The same on two hosts".into(), beside(run(2), alone)),
    ]
}

pub fn list(postgres: &Postgres) -> Figures {
    let rig = Rig::new(postgres, &[24]);
    let rig = rig.start(1, "plugins/trade-state", "filter = [{ field = '/payload/orderId', list = 'tests' }]");
    let values: String = (0..1_000_000).map(|number| format!("test-order-{number}\n")).collect();
    let began = Instant::now();
    rig.hosts[0].put("/v1/lists/tests", values).ok();
    let took = began.elapsed();

    // A fresh process, so that the upload's memory is not counted.
    rig.hosts[0].terminate();
    rig.hosts[0].restart();
    let rss = rig.hosts[0].rss();
    rig.hosts[0].wait_until("the group", || rig.hosts[0].status(&rig.name)["state"] == "running");
    let orders = Orders::generate(OrderMix { seed: 2, events: 300_000, open: 5000, duplicates: 0.01 });
    let rate = rig.drain([&mut orders.events()]);
    orders.assert_applied(&rig.store, &rig.name);
    vec![
        ("A list: replacing it with a million entries".into(), format!("{:.1} s", took.as_secs_f64())),
        ("A host that has loaded it".into(), mib(rss)),
        ("trade-state, with every event filtered against it".into(), per_second(rate, "events")),
    ]
}
