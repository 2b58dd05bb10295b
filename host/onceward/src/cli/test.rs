//! `onceward test`

use std::{
    fs,
    path::{Path, PathBuf},
};

use onceward_engine::{Pointer, Policy};
use serde_json::value::RawValue;

use super::client::Options;
use crate::{
    config::{self, Config, Local, PipelineConfig},
    host,
    output::count,
    problem::{Problem, Result},
    rehearsal::{self, Pattern, Report, Stage, script::Keys},
    text::{self, printable, unreadable},
};

#[derive(clap::Args)]
pub struct Test {
    /// The component
    plugin: PathBuf,
    /// An event, a fixture or an expectation on each line. Each file starts from nothing
    #[arg(required = true)]
    events: Vec<PathBuf>,
    /// By default, the onceward.toml beside the events, one folder above them, or here. With none, all is granted
    #[arg(long, short)]
    config: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    /// The plugin's settings, in place of the pipeline's
    #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.into()))]
    settings: Option<Box<RawValue>>,
    /// Fail unless the result is just what this file has, as `--json` printed it
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
}

/// Which of a config's pipelines to try a plugin in, and how to key a file's events for it.
#[derive(clap::Args)]
pub struct Choice {
    /// The pipeline, if the config has more than one. By default, the one whose plugin file has this one's name
    #[arg(long)]
    pipeline: Option<String>,
    /// A JSON pointer to each event's Kafka key, if the pipeline has no `key`. By default, the payload's first string
    #[arg(long, value_parser = |text: &str| Pointer::try_from(text.to_owned()))]
    key: Option<Pointer>,
}

impl Choice {
    pub fn pipeline<'a>(&self, config: &'a Config, plugin: &Path) -> Result<(&'a String, &'a PipelineConfig)> {
        let mut found = config.pipelines.iter().filter(|(name, pipeline)| match &self.pipeline {
            Some(chosen) => chosen == *name,
            None => config.pipelines.len() == 1 || pipeline.plugin.file_name() == plugin.file_name(),
        });
        found.next().filter(|_| found.next().is_none()).ok_or_else(|| {
            let names = Vec::from_iter(config.pipelines.keys());
            Problem::invalid("unknown-pipeline", "it is not clear which of the config's pipelines is meant")
                .fix(format!("give --pipeline with one of {names:?}"))
        })
    }

    pub fn keys(&self, policy: &Policy) -> Keys {
        self.key.clone().map_or(if policy.key.is_some() { Keys::Unneeded } else { Keys::Unknown }, Keys::At)
    }
}

impl Test {
    pub fn run(self, options: &Options) -> Result<()> {
        let wasm = fs::read(&self.plugin)
            .map_err(|error| unreadable(&self.plugin, &error).fix("build it with `onceward build`"))?;
        let compiled = host::sandbox()?.compile(&wasm)?;
        let mut failed = 0;
        for file in &self.events {
            let mut report = rehearsal::play(&compiled, self.stage(file)?, file)?;
            self.compare(&mut report)?;
            failed += usize::from(!report.mismatches.is_empty());
            match options.print(&report, |report| words(report, file)) {
                // A reader that has gone must not turn a failure into a pass.
                Err(problem) if problem.code == crate::problem::BROKEN_PIPE => {}
                printed => printed?,
            }
        }
        if failed > 0 {
            let files = count(self.events.len(), "file");
            return Err(Problem::invalid("test-failed", format!("{failed} of {files} did not go as expected")));
        }
        Ok(())
    }

    fn stage(&self, events: &Path) -> Result<Stage> {
        let folder = events.parent().unwrap_or(Path::new(""));
        let near = [folder, &folder.join(".."), Path::new("")].map(|folder| folder.join(config::DEFAULT_FILE));
        let (policy, settings, topic) = match self.config.as_ref().or(near.iter().find(|file| file.is_file())) {
            Some(file) => {
                let kafka = [("bootstrap.servers".into(), "broker.invalid".into())].into();
                let config =
                    Config::local(file, Local { kafka, store: "sqlite:".into(), port: 0, reaches_out: false })?;
                let (name, pipeline) =
                    self.choice.pipeline(&config, &self.plugin).map_err(|it| it.at(file.display()))?;
                (pipeline.policy(name), pipeline.settings_json(), pipeline.topics[0].clone())
            }
            None => {
                let (pipeline, configured_at) = ("NAME".into(), "in an onceward.toml".into());
                (
                    Policy { pipeline, configured_at, grants_all: true, ..Policy::default() },
                    "{}".into(),
                    "events".into(),
                )
            }
        };
        let settings = self.settings.as_ref().map_or(settings, ToString::to_string);
        Ok(Stage { keys: self.choice.keys(&policy), policy, settings, topic })
    }

    fn compare(&self, report: &mut Report) -> Result<()> {
        let Some(file) = &self.expect else { return Ok(()) };
        let pattern = serde_json::from_str::<Pattern>(&text::read(file)?)
            .map_err(|error| Problem::invalid("bad-line", format!("this is not a report: {error}")));
        let found = pattern.and_then(|pattern| pattern.exactly(report, &file.display().to_string()));
        report.mismatches.extend(found.map_err(|problem| problem.at(file.display()))?);
        report.expectations += 1;
        Ok(())
    }
}

/// A file that went as it expected takes one line.
fn words(report: &Report, file: &Path) -> String {
    let file = file.display().to_string();
    match (report.expectations, &report.mismatches[..]) {
        (0, _) => report.words(),
        (met, []) => format!("ok     {}: {} met", printable(&file), count(met, "expectation")),
        (_, all) => all.iter().fold(report.words() + "\n", |words, mismatch| words + &format!("FAILED {mismatch}\n")),
    }
}
