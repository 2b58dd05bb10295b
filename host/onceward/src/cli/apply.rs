//! `onceward apply`

use std::path::PathBuf;

use super::{client::Client, consent::Consent};
use crate::{
    api, config,
    host::Changes,
    output::{count, lines},
    problem::Result,
    text,
};

#[derive(clap::Args)]
pub struct Apply {
    /// Refuse unless the host's own file has the same text as this one. The file is not sent
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Apply {
    pub fn run(self, client: &Client) -> Result<()> {
        let request = |digest, text_digest, dry_run| {
            client.post(&["apply"], &api::config::Apply { digest, text_digest, dry_run })
        };
        let expected = self.config.map(|file| text::read(&file)).transpose()?.map(|text| config::digest(&text));
        let plan: Changes = client.send(request(None, expected, true))?;
        if self.dry_run {
            return client.print(plan, |plan| lines(&sentences(&plan)) + "Nothing was changed.");
        } else if plan.pipelines.is_empty() && plan.rules.is_empty() {
            eprint!("{}", lines(&plan.notes));
        } else {
            self.consent.seek(&sentences(&plan), plan.one_way)?;
        }
        client.show(request(Some(plan.digest), None, false), |done: Changes| match done.pipelines.len() {
            0 if !done.rules.is_empty() => "This host follows the new config.".into(),
            0 => "This host runs that config already.".into(),
            changed => format!("Changed {} on this host.", count(changed, "pipeline")),
        })
    }
}

fn sentences(plan: &Changes) -> Vec<String> {
    let pipelines = plan.pipelines.iter().flat_map(|change| {
        let details = change.changes.iter().chain(&change.grants).map(|sentence| format!("  {sentence}"));
        [format!("{} {}", change.action, change.pipeline)].into_iter().chain(details)
    });
    pipelines.chain(plan.rules.iter().chain(&plan.notes).cloned()).collect()
}
