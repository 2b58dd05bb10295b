//! One pipeline's broker and store, and ways to wait on the hosts that share them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{array, env, thread};

use jiff::Timestamp;
use onceward_tests::*;

// Each test has a broker and a database of its own, so the names need not differ.
pub const PIPELINE: &str = "chaos";
pub const EVENTS: &str = "events";
pub const EMITS: &str = "counted";
pub const PARTITIONS: i32 = 12;

/// Picks the quick size, or the full one under `ONCEWARD_CHAOS=full`.
pub fn size<T>(quick: T, full: T) -> T {
    match env::var("ONCEWARD_CHAOS").as_deref() {
        Err(_) | Ok("" | "quick") => quick,
        Ok("full") => full,
        Ok(other) => panic!("ONCEWARD_CHAOS is {other:?}, and must be quick or full"),
    }
}

pub fn number_from_env(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// `ONCEWARD_SEED`, or a fresh seed. It fixes the choices that a test makes, and not the machine's timing.
pub fn seeded() -> fastrand::Rng {
    let seed = number_from_env("ONCEWARD_SEED").unwrap_or_else(|| fastrand::u64(..));
    println!("ONCEWARD_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

/// The embedded broker takes a whole session to miss a host, and nearly another over each rebalance.
pub fn short_sessions(config: Config) -> Config {
    let config = config.kafka("session.timeout.ms", "3000").kafka("heartbeat.interval.ms", "200");
    // Short of processor time, it may expire a member that is joining and never answer it. This bounds that wait.
    config.kafka("max.poll.interval.ms", "6000")
}

pub fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    println!("{what}: {:.1?}", began.elapsed());
    result
}

/// Lets a fault last for `span`, and runs `check` all the while.
pub fn throughout(span: Duration, mut check: impl FnMut()) {
    let began = Instant::now();
    while began.elapsed() < span {
        check();
        thread::sleep((span / 10).min(Duration::from_secs(1)));
    }
}

/// Starts hosts side by side, so that they join the group together.
pub fn start<const N: usize>(config: &Config) -> [Host; N] {
    let hosts = array::from_fn(|_| Host::spawn(config));
    hosts.iter().for_each(Host::wait_ready);
    hosts
}

pub fn route(action: &str) -> String {
    format!("/v1/pipelines/{PIPELINE}/{action}")
}

/// Waits until the host gives this `state`, and returns its whole status.
#[track_caller]
pub fn wait_state(host: &Host, state: &str) -> Value {
    wait_for(&format!("the state {state}"), PATIENCE, || Some(host.status(PIPELINE)).filter(|it| it["state"] == state))
}

pub fn rebalances(host: &Host) -> u64 {
    host.status(PIPELINE)["rebalances"].as_u64().expect("a count")
}

/// The name under which a host that is not a static member owns partitions ends in this.
pub fn port(host: &Host) -> String {
    host.url().rsplit(':').next().expect("a port").into()
}

pub struct Rig {
    pub broker: Arc<Broker>,
    pub store: Store,
}

impl Rig {
    pub fn new() -> Self {
        Self::on(Postgres::shared())
    }

    pub fn on(server: &Postgres) -> Self {
        let broker = Broker::embedded();
        broker.create_topic(EVENTS, PARTITIONS);
        // The embedded broker keeps 5 MiB of each partition, and every emit must still be there at the end.
        broker.create_topic(EMITS, size(8, 128));
        Self { broker: broker.into(), store: Store::on(server) }
    }

    /// The probe, which emits each count, with default sessions. `more` is added to the pipeline's table.
    pub fn probe(&self, more: &str) -> Config {
        let table = format!("emit = [{EMITS:?}]\nsettings = {{ emit_topic = {EMITS:?} }}\n{more}");
        Config::new(&self.broker, &self.store).pipeline(
            PIPELINE,
            &[EVENTS],
            &plugin("tests/plugins/probe", &[]),
            &table,
        )
    }

    /// The probe, with retries that are soon over.
    pub fn config(&self) -> Config {
        self.probe(r#"retry = { first_delay = "200ms", jitter = "200ms" }"#)
    }

    /// Waits until these hosts, and no others, have claimed the partitions.
    #[track_caller]
    pub fn wait_shared<'a>(&self, hosts: impl IntoIterator<Item = &'a Host>) {
        self.wait_owners(hosts.into_iter().map(port));
    }

    #[track_caller]
    pub fn wait_owners(&self, names: impl IntoIterator<Item = String>) {
        let names = BTreeSet::from_iter(names);
        wait_until(&format!("the partitions to be shared by {names:?}"), PATIENCE, || {
            let owners = self.owners();
            owners.len() >= PARTITIONS as usize && BTreeSet::from_iter(owners) == names
        });
    }

    /// Each partition's owner, by its port or its instance id.
    pub fn owners(&self) -> Vec<String> {
        let rows = self.store.query("SELECT owner FROM onceward_sources ORDER BY topic, kafka_partition");
        rows.iter().filter_map(|row| row["owner"].as_str()?.rsplit(':').next().map(String::from)).collect()
    }

    /// A partition of [`EVENTS`] that the host owns.
    pub fn partition_of(&self, host: &Host) -> i32 {
        self.owners().iter().position(|owner| *owner == port(host)).expect("the host owns a partition") as i32
    }

    /// The stored next offset of each partition of [`EVENTS`].
    pub fn progress(&self) -> Vec<Option<i64>> {
        let query = "SELECT next_offset FROM onceward_progress WHERE topic = 'events' ORDER BY kafka_partition";
        self.store.query(query).iter().map(|row| row["next_offset"].as_i64()).collect()
    }

    /// Waits until every partition has committed an event that was produced after this call, and all earlier emits
    /// have been sent. It needs a load.
    #[track_caller]
    pub fn wait_moving(&self) {
        let (ends, now) = (self.broker.watermarks(EVENTS), Timestamp::now().as_millisecond());
        wait_until("every partition to move", PATIENCE, || {
            let progress = self.progress();
            progress.len() == ends.len() && progress.iter().zip(&ends).all(|(next, (_, end))| *next > Some(*end))
        });
        let unsent = format!("onceward_outbox WHERE created_at < {now}");
        wait_until("the relay to move", PATIENCE, || self.store.count(&unsent) == 0);
    }

    /// How many of the database's other sessions meet a condition on `pg_stat_activity`.
    pub fn sessions(&self, condition: &str) -> usize {
        let ours = "datname = current_database() AND pid <> pg_backend_pid()";
        self.store.count(&format!("pg_stat_activity WHERE {ours} AND {condition}"))
    }
}
