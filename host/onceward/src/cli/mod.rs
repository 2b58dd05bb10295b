//! The command line.

mod apply;
mod approvals;
mod archive;
mod archive_replay;
mod audit;
mod build;
mod client;
mod consent;
mod deploy;
mod dlq;
mod erase;
mod fixture;
mod inspect;
mod lists;
mod moving;
mod new;
mod operate;
mod outbox;
mod plan;
mod produce;
mod rebuild;
mod repair;
mod status;
mod test;
mod tokens;
mod topics;

use std::{io::Write, path::PathBuf};

use clap::{CommandFactory, Parser, Subcommand};
pub use test::Choice;

use crate::{
    config::{self, Config},
    demo::Demo,
    dev::Dev,
    doctor::Doctor,
    logs,
    problem::Result,
    serve,
};

/// Runs Kafka consumers whose business rules are WebAssembly plugins. Each event takes effect once, in its key's
/// order, or waits where an operator can see it.
#[derive(Parser)]
#[command(name = "onceward", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Run {
        #[arg(long, short, default_value = config::DEFAULT_FILE)]
        config: PathBuf,
        #[arg(long, env = "ONCEWARD_LOG_FORMAT", default_value = "text", ignore_case = true)]
        log_format: logs::Format,
    },
    /// Check a config against its brokers and its store, and say how to fix what is wrong
    Doctor(Doctor),
    /// Work out the partitions and hosts for a rate of events
    Plan(plan::Planner),
    /// See it all work: an embedded broker, the shipped plugins, generated traffic, and a check of the result
    Demo(Demo),
    /// Make a plugin project that builds, tests and runs as it is
    New(new::New),
    /// Build a plugin's source into a checked component
    Build(build::Build),
    /// Run events through a plugin and the real engine, with no broker, and check the result
    Test(test::Test),
    /// Run a plugin on an embedded broker and a throwaway store, and rebuild and swap it on each save
    Dev(Dev),
    /// Send the events in a file to a topic
    Produce(produce::Produce),
    /// Show how pipelines stand, and why one is not moving
    Status(status::Status),
    /// Tell an event's whole story
    Trace(inspect::Trace),
    /// Show a key's state, timers and waiting events
    State(inspect::State),
    /// Set a key's state, if the key is unchanged
    Repair(repair::Repair),
    /// Erase all that a pipeline holds of a key, and show where copies remain
    Erase(erase::Erase),
    /// Show how an erasure stands
    Erasure(erase::Erasure),
    /// Delete the data of a dry run that has been taken out of the config
    Drop(erase::DropDryRun),
    /// Write out the audit of a span of time, a key or an event, as JSON Lines or CSV
    Audit(audit::Audit),
    /// List the keys that a plugin version handled
    Touched(rebuild::Touched),
    /// Compare two pipelines' states
    Diff(rebuild::Diff),
    /// Give keys the state and timers that a dry run has rebuilt
    Adopt(rebuild::Adopt),
    /// Take handled ids, business keys, states and timers into a paused pipeline
    Import(moving::Import),
    /// Write a pipeline's handled ids, business keys, states and timers as JSON Lines
    Export(moving::Export),
    /// Show who changed what
    Operations(inspect::Operations),
    /// Swap a pipeline's plugin on all hosts, or try one as a shadow or a canary
    Deploy(deploy::Deploy),
    /// Make a shadow or a canary the live version
    Promote(deploy::Promote),
    /// Drop a shadow or a canary, or go back to the previous version
    Rollback(deploy::Rollback),
    /// Show a pipeline's versions, and how a shadow differs
    Deployments(deploy::Deployments),
    /// Have a running host follow its config file: add, change and remove pipelines
    Apply(apply::Apply),
    /// Stop handling a pipeline's events, on all hosts
    Pause(operate::Target),
    /// Let a paused pipeline go on
    Resume(operate::Target),
    /// Move partitions to an offset, a time, the start or the end
    Seek(operate::Seek),
    /// Set event types aside unhandled, to get through a backlog
    Shed(operate::Shed),
    /// Look into dead letters, and replay, correct, resolve or discard them
    #[command(subcommand)]
    Dlq(dlq::Dlq),
    /// List, retry and discard the messages that Kafka refused
    #[command(subcommand)]
    Outbox(outbox::Outbox),
    /// List the config's topics, compare them with Kafka, create them, and print their ACLs
    Topics(topics::Topics),
    /// Show how the archive stands, replay a span of it, or let it go on after a gap
    #[command(subcommand)]
    Archive(archive::Archive),
    /// Show and change lists
    Lists(lists::Lists),
    /// List, make and revoke named tokens
    Tokens(tokens::Tokens),
    /// Show your token's name and roles
    Whoami,
    /// List, approve and refuse the changes that wait for a second person
    Approvals(approvals::Approvals),
    /// Print the host's OpenAPI document
    Openapi,
    /// Print a script that completes commands in your shell
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn run(self) -> Result<()> {
        let client = || self.client.connect();
        match self.command {
            Command::Run { config, log_format } => {
                logs::start(log_format, logs::SERVICE_FILTER);
                serve::run(&Config::load(&config)?)
            }
            Command::Doctor(doctor) => doctor.run(|report| self.client.print(report, |report| report.words())),
            Command::Plan(planner) => self.client.print(planner.plan(), |plan| plan.words()),
            Command::Demo(demo) => demo.run(),
            Command::New(new) => new.run(),
            Command::Build(build) => build.run(),
            Command::Test(test) => test.run(&self.client),
            Command::Dev(dev) => dev.run(client()?.port()),
            Command::Produce(produce) => produce.run(),
            Command::Status(status) => status.run(&client()?),
            Command::Trace(trace) => trace.run(&client()?),
            Command::State(state) => state.run(&client()?),
            Command::Repair(repair) => repair.run(&client()?),
            Command::Erase(erase) => erase.run(&client()?),
            Command::Erasure(erasure) => erasure.run(&client()?),
            Command::Drop(dry_run) => dry_run.run(&client()?),
            Command::Audit(audit) => audit.run(&client()?),
            Command::Touched(touched) => touched.run(&client()?),
            Command::Diff(diff) => diff.run(&client()?),
            Command::Adopt(adopt) => adopt.run(&client()?),
            Command::Import(import) => import.run(&client()?),
            Command::Export(export) => export.run(&client()?),
            Command::Operations(operations) => operations.run(&client()?),
            Command::Deploy(deploy) => deploy.run(&client()?),
            Command::Promote(promote) => promote.run(&client()?),
            Command::Rollback(rollback) => rollback.run(&client()?),
            Command::Deployments(deployments) => deployments.run(&client()?),
            Command::Apply(apply) => apply.run(&client()?),
            Command::Pause(target) => target.switch("pause", "is paused", &client()?),
            Command::Resume(target) => target.switch("resume", "goes on", &client()?),
            Command::Seek(seek) => seek.run(&client()?),
            Command::Shed(shed) => shed.run(&client()?),
            Command::Dlq(dlq) => dlq.run(&client()?),
            Command::Outbox(outbox) => outbox.run(&client()?),
            Command::Topics(topics) => topics.run(&self.client),
            Command::Archive(archive) => archive.run(&self.client),
            Command::Lists(lists) => lists.run(&client()?),
            Command::Tokens(tokens) => tokens.run(&client()?),
            Command::Whoami => tokens::whoami(&client()?),
            Command::Approvals(approvals) => approvals.run(&client()?),
            Command::Openapi => {
                let client = client()?;
                client.show(client.get(&["openapi.json"]), |document: serde_json::Value| format!("{document:#}"))
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "onceward", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}
