//! Prometheus metrics. Counters are this host's, and move only after a commit. Gauges are read at each scrape.

mod page;

use std::{collections::BTreeMap, sync::Arc};

use onceward_engine::{BreakerState, Failure, Time};
use onceward_outside::ServicesWatch;
use onceward_runtime::{Histogram, Tally};
use page::{Page, Series};
use parking_lot::Mutex;

use super::{Host, Pipeline, PipelineStatus};

/// One pipeline's counts, across the lives of its lanes. Nothing here is locked more than once for a batch.
#[derive(Default)]
pub struct Meters {
    pub tally: Mutex<Tally>,
    failed_batches: Mutex<BTreeMap<&'static str, u64>>,
    rebalance_millis: Mutex<Histogram>,
    /// These two are the latest lane's, and start from zero with the next.
    pub poll_micros: Mutex<Arc<Mutex<Histogram>>>,
    pub services: Mutex<Option<ServicesWatch>>,
}

impl Meters {
    pub fn failed(&self, failure: &Failure) {
        let cause = match failure {
            Failure::Conflict => "conflict",
            Failure::Fenced => "fenced",
            Failure::Refused(..) => "row-refused",
            Failure::Outage(_) => "outage",
        };
        *self.failed_batches.lock().entry(cause).or_default() += 1;
    }

    pub fn rebalanced(&self, took: Time) {
        self.rebalance_millis.lock().observe(took.max(0).unsigned_abs());
    }
}

impl Host {
    /// In the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let mut page = Page::default();
        let version = env!("CARGO_PKG_VERSION");
        page.series([("version", version)]).gauge("build_info", "Always 1").set(1.0);
        for status in self.statuses() {
            let Ok(pipeline) = self.pipeline(&status.name) else { continue };
            let series = &mut page.series([("pipeline", &status.name)]);
            work(series, &pipeline, &status);
            outside(series, &pipeline);
            health(series, &status);
            // A zero in place of what is unknown would resolve alerts.
            if status.is_whole() {
                backlog(series, &pipeline, &status);
            }
        }
        archive(&mut page.series([]), &self.shared.archive.reports());
        page.encode()
    }
}

/// Of this host's partitions.
fn archive(series: &mut Series, reports: &[onceward_archive::Report]) {
    for report in reports {
        let alarms = report.alarms(|_| true).into_iter().map(|alarm| (alarm.code, 1.0));
        series.gauge("archive_alarm", "1 for each kind of alarm of the archive").by("code", alarms);
        for (topic, it) in &report.topics {
            let series = &mut series.with("topic", topic);
            series.counter("archive_messages", "Messages written to the archive").set(it.messages);
            series.counter("archive_bytes", "Bytes of files written to the archive").set(it.bytes);
            series.gauge("archive_buffered", "Messages that wait in memory for their file").set(it.buffered as f64);
            series.gauge("archive_lag", "Messages not yet in files").set(it.lag as f64);
        }
    }
}

fn work(series: &mut Series, pipeline: &Pipeline, status: &PipelineStatus) {
    let meters = &pipeline.meters;
    let tally = meters.tally.lock().clone();
    series.counter("events", "Deliveries and attempts, by outcome").by_word("outcome", tally.outcomes());
    series.counter("future_dated_events", "Events dated over a minute after they arrived").set(tally.future_dated);
    series.counter("outbox_messages", "Emits and copies of dead letters that were committed").set(tally.messages);
    let failed = meters.failed_batches.lock().clone();
    series.counter("failed_batches", "Batches that were done again, by cause").by_word("cause", failed);
    series.counter("rebalances", "Changes of this host's partitions").set(status.rebalances);
    series.counter("restarts", "Times that the pipeline broke and started again").set(status.restarts);

    let pruned = pipeline.keeper.pruned.lock().clone();
    series.counter("pruned", "Records and states that this host has pruned").by_word("what", pruned);

    let (polls, rebalances) = (meters.poll_micros.lock().lock().clone(), meters.rebalance_millis.lock().clone());
    let mut histogram = |name, help, counts, per_unit, powers| series.histogram(name, help, counts, per_unit, powers);
    histogram("poll_seconds", "Time to take and decode one chunk of fetched messages", &polls, 1e6, 2..=20);
    histogram("processing_seconds", "Time in the plugin, for each run", &tally.processing_micros, 1e6, 1..=22);
    histogram("commit_seconds", "Time of each commit", &tally.commit_millis, 1e3, 0..=14);
    histogram("end_to_end_seconds", "From the Kafka timestamp to the commit", &tally.end_to_end_millis, 1e3, 0..=22);
    histogram("rebalance_seconds", "From a change of partitions until they are read", &rebalances, 1e3, 2..=16);
    histogram("batch_events", "Events in each commit", &tally.batch_events, 1.0, 0..=15);

    if let Some(spans) = &pipeline.spans {
        series.counter("spans", "Spans for the collector, by result").by_word("result", spans.counts());
    }
}

fn outside(series: &mut Series, pipeline: &Pipeline) {
    let facts = pipeline.facts.counts();
    series.counter("list_answers", "Questions to lists, by the tier that answered").by_word("tier", facts.lists);
    for (name, tiers) in facts.lookups {
        let series = &mut series.with("lookup", name);
        series.counter("lookup_answers", "Lookups, by the tier that answered").by_word("tier", tiers);
    }
    let services = pipeline.meters.services.lock().as_ref().map(ServicesWatch::snapshot);
    for service in services.unwrap_or_default() {
        let series = &mut series.with("service", service.name);
        series.counter("service_calls", "Calls, by how they ended").by_word("result", service.calls);
        series.gauge("service_calls_in_flight", "Calls that are out").set(service.in_flight as f64);
        series.gauge("service_calls_queued", "Calls that wait for the pool").set(service.queued as f64);
        series.gauge("service_breaker_open", "1 while calls are not sent").set(service.breaker_open.into());
    }
}

/// What this host knows by itself.
fn health(series: &mut Series, status: &PipelineStatus) {
    series.gauge("breaker_state", "0 closed, 1 open, 2 probing, 3 recovering").set(match status.breaker {
        BreakerState::Closed => 0.0,
        BreakerState::Open => 1.0,
        BreakerState::Probing => 2.0,
        BreakerState::Recovering => 3.0,
    });
    let causes = status.why.iter().map(|why| (&why.code, 1.0));
    series.gauge("hindered", "1 while the pipeline is not moving on this host, by cause").by("cause", causes);
    let versions = status.plugin.iter().map(|plugin| (&plugin.version, 1.0));
    series.gauge("plugin_info", "1 for the version that is live on this host").by("version", versions);
    if let Some(rate) = status.rate {
        series.gauge("rate_limit", "Events a second that rate control allows").set(rate);
    }
}

/// What the store knows. Every host reports the same.
fn backlog(series: &mut Series, pipeline: &Pipeline, status: &PipelineStatus) {
    for (at, lag) in status.partitions.iter().filter_map(|at| Some((at, at.lag? as f64))) {
        series.with("topic", &at.topic).gauge("lag", "Messages not yet read").by("partition", [(at.partition, lag)]);
    }
    let waiting = status.waiting.iter().map(|(why, count)| (why, *count as f64));
    series.gauge("waiting", "Unfinished events, by what they wait for").by("for", waiting);
    let alarms = status.alarms.iter().map(|alarm| (&alarm.code, 1.0));
    series.gauge("alarm", "1 for each kind of alarm in the status").by("code", alarms);

    let (letters, outbox) = (status.dead_letters, status.outbox);
    let stopped = status.partitions.iter().filter(|partition| partition.stopped.is_some()).count();
    for (name, help, value) in [
        ("oldest_unfinished_seconds", "Age of the oldest unfinished event", status.oldest_unfinished_seconds),
        ("stopped_partitions", "Partitions that wait for a seek", stopped as f64),
        ("dead_letters_open", "Dead letters that wait for a person", letters.open as f64),
        ("dead_letters_redriving", "Dead letters that will be tried again", letters.redriving as f64),
        ("outbox_unsent", "Messages that wait to be sent", outbox.unsent as f64),
        ("outbox_oldest_seconds", "Age of the oldest unsent message", outbox.oldest_seconds),
        ("outbox_set_aside", "Messages that Kafka refused", outbox.set_aside as f64),
    ] {
        series.gauge(name, help).set(value);
    }
    let codes = pipeline.store.open_codes().unwrap_or_default().into_iter().map(|open| (open.code, open.count as f64));
    series.gauge("dead_letters_by_code", "Dead letters that wait for a person, by code").by("code", codes);
    if let Ok(horizon) = pipeline.store.horizon() {
        series.gauge("horizon_timestamp_seconds", "Events that occurred earlier are too old").set(horizon as f64 / 1e3);
    }
    if let Ok(alerts) = pipeline.store.alert_counts() {
        series.gauge("alerts_firing", "The webhook's alerts that are not resolved").set(alerts.firing as f64);
        series.gauge("alerts_undelivered", "Alerts with news for the webhook").set(alerts.undelivered as f64);
    }
}
