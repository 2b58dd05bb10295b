//! The values of one scrape, gathered in any order and written out by family.

use std::{collections::BTreeMap, fmt, ops::RangeInclusive};

use onceward_runtime::Histogram;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};

type Word = &'static str;
type Labels = Vec<(Word, String)>;

#[derive(Debug, Default)]
pub struct Page(BTreeMap<Word, Family>);

#[derive(Debug)]
struct Family {
    help: Word,
    kind: MetricType,
    values: BTreeMap<Labels, Value>,
}

#[derive(Debug)]
enum Value {
    Counter(u64),
    Gauge(f64),
    /// The sum, and how many fell between each bound and the one before it.
    Histogram(f64, Vec<(f64, u64)>),
}

/// The part of a page whose series share some labels.
pub struct Series<'a> {
    page: &'a mut Page,
    labels: Labels,
}

/// One family, within a [`Series`].
pub struct Metric<'a, T> {
    family: &'a mut Family,
    labels: Labels,
    value: fn(T) -> Value,
}

impl Page {
    pub fn series<const N: usize>(&mut self, labels: [(Word, &str); N]) -> Series<'_> {
        Series { page: self, labels: labels.map(|(name, value)| (name, value.into())).into() }
    }

    pub fn encode(self) -> String {
        let (mut registry, mut page) = (Registry::with_prefix("onceward"), String::new());
        registry.register_collector(Box::new(self));
        text::encode(&mut page, &registry).expect("a string takes any text");
        page
    }
}

impl Series<'_> {
    pub fn with(&mut self, label: Word, value: impl ToString) -> Series<'_> {
        Series { page: self.page, labels: and(&self.labels, label, value) }
    }

    pub fn counter(&mut self, name: Word, help: Word) -> Metric<'_, u64> {
        self.metric(name, help, MetricType::Counter, Value::Counter)
    }

    pub fn gauge(&mut self, name: Word, help: Word) -> Metric<'_, f64> {
        self.metric(name, help, MetricType::Gauge, Value::Gauge)
    }

    /// `per_unit` of what was counted make one of the metric's unit. The bounds are 2 to these powers.
    pub fn histogram(
        &mut self,
        name: Word,
        help: Word,
        counts: &Histogram,
        per_unit: f64,
        powers: RangeInclusive<usize>,
    ) {
        let bounds = powers.map(|power| (f64::from(1 << power) / per_unit, counts.count_within(power)));
        let mut below = 0;
        let buckets = bounds.chain([(f64::INFINITY, counts.count())]);
        let buckets = buckets.map(|(bound, within)| (bound, within - std::mem::replace(&mut below, within)));
        let value = Value::Histogram(counts.sum as f64 / per_unit, buckets.collect());
        self.metric(name, help, MetricType::Histogram, |value| value).set(value);
    }

    fn metric<T>(&mut self, name: Word, help: Word, kind: MetricType, value: fn(T) -> Value) -> Metric<'_, T> {
        let family = self.page.0.entry(name).or_insert(Family { help, kind, values: BTreeMap::new() });
        Metric { family, labels: self.labels.clone(), value }
    }
}

impl<T> Metric<'_, T> {
    pub fn set(self, value: T) {
        self.family.values.insert(self.labels, (self.value)(value));
    }

    pub fn by(self, label: Word, values: impl IntoIterator<Item = (impl ToString, T)>) {
        let values = values.into_iter().map(|(name, value)| (and(&self.labels, label, name), (self.value)(value)));
        self.family.values.extend(values);
    }

    pub fn by_word(self, label: Word, values: impl IntoIterator<Item = (impl Into<Word>, T)>) {
        self.by(label, values.into_iter().map(|(word, value)| (word.into(), value)));
    }
}

fn and(labels: &Labels, name: Word, value: impl ToString) -> Labels {
    labels.iter().cloned().chain([(name, value.to_string())]).collect()
}

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, Family { help, kind, values }) in &self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in values {
                let mut series = family.encode_family(labels)?;
                match value {
                    Value::Counter(count) => series.encode_counter::<NoLabelSet, _, u64>(count, None)?,
                    Value::Gauge(value) => series.encode_gauge(value)?,
                    Value::Histogram(sum, buckets) => {
                        let count = buckets.iter().map(|(_, count)| count).sum();
                        series.encode_histogram::<NoLabelSet>(*sum, count, buckets, None)?;
                    }
                }
            }
        }
        Ok(())
    }
}
