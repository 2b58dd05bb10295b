//! `onceward lists`

use std::{fs, io, path::PathBuf};

use onceward_engine::Name;
use onceward_outside::ListHead;
use reqwest::Method;

use super::client::{Client, Paging};
use crate::{
    api::{
        Page,
        lists::{Entry, Replaced},
    },
    output::{count, lines, more, row, table},
    problem::{Problem, Result},
    text::{decode, unreadable},
};

#[derive(clap::Args)]
pub struct Lists {
    /// With none, show every list and its size
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a list's values
    Show {
        list: String,
        #[command(flatten)]
        paging: Paging,
    },
    /// Say whether a value is in a list
    Has(Value),
    /// Add a value
    Add(Value),
    /// Remove a value
    Remove(Value),
    /// Replace a whole list at once from a file, a value a line
    Replace {
        list: String,
        file: PathBuf,
        /// Take a file with no values, and so empty the list
        #[arg(long)]
        empty: bool,
    },
}

#[derive(clap::Args)]
struct Value {
    list: String,
    value: String,
}

impl Lists {
    pub fn run(self, client: &Client) -> Result<()> {
        match self.command {
            None => client.show(client.get(&["lists"]), |lists: Vec<ListHead>| {
                table(["LIST", "VALUES"], lists.into_iter().map(|list| row![list.name, list.entries]))
            }),
            Some(Command::Show { list, paging }) => client
                .show(client.get(&["lists", &list]).query(&paging), |page: Page<String, String>| {
                    lines(&page.items) + &more(page.next)
                }),
            Some(Command::Has(value)) => value.send(Method::GET, client),
            Some(Command::Add(value)) => value.send(Method::PUT, client),
            Some(Command::Remove(value)) => value.send(Method::DELETE, client),
            Some(Command::Replace { list, file, empty }) => {
                let text = fs::read(&file).map_err(|error| unreadable(&file, &error))?;
                // An export that failed must not switch a block list off.
                if !empty && io::read_to_string(decode(&text[..])).is_ok_and(|text| text.trim().is_empty()) {
                    let problem = Problem::invalid("empty-list", format!("{} has no values", file.display()));
                    return Err(problem.fix("pass --empty to empty the list"));
                }
                let request = client.request(Method::PUT, &["lists", &list]).body(text);
                client
                    .show(request, |replaced: Replaced| format!("{list} now has {}.", count(replaced.entries, "value")))
            }
        }
    }
}

impl Value {
    fn send(self, method: Method, client: &Client) -> Result<()> {
        let Self { list, value } = self;
        let spelled = Name::from_bytes(value.as_bytes());
        client.show(client.request(method, &["lists", &list, "entries", &spelled]), |entry: Entry| {
            let verb = match (entry.listed, entry.changed) {
                (true, true) => "is now",
                (true, false) => "is",
                (false, true) => "is no longer",
                (false, false) => "is not",
            };
            format!("{value:?} {verb} in {list}.")
        })
    }
}
