//! What a config must meet beyond its shape.

use std::collections::BTreeMap;

use onceward_kafka::{Cluster, is_name};

use super::{Config, PipelineConfig, access, document::Document, topics};
use crate::{problem::Result, text::nearest};

/// Where below its table, what is wrong, and the fix.
pub type Flaw = (&'static [&'static str], String, String);

pub fn check(config: &Config, document: &Document) -> Result<()> {
    let refuse = |path: &[&str], detail: &str, fix: &str| Err(document.problem(document.locate(path), detail).fix(fix));
    for (name, properties) in &config.kafka {
        if let Err(bad) = Cluster::new(properties.0.clone()) {
            // The property may be written as one quoted key, or as dotted ones.
            let path: Vec<_> = ["kafka", name, &bad.name].into_iter().chain(bad.name.split('.')).collect();
            return Err(document.problem(document.locate(&path), &format!("{}: {}", bad.name, bad.reason)));
        }
    }
    if !is_store(&config.store.url) {
        return refuse(&["store", "url"], "this is not the URL of a store", STORE_FIX);
    }

    if let Some(alerts) = &config.alerts {
        if alerts.check_every.0 < 100 {
            return refuse(&["alerts", "check_every"], "check_every is out of range", "make it 100ms or more");
        } else if alerts.resolve_after.0 < 3 * alerts.check_every.0 {
            let detail = "one late check would resolve an alert that still holds";
            return refuse(&["alerts", "resolve_after"], detail, "make resolve_after at least 3 times check_every");
        }
    }

    let of_topics = config.topics.iter().map(|(name, topic)| ("topics", name, topics::flaw(config, name, topic)));
    let of_rules = config.access.iter().map(|(group, rule)| ("access", group, rule.flaw()));
    for (table, name, flaw) in of_topics.chain(of_rules) {
        if let Some((below, detail, fix)) = flaw {
            return refuse(&[&[table, name], below].concat(), &detail, &fix);
        }
    }

    let mut groups = BTreeMap::new();
    for (name, pipeline) in &config.pipelines {
        if let Some((below, detail, fix)) = flaw(config, name, pipeline) {
            return refuse(&[&["pipelines", name], below].concat(), &detail, &fix);
        } else if let Some(other) = groups.insert((&pipeline.cluster, pipeline.group(name)), name) {
            let detail =
                format!("{name} and {other} share a consumer group, so each would see only some of the events");
            return refuse(&["pipelines", name, "group"], &detail, "give each a group of its own");
        } else if let Some((key, detail, fix)) =
            access::denial(config, pipeline.group(name), &pipeline.topics, pipeline.emits_to())
        {
            return refuse(&["pipelines", name, if key == "read" { "topics" } else { key }], &detail, &fix);
        }
    }

    let folder = document.folder();
    if let Some((below, detail, fix)) = config.archive.as_ref().and_then(|archive| archive.flaw(config, folder)) {
        return refuse(&[&["archive"], below].concat(), &detail, &fix);
    }
    Ok(())
}

/// Kafka's rule for topics serves for our names too.
pub const NAME_FIX: &str = "use up to 249 letters, digits, dots, dashes and underscores";
const STORE_FIX: &str = "write \"postgres://user:${PASSWORD}@host/database\" or \"sqlite://onceward.db\"";

fn flaw(config: &Config, name: &str, pipeline: &PipelineConfig) -> Option<Flaw> {
    if !is_name(name) {
        return Some((&[], format!("{name:?} cannot name a pipeline"), NAME_FIX.into()));
    } else if pipeline.topics.is_empty() {
        return Some((&["topics"], "the pipeline has no topics".into(), "name one: topics = [\"orders\"]".into()));
    } else if let Some(flaw) = unknown_cluster(config, &pipeline.cluster) {
        return Some(flaw);
    } else if pipeline.store.as_ref().is_some_and(|store| !is_store(&store.url)) {
        return Some((&["store"], "this is not the URL of a store".into(), STORE_FIX.into()));
    }

    if let Some(leader) = &pipeline.follows {
        let is_beside = |other: &PipelineConfig| {
            leader != name && other.cluster == pipeline.cluster && config.store_url(leader) == config.store_url(name)
        };
        if !pipeline.dry_run {
            return Some((&["follows"], "only a dry run can follow a pipeline".into(), "add dry_run = true".into()));
        } else if !config.pipelines.get(leader).is_some_and(is_beside) {
            let fix = "name another pipeline of this config, on the same cluster and store";
            return Some((&["follows"], format!("it cannot follow {leader:?}"), fix.into()));
        }
    }

    let filters: Vec<_> = pipeline.filter.iter().map(|filter| filter.list.clone()).collect();
    let names: [(&[&str], _, _); 4] = [
        (&["topics"], "topic", &pipeline.topics),
        (&["emit"], "topic", &pipeline.emit),
        (&["lists"], "list", &pipeline.lists),
        (&["filter"], "list", &filters),
    ];
    for (below, kind, names) in names {
        for (index, name) in names.iter().enumerate() {
            if !is_name(name) {
                return Some((below, format!("{name:?} cannot name a {kind}"), NAME_FIX.into()));
            } else if below != ["filter"] && names[..index].contains(name) {
                return Some((below, format!("{name:?} is named twice"), "remove one".into()));
            }
        }
    }
    let is_ours =
        |table: &&String| table.rsplit('.').next().is_some_and(|name| name.to_lowercase().starts_with("onceward_"));
    if let Some(table) = pipeline.tables.iter().find(is_ours) {
        return Some((
            &["tables"],
            format!("{table:?} is one of Onceward's own names"),
            "grant a table of your own".into(),
        ));
    }

    if pipeline.finished.is_some() && pipeline.state_lifetime.is_none() {
        let fix = "add state_lifetime = \"180d\", or remove `finished`";
        return Some((&["finished"], "`finished` does nothing without `state_lifetime`".into(), fix.into()));
    }

    let (retry, breaker, limits) = (&pipeline.retry, &pipeline.breaker, &pipeline.limits);
    let rate = pipeline.rate.as_ref();
    let ranges: [(&[&str], bool, &str); _] = [
        (&["retention"], pipeline.retention.is_none_or(|span| span.0 >= 1000), "1s or more"),
        (&["state_lifetime"], pipeline.state_lifetime.is_none_or(|span| span.0 >= 1000), "1s or more"),
        (&["retry", "attempts"], retry.attempts >= 1, "1 or more"),
        (&["retry", "first_delay"], retry.first_delay.0 >= 1, "1ms or more"),
        (&["retry", "max_delay"], retry.max_delay >= retry.first_delay, "at least first_delay"),
        (&["breaker", "window"], (1..=10_000).contains(&breaker.window), "from 1 to 10000"),
        (&["breaker", "percent"], (1..=100).contains(&breaker.percent), "from 1 to 100"),
        (&["limits", "time"], limits.time.0 >= 1, "1ms or more"),
        (&["limits", "memory"], limits.memory.0 >= 1 << 20, "1MiB or more"),
        (&["limits", "waiting"], limits.waiting >= 1, "1 or more"),
        (&["limits", "outbox"], limits.outbox >= 1, "1 or more"),
        (&["rate", "max"], rate.is_none_or(|rate| rate.max >= 1), "1 or more"),
        (&["rate", "min"], rate.is_none_or(|rate| rate.min <= Some(rate.max)), "at most max"),
        (&["standby", "lag"], pipeline.standby.as_ref().is_none_or(|standby| standby.lag >= 1), "1 or more"),
    ];
    let (below, _, range) = ranges.into_iter().find(|(_, holds, _)| !holds)?;
    Some((below, format!("{} is out of range", below.join(".")), format!("make it {range}")))
}

pub fn unknown_cluster(config: &Config, cluster: &str) -> Option<Flaw> {
    if config.kafka.contains_key(cluster) {
        return None;
    }
    let add = format!("add a table [kafka.{cluster}] with \"bootstrap.servers\"");
    let other = nearest(cluster, config.kafka.keys().map(String::as_str));
    let fix = other.map_or(add.clone(), |other| format!("set cluster = {other:?}, or {add}"));
    Some((&["cluster"], format!("there is no cluster named {cluster:?}"), fix))
}

fn is_store(url: &str) -> bool {
    ["postgres://", "postgresql://", "sqlite:"].iter().any(|scheme| url.starts_with(scheme))
}
