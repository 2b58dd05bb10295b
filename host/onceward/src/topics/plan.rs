//! How the clusters differ from the registry, and the steps that mend it. No step deletes a message.

use std::collections::{BTreeMap, btree_map::Entry};

use onceward_engine::{DLQ_SUFFIX, Span, dlq_of};
use onceward_kafka::{Admin, Alteration, Shape};
use serde::Serialize;

use crate::{
    config::{Config, Keep, TopicConfig},
    output::count,
    problem::{Problem, Result},
};

#[derive(Default, Serialize)]
pub struct Plan {
    pub drift: Vec<Drift>,
    /// Topics that pipelines use and the registry lacks.
    pub unregistered: Vec<String>,
    #[serde(skip)]
    admins: BTreeMap<String, Admin>,
}

#[derive(Serialize)]
pub struct Drift {
    cluster: String,
    topic: String,
    /// `create`, `grow`, `lengthen`, or `leave` for what is up to a person.
    action: &'static str,
    detail: String,
    #[serde(skip)]
    step: Option<Alteration>,
}

impl Plan {
    pub fn new(config: &Config) -> Result<Self> {
        let mut plan = Self::default();
        for (name, topic) in &config.topics {
            let admin = match plan.admins.entry(topic.cluster.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(config.cluster(&topic.cluster)?.admin().map_err(Problem::broker)?),
            };
            let mut note = |name: &str, (step, detail)| {
                let action = match step {
                    Some(Alteration::Create { .. }) => "create",
                    Some(Alteration::Grow(_)) => "grow",
                    Some(Alteration::Retain(_)) => "lengthen",
                    None => "leave",
                };
                plan.drift.push(Drift { cluster: topic.cluster.clone(), topic: name.into(), action, detail, step });
            };
            match admin.shape(name).map_err(Problem::broker)? {
                None => note(name, creation(topic)),
                Some(shape) => {
                    let retention = topic.retention.map(|_| admin.retention(name)).transpose();
                    let differences = differences(topic, shape, retention.map_err(Problem::broker)?.map(keep));
                    differences.for_each(|difference| note(name, difference));
                }
            }
            // A DLQ takes after its topic when it is made. To hold it to anything, register it.
            let dlq = dlq_of(name);
            let has_dlq = topic.dlq.unwrap_or(!name.ends_with(DLQ_SUFFIX)) && !config.topics.contains_key(&dlq);
            if has_dlq && admin.shape(&dlq).map_err(Problem::broker)?.is_none() {
                note(&dlq, creation(topic));
            }
        }
        plan.unregistered = super::list(config).into_iter().filter(|it| !it.is_registered).map(|it| it.topic).collect();
        Ok(plan)
    }

    pub fn steps(&self) -> impl Iterator<Item = (&Drift, Alteration)> {
        self.drift.iter().filter_map(|drift| Some((drift, drift.step?)))
    }

    pub fn breaks_order(&self) -> bool {
        self.steps().any(|(_, step)| matches!(step, Alteration::Grow(_)))
    }

    pub fn sentences(&self) -> Vec<String> {
        let drift = self.drift.iter().map(|drift| format!("{} {}: {}", drift.action, drift.topic, drift.detail));
        let unregistered =
            self.unregistered.iter().map(|topic| format!("A pipeline uses {topic}, which is not under [topics]."));
        drift.chain(unregistered).collect()
    }

    pub fn apply(&self) -> Result<()> {
        for (made, (drift, step)) in self.steps().enumerate() {
            self.admins[&drift.cluster].alter(&drift.topic, step).map_err(|reason| {
                let fix = format!("mend that, and apply again; it made {} before this one", count(made, "change"));
                Problem::unavailable("topic-refused", reason).fix(fix)
            })?;
        }
        Ok(())
    }
}

/// The step that mends it, if there is one, and words for it.
type Difference = (Option<Alteration>, String);

fn creation(topic: &TopicConfig) -> Difference {
    let TopicConfig { partitions, replicas, retention, .. } = *topic;
    let said = [
        partitions.map(|partitions| count(partitions, "partition")),
        replicas.map(|replicas| count(replicas, "replica")),
        retention.map(|keep| format!("retention {keep}")),
    ];
    let said = Vec::from_iter(said.into_iter().flatten()).join(", ");
    let step = Alteration::Create { partitions, replicas, retention: retention.map(millis) };
    (Some(step), if said.is_empty() { "with the cluster's defaults".into() } else { said })
}

fn differences(topic: &TopicConfig, shape: Shape, retention: Option<Keep>) -> impl Iterator<Item = Difference> {
    let partitions = topic.partitions.filter(|wanted| *wanted != shape.partitions).map(|wanted| {
        let has = count(shape.partitions, "partition");
        if wanted < shape.partitions {
            return (None, format!("it has {has}, not {wanted}, and Kafka cannot remove any; correct the config"));
        }
        let warning = "this breaks key order. Keys move to other partitions, where their new events can overtake \
                       those that are still unread. Stop the producers and let lag reach 0 first";
        (Some(Alteration::Grow(wanted)), format!("from {has} to {wanted}. Warning: {warning}"))
    });
    let replicas = topic.replicas.filter(|wanted| *wanted != shape.replicas).map(|wanted| {
        let has = count(shape.replicas, "replica");
        (None, format!("it has {has}, not {wanted}; change that with kafka-reassign-partitions.sh"))
    });
    let retention = topic.retention.zip(retention).filter(|(wanted, has)| wanted != has).map(|(wanted, has)| {
        if wanted > has {
            return (Some(Alteration::Retain(millis(wanted))), format!("retention from {has} to {wanted}"));
        }
        let how = format!("set retention.ms={} with kafka-configs.sh", millis(wanted));
        (None, format!("its retention is {has}, not {wanted}, and to shorten it deletes messages; {how}"))
    });
    [partitions, replicas, retention].into_iter().flatten()
}

/// As Kafka's `retention.ms`.
fn millis(keep: Keep) -> i64 {
    match keep {
        Keep::For(span) => span.0,
        Keep::Forever => -1,
    }
}

fn keep(millis: i64) -> Keep {
    if millis < 0 { Keep::Forever } else { Keep::For(Span(millis)) }
}
