//! The results, as Markdown.

use std::process::Command;
use std::{env, fs, thread};

use anyhow::Context;
use onceward_tests::{Postgres, Store, repository, run};

use crate::features::Figures;
use crate::measure::{POLL, Run};
use crate::race::{HURRIED, Row};
use crate::verdict::Verdict;
use crate::workload::{Kind, Workload};
use crate::{POSTGRES, steady};

pub const MIB: f64 = (1 << 20) as f64;

pub fn targets(verdicts: &[Verdict]) -> String {
    let lines = verdicts.iter().map(|verdict| format!("| {} | {} |\n", verdict.what, verdict.words().join(" | ")));
    format!("| What | Figure | Target | |\n|---|--:|--:|---|\n{}", String::from_iter(lines))
}

pub fn races(races: &[(&Workload, Vec<Row>)], rounds: u32) -> String {
    let head = "| Workload | Consumer | Events | Events/s | Range | p99, ms | Peak memory, MiB \
                | Its CPU, µs an event | PostgreSQL's | The broker's |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|";
    let lines = races.iter().flat_map(|(workload, rows)| rows.iter().map(|row| line(workload, row)));
    let hurried = HURRIED.map(|(name, value)| format!("`{name}={value}`")).join(" and ");
    format!(
        "{head}\n{}\n- Each figure is the median of {rounds} interleaved round(s), and memory the highest. A backlog is \
         timed from its first commit to its last, by a poll every {POLL:?}. Latency is polled every {:?}.\n\
         - The long workload runs once, with {hurried}.\n",
        String::from_iter(lines),
        steady::POLL,
    )
}

fn line(workload: &Workload, row: &Row) -> String {
    let runs = if workload.kind == Kind::Long { row.history.as_slice() } else { &row.runs };
    let rates = || runs.iter().filter_map(Run::rate);
    let range = rates().reduce(f64::min).zip(rates().reduce(f64::max));
    let tenths = |figure: f64| format!("{figure:.1}");
    let cells = [
        Some(grouped(runs[0].records as f64)),
        median(runs, Run::rate).map(grouped),
        range.map(|(least, most)| format!("{}–{}", grouped(least), grouped(most))),
        median(runs, |run| Some(run.p99?.as_secs_f64() * 1e3)).map(tenths),
        runs.iter().map(|run| run.at_share(1.0).peak_rss).max().map(|bytes| grouped(bytes as f64 / MIB)),
    ];
    let cpu = (0..3).map(|of| median(runs, |run| run.cpu[of]).map(tenths));
    let cells = Vec::from_iter(cells.into_iter().chain(cpu).map(Option::unwrap_or_default));
    format!("| {} | {} | {} |\n", workload.title, row.entry.contender, cells.join(" | "))
}

pub fn features(figures: &Figures) -> String {
    let lines: String = figures.iter().map(|(what, figure)| format!("| {what} | {figure} |\n")).collect();
    format!("| What | Figure |\n|---|--:|\n{lines}")
}

/// Replaces what stands between `<!-- NAME -->` and `<!-- end -->` in the page of figures.
pub fn write(name: &str, text: &str) -> anyhow::Result<()> {
    let (path, opening) = (repository().join("docs/performance.md"), format!("<!-- {name} -->"));
    let page = fs::read_to_string(&path)?;
    let parts = page.split_once(&opening).and_then(|(head, rest)| Some((head, &rest[rest.find("<!-- end -->")?..])));
    let (head, tail) = parts.with_context(|| format!("{} has no {opening} … <!-- end -->", path.display()))?;
    Ok(fs::write(&path, format!("{head}{opening}\n\n{text}\n{tail}"))?)
}

/// What the figures were taken on.
pub fn machine(postgres: &Postgres) -> String {
    let cores = thread::available_parallelism().map_or(0, usize::from);
    let processor = proc_field("cpuinfo", "model name").unwrap_or_else(|| env::consts::ARCH.into());
    let memory = proc_field("meminfo", "MemTotal").and_then(|kib| kib.strip_suffix(" kB")?.parse::<f64>().ok());
    let gib = memory.unwrap_or(0.0) / MIB;
    let system = last_line(Command::new("uname").arg("-sr"));
    let file_system = last_line(Command::new("df").arg("--output=fstype").arg(env::temp_dir()));

    let commit = last_line(Command::new("git").args(["describe", "--always", "--dirty"]).current_dir(repository()));
    let rust = last_line(Command::new("rustc").arg("--version"));
    let (_, librdkafka) = rdkafka::util::get_rdkafka_version();
    let broker = env::var("ONCEWARD_TEST_KAFKA").map_or("the embedded broker", |_| "an external broker");
    let server = Store::on(postgres).query("SELECT current_setting('server_version') v, current_setting('fsync') f");
    let [version, fsync] = ["v", "f"].map(|column| server[0][column].as_str().unwrap_or_default());
    let settings: String = POSTGRES.iter().map(|(name, value)| format!(", {name}={value}")).collect();

    format!(
        "- Machine: {cores} cores of {processor}, {gib:.0} GiB, {system}, data on {file_system}.\n\
         - Versions: Onceward {} ({commit}), {rust}, librdkafka {librdkafka} with {broker}.\n\
         - PostgreSQL {version}: fsync={fsync}{settings}.\n",
        env!("CARGO_PKG_VERSION"),
    )
}

fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{file}")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().into()))
}

fn last_line(command: &mut Command) -> String {
    run(command).stdout.lines().last().unwrap_or("unknown").trim().into()
}

pub fn median<T>(items: &[T], figure: impl Fn(&T) -> Option<f64>) -> Option<f64> {
    let mut sorted = Vec::from_iter(items.iter().filter_map(figure));
    sorted.sort_by(f64::total_cmp);
    let upper = sorted.get(sorted.len() / 2)?;
    Some((sorted[(sorted.len() - 1) / 2] + upper) / 2.0)
}

/// A whole number, with commas between its thousands.
pub fn grouped(number: f64) -> String {
    match number.round() as u64 {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", grouped((large / 1000) as f64), large % 1000),
    }
}
