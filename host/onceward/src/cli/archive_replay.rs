//! `onceward archive replay`

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use onceward_archive::{Place, Row, Selection};
use onceward_engine::{Outgoing, Time, rfc3339};
use onceward_kafka::KafkaPublisher;
use onceward_runtime::Delivery;
use serde::Serialize;

use super::{client::Options, consent::Consent, produce::named_cluster};
use crate::{
    config::{self, Config},
    output::count,
    problem::{Problem, Result},
    text::time,
};

const PAGE_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub struct Replay {
    /// The topic that was archived
    topic: String,
    /// The topic to send to, which must exist
    #[arg(long, value_name = "TOPIC", required_unless_present = "dry_run")]
    to: Option<String>,
    /// From this Kafka timestamp on: a time such as 2027-01-02T09:00:00Z, a day in UTC, or a length of time ago
    #[arg(long, value_parser = time)]
    since: Option<Timestamp>,
    /// Up to this one, and not including it
    #[arg(long, value_parser = time)]
    until: Option<Timestamp>,
    /// This partition alone
    #[arg(long)]
    partition: Option<i32>,
    /// These Kafka keys alone
    #[arg(long)]
    key: Vec<String>,
    /// Only count the messages
    #[arg(long)]
    dry_run: bool,
    #[arg(long, short, default_value = config::DEFAULT_FILE)]
    config: PathBuf,
    /// The cluster to send to. By default, the one that the topic is archived from
    #[arg(long)]
    cluster: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Serialize)]
struct Replayed {
    messages: u64,
    earliest: String,
    latest: String,
}

impl Replay {
    pub fn run(self, options: &Options) -> Result<()> {
        let config = Config::load(&self.config)?;
        let archive = config.archive.as_ref().ok_or_else(|| {
            Problem::invalid("bad-config", "the config has no [archive]").fix("name one that has, with --config")
        })?;
        let place = Place::new(&archive.place()).map_err(Problem::archive)?;
        let mut target = self.to.as_ref().filter(|_| !self.dry_run).map(|to| self.target(&config, to)).transpose()?;

        let span =
            self.since.map_or(0, Timestamp::as_millisecond)..self.until.map_or(Time::MAX, Timestamp::as_millisecond);
        let selection = Selection { topic: self.topic.clone(), span, partition: self.partition };
        let keys = BTreeSet::from_iter(self.key.iter().map(String::as_bytes));
        let style = ProgressStyle::with_template("{human_pos} messages").expect("the template is sound");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let (mut messages, mut earliest, mut latest) = (0, Time::MAX, 0);
        for row in place.read(&selection).map_err(Problem::archive)? {
            let row = row.map_err(Problem::archive)?;
            if keys.is_empty() || row.key.as_deref().is_some_and(|key| keys.contains(key)) {
                (messages, earliest, latest) = (messages + 1, earliest.min(row.timestamp), latest.max(row.timestamp));
                target.as_mut().map_or(Ok(()), |target| target.push(row))?;
                bar.set_position(messages);
            }
        }
        target.as_mut().map_or(Ok(()), Target::send)?;
        bar.finish_and_clear();

        if messages == 0 {
            let detail = format!("{} has no such message of {:?}", place.location(), self.topic);
            return Err(Problem::not_found("nothing-archived", detail).fix("check the topic's name and the span"));
        }
        options.print(Replayed { messages, earliest: rfc3339(earliest), latest: rfc3339(latest) }, |it| {
            let what = format!("{} from {} to {}", count(it.messages, "message"), it.earliest, it.latest);
            target.map_or(format!("Found {what}. Nothing was sent."), |it| format!("Sent {} {what}.", it.topic))
        })
    }

    /// A pipeline that is no dry run acts on each of the messages that it does not know for a duplicate.
    fn mind_readers(&self, config: &Config, cluster: &str, topic: &str) -> Result<()> {
        let mut warnings = Vec::new();
        let live = config.pipelines.iter().filter(|(_, it)| !it.dry_run && it.cluster == cluster);
        for (name, pipeline) in live.filter(|(_, it)| it.topics.iter().any(|read| read == topic)) {
            if pipeline.policy(name).format.id == onceward_engine::Place::Offset {
                let detail = format!(
                    "{name} reads {topic} and takes its ids from offsets, so it would apply every message again"
                );
                return Err(
                    Problem::invalid("ids-from-offsets", detail).fix("replay into a topic that only a dry run reads")
                );
            }
            warnings.push(format!("{name} reads {topic}, and will apply each event that it has no record of."));
        }
        if warnings.is_empty() { Ok(()) } else { self.consent.seek(&warnings, true) }
    }

    fn target(&self, config: &Config, topic: &str) -> Result<Target> {
        let archived = config.archived().remove(&self.topic).map(|(cluster, _)| cluster);
        let name = self.cluster.clone().or(archived).unwrap_or("default".into());
        let cluster = named_cluster(config, &name)?;
        self.mind_readers(config, &name, topic)?;
        let partitions = cluster.partitions(&[topic.into()]).map_err(Problem::broker)?.len().max(1) as i32;
        Ok(Target {
            topic: topic.into(),
            partitions,
            publisher: cluster.publisher(None),
            page: BTreeMap::new(),
            bytes: 0,
        })
    }
}

/// A partition's messages all go to one partition, which keeps their order whatever chose their partition at first.
struct Target {
    topic: String,
    partitions: i32,
    publisher: KafkaPublisher,
    page: BTreeMap<i32, Vec<Outgoing>>,
    bytes: usize,
}

impl Target {
    fn push(&mut self, Row { partition, timestamp, key, headers, body, .. }: Row) -> Result<()> {
        let of_headers = headers.iter().map(|it| it.name.len() + it.value.as_ref().map_or(0, Vec::len));
        self.bytes += 200 + key.iter().chain(&body).map(|bytes| bytes.len()).chain(of_headers).sum::<usize>();
        let timestamp = Some(timestamp).filter(|at| *at > 0);
        let message = Outgoing { timestamp, ..Outgoing::new(self.topic.clone(), key, headers, body) };
        self.page.entry(partition % self.partitions).or_default().push(message);
        if self.bytes >= PAGE_BYTES { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        self.bytes = 0;
        for (partition, messages) in std::mem::take(&mut self.page) {
            for delivery in self.publisher.publish_to(Some(partition), &Vec::from_iter(&messages)) {
                if let Delivery::Refused(reason) | Delivery::Failed(reason) = delivery {
                    let fix = "mend that, and replay again: a pipeline drops the events that it has already had";
                    return Err(Problem::unavailable("not-sent", reason).fix(fix));
                }
            }
        }
        Ok(())
    }
}
