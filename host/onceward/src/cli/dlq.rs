//! `onceward dlq`

use onceward_engine::Standing;
use onceward_store::{DeadLetter, Queued};

use super::{
    client::Client,
    inspect::Paging,
    output::{count, more, or_dash, row, shorten, table},
};
use crate::{
    api::{Page, dead_letters},
    problem::Result,
};

#[derive(clap::Subcommand)]
pub enum Dlq {
    /// Show dead letters. --json adds their bodies
    List {
        pipeline: String,
        #[command(flatten)]
        filter: Filter,
        /// open, redriving, resolved or discarded. By default, the first two
        #[arg(long)]
        status: Option<Standing>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Have them handled again, against their keys' present state
    Replay {
        #[command(flatten)]
        choice: Choice,
        /// Also those whose id or business key was used by another event
        #[arg(long)]
        force: bool,
    },
    /// Give them up, which frees the keys that they hold
    Discard(Choice),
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
}

impl Dlq {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List { pipeline, filter: Filter { code, key, event_id }, status, paging } => {
                let filter = dead_letters::Filter { code, key, event_id, status };
                client.show(client.get(&["pipelines", &pipeline, "dead-letters"]).query(&filter).query(&paging), list)
            }
            Self::Replay { choice, force } => choice.command("replay", force, client),
            Self::Discard(choice) => choice.command("discard", false, client),
        }
    }
}

fn list(page: Page<DeadLetter>) -> String {
    if page.items.is_empty() {
        return "No dead letters.".into();
    }
    let rows = page.items.into_iter().map(|letter| {
        let (event, key) = (shorten(&letter.event_id, 48), shorten(&or_dash(letter.key), 32));
        row![
            letter.id,
            letter.status,
            letter.failed_at,
            event,
            key,
            letter.attempts,
            letter.code,
            shorten(&letter.reason, 160)
        ]
    });
    table(["ID", "STATUS", "FAILED AT", "EVENT", "KEY", "ATTEMPTS", "CODE", "REASON"], rows) + &more(page.next)
}

impl Choice {
    fn command(self, action: &str, force: bool, client: &Client) -> Result<()> {
        let Self { pipeline, ids, filter: Filter { code, key, event_id }, all } = self;
        let choice =
            dead_letters::Choice { ids: Some(ids).filter(|ids| !ids.is_empty()), code, key, event_id, all, force };
        client.show(client.post(&["pipelines", &pipeline, "dead-letters", action], &choice), |queued: Queued| {
            let left = match queued.need_force {
                0 => String::new(),
                left => format!(" Left {left} alone, whose id was used by another event; --force applies those too."),
            };
            format!("Queued the {action} of {}.{left}", count(queued.queued, "dead letter"))
        })
    }
}
