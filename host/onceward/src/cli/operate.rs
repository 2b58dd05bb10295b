//! `onceward pause`, `resume`, `seek` and `shed`

use reqwest::Method;

use super::client::Client;
use crate::{
    api::pipelines,
    host::{self, Moved},
    output::{or_dash, row, table},
    problem::Result,
    text::printable,
};

#[derive(clap::Args)]
pub struct Target {
    pipeline: String,
}

#[derive(clap::Args)]
pub struct Seek {
    pipeline: String,
    /// An offset, `start`, `end`, or a time such as 2027-01-02T09:00:00Z
    #[arg(long)]
    to: host::Target,
    /// This topic alone
    #[arg(long)]
    topic: Option<String>,
    /// This partition alone
    #[arg(long)]
    partition: Option<i32>,
    /// Only show what would move
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct Shed {
    pipeline: String,
    /// All the event types to shed. They become dead letters with the code `shed`, and can be replayed
    #[arg(required_unless_present = "off")]
    event_types: Vec<String>,
    /// Handle every type again
    #[arg(long, conflicts_with = "event_types")]
    off: bool,
}

impl Target {
    pub fn switch(self, action: &str, done: &str, client: &Client) -> Result<()> {
        let request = client.request(Method::POST, &["pipelines", &self.pipeline, action]);
        client.show(request, |_: serde_json::Value| format!("{} {done}.", self.pipeline))
    }
}

impl Seek {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { pipeline, to, topic, partition, dry_run } = self;
        let request = client.post(&["pipelines", &pipeline, "seek"], &host::Seek { to, topic, partition, dry_run });
        client.show(request, |moves: Vec<Moved>| {
            let rows = moves.into_iter().map(|Moved { topic, partition, from, to }| {
                let effect = match from.map_or(0, |from| to - from) {
                    0 => String::new(),
                    ahead @ 1.. => format!("skips {ahead}"),
                    back => format!("reads {} again; those already handled count as duplicates", -back),
                };
                row![topic, partition, or_dash(from), to, effect]
            });
            table(["TOPIC", "PARTITION", "FROM", "TO", ""], rows) + if dry_run { "Nothing was moved." } else { "" }
        })
    }
}

impl Shed {
    pub fn run(self, client: &Client) -> Result<()> {
        let shed = pipelines::Shed { event_types: self.event_types.into_iter().collect() };
        let request = client.request(Method::PUT, &["pipelines", &self.pipeline, "shed"]).json(&shed);
        client.show(request, |shed: pipelines::Shed| match Vec::from_iter(shed.event_types).join(", ") {
            _ if self.off => {
                format!("{0} sheds nothing. To handle what it shed: onceward dlq replay {0} --code shed", self.pipeline)
            }
            types => format!("{} sheds {}.", self.pipeline, printable(&types)),
        })
    }
}
