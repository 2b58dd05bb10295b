//! `onceward repair`

use std::{io, path::Path};

use onceward_store::KeyReport;
use reqwest::Method;
use serde::de::DeserializeOwned;

use super::client::Client;
use crate::{
    api::repair::NewState,
    problem::{Problem, Result},
    text::{self, printable},
};

#[derive(clap::Args)]
pub struct Repair {
    pipeline: String,
    key: String,
    /// The new state: JSON, `null` to remove it, @FILE, or - for standard input
    #[arg(long)]
    state: String,
    /// The key's version, as `onceward state` showed it. Leave it out for a key that the pipeline has not met
    #[arg(long)]
    if_version: Option<String>,
    /// All the timers that it is to have, such as '[{"name":"Deadline","due_at":"2027-01-02T09:30:00Z"}]'
    #[arg(long)]
    timers: Option<String>,
    /// The state version that the state is written in, if not the live plugin's
    #[arg(long)]
    state_version: Option<u32>,
}

impl Repair {
    pub fn run(self, client: &Client) -> Result<()> {
        let new = NewState {
            version: self.if_version,
            state: json("--state", &self.state)?,
            state_version: self.state_version,
            timers: self.timers.map(|timers| json("--timers", &timers)).transpose()?,
            _key: Default::default(),
            _waiting: Default::default(),
        };
        let request = client.request(Method::PUT, &["pipelines", &self.pipeline, "keys", &self.key]).json(&new);
        client
            .show(request, |key: KeyReport| format!("{} is repaired, at version {}.", printable(&key.key), key.version))
    }
}

fn json<T: DeserializeOwned>(option: &str, given: &str) -> Result<T> {
    let text = match given.strip_prefix('@') {
        Some(file) => text::read(Path::new(file))?,
        None if given == "-" => io::read_to_string(text::decode(io::stdin()))?,
        None => given.into(),
    };
    serde_json::from_str(&text).map_err(|error| {
        let problem = Problem::invalid("bad-json", format!("{option} is not the JSON that it must be: {error}"));
        if Path::new(given).is_file() { problem.fix(format!("to read that file, write @{given}")) } else { problem }
    })
}
