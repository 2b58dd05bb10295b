//! `onceward produce`

use std::{
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use onceward_engine::{Outgoing, Pointer};
use onceward_kafka::Cluster;
use onceward_runtime::Delivery;

use crate::{
    config::{self, Config},
    output::{count, progress},
    problem::{Problem, Result},
    text,
};

const PAGE: usize = 10_000;
const PAGE_BYTES: usize = 16 << 20;
/// How long a broker gets to create a topic that it was first asked for.
const TOPIC_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Produce {
    topic: String,
    /// One JSON event a line, or - for standard input
    file: PathBuf,
    /// A JSON pointer to each event's Kafka key, such as /payload/orderId
    #[arg(long, value_parser = |text: &str| Pointer::try_from(text.to_owned()))]
    key: Option<Pointer>,
    /// Send lines that are not JSON, or that lack the key, as they are
    #[arg(long)]
    raw: bool,
    /// The brokers, in place of a cluster from the config
    #[arg(long, env = "ONCEWARD_BROKERS")]
    brokers: Option<String>,
    #[arg(long, short, default_value = config::DEFAULT_FILE)]
    config: PathBuf,
    /// The config's cluster. By default, that of a pipeline that reads the topic
    #[arg(long)]
    cluster: Option<String>,
}

impl Produce {
    pub fn run(self) -> Result<()> {
        // The file is read twice, so that a bad line stops it before anything is sent.
        let mut spool = tempfile::NamedTempFile::new()?;
        let is_stream =
            self.file == Path::new("-") || self.file.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
        if self.file == Path::new("-") {
            io::copy(&mut io::stdin(), &mut spool)?;
        } else if is_stream {
            io::copy(&mut std::fs::File::open(&self.file)?, &mut spool)?;
        }
        let path = if is_stream { spool.path() } else { &self.file };
        let total = self.messages(path)?.try_fold(0, |total, message| message.map(|_| total + 1))?;

        let cluster = self.cluster()?;
        cluster.probe(Duration::from_secs(5)).map_err(Problem::broker)?;
        let (mut publisher, mut messages, mut sent) = (cluster.publisher(None), self.messages(path)?.peekable(), 0);
        if let Some((line, first)) = messages.next().transpose()? {
            self.check(line, self.send_first(&cluster, &first))?;
            sent += 1;
        }
        let bar = progress(total, "events");
        while messages.peek().is_some() {
            let (mut page, mut bytes) = (Vec::new(), 0);
            while let Some(next) = messages.next_if(|_| page.len() < PAGE && bytes < PAGE_BYTES) {
                let (line, message) = next?;
                bytes += message.body.as_ref().map_or(0, |body| body.len());
                page.push((line, message));
            }
            let deliveries = publisher.publish(&page.iter().map(|(_, message)| message).collect::<Vec<_>>());
            page.iter().zip(deliveries).try_for_each(|((line, _), delivery)| self.check(*line, delivery))?;
            sent += page.len();
            bar.set_position(sent as u64);
        }
        bar.finish_and_clear();
        let keys = if self.key.is_some() { "" } else { ", with no Kafka keys (see --key)" };
        println!("Sent {} to {}{keys}.", count(sent, "event"), self.topic);
        Ok(())
    }

    /// Asking for a topic may be what creates it. The first event goes alone, so that trying again reorders nothing.
    fn send_first(&self, cluster: &Cluster, message: &Outgoing) -> Delivery {
        let (deadline, mut has_said) = (Instant::now() + TOPIC_PATIENCE, false);
        loop {
            // A new producer each time: an old one remembers that the topic was missing.
            match cluster.publisher(None).publish(&[message]).remove(0) {
                Delivery::Failed(reason) if Instant::now() < deadline => {
                    if !std::mem::replace(&mut has_said, true) {
                        eprintln!("Trying again for {TOPIC_PATIENCE:?}: {}", text::printable(&reason));
                    }
                    thread::sleep(Duration::from_millis(250));
                }
                delivery => return delivery,
            }
        }
    }

    fn check(&self, line: usize, delivery: Delivery) -> Result<()> {
        let (Delivery::Refused(reason) | Delivery::Failed(reason)) = delivery else { return Ok(()) };
        Err(Problem::unavailable("not-sent", reason)
            .at(format!("{}:{line}", self.file.display()))
            .fix("mend that, and send the file again: Onceward drops the events that it has already had"))
    }

    /// Each with the number of its line.
    fn messages(&self, path: &Path) -> Result<impl Iterator<Item = Result<(usize, Outgoing)>>> {
        Ok(text::filled_lines(text::open(path)?).map(move |(number, line)| {
            let message =
                line.map_err(|error| text::unreadable(&self.file, &error)).and_then(|line| self.message(&line));
            Ok((number, message.map_err(|problem| problem.at(format!("{}:{number}", self.file.display())))?))
        }))
    }

    fn message(&self, line: &str) -> Result<Outgoing> {
        let refuse = |what: String, fix: &str| {
            Problem::invalid("bad-line", format!("{what}; nothing was sent")).fix(format!("{fix}, or pass --raw"))
        };
        if let Some(why) = text::why_no_object(line).filter(|_| !self.raw) {
            return Err(refuse(why, "put each event on one line of its own"));
        }
        let key = self.key.as_ref().and_then(|pointer| pointer.text(line));
        if let Some(pointer) = self.key.as_ref().filter(|_| key.is_none() && !self.raw) {
            return Err(refuse(format!("this event has no string or number at {pointer}"), "correct --key"));
        }
        let (key, body) = (key.map(|key| key.into_owned().into()), Some(line.to_owned().into()));
        Ok(Outgoing::new(self.topic.clone(), key, Vec::new(), body))
    }

    fn cluster(&self) -> Result<Cluster> {
        if let Some(brokers) = &self.brokers {
            let cluster = Cluster::new([("bootstrap.servers".into(), brokers.clone())].into());
            return cluster.map_err(|bad| Problem::invalid("bad-config", format!("{}: {}", bad.name, bad.reason)));
        }
        let config = Config::load(&self.config).map_err(|problem| match problem.at {
            None => problem.fix("pass --brokers HOST:PORT, or --config FILE"),
            Some(_) => problem,
        })?;
        let reader = config.pipelines.values().find(|pipeline| pipeline.topics.contains(&self.topic));
        let name = self.cluster.as_deref().or(reader.map(|pipeline| &*pipeline.cluster)).unwrap_or("default");
        named_cluster(&config, name)
    }
}

/// For a name that may come from `--cluster`, and so may not be in the config.
pub fn named_cluster(config: &Config, name: &str) -> Result<Cluster> {
    if !config.kafka.contains_key(name) {
        let problem = Problem::invalid("bad-config", format!("the config has no [kafka.{name}]"));
        return Err(problem.fix("name a cluster with --cluster"));
    }
    config.cluster(name)
}
