//! `onceward erase`, `erasure` and `drop`

use onceward_store::Found;
use reqwest::Method;

use super::{
    client::{Client, NO_HURRY},
    consent::Consent,
};
use crate::{
    api::erasure::{Dropped, Waiting},
    host::Erased,
    output::{count, facts, row, table},
    problem::Result,
    text::printable,
};

#[derive(clap::Args)]
pub struct Erase {
    pipeline: String,
    key: String,
    #[command(flatten)]
    consent: Consent,
    /// Return once the state is gone, and leave the hosts to blank the key in the records and the audit
    #[arg(long)]
    no_wait: bool,
}

#[derive(clap::Args)]
pub struct Erasure {
    pipeline: String,
    /// As `erase` and `operations` show it
    id: String,
}

#[derive(clap::Args)]
pub struct DropDryRun {
    pipeline: String,
    #[command(flatten)]
    consent: Consent,
}

impl Erase {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { pipeline, key, consent, no_wait } = self;
        let loss = format!("{key:?} will lose its state, timers, waiting events, dead letters and unsent emits.");
        consent.seek(&[loss], true)?;
        let request = client.request(Method::DELETE, &["pipelines", &pipeline, "keys", &key]);
        let mut erased: Erased = client.send(request.query(&Waiting { no_wait }))?;
        let id = erased.report.id.clone();
        if !no_wait && erased.report.finished_at.is_none() {
            eprintln!("The records are being searched. That goes on if you stop this; its id is {}.", printable(&id));
        }
        while !no_wait && erased.report.finished_at.is_none() {
            erased = client.send(client.get(&["pipelines", &pipeline, "erasures", &id]))?;
        }
        client.print(erased, words)
    }
}

impl Erasure {
    pub fn run(self, client: &Client) -> Result<()> {
        let request = client.get(&["pipelines", &self.pipeline, "erasures", &self.id]);
        client.show(request.query(&Waiting { no_wait: true }), words)
    }
}

impl DropDryRun {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { pipeline, consent } = self;
        consent.seek(&[format!("{pipeline} will lose all its states, records and dead letters.")], true)?;
        let request = client.request(Method::DELETE, &["dry-runs", &pipeline]).timeout(NO_HURRY);
        client.show(request, |Dropped { rows }| format!("Dropped {pipeline}, with {}.", count(rows, "row")))
    }
}

fn words(Erased { report, remains }: Erased) -> String {
    let Found { had_state, timers, waiting, dead_letters, outbox, records, offsets } = report.found;
    let remains = table(["COPIES REMAIN IN", "", "WHAT"], remains.iter().map(|it| row![it.place, it.name, it.detail]));
    let is_unknown = !had_state && timers + waiting + dead_letters + outbox + records == 0 && offsets.is_empty();
    if is_unknown && report.finished_at.is_some() {
        return format!(
            "Nothing of that key was found, so erasure {} deleted nothing. Keys are matched exactly: check its \
             spelling and letter case.\n\n{remains}",
            printable(&report.id)
        );
    }
    let known = [
        ("erasure", report.id),
        ("erased at", report.erased_at),
        ("finished at", report.finished_at.unwrap_or("not yet: the records are being searched".into())),
        ("state", if had_state { "deleted" } else { "it had none" }.into()),
        ("timers", timers.to_string()),
        ("waiting events", waiting.to_string()),
        ("dead letters", dead_letters.to_string()),
        ("unsent messages", outbox.to_string()),
        ("records blanked", records.to_string()),
    ];
    let offsets = offsets
        .iter()
        .map(|it| ("messages in", format!("{}/{}, from {} to {}", it.topic, it.partition, it.first, it.last)));
    let facts = facts(known.into_iter().chain(offsets).map(|(label, value)| (label, Some(value))));
    facts + "\n" + &remains
}
