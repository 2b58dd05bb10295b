//! The Kafka ACLs that let each group do what the config allows it, and no more.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use onceward_engine::{DlqForm, dlq_of};
use onceward_kafka::Transactional;
use serde::Serialize;

use crate::{
    config::{Config, EmitMode, PipelineConfig},
    problem::{Problem, Result},
    text::printable,
};

/// Kafka takes Read and Write to allow Describe too.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Acl {
    bootstrap_servers: String,
    principal: String,
    /// `group`, `topic` or `transactional-id`.
    resource: &'static str,
    operation: &'static str,
    name: String,
    /// `literal` or `prefixed`.
    pattern: &'static str,
}

/// One consumer group on one cluster.
#[derive(Default)]
struct User<'a> {
    reads: Vec<String>,
    pipeline: Option<&'a PipelineConfig>,
}

/// With no access rules, the ACLs name just the topics that are in use.
pub fn acls(config: &Config, principal: Option<&str>) -> Result<BTreeSet<Acl>> {
    let mut users = BTreeMap::new();
    for (name, it) in &config.pipelines {
        users.insert((&it.cluster, it.group(name)), User { reads: it.topics.clone(), pipeline: Some(it) });
    }
    let archived = config.archived();
    if let Some(archive) = &config.archive {
        for (topic, (cluster, _)) in &archived {
            users.entry((cluster, &archive.group)).or_default().reads.push(topic.clone());
        }
    }
    // A rule may be for a consumer that runs elsewhere.
    let usual = config.kafka.keys().find(|name| *name == "default").or(config.kafka.keys().next());
    for (group, cluster) in config.access.keys().filter_map(|group| Some((group, usual?))) {
        if users.keys().all(|(_, known)| known != group) {
            users.insert((cluster, group), User::default());
        }
    }

    let mut acls = BTreeSet::new();
    for ((cluster, group), User { reads, pipeline }) in users {
        let (properties, rule) = (&config.kafka[cluster].0, config.access.get(group));
        let named = rule.and_then(|rule| rule.principal.as_deref()).or(principal).map(String::from);
        let principal = named.or(properties.get("sasl.username").cloned()).ok_or_else(|| {
            Problem::invalid(
                "no-principal",
                format!("[kafka.{cluster}] has no SASL user to give the ACLs of {group} to"),
            )
            .fix("pass --principal User:NAME, or set `principal` in the group's access rule")
        })?;
        let principal = if principal.contains(':') { principal } else { format!("User:{principal}") };
        let servers = properties.get("bootstrap.servers").or(properties.get("metadata.broker.list"));
        let mut allow = |operation, resource, pattern, name: &str| {
            let (bootstrap_servers, principal) = (servers.cloned().unwrap_or_default(), principal.clone());
            acls.insert(Acl { bootstrap_servers, principal, resource, operation, name: name.into(), pattern });
        };

        allow("Read", "group", "literal", group);
        if let Some(rule) = rule {
            rule.read.iter().for_each(|prefix| allow("Read", "topic", "prefixed", prefix));
            rule.emit.iter().for_each(|prefix| allow("Write", "topic", "prefixed", prefix));
        } else {
            reads.iter().for_each(|topic| allow("Read", "topic", "literal", topic));
            pipeline.iter().flat_map(|it| it.emits_to()).for_each(|topic| allow("Write", "topic", "literal", topic));
        }
        if pipeline.is_some_and(|it| it.dlq != DlqForm::Off) {
            reads.iter().for_each(|topic| allow("Write", "topic", "literal", &dlq_of(topic)));
        }
        if pipeline.is_some_and(|it| it.emit_mode == EmitMode::Transactional && !it.dry_run) {
            // A group of the same name keeps the number of the last send.
            let relay = Transactional::prefix(group);
            allow("Write", "transactional-id", "prefixed", &relay);
            allow("Read", "group", "prefixed", &relay);
        }
    }
    Ok(acls)
}

impl Acl {
    pub fn command(&self) -> String {
        let Self { bootstrap_servers, principal, resource, operation, name, pattern } = self;
        let [servers, principal, name] = [bootstrap_servers, principal, name].map(|word| quoted(printable(word)));
        format!(
            "kafka-acls.sh --bootstrap-server {servers} --add --allow-principal {principal} --operation {operation} \
             --{resource} {name} --resource-pattern-type {pattern} \"$@\""
        )
    }
}

/// As one word of a POSIX shell.
fn quoted(word: Cow<str>) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-:,=@/".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
