//! `onceward archive`

use super::{archive_replay::Replay, client::Options};
use crate::{
    host::{ArchiveStatus, Resume, Resumed},
    output::{or_dash, row, table},
    problem::Result,
    text::printable,
};

#[derive(clap::Subcommand)]
pub enum Archive {
    /// Show how far each topic is archived, and what hinders that
    Status,
    /// Send a span of the archive to a topic
    Replay(Replay),
    /// Let stopped partitions go on, and log the gap
    Resume {
        topic: String,
        /// This partition alone
        #[arg(long)]
        partition: Option<i32>,
        /// Pass over all before this offset. By default, only what Kafka no longer has
        #[arg(long)]
        offset: Option<i64>,
        /// Only show what would be passed over
        #[arg(long)]
        dry_run: bool,
    },
}

impl Archive {
    pub fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::Replay(replay) => replay.run(options),
            Self::Status => {
                let client = options.connect()?;
                client.show(client.get(&["archive"]), status)
            }
            Self::Resume { topic, partition, offset, dry_run } => {
                let client = options.connect()?;
                let request = client.post(&["archive", "resume"], &Resume { topic, partition, offset, dry_run });
                client.show(request, |all| resumed(all) + if dry_run { "Nothing was moved." } else { "" })
            }
        }
    }
}

fn status(status: ArchiveStatus) -> String {
    let Some(location) = status.location else { return "This host archives nothing.".into() };
    let rows = status.topics.iter().map(|it| {
        let stopped = it.partitions.iter().filter(|partition| partition.stopped.is_some()).count();
        row![it.topic, it.retention, it.partitions.len(), or_dash(it.lag), stopped]
    });
    let alarms: String = status.alarms.iter().map(|alarm| format!("\n{}", printable(&alarm.reason))).collect();
    let table = table(["TOPIC", "RETENTION", "PARTITIONS", "LAG", "STOPPED"], rows);
    format!("The archive is at {}.\n{table}{alarms}", printable(&location))
}

fn resumed(all: Vec<Resumed>) -> String {
    let rows = all.into_iter().map(|Resumed { partition, cause, from, to, is_new_log }| {
        let effect = match to - from {
            _ if is_new_log => "starts a new generation".into(),
            0 => String::new(),
            gap => format!("passes over {gap}"),
        };
        row![partition, cause, from, to, effect]
    });
    table(["PARTITION", "STOPPED BY", "FROM", "TO", ""], rows)
}
