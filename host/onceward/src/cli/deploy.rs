//! `onceward deploy`, `promote`, `rollback` and `deployments`

use std::{fs, path::PathBuf};

use onceward_engine::Report;
use onceward_store::{Deployment, Mode};
use reqwest::Method;
use serde::Serialize;

use super::{client::Client, consent::Consent};
use crate::{
    api::{
        Page,
        deployments::{DeployQuery, TrialMode},
    },
    host::{self, Candidate, Preview, Rollout},
    output::{count, facts, lines, more, row, table},
    problem::Result,
    text::{printable, unreadable},
};

#[derive(clap::Args)]
pub struct Deploy {
    pipeline: String,
    /// The component, from `onceward build`
    file: PathBuf,
    /// Only compare it with the live version: nothing that it does takes effect
    #[arg(long, conflicts_with = "canary")]
    shadow: bool,
    /// Give it this share of the keys
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    canary: Option<u8>,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct Promote {
    pipeline: String,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct Rollback {
    pipeline: String,
    /// The id of the deployment to return to, from `onceward deployments`
    #[arg(long, value_name = "ID")]
    to: Option<i64>,
}

#[derive(clap::Args)]
pub struct Deployments {
    pipeline: String,
    /// Start below this id
    #[arg(long, value_name = "ID")]
    after: Option<i64>,
    #[arg(long, default_value_t = 20)]
    limit: u32,
}

impl Deploy {
    pub fn run(self, client: &Client) -> Result<()> {
        let wasm = fs::read(&self.file).map_err(|error| unreadable(&self.file, &error))?;
        let mode = self.canary.map(|_| TrialMode::Canary).or(self.shadow.then_some(TrialMode::Shadow));
        let upload = |dry_run| {
            let query = DeployQuery { mode, percent: self.canary, dry_run, ..DeployQuery::default() };
            client.request(Method::PUT, &["pipelines", &self.pipeline, "plugin"]).query(&query).body(wasm.clone())
        };
        let preview: Preview = client.send(upload(true))?;
        if self.dry_run {
            return client.print(preview, |preview| lines(&preview.changes) + "Nothing was changed.");
        }
        self.consent.seek(&preview.changes, preview.one_way)?;
        client.show(upload(false), |deployment| standing(&deployment, &self.pipeline))
    }
}

impl Promote {
    pub fn run(self, client: &Client) -> Result<()> {
        let Rollout { candidate, report, .. } = client.send(client.get(&["pipelines", &self.pipeline, "rollout"]))?;
        if let Some(Candidate { deployment: new, incumbent: old, mode, .. }) = &candidate {
            let one_way = new.state_version > old.state_version;
            let step = match mode {
                Mode::Watch => format!("{} is no longer watched.", new.version),
                Mode::Shadow | Mode::Canary => format!("{} replaces {} for all keys.", new.version, old.version),
            };
            let warning = one_way.then(|| host::one_way(old.state_version, new.state_version));
            let found = (*mode == Mode::Shadow).then(|| summary(&report));
            self.consent.seek(&Vec::from_iter([step].into_iter().chain(found).chain(warning)), one_way)?;
        }
        // So that a candidate that has come meanwhile is not promoted unseen. No deployment has the id 0.
        let meant = candidate.map_or(0, |candidate| candidate.deployment.id);
        let request = client.request(Method::POST, &["pipelines", &self.pipeline, "promote"]);
        client.show(request.query(&[("candidate", meant)]), |live| standing(&live, &self.pipeline))
    }
}

impl Rollback {
    pub fn run(self, client: &Client) -> Result<()> {
        let request = client.request(Method::POST, &["pipelines", &self.pipeline, "rollback"]);
        client.show(request.query(&[("to", self.to)]), |live| standing(&live, &self.pipeline))
    }
}

impl Deployments {
    pub fn run(self, client: &Client) -> Result<()> {
        #[derive(Serialize)]
        struct Both {
            deployments: Page<Deployment>,
            rollout: Rollout,
        }
        let get = |what| client.get(&["pipelines", &self.pipeline, what]);
        let paged = get("deployments").query(&[("after", self.after), ("limit", Some(self.limit.into()))]);
        let both = Both { deployments: client.send(paged)?, rollout: client.send(get("rollout"))? };
        client.print(both, |Both { deployments, rollout }| {
            let rows = deployments.items.into_iter().map(|it| {
                row![it.id, it.status, it.name, it.version, it.state_version, it.deployed_at, it.deployed_by]
            });
            let history = table(["ID", "STATUS", "PLUGIN", "VERSION", "STATE", "DEPLOYED", "BY"], rows);
            format!("{history}{}\n{}", more(deployments.next), trial(rollout))
        })
    }
}

fn trial(Rollout { candidate, report, .. }: Rollout) -> String {
    let Some(Candidate { deployment, incumbent, mode, percent, until }) = candidate else { return String::new() };
    let (new, old) = (deployment.version, incumbent.version);
    let part = match mode {
        Mode::Shadow => format!("{new} shadows {old}."),
        Mode::Canary => format!("{new} handles {percent}% of the keys, and {old} the rest."),
        Mode::Watch => format!("{new} is watched until {}, with {old} standing by.", until.unwrap_or_default()),
    };
    let found = (mode == Mode::Shadow || report.compared > 0).then(|| summary(&report));
    let examples = report.examples.into_iter().map(|example| {
        let about = format!("event {}, key {}", example.event_id, example.key);
        let sides = [(&*example.kind.to_string(), about), ("live", example.live), ("candidate", example.candidate)];
        format!("\n{}", facts(sides.map(|(label, text)| (label, Some(text)))))
    });
    lines(&Vec::from_iter([part].into_iter().chain(found))) + &examples.collect::<String>()
}

fn summary(Report { compared, differing, missed, differences: kinds, .. }: &Report) -> String {
    let mut summary = format!("As a shadow, it differed in {differing} of {}", count(compared, "run"));
    if *differing > 0 {
        summary += &format!(": {} in outcome, {} in state, {} in emits", kinds.outcome, kinds.state, kinds.emits);
    }
    if *missed > 0 {
        summary += &format!(". It missed {missed} more, having fallen behind");
    }
    summary + "."
}

fn standing(Deployment { name, version, status, .. }: &Deployment, pipeline: &str) -> String {
    let article = if status == "live" { "" } else { "a " };
    printable(&format!("{name} {version} is {article}{status} in {pipeline}.")).into()
}

fn percent(text: &str) -> Result<u8, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| (1..=100).contains(percent)).ok_or("write a whole number from 1 to 100")
}
