//! The figures that have a target, each beside it.

use std::time::Duration;

use onceward_tests::Postgres;

use crate::contender::Contender;
use crate::measure::Run;
use crate::race::Row;
use crate::report::{MIB, median};
use crate::workload::{Kind, Workload};
use crate::{idle, scaled};

use Bound::{AtLeast, AtMost};

pub struct Verdict {
    pub what: String,
    /// `None` if the run was too short to give it.
    pub figure: Option<f64>,
    pub bound: Bound,
    pub unit: &'static str,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Verdict {
    /// How many times better than its target the figure is. From 1 up, the target is met.
    pub fn margin(&self) -> f64 {
        self.figure.map_or(0.0, |figure| match self.bound {
            AtLeast(least) => figure / least,
            AtMost(most) => most / figure,
        })
    }

    pub fn is_met(&self) -> bool {
        self.margin() >= 1.0
    }

    /// The figure, the target, and "met" or "missed".
    pub fn words(&self) -> [String; 3] {
        let unit = self.unit;
        let figure = self.figure.map_or("no figure".into(), |figure| {
            let decimals = if figure >= 100.0 || unit.is_empty() { 0 } else { 1 + usize::from(figure < 10.0) };
            format!("{figure:.decimals$}{unit}")
        });
        let target = match self.bound {
            AtLeast(least) => format!("≥ {least}{unit}"),
            AtMost(most) => format!("≤ {most}{unit}"),
        };
        [figure, target, if self.is_met() { "met" } else { "missed" }.into()]
    }
}

/// Those that involve Onceward on PostgreSQL, so none if it did not run.
pub fn of_race(workload: &Workload, rows: &[Row]) -> Vec<Verdict> {
    let Some(ours) = rows.iter().find(|row| row.entry.contender == Contender::Onceward) else { return Vec::new() };
    let mut verdicts = Vec::new();
    let mut add = |what: &str, figure, bound, unit| {
        verdicts.push(Verdict { what: format!("{}: {what}", workload.title), figure, bound, unit });
    };
    let ratio = |first: Option<f64>, second: Option<f64>| Some(first? / second?);
    let p99 = |row: &Row| median(&row.runs, |run| Some(run.p99?.as_secs_f64() * 1e3));
    let rate = |row: &Row| median(&row.runs, Run::rate);
    let start = median(&ours.runs, |run| Some(run.start.as_secs_f64()));

    for (row, target) in rows.iter().filter_map(|row| Some((row, row.entry.target?))) {
        match (workload.kind, row.entry.contender) {
            (Kind::Steady(_), rival) => {
                add(&format!("p99 to {rival}"), ratio(p99(ours), p99(row)), AtMost(target), "x")
            }
            (_, Contender::OncewardSqlite) => {
                add("pace on SQLite to PostgreSQL", ratio(rate(row), rate(ours)), AtLeast(target), "x");
            }
            (_, rival) => add(&format!("pace to {rival}"), ratio(rate(ours), rate(row)), AtLeast(target), "x"),
        }
    }
    match (workload.kind, &ours.history) {
        (Kind::Orders, _) => add("start to first commit", start, AtMost(1.0), " s"),
        (Kind::Steady(_), _) => add("p99", p99(ours), AtMost(20.0), " ms"),
        (Kind::Long, Some(run)) => {
            let [half, whole] = [0.5, 1.0].map(|share| Some(run.at_share(share).peak_rss as f64 / MIB));
            let kept = ratio(run.rate_within(0.9, 1.0), run.rate_within(0.0, 0.1));
            add("pace of the last tenth to the first", kept, AtLeast(0.7), "x");
            add("peak memory", whole, AtMost(512.0), " MiB");
            add("peak memory to that at halfway", ratio(whole, half), AtMost(1.1), "x");
            add("restart to first commit", start, AtMost(2.0), " s");
        }
        _ => {}
    }
    verdicts
}

pub fn of_idling(workload: &Workload, postgres: &Postgres) -> Vec<Verdict> {
    let cost = |pipelines, millis| {
        idle::cost(pipelines, workload.partitions, Duration::from_millis(scaled(millis) as u64), postgres)
    };
    let (one, many) = (cost(1, 1000), cost(50, 8000));
    let verdict =
        |what: &str, figure, most, unit| Verdict { what: what.into(), figure: Some(figure), bound: AtMost(most), unit };
    vec![
        verdict("One idle pipeline: memory", one.rss as f64 / MIB, 80.0, " MiB"),
        verdict("50 idle pipelines: share of a core", many.percent_of_a_core, 5.0, "%"),
        verdict("50 idle pipelines: memory", many.rss as f64 / MIB, 400.0, " MiB"),
        verdict("50 idle pipelines: database connections", many.connections as f64, 60.0, ""),
    ]
}
