//! The results, as Markdown.

use std::process::Command;
use std::{env, fs, thread};

use onceward_tests::{Postgres, Store, repository, run};

use crate::contender::Contender;
use crate::features::Figures;
use crate::measure::{POLL, Run};

const MIB: f64 = (1 << 20) as f64;

pub struct Row {
    pub contender: Contender,
    /// How many records it consumed in each run.
    pub backlog: i64,
    pub runs: Vec<Run>,
}

impl Row {
    fn sorted(&self, figure: impl Fn(&Run) -> Option<f64>) -> Vec<f64> {
        let mut figures: Vec<_> = self.runs.iter().filter_map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    }

    fn rate(&self) -> f64 {
        median(&self.sorted(|run| Some(run.rate))).expect("there is at least one round")
    }

    fn cells(&self, onceward: Option<&Row>) -> Vec<String> {
        let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "–".into());
        let rates = self.sorted(|run| Some(run.rate));
        let ratio = onceward.filter(|row| row.contender != self.contender).map(|row| row.rate() / self.rate());
        let peak_rss = self.runs.iter().map(|run| run.peak_rss).max().unwrap_or(0) as f64;
        let cpu = (0..3).map(|part| median(&self.sorted(|run| run.cpu[part])).map(|micros| format!("{micros:.1}")));
        let cells = [
            self.contender.to_string(),
            grouped(self.backlog as f64),
            grouped(self.rate()),
            format!("{}–{}", grouped(rates[0]), grouped(rates[rates.len() - 1])),
            or_dash(ratio.map(|ratio| format!("{ratio:.2}x"))),
            format!("{:.0}", peak_rss / MIB),
        ];
        cells.into_iter().chain(cpu.map(or_dash)).collect()
    }
}

pub fn table(title: &str, rows: &[Row]) -> String {
    let head = "| Consumer | Events | Events/s | Range | Onceward's pace to this | Peak RSS, MiB \
                | Consumer, CPU µs/event | PostgreSQL, CPU µs/event | Broker, CPU µs/event |\n\
                |---|--:|--:|--:|--:|--:|--:|--:|--:|";
    let onceward = rows.iter().find(|row| row.contender == Contender::Onceward);
    let lines: String = rows.iter().map(|row| format!("| {} |\n", row.cells(onceward).join(" | "))).collect();
    format!("### {title}\n\n{head}\n{lines}")
}

pub fn features(figures: &Figures) -> String {
    let lines: String = figures.iter().map(|(what, figure)| format!("| {what} | {figure} |\n")).collect();
    format!("### Features, on PostgreSQL, one run each\n\n| What | Figure |\n|---|--:|\n{lines}")
}

/// How the figures were taken, and on what.
pub fn method(rounds: u32, postgres: &Postgres, settings: &[(&str, &str)]) -> String {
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
    let settings: String = settings.iter().map(|(name, value)| format!(", {name}={value}")).collect();

    format!(
        "- Method: medians of {rounds} interleaved round(s), and the highest RSS. Each run has a fresh database, is \
         timed from its first commit to its last by a poll every {POLL:?}, and is checked against a model.\n\
         - Machine: {cores} cores of {processor}, {gib:.0} GiB, {system}, data on {file_system}.\n\
         - Versions: Onceward {} ({commit}), {rust}, librdkafka {librdkafka} with {broker}.\n\
         - PostgreSQL {version}: fsync={fsync}{settings}.",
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

fn median(sorted: &[f64]) -> Option<f64> {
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
