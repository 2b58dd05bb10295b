//! `onceward approvals`

use onceward_store::{Approval, ApprovalStatus};
use reqwest::Method;

use super::client::{Client, Paging};
use crate::{
    api::{Page, approvals::Filter},
    output::{count, facts, indented, more, or_dash, row, shorten, table},
    problem::{Problem, Result},
};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Approvals {
    /// With none, list them
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    list: List,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the requests that wait for a second person
    List(List),
    /// Show what a request asks for
    Show { id: i64 },
    /// Approve someone else's request, which runs it
    Approve { id: i64 },
    /// Refuse a request, or withdraw your own
    Refuse { id: i64 },
}

#[derive(clap::Args)]
struct List {
    /// Also those that are decided or expired
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    paging: Paging,
}

impl Approvals {
    pub fn run(self, client: &Client) -> Result<()> {
        let decide = |id: i64, how| client.request(Method::POST, &["approvals", &id.to_string(), how]);
        match self.command.unwrap_or(Command::List(self.list)) {
            Command::List(List { all, paging }) => {
                let filter = Filter { status: (!all).then_some(ApprovalStatus::Pending) };
                client.show(client.get(&["approvals"]).query(&filter).query(&paging), list)
            }
            Command::Show { id } => client.show(client.get(&["approvals", &id.to_string()]), detail),
            Command::Refuse { id } => client.show(decide(id, "refuse"), detail),
            Command::Approve { id } => {
                let approval: Approval = client.send(decide(id, "approve"))?;
                let failure = approval.answer.clone().filter(|_| approval.status == ApprovalStatus::Failed);
                client.print(approval, detail)?;
                let unread = |error| Problem::unavailable("not-a-host", error);
                failure.map_or(Ok(()), |problem| Err(serde_json::from_value(problem).unwrap_or_else(unread)))
            }
        }
    }
}

fn list(page: Page<Approval>) -> String {
    if page.items.is_empty() {
        return "No requests.".into();
    }
    let rows = page.items.into_iter().map(|Approval { id, status, proposal: it, asked_at, .. }| {
        row![id, status, it.change, it.pipeline, it.asked_by, asked_at, shorten(&or_dash(it.reason), 80)]
    });
    table(["ID", "STATUS", "CHANGE", "PIPELINE", "ASKED BY", "ASKED AT", "REASON"], rows) + &more(page.next)
}

fn detail(approval: Approval) -> String {
    let Approval { id, status, proposal, asked_at, expires_at, decided_by, decided_at, answer } = approval;
    let digest = format!("{}, SHA-256 {}", count(proposal.body_bytes, "byte"), proposal.body_sha256);
    let known = facts([
        ("request", Some(format!("{id} ({status})"))),
        ("route", Some(format!("{} /v1{}", proposal.method, proposal.path))),
        ("asked by", Some(format!("{} at {asked_at}", proposal.asked_by))),
        ("reason", proposal.reason),
        ("body", (proposal.body_bytes > 0).then_some(digest)),
        ("expires at", (status == ApprovalStatus::Pending).then_some(expires_at)),
        ("decided by", decided_by.zip(decided_at).map(|(by, at)| format!("{by} at {at}"))),
        ("answer", answer.map(|answer| answer.to_string())),
    ]);
    known + "\n" + &indented(&proposal.body.unwrap_or_default())
}
