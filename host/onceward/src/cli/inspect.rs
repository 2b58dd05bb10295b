//! `onceward trace`, `state` and `operations`

use std::collections::BTreeMap;

use onceward_engine::{Outcome, Why};
use onceward_store::{EventHistory, KeyReport, Operation, WaitingItem};

use super::client::{Client, Paging};
use crate::{
    api::Page,
    host::PipelineStatus,
    output::{facts, more, or_dash, row, shorten, table},
    problem::{Problem, Result},
};

#[derive(clap::Args)]
pub struct Trace {
    event_id: String,
    /// Look in this pipeline alone
    #[arg(long, short)]
    pipeline: Option<String>,
}

#[derive(clap::Args)]
pub struct State {
    pipeline: String,
    key: String,
}

#[derive(clap::Args)]
pub struct Operations {
    /// With none, those of all pipelines, and changes to tokens and lists
    pipeline: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

impl Trace {
    pub fn run(self, client: &Client) -> Result<()> {
        let pipelines = match self.pipeline {
            Some(name) => vec![name],
            None => client
                .send::<Vec<PipelineStatus>>(client.get(&["pipelines"]))?
                .into_iter()
                .map(|status| status.name)
                .collect(),
        };
        let mut stories = BTreeMap::<_, EventHistory>::new();
        for pipeline in pipelines {
            match client.send(client.get(&["pipelines", &pipeline, "events", &self.event_id])) {
                Err(problem) if problem.code == "unknown-event" => {}
                story => _ = stories.insert(pipeline, story?),
            }
        }
        if stories.is_empty() {
            return Err(Problem::not_found("unknown-event", format!("the event {:?} has not been met", self.event_id)));
        }
        client.print(stories, |stories| {
            stories.into_iter().map(|(pipeline, event)| story(pipeline, event) + "\n").collect()
        })
    }
}

fn story(pipeline: String, event: EventHistory) -> String {
    let steps = event.steps.into_iter().map(|step| {
        let place = format!("{}/{}@{}", or_dash(step.topic), or_dash(step.partition), step.offset);
        let why = match step.code.zip(step.reason) {
            Some((code, reason)) => format!("{code}: {reason}"),
            None if step.status == <&str>::from(Outcome::Skipped) => {
                "the plugin does not know its type or has no use for it, or it is a tombstone".into()
            }
            None => String::new(),
        };
        row![
            step.at,
            step.status,
            step.attempt,
            place,
            or_dash(step.plugin_version),
            format!("{} µs", step.duration_us),
            why
        ]
    });
    let waiting = event.waiting.as_ref().map(wait);
    facts([
        ("pipeline", Some(pipeline)),
        ("event", Some(event.event_id)),
        ("key", event.key),
        ("status", Some(event.status)),
        ("waits for", waiting),
    ]) + "\n"
        + &table(["AT", "OUTCOME", "ATTEMPT", "MESSAGE", "PLUGIN", "TOOK", "WHY"], steps)
}

fn wait(item: &WaitingItem) -> String {
    let until = item.until.as_ref().map(|until| format!(", until {until}"));
    let holds = (item.holds_key && item.waits_for != <&str>::from(Why::Behind)).then(|| ", holding its key".to_owned());
    let letter = item.dead_letter.map(|id| format!(", as dead letter {id}"));
    [Some(item.waits_for.clone()), until, holds, letter].into_iter().flatten().collect()
}

impl State {
    pub fn run(self, client: &Client) -> Result<()> {
        client.show(client.get(&["pipelines", &self.pipeline, "keys", &self.key]), |key: KeyReport| {
            let known = [("key", Some(key.key)), ("version", Some(key.version)), ("state", Some(or_dash(key.state)))];
            let timers = key.timers.iter().map(|timer| ("timer", Some(format!("{} at {}", timer.name, timer.due_at))));
            let waiting = key.waiting.iter().map(|item| {
                row![item.event_id, wait(item), item.attempts, shorten(item.reason.as_deref().unwrap_or(""), 100)]
            });
            let inbox = (!key.waiting.is_empty()).then(|| table(["EVENT", "WAITS FOR", "ATTEMPTS", "WHY"], waiting));
            facts(known.into_iter().chain(timers)) + "\n" + &inbox.unwrap_or_default()
        })
    }
}

impl Operations {
    pub fn run(self, client: &Client) -> Result<()> {
        let request = match &self.pipeline {
            Some(pipeline) => client.get(&["pipelines", pipeline, "operations"]),
            None => client.get(&["operations"]),
        };
        client.show(request.query(&self.paging), |page: Page<Operation>| {
            let rows = page.items.into_iter().map(|it| {
                let detail = shorten(&or_dash(it.detail), 120);
                row![it.at, it.actor, or_dash(it.pipeline), it.action, or_dash(it.reason), detail]
            });
            table(["AT", "ACTOR", "PIPELINE", "ACTION", "REASON", "DETAIL"], rows) + &more(page.next)
        })
    }
}
