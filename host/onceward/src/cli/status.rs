//! `onceward status`

use super::client::Client;
use crate::{
    host::{PartitionStatus, PipelineStatus},
    output::{age, count, facts, or_dash, row, table},
    problem::Result,
    text::printable,
};

#[derive(clap::Args)]
pub struct Status {
    /// One pipeline, in detail
    pipeline: Option<String>,
}

impl Status {
    pub fn run(self, client: &Client) -> Result<()> {
        match &self.pipeline {
            Some(name) => client.show(client.get(&["pipelines", name]), |status| detail(&status)),
            None => client.show(client.get(&["pipelines"]), |statuses: Vec<_>| summary(&statuses)),
        }
    }
}

fn summary(statuses: &[PipelineStatus]) -> String {
    let rows = statuses.iter().map(|status| {
        let waiting: i64 = status.waiting.values().sum();
        let (oldest, dead) =
            (age(status.oldest_unfinished_seconds), status.dead_letters.open + status.dead_letters.redriving);
        let [waiting, oldest, dead] = row![waiting, oldest, dead].map(|cell| stored(status, cell));
        row![status.name, status.state, plugin(status), or_dash(status.lag), waiting, oldest, dead]
    });
    let table = table(["PIPELINE", "STATE", "PLUGIN", "LAG", "WAITING", "OLDEST", "DEAD"], rows);
    let notes = statuses
        .iter()
        .flat_map(|status| notes(status).map(move |note| format!("\n{}: {}", status.name, printable(&note))));
    table + &notes.collect::<String>()
}

fn detail(status: &PipelineStatus) -> String {
    let waiting: Vec<_> = status.waiting.iter().map(|(why, count)| format!("{count} {why}")).collect();
    let (dead, outbox) = (status.dead_letters, status.outbox);
    let oldest = age(status.oldest_unfinished_seconds);
    let known = [
        ("pipeline", Some(format!("{} (group {})", status.name, status.group))),
        ("state", Some(status.state.clone())),
        ("plugin", Some(plugin(status))),
        ("lag", Some(or_dash(status.lag))),
        ("breaker", serde_json::json!(status.breaker).as_str().map(String::from)),
        (
            "waiting",
            (!waiting.is_empty() || !status.is_whole())
                .then(|| stored(status, format!("{}; the oldest for {oldest}", waiting.join(", ")))),
        ),
        ("dead letters", Some(stored(status, format!("{} open, {} redriving", dead.open, dead.redriving)))),
        (
            "outbox",
            (outbox.unsent > 0)
                .then(|| format!("{} unsent; the oldest for {}", outbox.unsent, age(outbox.oldest_seconds))),
        ),
        ("rate", status.rate.map(|rate| format!("at most {rate:.0} events a second"))),
        ("caught up to", status.caught_up_at.clone()),
    ];
    let partitions = status.partitions.iter().map(
        |PartitionStatus { topic, partition, next_offset, end_offset, lag, owner, stopped }| {
            let state = stopped.as_ref().map_or("", |stop| &stop.code);
            row![
                topic,
                partition,
                or_dash(*next_offset),
                or_dash(*end_offset),
                or_dash(*lag),
                or_dash(owner.as_ref()),
                state
            ]
        },
    );
    facts(known.into_iter().chain(notes(status).map(|note| ("note", Some(note)))))
        + "\n"
        + &table(["TOPIC", "PARTITION", "NEXT", "END", "LAG", "OWNER", "STOPPED"], partitions)
}

/// A figure that only the store knows.
fn stored(status: &PipelineStatus, figure: String) -> String {
    or_dash(status.is_whole().then_some(figure))
}

fn plugin(status: &PipelineStatus) -> String {
    or_dash(status.plugin.as_ref().map(|plugin| format!("{} {}", plugin.name, plugin.version)))
}

fn notes(status: &PipelineStatus) -> impl Iterator<Item = String> {
    // The runbook goes by an alarm's code.
    let alarms = status.alarms.iter().filter(|alarm| status.why.as_ref() != Some(alarm));
    let alarms = alarms.map(|alarm| format!("{}: {}", alarm.code, alarm.reason));
    let held = status
        .held_key
        .iter()
        .map(|held| format!("the key {:?} is held, with {} behind it", held.key, count(held.behind, "event")));
    let shed = status.shed.iter().map(|event_type| format!("events of the type {event_type:?} are being shed"));
    let dry_run = status.dry_run.then(|| "it is a dry run, and makes no emits, rows or calls".into());
    status.why.iter().map(|why| why.reason.clone()).chain(alarms).chain(held).chain(shed).chain(dry_run)
}
