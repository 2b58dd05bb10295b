//! Runs a workload: its history once for each contender, and then the rounds, in turns.

use std::collections::BTreeMap;

use onceward_tests::{Broker, Postgres, Store};

use crate::backlog::Backlog;
use crate::contender::{Contender, PIPELINE};
use crate::measure::{self, Run};
use crate::workload::{Entry, Kind, Workload};

/// A minute at full pace stands for a day, in which there would be many checkpoints and vacuums.
pub const HURRIED: [(&str, &str); 2] = [("checkpoint_timeout", "30s"), ("autovacuum_naptime", "10s")];

/// One contender's runs in one workload.
pub struct Row {
    pub entry: Entry,
    pub history: Option<Run>,
    pub runs: Vec<Run>,
}

pub fn race(workload: &Workload, entries: impl Iterator<Item = Entry>, rounds: u32, postgres: &Postgres) -> Vec<Row> {
    let mut rows = Vec::from_iter(entries.map(|entry| Row { entry, history: None, runs: Vec::new() }));
    let is_long = workload.kind == Kind::Long;
    for (name, value) in HURRIED {
        postgres.execute(&format!(
            "ALTER SYSTEM SET {name} = {}",
            if is_long { format!("'{value}'") } else { "DEFAULT".into() }
        ));
    }
    postgres.execute("SELECT pg_reload_conf()");

    let (broker, mut backlogs) = (Broker::start().eager(), BTreeMap::new());
    for Row { entry, .. } in &rows {
        backlogs.entry(entry.events).or_insert_with(|| Backlog::new(&broker, workload, entry.events));
    }
    let mut stores = Vec::from_iter(rows.iter().map(|row| Some(row.entry.contender.store(postgres))));
    if workload.history > 0 {
        backlogs.values().for_each(|backlog| backlog.produce(&backlog.history));
        for (Row { entry, history, .. }, store) in rows.iter_mut().zip(stores.iter().flatten()) {
            let backlog = &backlogs[&entry.events];
            *history = Some(measure::run(entry.contender, backlog, &backlog.history, store, postgres));
        }
    }
    let is_steady = workload.kind.steady_rate().is_some();
    backlogs.values().filter(|_| !is_steady).for_each(|backlog| backlog.produce(&backlog.rest));

    // Taking turns spreads the machine's slow spells over all of them.
    let rounds = if is_long { 1 } else { rounds };
    for round in 1..=rounds {
        for (Row { entry, runs, .. }, first) in rows.iter_mut().zip(&mut stores) {
            let (contender, backlog) = (entry.contender, backlogs.get_mut(&entry.events).expect("it was made above"));
            if is_steady {
                backlog.topic = broker.topic("trade-events", backlog.partitions);
            }
            let store = match first {
                Some(first) if round < rounds && workload.history > 0 => first.copy_on(postgres),
                first => first.take().unwrap_or_else(|| contender.store(postgres)),
            };
            let run = measure::run(contender, backlog, &backlog.rest, &store, postgres);
            check_and_drop(contender, backlog, store, postgres);
            eprintln!("{}, round {round}: {contender}: {run}", workload.title);
            runs.push(run);
        }
    }
    rows
}

fn check_and_drop(contender: Contender, backlog: &Backlog, store: Store, postgres: &Postgres) {
    backlog.orders.assert_applied(&store, PIPELINE);
    if contender.uses_postgres() {
        // Else its vacuum and its dirty pages would be the next contender's to pay for.
        postgres.drop_database(store.url());
    }
}
