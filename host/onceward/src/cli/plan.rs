//! `onceward plan`: arithmetic on stated assumptions. It measures nothing.

use std::num::NonZeroU32;

use jiff::SignedDuration;
use serde::Serialize;

use crate::output::{age, count, facts};

/// Hosts are easy to add. Partitions are not, since adding them moves keys, so they get more room.
const HOST_HEADROOM: f64 = 2.0;
const PARTITION_HEADROOM: f64 = 3.0;
/// What a host spends on an event beside the plugin. It is cautious, to allow for a store across a network.
const OVERHEAD: f64 = 20e-6;
const PARTITION_BYTES: f64 = 10e6;

#[derive(clap::Args)]
pub struct Planner {
    /// Events a second, at the peak
    #[arg(long)]
    rate: NonZeroU32,
    /// Events a second that you have measured on one host. It replaces the estimate from the times below
    #[arg(long, conflicts_with_all = ["handler_time", "call_time"])]
    per_host: Option<NonZeroU32>,
    /// The plugin's mean time for an event
    #[arg(long, default_value = "20us", value_parser = time)]
    handler_time: SignedDuration,
    /// The mean time of a call to a service, if the plugin makes any
    #[arg(long, value_parser = time)]
    call_time: Option<SignedDuration>,
    /// The share of events that make a call
    #[arg(long, default_value_t = 100, value_parser = 1..=100, requires = "call_time")]
    call_percent: i64,
    /// The service's `pool`
    #[arg(long, default_value = "64", requires = "call_time")]
    pool: NonZeroU32,
    /// An event's mean size
    #[arg(long, default_value = "1000")]
    event_bytes: NonZeroU32,
    /// Events a second that the store can commit, for all hosts together
    #[arg(long, default_value = "100000")]
    store_rate: NonZeroU32,
}

#[derive(Serialize)]
pub struct Plan {
    rate: u32,
    hosts: u64,
    partitions: u64,
    /// What the hosts or the store can take, whichever is less, over the rate.
    headroom: f64,
    /// How long the backlog of a 10-minute stop takes to clear, under the same load. Null if it never does.
    catch_up_seconds: Option<u64>,
    assumptions: Vec<String>,
    warnings: Vec<String>,
}

fn time(text: &str) -> Result<SignedDuration, String> {
    let time = text.parse().ok().filter(|time: &SignedDuration| time.is_positive() && time.as_secs() < 3600);
    time.ok_or_else(|| "write a time under an hour, with its unit, such as 200us or 50ms".into())
}

impl Planner {
    pub fn plan(&self) -> Plan {
        let number = |value: NonZeroU32| f64::from(value.get());
        let (rate, store_rate, bytes) = (number(self.rate), number(self.store_rate), number(self.event_bytes));
        let (per_host, basis) = self.per_host();
        // A rate that fits exactly must not be rounded up for an error in the last digit.
        let needed = |demand: f64, each: f64| (demand / each - 1e-9).ceil() as u64;

        let hosts = needed(HOST_HEADROOM * rate, per_host).max(2);
        let most_hosts = needed(PARTITION_HEADROOM * rate, per_host);
        let for_bytes = needed(PARTITION_HEADROOM * rate * bytes, PARTITION_BYTES);
        let partitions = most_hosts.max(for_bytes).max(6).next_multiple_of(hosts);
        let headroom = (hosts as f64 * per_host).min(store_rate) / rate;

        let assumptions = vec![
            format!("a host handles {per_host:.0} events a second: {basis}"),
            format!("the store commits {store_rate} events a second (--store-rate)"),
            format!(
                "an event has {bytes} bytes (--event-bytes), and a partition carries {} MB/s",
                PARTITION_BYTES / 1e6
            ),
            "keys are spread evenly, and each host has two cores for this pipeline".into(),
            format!("hosts are for {HOST_HEADROOM}x the rate, and at least 2, so that one can fail"),
            format!("partitions are for {PARTITION_HEADROOM}x, at least 6, and shared evenly by the hosts"),
        ];
        let store_is_short = (store_rate < HOST_HEADROOM * rate).then(|| {
            format!(
                "the store limits the headroom, and more hosts will not raise it; use one that commits {} events a \
                 second, or split the keys over pipelines with a store each",
                HOST_HEADROOM * rate
            )
        });
        Plan {
            rate: self.rate.get(),
            hosts,
            partitions,
            headroom: (headroom * 100.0).round() / 100.0,
            catch_up_seconds: (headroom > 1.0).then(|| (600.0 / (headroom - 1.0)).round().max(1.0) as u64),
            assumptions,
            warnings: store_is_short.into_iter().collect(),
        }
    }

    fn per_host(&self) -> (f64, String) {
        if let Some(measured) = self.per_host {
            return (measured.get().into(), "as you measured (--per-host)".into());
        }
        let (handler, overhead) = (self.handler_time, SignedDuration::from_secs_f64(OVERHEAD));
        let by_cpu = 1.0 / (handler.as_secs_f64() + OVERHEAD);
        let by_calls = self.call_time.map(|time| {
            let (pool, percent) = (self.pool, self.call_percent);
            let basis = format!("{percent}% of them make a call of {time:#}, {pool} at a time (--pool)");
            (f64::from(pool.get()) / time.as_secs_f64() * 100.0 / percent as f64, basis)
        });
        by_calls.filter(|(rate, _)| *rate < by_cpu).unwrap_or_else(|| {
            let guess = "a guess until you give --per-host";
            (by_cpu, format!("{handler:#} in the plugin (--handler-time) and {overhead:#} around it, {guess}"))
        })
    }
}

impl Plan {
    pub fn words(&self) -> String {
        let catch_up = self.catch_up_seconds.map_or("never".into(), |seconds| age(seconds as f64));
        let figures = facts([
            ("Partitions", Some(self.partitions.to_string())),
            ("Hosts", Some(self.hosts.to_string())),
            ("Headroom", Some(format!("{}x", self.headroom))),
            ("A 10-minute stop clears in", Some(catch_up)),
        ]);
        let assumptions: String = self.assumptions.iter().map(|assumption| format!("  - {assumption}\n")).collect();
        let warnings: String = self.warnings.iter().map(|warning| format!("\nwarning: {warning}")).collect();
        format!("For {} a second:\n\n{figures}\nIt assumes that:\n{assumptions}{warnings}", count(self.rate, "event"))
    }
}
