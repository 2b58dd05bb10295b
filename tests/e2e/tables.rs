//! The user's own tables, and the two plugins whose READMEs give the SQL for theirs.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::rig::*;

#[test]
fn a_refused_row_is_one_dead_letter_and_a_missing_column_kills_nothing() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let query = |sql| pipeline.store.query(sql);
        query("CREATE TABLE stock (item TEXT PRIMARY KEY, units BIGINT NOT NULL CHECK (units >= 0))");
        let host = pipeline.start(&format!("tables = [\"stock\"]\n{QUICK_RETRIES}"));
        let insert = |n, row| Event::new("Insert", "k", json!({"n": n, "table": "stock", "row": row}));
        let add = |n, item, units| {
            let update =
                json!({"n": n, "table": "stock", "add": {"units": units}, "equal": {"item": item}, "expect": 1});
            Event::new("Update", "k", update)
        };
        let events = [
            insert(0, json!({"item": "nut'; --", "units": 5})),
            insert(1, json!({"item": "nut'; --", "units": 6})),
            insert(2, json!({"item": "bolt", "units": 1})),
            // The next event would hide this overdraft, if the two were merged.
            add(3, "bolt", -2),
            add(4, "bolt", 9),
            add(5, "absent", 1),
            Event::new("Insert", "k", json!({"table": "other", "row": {"a": 1}})),
        ];
        pipeline.feed(&events);
        let letters = pipeline.letters();
        assert_eq!(column(&letters, "kafka_offset"), [1, 3, 5, 6]);
        assert_eq!(column(&letters, "code"), ["row-refused", "row-refused", "row-refused", "table-not-granted"]);
        assert_eq!(column(&query("SELECT units FROM stock ORDER BY item"), "units"), [10, 5]);

        let (wider, next) = (insert(7, json!({"item": "pin", "units": 1, "shelf": "A"})), count("k", 8));
        pipeline.send([&wider, &next]);
        pipeline.wait_status(&host, "the column to be named", |status| status["why"].to_string().contains("shelf"));
        host.wait_until("more tries than an event has", || {
            pipeline.metric(&host, "failed_batches_total", r#",cause="outage""#) > 3.0
        });
        query("ALTER TABLE stock ADD COLUMN shelf TEXT");
        pipeline.wait_consumed();
        assert_eq!(pipeline.audit(&wider), ["applied"]);
        assert_counted(&pipeline, [&events[0], &events[2], &events[4], &wider, &next]);
    });
}

#[test]
fn the_wallets_ledger_equals_its_balances_through_duplicates_and_a_kill() {
    on_both_stores(|store| {
        let wallet = Pipeline::new(store, 4);
        wallet.store.query(&documented_sql("plugins/wallet/README.md")[0]);
        let host = Host::start(&wallet.config(&plugin("plugins/wallet", &[]), r#"tables = ["ledger"]"#));
        let account = |n| format!("account-{n}");
        wallet.feed((0..20).map(|n| Event::new("Deposit", account(n), json!({"amount": 1_000}))));

        let mut rng = fastrand::Rng::with_seed(7);
        let transfer = |n| {
            let payload = json!({"to": account((n + rng.u32(1..20)) % 20), "amount": rng.u32(1..600)});
            Event::new("Transfer", account(n % 20), payload)
        };
        let transfers: Vec<_> = (0..2_000).map(transfer).collect();
        std::thread::scope(|scope| {
            scope.spawn(|| wallet.send(paced(&with_duplicates(&transfers))));
            host.wait_until("transfers to be under way", || wallet.position() > 500);
            host.restart();
        });
        wallet.wait_consumed();
        wallet.wait_status(&host, "all to finish", |status| status["waiting"] == json!({}));

        // Partitions interleave as they will, so the records say which transfers went through.
        let mut expected: BTreeMap<_, _> = (0..20).map(|n| (account(n), 1_000)).collect();
        let applied = column(&wallet.select("records", "status = 'applied'"), "event_id");
        for transfer in transfers.iter().filter(|transfer| applied.contains(&json!(transfer.id))) {
            *expected.get_mut(&transfer.key).unwrap() -= number(&transfer.payload["amount"]);
            *expected.get_mut(text(&transfer.payload["to"])).unwrap() += number(&transfer.payload["amount"]);
        }
        let states = wallet.store.states(&wallet.name).into_iter().map(|(key, state)| (key, number(&state["balance"])));
        assert_eq!(BTreeMap::from_iter(states), expected);
        let sums = wallet.store.query("SELECT account, sum(amount) AS sum FROM ledger GROUP BY account");
        assert_eq!(
            BTreeMap::from_iter(sums.iter().map(|row| (text(&row["account"]).into(), number(&row["sum"])))),
            expected
        );
        assert!(expected.values().all(|balance| *balance >= 0));

        let overdrafts = wallet.select("dead_letters", "code = 'overdraft'").len();
        assert!(overdrafts > 0 && overdrafts + applied.len() == 2_020, "{overdrafts} and {}", applied.len());
    });
}

#[test]
fn reconciles_end_of_day_query_gives_the_totals_and_the_open_breaks() {
    on_both_stores(|store| {
        let ledger = Pipeline::new(store, 2);
        let statement = Pipeline { topic: ledger.broker.topic("statements", 3), ..ledger.clone() };
        let [schema, report] = documented_sql("plugins/reconcile/README.md").try_into().unwrap();
        ledger.store.query(&schema);

        // The README asks about one fixed day, and a side must be over a day old to be missed.
        let (day, noon) = ("2024-05-06", "2024-05-06T12:00:00Z".parse::<Timestamp>().unwrap());
        let side = |kind| {
            move |(id, amount, currency): (&str, u32, &str)| {
                Event::new(kind, id, json!({"transactionId": id, "amount": amount, "currency": currency})).at(noon)
            }
        };
        let entries = [
            ("ok", 1, "EUR"),
            ("amount", 2, "EUR"),
            ("currency", 4, "EUR"),
            ("twice", 8, "EUR"),
            ("unpaid", 16, "EUR"),
        ];
        let lines = [
            ("unbooked", 32, "USD"),
            ("twice", 8, "EUR"),
            ("twice", 8, "EUR"),
            ("currency", 4, "USD"),
            ("amount", 3, "EUR"),
            ("ok", 1, "EUR"),
        ];
        ledger.send(with_duplicates(&entries.map(side("LedgerEntry"))));
        statement.send(lines.map(side("StatementLine")));
        statement.send([side("StatementLine")(("today", 64, "EUR")).at(Timestamp::now())]);

        let (topics, reconcile) = ([&*ledger.topic, &*statement.topic], plugin("plugins/reconcile", &[]));
        let host = Host::start(&ledger.servers().pipeline(
            &ledger.name,
            &topics,
            &reconcile,
            r#"tables = ["reconcile_results"]"#,
        ));
        [&ledger, &statement].into_iter().for_each(Pipeline::wait_consumed);
        host.wait_until("the lone sides to be missed", || {
            ledger.store.count("reconcile_results WHERE status = 'WAITING'") == 1
        });

        let columns =
            ["line", "transaction_id", "ledger_amount", "ledger_currency", "statement_amount", "statement_currency"];
        let rows = ledger.store.query(&report.replace("2027-01-02", day));
        assert_eq!(
            Value::from_iter(rows.iter().map(|row| json!(columns.map(|name| &row[name])))),
            json!([
                ["TOTAL", "", 31, "EUR", 12, "EUR"],
                ["TOTAL", "", 0, "USD", 36, "USD"],
                ["AMOUNT_MISMATCH", "amount", 2, "EUR", 3, "EUR"],
                ["CURRENCY_MISMATCH", "currency", 4, "EUR", 4, "USD"],
                ["DUPLICATE", "twice", 8, "EUR", 8, "EUR"],
                ["MISSING_LEDGER", "unbooked", null, null, 32, "USD"],
                ["MISSING_STATEMENT", "unpaid", 16, "EUR", null, null],
            ])
        );
        assert_eq!(ledger.state("ok")["status"], "MATCHED");
    });
}
