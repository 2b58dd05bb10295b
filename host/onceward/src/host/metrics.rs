//! Prometheus metrics. Counters move only after a commit, and gauges are read from the status at each scrape.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use onceward_engine::{Batch, BreakerState, Failure, Outcome, Time};
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::PipelineStatus;

/// Values are names of pipelines and topics, and words of our own: none needs escaping.
type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

#[derive(Clone)]
pub struct Metrics {
    events: Counters,
    failures: Counters,
    future_dated: Counters,
    rebalances: Counters,
    processing: Histograms,
    end_to_end: Histograms,
    commit: Histograms,
    batch_size: Histograms,
}

/// One pipeline's.
pub struct Meters {
    pipeline: String,
    all: Metrics,
    pub rebalances: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.0, 18));
        Self {
            events: Counters::default(),
            failures: Counters::default(),
            future_dated: Counters::default(),
            rebalances: Counters::default(),
            processing: Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(4e-6, 4.0, 11))),
            end_to_end: Histograms::new_with_constructor(seconds),
            commit: Histograms::new_with_constructor(seconds),
            batch_size: Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 4.0, 9))),
        }
    }
}

impl Metrics {
    pub fn meters(&self, pipeline: &str) -> Meters {
        let labels = labels(pipeline, []);
        // So that a rate over them starts from zero.
        for outcome in [Outcome::Applied, Outcome::Duplicate, Outcome::Retry, Outcome::Dead] {
            self.events.get_or_create(&by_outcome(pipeline, outcome)).inc_by(0);
        }
        [&self.processing, &self.end_to_end].into_iter().for_each(|family| drop(family.get_or_create(&labels)));
        Meters {
            pipeline: pipeline.into(),
            all: self.clone(),
            rebalances: self.rebalances.get_or_create_owned(&labels),
        }
    }

    pub fn render(&self, statuses: &[PipelineStatus]) -> String {
        let mut registry = Registry::with_prefix("onceward");
        let Self { events, failures, future_dated, rebalances, processing, end_to_end, commit, batch_size } =
            self.clone();
        registry.register("events", "Deliveries and attempts, by outcome", events);
        registry.register("failed_batches", "Batches that were done again, by cause", failures);
        registry.register("future_dated_events", "Events dated over a minute after they arrived", future_dated);
        registry.register("rebalances", "Changes of this host's partitions", rebalances);
        registry.register("processing_seconds", "Time in the plugin, for each run", processing);
        registry.register(
            "end_to_end_seconds",
            "From the Kafka timestamp to the commit, for applied events",
            end_to_end,
        );
        registry.register("commit_seconds", "Time of each commit", commit);
        registry.register("batch_events", "Events in each commit", batch_size);

        let mut gauge = |name: &str, help: &str, read: &dyn Fn(&PipelineStatus) -> Vec<(Labels, f64)>| {
            let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
            for status in statuses {
                read(status)
                    .into_iter()
                    .for_each(|(more, value)| _ = family.get_or_create(&labels(&status.name, more)).set(value));
            }
            registry.register(name, help, family);
        };
        let one = |value: f64| vec![(Labels::new(), value)];
        gauge("lag", "Messages not yet read", &|status| {
            let place =
                |topic: &str, partition: i32| vec![("topic", topic.into()), ("partition", partition.to_string())];
            status.partitions.iter().filter_map(|at| Some((place(&at.topic, at.partition), at.lag? as f64))).collect()
        });
        gauge("waiting", "Unfinished events, by what they wait for", &|status| {
            status.waiting.iter().map(|(why, count)| (vec![("for", why.clone())], *count as f64)).collect()
        });
        gauge("hindered", "1 while the pipeline is not moving on this host, by cause", &|status| {
            status.why.iter().map(|why| (vec![("cause", why.code.clone())], 1.0)).collect()
        });
        gauge("breaker_state", "0 closed, 1 open, 2 probing, 3 recovering", &|status| {
            one(match status.breaker {
                BreakerState::Closed => 0.0,
                BreakerState::Open => 1.0,
                BreakerState::Probing => 2.0,
                BreakerState::Recovering => 3.0,
            })
        });
        gauge("oldest_unfinished_seconds", "Age of the oldest unfinished event", &|status| {
            one(status.oldest_unfinished_seconds)
        });
        gauge("dead_letters_open", "Dead letters that wait for a person", &|status| {
            one(status.dead_letters.open as f64)
        });
        gauge("stopped_partitions", "Partitions that wait for a seek", &|status| {
            one(status.partitions.iter().filter(|partition| partition.stopped.is_some()).count() as f64)
        });
        gauge("outbox_unsent", "Messages that wait to be sent", &|status| one(status.outbox.unsent as f64));
        gauge("outbox_oldest_seconds", "Age of the oldest of them", &|status| one(status.outbox.oldest_seconds));
        gauge("outbox_set_aside", "Messages that Kafka refused", &|status| one(status.outbox.set_aside as f64));
        gauge("rate_limit", "Events a second that rate control allows", &|status| {
            status.rate.map(one).unwrap_or_default()
        });
        gauge("restarts", "Times that the pipeline broke and started again", &|status| one(status.restarts as f64));

        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a string takes any text");
        page
    }
}

impl Meters {
    pub fn committed(&self, batch: &Batch, took: Time) {
        let (labels, now) = (labels(&self.pipeline, []), onceward_runtime::now());
        let (processing, end_to_end) =
            (self.all.processing.get_or_create(&labels), self.all.end_to_end.get_or_create(&labels));
        let mut outcomes = BTreeMap::<Outcome, u64>::new();
        let clean = batch.records.iter().filter(|record| !record.audited).map(|record| &record.last);
        for attempt in clean.chain(&batch.attempts) {
            *outcomes.entry(attempt.outcome).or_default() += 1;
            if attempt.micros > 0 {
                processing.observe(f64::from(attempt.micros) / 1e6);
            }
        }
        for record in batch.records.iter().filter(|record| record.last.outcome == Outcome::Applied) {
            end_to_end.observe((now - record.sent_at).max(0) as f64 / 1e3);
        }
        for (outcome, count) in outcomes {
            self.all.events.get_or_create(&by_outcome(&self.pipeline, outcome)).inc_by(count);
        }
        self.all.future_dated.get_or_create(&labels).inc_by(batch.future_dated);
        self.all.commit.get_or_create(&labels).observe(took as f64 / 1e3);
        self.all.batch_size.get_or_create(&labels).observe(batch.records.len() as f64);
    }

    pub fn failed(&self, failure: &Failure) {
        let cause = match failure {
            Failure::Conflict => "conflict",
            Failure::Fenced => "fenced",
            Failure::Refused(..) => "row-refused",
            Failure::Outage(_) => "outage",
        };
        self.all.failures.get_or_create(&labels(&self.pipeline, [("cause", cause.into())])).inc();
    }
}

fn labels(pipeline: &str, more: impl IntoIterator<Item = (&'static str, String)>) -> Labels {
    [("pipeline", pipeline.into())].into_iter().chain(more).collect()
}

fn by_outcome(pipeline: &str, outcome: Outcome) -> Labels {
    labels(pipeline, [("outcome", <&str>::from(outcome).into())])
}
