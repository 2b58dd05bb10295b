//! `onceward doctor`: checks a config against the servers that it names. It needs no host, and changes nothing.

mod kafka;
mod settings;
mod store;

use std::{collections::BTreeMap, path::PathBuf, thread, time::Duration};

use onceward_engine::Span;
use onceward_formats::Registry;
use serde::Serialize;

use crate::{
    config::{self, Config, PipelineConfig},
    output::count,
    problem::{Problem, Result},
    text::printable,
};

#[derive(clap::Args)]
pub struct Doctor {
    #[arg(long, short, default_value = config::DEFAULT_FILE)]
    config: PathBuf,
    /// How many hosts are to run this config. By default, those that are running
    #[arg(long)]
    hosts: Option<usize>,
    /// How long to wait for each answer
    #[arg(long, default_value = "5s")]
    timeout: Span,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Level {
    Ok,
    /// It works, but is a risk or a waste.
    Warning,
    /// Events will not move, or may be lost.
    Fault,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    code: &'static str,
    at: String,
    detail: String,
    fix: Option<String>,
}

#[derive(Serialize)]
pub struct Report {
    findings: Vec<Finding>,
}

/// The findings about one thing.
struct Notes {
    at: String,
    findings: Vec<Finding>,
}

impl Notes {
    fn on(at: impl Into<String>) -> Self {
        Self { at: at.into(), findings: Vec::new() }
    }

    fn ok(&mut self, code: &'static str, detail: impl Into<String>) {
        self.add(Level::Ok, code, detail.into(), None);
    }

    fn warning(&mut self, code: &'static str, detail: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Warning, code, detail.into(), Some(fix.into()));
    }

    fn fault(&mut self, code: &'static str, detail: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Fault, code, detail.into(), Some(fix.into()));
    }

    fn add(&mut self, level: Level, code: &'static str, detail: String, fix: Option<String>) {
        self.findings.push(Finding { level, code, at: self.at.clone(), detail, fix });
    }
}

impl Doctor {
    pub fn run(self, print: impl FnOnce(&Report) -> Result<()>) -> Result<()> {
        let report = self.examine(&Config::load(&self.config)?);
        let printed = print(&report);
        let tolerated = if self.strict { Level::Ok } else { Level::Warning };
        match report.findings.iter().filter(|finding| finding.level > tolerated).count() {
            0 => printed,
            found => Err(Problem::unavailable("unhealthy", format!("{} to fix", count(found, "finding")))),
        }
    }

    fn examine(&self, config: &Config) -> Report {
        let timeout = Duration::from(self.timeout);
        let (mut findings, mut stores) = (Vec::new(), BTreeMap::new());
        for url in [&*config.store.url].into_iter().chain(config.pipelines.keys().map(|name| config.store_url(name))) {
            stores.entry(url).or_insert_with_key(|url| store::server(url, timeout, &mut findings));
        }

        let examine = &|(name, pipeline): (&String, &PipelineConfig)| {
            let mut cluster = Notes::on(format!("[kafka.{}]", pipeline.cluster));
            let mut notes = Notes::on(format!("pipeline {name} ({})", pipeline.at));
            let stored =
                stores[config.store_url(name)].as_ref().and_then(|store| store::pipeline(store, name, &mut notes));
            let patient = kafka::Patient { config, name, pipeline, hosts: self.hosts, stored, timeout };
            patient.examine(&mut cluster, &mut notes);
            settings::pipeline(pipeline, &mut notes);
            match pipeline.schemas.registry().map(Registry::probe) {
                Some(Ok(())) => notes.ok("registry", "its schema registry answers"),
                Some(Err(why)) => notes.fault("registry-unreachable", why, "check format.registry, and that server"),
                None => {}
            }
            (cluster.findings, notes.findings)
        };
        // Side by side, so that a cluster that does not answer is waited for once.
        let (of_clusters, of_pipelines): (Vec<_>, Vec<_>) = thread::scope(|scope| {
            let threads: Vec<_> = config.pipelines.iter().map(|entry| scope.spawn(move || examine(entry))).collect();
            threads.into_iter().map(|thread| thread.join().expect("a check does not panic")).unzip()
        });
        for finding in of_clusters.into_iter().flatten() {
            if !findings.iter().any(|known| (&known.at, known.code) == (&finding.at, finding.code)) {
                findings.push(finding);
            }
        }
        findings.extend(settings::emptiness(config));
        findings.extend(settings::clusters(config));
        findings.extend(of_pipelines.into_iter().flatten());
        Report { findings }
    }
}

impl Report {
    pub fn words(&self) -> String {
        let mut words = String::new();
        for Finding { level, code, at, detail, fix } in &self.findings {
            let (level, at, detail) = (<&str>::from(level), printable(at), printable(detail));
            words += &match fix {
                None => format!("{level}: {at}: {detail}\n"),
                Some(fix) => format!("{level}[{code}]: {detail}\n  at: {at}\n  fix: {}\n", printable(fix)),
            };
        }
        let total = |level| self.findings.iter().filter(|finding| finding.level == level).count();
        format!("{words}\n{}, {}", count(total(Level::Fault), "fault"), count(total(Level::Warning), "warning"))
    }
}
