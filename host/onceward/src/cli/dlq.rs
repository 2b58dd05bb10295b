//! `onceward dlq`

use std::{num::NonZeroU32, path::PathBuf, thread, time::Duration};

use onceward_engine::Standing;
use onceward_store::{DeadLetter, DeadLetterGroup, Job, Queued, WholeDeadLetter};
use reqwest::Method;
use serde_json::value::RawValue;

use super::client::{Client, Paging};
use crate::{
    api::{Page, dead_letters, outbox::Settled},
    host::PipelineStatus,
    output::{count, facts, indented, more, or_dash, progress, row, shorten, table},
    problem::Result,
    text::{self, printable},
};

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Dlq {
    /// Count dead letters by code
    Summary {
        pipeline: String,
        #[command(flatten)]
        filter: Filter,
    },
    /// List them. --json adds the start of each body
    List {
        pipeline: String,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show one whole, with its headers and body
    Show {
        pipeline: String,
        #[arg(value_parser = letter_id)]
        id: i64,
    },
    /// Print one, with its key's state, as a file for `onceward test`
    Export {
        pipeline: String,
        #[arg(value_parser = letter_id)]
        id: i64,
    },
    /// Have them handled again, against their keys' present state
    Replay {
        #[command(flatten)]
        choice: Choice,
        /// Also those whose id or business key was used by another event, and those that are too old
        #[arg(long)]
        force: bool,
        /// Correct one dead letter: handle this file in place of its body
        #[arg(long, value_name = "FILE", conflicts_with = "patch")]
        body: Option<PathBuf>,
        /// Correct each by a JSON merge patch, such as '{"payload":{"currency":"EUR"}}'
        #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.into()))]
        patch: Option<Box<RawValue>>,
    },
    /// Mark them as settled in another way, without handling them
    Resolve(Choice),
    /// Give them up, which frees the keys that they hold
    Discard(Choice),
    /// Show the replays, resolutions and discards that have not finished
    Jobs { pipeline: String },
    /// Drop what is left of a job
    Cancel { pipeline: String, job: String },
}

fn letter_id(text: &str) -> Result<i64, &'static str> {
    text.parse().map_err(|_| "give the number under ID in `onceward dlq list`, and not the event's id")
}

#[derive(clap::Args)]
pub struct Filter {
    /// Those with this code
    #[arg(long)]
    code: Option<String>,
    /// Those of this key
    #[arg(long)]
    key: Option<String>,
    /// Those with this event id
    #[arg(long)]
    event_id: Option<String>,
    /// Those from this topic
    #[arg(long)]
    topic: Option<String>,
    /// Those that last failed since a time (2027-01-02T09:00:00Z), or since so long ago (2h)
    #[arg(long, value_parser = crate::text::api_time)]
    since: Option<String>,
    /// Those that last failed before then
    #[arg(long, value_parser = crate::text::api_time)]
    until: Option<String>,
    /// open, redriving, resolved or discarded. By default, the first two
    #[arg(long)]
    status: Option<Standing>,
}

#[derive(clap::Args)]
pub struct Choice {
    pipeline: String,
    /// The ids that `dlq list` shows
    ids: Vec<i64>,
    #[command(flatten)]
    filter: Filter,
    /// Every one that is open or redriving
    #[arg(long)]
    all: bool,
    /// Only count and check them
    #[arg(long)]
    dry_run: bool,
    /// At most this many a second
    #[arg(long)]
    rate: Option<NonZeroU32>,
    /// Return once the commands are stored, without waiting for them to run
    #[arg(long)]
    no_wait: bool,
}

impl Filter {
    fn query(self) -> dead_letters::Filter {
        let Self { code, key, event_id, topic, since, until, status } = self;
        dead_letters::Filter { code, key, event_id, topic, since, until, status }
    }
}

impl Dlq {
    pub fn run(self, client: &Client) -> Result<()> {
        let get =
            |pipeline: &str, rest: &[&str]| client.get(&[&["pipelines", pipeline, "dead-letters"], rest].concat());
        match self {
            Self::Summary { pipeline, filter } => {
                client.show(get(&pipeline, &["summary"]).query(&filter.query()), summary)
            }
            Self::List { pipeline, filter, paging } => {
                client.show(get(&pipeline, &[]).query(&filter.query()).query(&paging), list)
            }
            Self::Show { pipeline, id } => client.show(get(&pipeline, &[&id.to_string()]), whole),
            Self::Export { pipeline, id } => super::fixture::export(&pipeline, id, client),
            Self::Replay { choice, force, body, patch } => {
                let body = body.as_deref().map(text::read).transpose()?;
                choice.command("replay", dead_letters::Choice { force, body, patch, ..Default::default() }, client)
            }
            Self::Resolve(choice) => choice.command("resolve", Default::default(), client),
            Self::Discard(choice) => choice.command("discard", Default::default(), client),
            Self::Jobs { pipeline } => client.show(get(&pipeline, &["jobs"]), jobs),
            Self::Cancel { pipeline, job } => client.show(
                client.request(Method::DELETE, &["pipelines", &pipeline, "dead-letters", "jobs", &job]),
                |dropped: Settled| format!("Left {} as they were.", count(dropped.count, "dead letter")),
            ),
        }
    }
}

fn summary(groups: Vec<DeadLetterGroup>) -> String {
    if groups.is_empty() {
        return "No dead letters.".into();
    }
    let rows = groups.into_iter().map(|it| {
        row![it.code, it.status, it.count, it.first_failed_at, it.last_failed_at, shorten(&it.example_reason, 160)]
    });
    table(["CODE", "STATUS", "COUNT", "FIRST", "LAST", "EXAMPLE"], rows)
}

fn list(page: Page<DeadLetter>) -> String {
    if page.items.is_empty() {
        return "No dead letters.".into();
    }
    let rows = page.items.into_iter().map(|it| {
        let (event, key) = (shorten(&it.event_id, 48), shorten(&or_dash(it.key), 32));
        row![it.id, it.status, it.failed_at, event, key, it.attempts, it.code, shorten(&it.reason, 160)]
    });
    table(["ID", "STATUS", "FAILED AT", "EVENT", "KEY", "ATTEMPTS", "CODE", "REASON"], rows) + &more(page.next)
}

fn whole(WholeDeadLetter { letter, sent_at, headers, body_json, correction }: WholeDeadLetter) -> String {
    let known = [
        ("dead letter", Some(format!("{} ({})", letter.id, letter.status))),
        ("event", Some(letter.event_id)),
        ("key", letter.key),
        ("message", Some(format!("{}/{}@{}, sent at {sent_at}", letter.topic, letter.partition, letter.offset))),
        ("failed at", Some(format!("{}, after {}", letter.failed_at, count(letter.attempts, "attempt")))),
        ("code", Some(letter.code)),
        ("reason", Some(letter.reason)),
    ];
    let headers = headers.into_iter().map(|it| ("header", Some(format!("{}: {}", it.name, or_dash(it.value)))));
    let body = match (body_json, letter.body.body) {
        (json @ Some(_), _) => ("Body, as JSON", json),
        (None, text @ Some(_)) => ("Body", text),
        (None, None) => ("Body, in base64", letter.body.body_base64),
    };
    let texts = [body, ("Corrected to", correction)];
    let texts = texts.into_iter().filter_map(|(label, text)| Some(format!("\n{label}:\n{}", indented(&text?))));
    facts(known.into_iter().chain(headers)) + &texts.collect::<String>()
}

fn jobs(jobs: Vec<Job>) -> String {
    if jobs.is_empty() {
        return "No jobs.".into();
    }
    let rows = jobs.into_iter().map(|job| row![job.id, job.action, job.left, or_dash(job.last_due_at)]);
    table(["JOB", "ACTION", "LEFT", "LAST DUE AT"], rows)
}

impl Choice {
    fn command(self, action: &str, rest: dead_letters::Choice, client: &Client) -> Result<()> {
        let Self { pipeline, ids, filter, all, dry_run, rate, no_wait } = self;
        let ids = Some(ids).filter(|ids| !ids.is_empty());
        let choice = dead_letters::Choice { ids, filter: filter.query(), all, dry_run, rate, ..rest };
        let queued: Queued = client.send(client.post(&["pipelines", &pipeline, "dead-letters", action], &choice))?;
        client.print(&queued, |queued| {
            let letters = count(queued.queued, "dead letter");
            let what = match &queued.job {
                Some(job) => format!("Queued {letters} to {action}, as job {}.", printable(job)),
                None if dry_run => format!("Would {action} {letters}. Nothing was changed."),
                None if queued.need_force > 0 => format!("Found {letters} to {action}."),
                None => format!(
                    "Found {letters} to {action}. `onceward dlq list` shows them; an event that is still being \
                     retried is not one yet."
                ),
            };
            match queued.need_force {
                0 => what,
                left => format!("{what} Left {left} alone, as id-conflict or too-old; --force applies those."),
            }
        })?;
        match &queued.job {
            Some(job) if !no_wait => wait(&pipeline, job, queued.queued, client),
            _ => Ok(()),
        }
    }
}

/// The job is stored, so it goes on whether or not anyone waits for it.
fn wait(pipeline: &str, job: &str, commands: u64, client: &Client) -> Result<()> {
    let bar = progress(commands, "dead letters");
    let outcome = loop {
        let jobs: Vec<Job> = client.send(client.get(&["pipelines", pipeline, "dead-letters", "jobs"]))?;
        let status: PipelineStatus = client.send(client.get(&["pipelines", pipeline]))?;
        match (jobs.into_iter().find(|it| it.id == job), status.why) {
            (None, _) => {
                let dead = status.dead_letters;
                break format!("Done. {pipeline} now has {} open and {} redriving.", dead.open, dead.redriving);
            }
            (Some(job), Some(why)) => break format!("{} will run when {pipeline} moves: {}", job.left, why.reason),
            (Some(job), None) => bar.set_position(commands.saturating_sub(job.left as u64)),
        }
        thread::sleep(POLL);
    };
    bar.finish_and_clear();
    eprintln!("{}", printable(&outcome));
    Ok(())
}
