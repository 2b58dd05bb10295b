//! Compares what the host stored and emitted with what the traffic's generator expected. It looks where a user
//! would: in the SQL views, and in Kafka.

use std::{
    collections::{BTreeMap, VecDeque},
    path::Path,
    sync::{Arc, mpsc},
    time::Duration,
};

use onceward_engine::{Decoder, Input, Source};
use onceward_kafka::{Cluster, KafkaFeed, Subscription};
use onceward_runtime::Feed;
use sqlx::{ConnectOptions, SqliteConnection, sqlite::SqliteConnectOptions};

use super::{RECONCILE, TRADE, Traffic, failed, is_drained, risk, wait_until};
use crate::{
    host::Host,
    output::{row, table},
    problem::{Problem, Result},
};

/// What was looked at, how many were expected, and how many were found as expected.
#[derive(Default)]
pub struct Findings(Vec<(String, i64, i64)>);

/// Waits for the host to finish, and returns how things then stand.
pub fn settle(host: &Host, traffic: &Traffic, cluster: &Cluster, store: &Path) -> Result<Findings> {
    let (mut decisions, mut findings) = (Decisions::follow(cluster).map_err(Problem::broker)?, Findings::default());
    let runtime = &host.shared.runtime;
    let mut db =
        runtime.block_on(SqliteConnectOptions::new().filename(store).read_only(true).connect()).map_err(failed)?;
    let waited = wait_until("all is as expected", || {
        findings = runtime.block_on(look(&mut db, traffic, decisions.read())).map_err(failed)?;
        Ok(findings.is_exact() && is_drained(host))
    });
    // Findings that differ say more than the timeout does.
    if findings.is_exact() { waited.map(|()| findings) } else { Ok(findings) }
}

async fn look(db: &mut SqliteConnection, traffic: &Traffic, decisions: &[(String, String)]) -> sqlx::Result<Findings> {
    let (expected, mut findings) = (&traffic.expected, Findings::default());
    let states =
        "SELECT key, state ->> 'status', COALESCE(state ->> 'refunded', 0) FROM onceward_states WHERE pipeline = $1";
    let orders: Vec<(String, String, i64)> = sqlx::query_as(states).bind(TRADE).fetch_all(&mut *db).await?;
    let transactions: Vec<(String, String, i64)> = sqlx::query_as(states).bind(RECONCILE).fetch_all(&mut *db).await?;
    let (applied, duplicates, versions) = sqlx::query_as(
        "SELECT (SELECT count(*) FROM onceward_audit WHERE status = 'applied'),
                (SELECT count(*) FROM onceward_audit WHERE status = 'duplicate'),
                (SELECT count(DISTINCT plugin_version) FROM onceward_records WHERE pipeline = $1)",
    )
    .bind(TRADE)
    .fetch_one(&mut *db)
    .await?;
    let dead: Vec<(String, i64)> =
        sqlx::query_as("SELECT code, count(*) FROM onceward_dead_letters GROUP BY code").fetch_all(db).await?;
    let dead = BTreeMap::from_iter(dead);

    findings.add("Events applied, each once", expected.applied, applied);
    findings.add("Duplicates dropped", expected.duplicates, duplicates);
    for code in std::collections::BTreeSet::from_iter(expected.dead_letters.keys().chain(dead.keys())) {
        let [expected, found] = [&expected.dead_letters, &dead].map(|counts| counts.get(code).copied().unwrap_or(0));
        findings.add(&format!("Poison kept as dead letters ({code})"), expected, found);
    }
    findings.compare(
        "Orders with the right status and refunds",
        &expected.orders,
        orders.into_iter().map(|(key, status, refunded)| (key, (status, refunded))),
    );
    findings.compare("Risk decisions emitted, and right", &expected.decisions, decisions.iter().cloned());
    findings.compare(
        "Transactions reconciled rightly",
        &expected.transactions,
        transactions.into_iter().map(|(key, status, _)| (key, status)),
    );
    findings.add("Trade plugin versions that handled events", 2, versions);
    Ok(findings)
}

impl Findings {
    fn add(&mut self, what: &str, expected: i64, found: i64) {
        self.0.push((what.into(), expected, found));
    }

    /// One that is wrong, or that should not be there, counts against those that are right.
    fn compare<T: PartialEq>(
        &mut self,
        what: &str,
        expected: &BTreeMap<String, T>,
        found: impl Iterator<Item = (String, T)>,
    ) {
        let right =
            found.map(|(key, value)| expected.get(&key).map_or(-1, |expected| i64::from(*expected == value))).sum();
        self.add(what, expected.len() as i64, right);
    }

    fn is_exact(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, expected, found)| expected == found)
    }

    pub fn table(&self) -> String {
        let rows = self
            .0
            .iter()
            .map(|(what, expected, found)| row![what, expected, found, if expected == found { "ok" } else { "WRONG" }]);
        table(["", "EXPECTED", "FOUND", ""], rows)
    }

    pub fn verdict(&self, sent: usize, took: Duration) -> Result<String> {
        if !self.is_exact() {
            return Err(failed("the outcome is not what the generator expected"));
        }
        Ok(format!(
            "All is exact. Of {sent} messages, in {:.1} s, each took effect once and in its key's order, was dropped as a\n\
             duplicate, or waits as a dead letter where an operator can see it.",
            took.as_secs_f64()
        ))
    }
}

/// Reads the decisions' topic from its start.
struct Decisions {
    feed: KafkaFeed,
    found: Vec<(String, String)>,
}

impl Decisions {
    fn follow(cluster: &Cluster) -> Result<Self, String> {
        let topics = vec![risk::DECISIONS.to_owned()];
        let partitions = cluster.partitions(&topics)?;
        let subscription = Subscription { group: "demo".into(), topics, instance_id: None };
        let mut feed = cluster.join(subscription, Decoder(Arc::default()), mpsc::channel().0)?;
        feed.read(
            partitions.into_iter().zip(0..).map(|(partition, id)| (Arc::new(Source { id, partition }), 0)).collect(),
        );
        Ok(Self { feed, found: Vec::new() })
    }

    /// Each order, and its decision, so far.
    fn read(&mut self) -> &[(String, String)] {
        let mut inputs = VecDeque::new();
        self.feed.take(100_000, &mut inputs);
        for input in inputs {
            let Input::Event(event) = input else { continue };
            let payload: serde_json::Value = event
                .envelope()
                .and_then(|envelope| serde_json::from_slice(&envelope.payload).ok())
                .unwrap_or_default();
            let [order, decision] =
                ["orderId", "decision"].map(|field| payload[field].as_str().unwrap_or_default().to_owned());
            self.found.push((order, decision));
        }
        &self.found
    }
}
