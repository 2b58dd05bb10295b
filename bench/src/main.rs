//! Onceward beside consumers written by hand: the same backlog, broker and database, in one run.

mod contender;
mod cpu;
mod features;
mod measure;
mod native;
mod report;
mod workload;

use std::collections::btree_map::{BTreeMap, Entry};

use clap::{Parser, Subcommand, ValueEnum, value_parser};
use onceward_tests::{Broker, Postgres, PostgresOptions};

use contender::Contender;
use features::Feature;
use report::Row;
use workload::{Backlog, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a server with a few GiB to spare would have. Every contender gets the same, and fsync is on.
const POSTGRES: &[(&str, &str)] = &[("shared_buffers", "1GB"), ("max_wal_size", "8GB"), ("synchronous_commit", "on")];

/// Drains a backlog with Onceward and with consumers written by hand, and then times Onceward's features. It checks each
/// result, and prints Markdown tables.
#[derive(Parser)]
#[command(bin_name = "./x bench")]
struct Options {
    /// Run these workloads only
    #[arg(long, value_delimiter = ',')]
    workload: Vec<Workload>,
    /// Time these features only
    #[arg(long, value_delimiter = ',')]
    feature: Vec<Feature>,
    /// Run these contenders only
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// Also run Onceward on SQLite
    #[arg(long)]
    sqlite: bool,
    /// Runs of each contender, taken in turns
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Distinct events in the backlog
    #[arg(long, default_value_t = 900_000)]
    events: usize,
    /// Distinct events in the shorter backlog of the consumer that commits each event
    #[arg(long, default_value_t = 30_000)]
    per_event_events: usize,
    /// Partitions of the topic; the embedded broker keeps 5 MiB in each
    #[arg(long, default_value_t = 24, value_parser = value_parser!(i32).range(1..))]
    partitions: i32,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// Be the native consumer. The benchmark starts itself in this role.
    #[command(hide = true)]
    Native(native::Options),
}

impl Options {
    /// Those that were named, or all if nothing was.
    fn chosen<'a, T: ValueEnum>(&self, named: &'a [T]) -> &'a [T] {
        if self.workload.is_empty() && self.feature.is_empty() { T::value_variants() } else { named }
    }

    fn contenders(&self) -> impl Iterator<Item = Contender> {
        Contender::value_variants().iter().copied().filter(|contender| match contender {
            _ if self.only.contains(contender) => true,
            Contender::OncewardSqlite => self.sqlite,
            _ => self.only.is_empty(),
        })
    }

    fn events_for(&self, contender: Contender) -> usize {
        if contender == Contender::PerEvent { self.per_event_events.min(self.events) } else { self.events }
    }
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if let Some(Role::Native(consumer)) = &options.role {
        native::run(consumer);
        return Ok(());
    }
    anyhow::ensure!(cfg!(target_os = "linux"), "the benchmark reads CPU time and memory from Linux's /proc");
    let postgres = Postgres::start_with(PostgresOptions { settings: POSTGRES, ..Default::default() });
    for &workload in options.chosen(&options.workload) {
        let rows = race(&options, workload, &postgres)?;
        println!("{}", report::table(&workload.describe(options.partitions), &rows));
    }
    let figures = options.chosen(&options.feature).iter().flat_map(|feature| feature.run(&postgres));
    let figures: Vec<_> = figures.inspect(|(what, figure)| eprintln!("{what}: {figure}")).collect();
    if !figures.is_empty() {
        println!("{}", report::features(&figures));
    }
    println!("{}", report::method(options.rounds, &postgres, POSTGRES));
    Ok(())
}

fn race(options: &Options, workload: Workload, postgres: &Postgres) -> anyhow::Result<Vec<Row>> {
    let broker = Broker::start();
    let mut backlogs = BTreeMap::new();
    let mut rows = Vec::new();
    for contender in options.contenders() {
        let events = options.events_for(contender);
        if let Entry::Vacant(entry) = backlogs.entry(events) {
            eprintln!("Producing {events} events");
            entry.insert(Backlog::produce(&broker, workload.mix(events), options.partitions)?);
        }
        rows.push(Row { contender, backlog: backlogs[&events].records, runs: Vec::new() });
    }
    // Taking turns spreads the machine's slow spells over all of them.
    for round in 1..=options.rounds {
        for Row { contender, runs, .. } in &mut rows {
            let run = measure::run(*contender, &backlogs[&options.events_for(*contender)], postgres)?;
            eprintln!("Round {round}: {contender}: {:.0} events/s, final state checked", run.rate);
            runs.push(run);
        }
    }
    Ok(rows)
}
