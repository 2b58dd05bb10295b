//! `onceward tokens` and `whoami`

use std::collections::BTreeMap;

use onceward_store::{Role, Token};
use reqwest::Method;

use super::client::{Client, Paging};
use crate::{
    api::{
        Page,
        caller::{ALL, Caller},
        tokens::{MadeToken, NewToken},
    },
    output::{facts, more, or_dash, row, table},
    problem::Result,
    text::printable,
};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Tokens {
    /// With none, list them
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    paging: Paging,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tokens that you may revoke
    List(Paging),
    /// Make a token, and print its secret, once
    Create {
        /// Its changes are logged under this name
        name: String,
        /// view, operate, deploy or admin, on all pipelines or as PIPELINE=ROLE. May be repeated
        #[arg(long = "role", value_name = "[PIPELINE=]ROLE", required = true, value_parser = role)]
        roles: Vec<(String, Role)>,
    },
    /// End a token, at once on all hosts
    Revoke { name: String },
}

fn role(text: &str) -> Result<(String, Role), &'static str> {
    let (pipeline, role) = text.split_once('=').unwrap_or((ALL, text));
    Ok((pipeline.into(), role.parse().map_err(|_| "the roles are view, operate, deploy and admin")?))
}

impl Tokens {
    pub fn run(self, client: &Client) -> Result<()> {
        match self.command.unwrap_or(Command::List(self.paging)) {
            Command::List(paging) => client.show(client.get(&["tokens"]).query(&paging), list),
            Command::Create { name, roles } => {
                let request = client.post(&["tokens"], &NewToken { name, roles: roles.into_iter().collect() });
                client.show(request, |MadeToken { token, about }| {
                    let made = format!("{} has {}. Keep its secret now:", about.name, in_words(&about.roles));
                    eprintln!("{}", printable(&made));
                    token
                })
            }
            Command::Revoke { name } => client
                .show(client.request(Method::DELETE, &["tokens", &name]), |token: Token| {
                    format!("{} is revoked.", printable(&token.name))
                }),
        }
    }
}

pub fn whoami(client: &Client) -> Result<()> {
    client.show(client.get(&["whoami"]), |caller: Caller| {
        facts([("token", Some(caller.name)), ("roles", Some(in_words(&caller.roles)))])
    })
}

fn list(page: Page<Token, String>) -> String {
    if page.items.is_empty() {
        return "No named tokens.".into();
    }
    let rows = page
        .items
        .into_iter()
        .map(|it| row![it.name, in_words(&it.roles), it.made_by, it.created_at, or_dash(it.revoked_at)]);
    table(["TOKEN", "ROLES", "MADE BY", "MADE AT", "REVOKED AT"], rows) + &more(page.next)
}

fn in_words(roles: &BTreeMap<String, Role>) -> String {
    let roles = roles.iter().map(|(pipeline, role)| match &**pipeline {
        ALL => format!("{role} on all pipelines"),
        _ => format!("{role} on {pipeline}"),
    });
    Vec::from_iter(roles).join(", ")
}
