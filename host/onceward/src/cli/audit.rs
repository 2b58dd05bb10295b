//! `onceward audit`

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::PathBuf,
};

use onceward_store::AuditRow;
use serde_json::Value;

use super::client::Client;
use crate::{
    api::{Page, audit::AuditQuery},
    problem::{Problem, Result},
    text::{printable, printable_json, unwritable},
};

#[derive(clap::Args)]
pub struct Audit {
    pipeline: String,
    /// What was handled since a time (2027-01-02T09:00:00Z), a day in UTC (2027-01-02), or so long ago (2h)
    #[arg(long, value_parser = crate::text::api_time)]
    since: Option<String>,
    /// What was handled before then
    #[arg(long, value_parser = crate::text::api_time)]
    until: Option<String>,
    /// The events of this key
    #[arg(long)]
    key: Option<String>,
    /// The event with this id
    #[arg(long, alias = "event-id")]
    event: Option<String>,
    /// By default csv if the name of --out ends so, and else jsonl
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write this file, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// JSON Lines, with every value as it is
    Jsonl,
    /// For a spreadsheet: text that it would run or alter starts with an apostrophe
    Csv,
}

impl Audit {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { pipeline, since, until, key, event, format, out } = self;
        let [from, to] = [&since, &until].map(|time| time.as_ref()?.parse::<jiff::Timestamp>().ok());
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err(Problem::invalid("bad-time", "--since is not before --until, so the span is empty")
                .fix("--until leaves out the time that it names; for one whole day, give the next"));
        }
        let is_csv = out.as_ref().and_then(|file| file.extension()).is_some_and(|it| it.eq_ignore_ascii_case("csv"));

        let (mut query, mut sorter) =
            (AuditQuery { since, until, key, event_id: event, after: None }, Sorter::new(RUN));
        loop {
            let page: Page<AuditRow, String> =
                client.send(client.get(&["pipelines", &pipeline, "audit"]).query(&query))?;
            for row in page.items {
                // A row starts with its time, so to sort the lines is to put the rows in order.
                sorter.push(serde_json::to_string(&row).map_err(io::Error::from)?)?;
            }
            let Some(next) = page.next else { break };
            query.after = Some(next);
        }

        if sorter.lines.is_empty() && sorter.runs.is_empty() {
            eprintln!("The audit of {} has no rows that match.", printable(&pipeline));
        }

        let mut output: BufWriter<Box<dyn Write>> = BufWriter::new(match &out {
            Some(file) => Box::new(File::create(file).map_err(|error| unwritable(file, &error))?),
            None => Box::new(io::stdout().lock()),
        });
        match format.unwrap_or(if is_csv { Format::Csv } else { Format::Jsonl }) {
            Format::Jsonl => sorter.finish(|line| writeln!(output, "{}", printable_json(line)))?,
            Format::Csv => {
                // Without the mark, Excel opens a file in the machine's old code page.
                output.write_all(if out.is_some() { "\u{feff}".as_bytes() } else { b"" })?;
                write_csv(sorter, &mut output)?
            }
        }
        Ok(output.flush()?)
    }
}

#[rustfmt::skip]
const COLUMNS: [&str; 14] = [
    "processed_at", "pipeline", "consumer_group", "event_id", "key", "topic", "kafka_partition", "kafka_offset",
    "status", "attempt", "plugin_version", "duration_us", "code", "reason",
];

fn write_csv(rows: Sorter, output: &mut impl Write) -> io::Result<()> {
    // The `csv` crate's own conversion hides the kind of an error, and a closed pipe must still be known for one.
    let plain = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(output);
    csv.write_record(COLUMNS).map_err(plain)?;
    rows.finish(|line| {
        let row: Value = serde_json::from_str(line)?;
        csv.write_record(COLUMNS.map(|column| cell(&row[column]))).map_err(plain)
    })?;
    csv.flush()
}

/// A spreadsheet runs what looks like a formula, drops a number's leading zeros, and rounds it to 15 digits. One that
/// splits rows at semicolons finds a cell after each of those too.
fn cell(value: &Value) -> String {
    let Value::String(text) = value else { return if value.is_null() { String::new() } else { value.to_string() } };
    let guard = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '\'']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    let is_altered = text.parse::<f64>().is_ok_and(|number| text.len() > 15 || number.to_string() != *text);
    match printable(text).split(';').map(guard).collect::<Vec<_>>().join(";") {
        text if is_altered && !text.starts_with('\'') => format!("'{text}"),
        text => text,
    }
}

/// The bytes of lines that are sorted in memory at once.
const RUN: usize = 32 << 20;

/// Sorts any number of lines, by way of temporary files that have no name.
struct Sorter {
    most_bytes: usize,
    bytes: usize,
    lines: Vec<String>,
    runs: Vec<File>,
}

impl Sorter {
    fn new(most_bytes: usize) -> Self {
        Self { most_bytes, bytes: 0, lines: Vec::new(), runs: Vec::new() }
    }

    fn push(&mut self, line: String) -> io::Result<()> {
        self.bytes += line.len();
        self.lines.push(line);
        if self.bytes >= self.most_bytes {
            self.lines.sort_unstable();
            let mut run = BufWriter::new(tempfile::tempfile()?);
            self.lines.drain(..).try_for_each(|line| writeln!(run, "{line}"))?;
            run.rewind()?;
            self.runs.push(run.into_inner()?);
            self.bytes = 0;
        }
        Ok(())
    }

    fn finish(mut self, mut each: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        self.lines.sort_unstable();
        let mut runs: Vec<Box<dyn Iterator<Item = io::Result<String>>>> =
            vec![Box::new(self.lines.into_iter().map(Ok))];
        runs.extend(self.runs.into_iter().map(|run| Box::new(BufReader::new(run).lines()) as _));
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next().transpose()?.map(|line| Reverse((line, index))));
        }
        while let Some(Reverse((line, index))) = heads.pop() {
            each(&line)?;
            heads.extend(runs[index].next().transpose()?.map(|line| Reverse((line, index))));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_do_not_fit_in_memory_come_out_in_order() {
        let (mut random, mut sorter, mut sorted) = (fastrand::Rng::with_seed(1), Sorter::new(500), Vec::new());
        let mut lines: Vec<_> = (0..2000).map(|_| random.u16(..1500).to_string()).collect();
        lines.iter().for_each(|line| sorter.push(line.clone()).unwrap());
        assert!(sorter.runs.len() > 10 && !sorter.lines.is_empty());
        let keep = |line: &str| {
            sorted.push(line.to_owned());
            Ok(())
        };
        sorter.finish(keep).unwrap();
        lines.sort();
        assert_eq!(sorted, lines);
    }
}
