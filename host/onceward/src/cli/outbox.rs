//! `onceward outbox`

use onceward_store::SetAside;

use super::client::{Client, Paging};
use crate::{
    api::{Page, outbox},
    output::{count, more, or_dash, row, table},
    problem::Result,
};

#[derive(clap::Subcommand)]
pub enum Outbox {
    /// Show the messages that were set aside
    List {
        pipeline: String,
        #[command(flatten)]
        paging: Paging,
    },
    /// Send them again, once the cause is mended
    Retry(Choice),
    /// Give them up
    Discard(Choice),
}

#[derive(clap::Args)]
pub struct Choice {
    pipeline: String,
    /// The ids that `outbox list` shows
    ids: Vec<i64>,
    /// Every one that is set aside
    #[arg(long)]
    all: bool,
}

impl Outbox {
    pub fn run(self, client: &Client) -> Result<()> {
        let (action, done, Choice { pipeline, ids, all }) = match self {
            Self::List { pipeline, paging } => {
                return client.show(client.get(&["pipelines", &pipeline, "outbox"]).query(&paging), list);
            }
            Self::Retry(choice) => ("retry", "Queued", choice),
            Self::Discard(choice) => ("discard", "Discarded", choice),
        };
        let choice = outbox::Choice { ids: Some(ids).filter(|ids| !ids.is_empty()), all };
        let request = client.post(&["pipelines", &pipeline, "outbox", action], &choice);
        client.show(request, |settled: outbox::Settled| format!("{done} {}.", count(settled.count, "message")))
    }
}

fn list(page: Page<SetAside>) -> String {
    if page.items.is_empty() {
        return "Nothing is set aside.".into();
    }
    let rows = page
        .items
        .into_iter()
        .map(|row| row![row.id, row.created_at, row.topic, or_dash(row.key), row.bytes, row.reason]);
    table(["ID", "CREATED AT", "TOPIC", "KEY", "BYTES", "REASON"], rows) + &more(page.next)
}
