//! `[access.GROUP]`: the topics that a consumer group may read and emit to. Once there is a rule, all else is refused.

use std::collections::{BTreeMap, BTreeSet};

use onceward_kafka::is_name;
use serde::{Deserialize, Serialize};

use super::{Config, check::Flaw};

/// By consumer group.
pub type AccessRules = BTreeMap<String, AccessRule>;

/// Each entry is the start of topics' names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccessRule {
    pub read: BTreeSet<String>,
    pub emit: BTreeSet<String>,
    /// Whom the group's ACLs are for.
    pub principal: Option<String>,
}

impl AccessRule {
    /// Each list, with its key and its verb.
    fn rights(&self) -> [(&'static str, &'static str, &BTreeSet<String>); 2] {
        [("read", "read", &self.read), ("emit", "emit to", &self.emit)]
    }

    pub(super) fn flaw(&self) -> Option<Flaw> {
        let below = |prefix| if self.read.contains(prefix) { &["read"] } else { &["emit"] };
        let prefix = self.read.iter().chain(&self.emit).find(|prefix| !is_name(prefix))?;
        let fix = "write the letters that the names start with, such as \"trade-\", and no wildcard";
        Some((below(prefix), format!("{prefix:?} is not the start of a topic's name"), fix.into()))
    }
}

/// What the rules do not let this group do, and the fix. It comes with the key of the list at fault.
pub(super) fn denial(
    config: &Config,
    group: &str,
    reads: &[String],
    emits: &[String],
) -> Option<(&'static str, String, String)> {
    if config.access.is_empty() {
        return None;
    }
    let rule = config.access.get(group).cloned().unwrap_or_default();
    rule.rights().into_iter().zip([reads, emits]).find_map(|((key, verb, prefixes), topics)| {
        let topic = topics.iter().find(|topic| !prefixes.iter().any(|prefix| topic.starts_with(prefix)))?;
        let allowed = Vec::from_iter(prefixes.iter().chain([topic]));
        let detail = format!("no access rule lets the group {group} {verb} {topic:?}");
        Some((key, detail, format!("under [access.{group:?}], write {key} = {allowed:?}")))
    })
}

/// A sentence for each difference.
pub fn access_changes(old: &AccessRules, new: &AccessRules) -> Vec<String> {
    let mut changes = Vec::new();
    match (old.is_empty(), new.is_empty()) {
        (true, false) => changes.push("Access rules begin: what they do not allow is refused.".into()),
        (false, true) => return vec!["Access rules end: every group may read and emit to any topic.".into()],
        _ => {}
    }
    for group in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let [old, new] = [old, new].map(|rules| rules.get(group).cloned().unwrap_or_default());
        for ((_, verb, old), (_, _, new)) in old.rights().into_iter().zip(new.rights()) {
            changes.extend(old.symmetric_difference(new).map(|prefix| {
                let when = if new.contains(prefix) { "now" } else { "no longer" };
                format!("The group {group} may {when} {verb} topics that start with {prefix:?}.")
            }));
        }
        if old.principal != new.principal {
            let principal = new.principal.as_deref().unwrap_or("the cluster's user");
            changes.push(format!("The ACLs of the group {group} are now for {principal}."));
        }
    }
    changes
}
