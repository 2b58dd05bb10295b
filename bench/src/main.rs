//! Onceward beside consumers written by hand: the same backlog, broker and database, in one run.

mod backlog;
mod chart;
mod contender;
mod cpu;
mod features;
mod idle;
mod measure;
mod native;
mod race;
mod report;
mod steady;
mod verdict;
mod workload;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::Instant;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, Subcommand, ValueEnum, value_parser};
use onceward_tests::{Postgres, PostgresOptions, plugin, repository};

use contender::{Contender, TRADE_STATE};
use features::Feature;
use workload::{Kind, WORKLOADS};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a server with a few GiB to spare would have. Every contender gets the same, and fsync is on.
const POSTGRES: &[(&str, &str)] = &[("shared_buffers", "1GB"), ("max_wal_size", "8GB"), ("synchronous_commit", "on")];

static PERCENT: OnceLock<u32> = OnceLock::new();

/// Runs each workload with Onceward and with consumers written by hand, and then times Onceward's features. It checks
/// each result, and prints Markdown tables.
#[derive(Parser)]
#[command(bin_name = "./x bench")]
struct Options {
    /// Run these workloads only, or with no names all of them
    #[arg(long, value_delimiter = ',', num_args = 0.., value_parser = workload_names())]
    workload: Option<Vec<String>>,
    /// Time these features only, or with no names all of them
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    feature: Option<Vec<Feature>>,
    /// Run these contenders only
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// Runs of each contender, taken in turns
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Shrink the workloads, and the larger features, to this share of their size
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=100))]
    percent: u32,
    /// The size of the features that take one. By default, a million
    #[arg(long)]
    events: Option<usize>,
    /// Put the figures and their chart in docs/performance.md too
    #[arg(long, conflicts_with_all = ["only", "percent"])]
    write: bool,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// Be the native consumer. The benchmark starts itself in this role.
    #[command(hide = true)]
    Native(native::Options),
}

fn workload_names() -> PossibleValuesParser {
    WORKLOADS.iter().map(|workload| PossibleValue::new(workload.name).help(workload.title)).collect::<Vec<_>>().into()
}

/// A size, as `--percent` has it.
fn scaled(size: usize) -> usize {
    (size * *PERCENT.get().expect("the options are read first") as usize).div_ceil(100)
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if let Some(Role::Native(consumer)) = &options.role {
        native::run(consumer);
        return Ok(());
    }
    anyhow::ensure!(cfg!(target_os = "linux"), "the benchmark reads CPU time and memory from Linux's /proc");
    PERCENT.get_or_init(|| options.percent);
    let postgres = Postgres::start_with(PostgresOptions { settings: POSTGRES, ..Default::default() });
    let mut bench = Bench { machine: report::machine(&postgres), options: &options, postgres, failed: Vec::new() };
    if options.workload.is_some() || options.feature.is_none() {
        bench.workloads(options.workload.as_deref().unwrap_or_default())?;
    }
    if options.feature.is_some() || options.workload.is_none() {
        bench.features(options.feature.as_deref().unwrap_or_default())?;
    }
    anyhow::ensure!(bench.failed.is_empty(), "these failed, and have no figures: {}", bench.failed.join(", "));
    Ok(())
}

struct Bench<'a> {
    options: &'a Options,
    postgres: Postgres,
    machine: String,
    failed: Vec<String>,
}

impl Bench<'_> {
    fn workloads(&mut self, named: &[String]) -> anyhow::Result<()> {
        let Options { only, rounds, write, .. } = self.options;
        // Built now, so that no run's clock covers it.
        plugin(TRADE_STATE, &[]);
        let (mut races, mut verdicts) = (Vec::new(), Vec::new());
        for workload in WORKLOADS.iter().filter(|it| named.is_empty() || named.iter().any(|name| name == it.name)) {
            self.attempt(workload.name, |postgres| {
                if workload.kind == Kind::Idle {
                    return verdicts.extend(verdict::of_idling(workload, postgres));
                }
                let entries =
                    workload.entries.iter().filter(|entry| only.is_empty() || only.contains(&entry.contender));
                let rows = race::race(workload, entries.copied(), *rounds, postgres);
                verdicts.extend(verdict::of_race(workload, &rows));
                races.push((workload, rows));
            });
        }
        let mut text = format!("{}\n{}", report::targets(&verdicts), report::races(&races, *rounds));
        if *write {
            fs::write(repository().join("docs/performance.svg"), chart::svg(&verdicts))?;
            text.insert_str(0, "![Each figure beside its target](performance.svg)\n\n");
        }
        self.publish("workloads", text)
    }

    fn features(&mut self, named: &[Feature]) -> anyhow::Result<()> {
        let (mut figures, events) = (Vec::new(), self.options.events.unwrap_or(scaled(1_000_000)));
        for feature in if named.is_empty() { Feature::value_variants() } else { named } {
            self.attempt(feature.to_possible_value().expect("none is hidden").get_name(), |postgres| {
                figures
                    .extend(feature.run(postgres, events).into_iter().inspect(|(what, it)| eprintln!("{what}: {it}")));
            });
        }
        self.publish("features", report::features(&figures) + "\n")
    }

    /// A part that fails its check is reported, and does not cost the others their figures.
    fn attempt(&mut self, name: &str, part: impl FnOnce(&Postgres)) {
        let began = Instant::now();
        if catch_unwind(AssertUnwindSafe(|| part(&self.postgres))).is_err() {
            self.failed.push(name.into());
        }
        eprintln!("{name} took {:.0?}", began.elapsed());
    }

    fn publish(&self, name: &str, mut text: String) -> anyhow::Result<()> {
        text += &self.machine;
        if !self.failed.is_empty() {
            text += &format!("- Failed, and so left out: {}.\n", self.failed.join(", "));
        }
        println!("{text}");
        if self.options.write { report::write(name, &text) } else { Ok(()) }
    }
}
