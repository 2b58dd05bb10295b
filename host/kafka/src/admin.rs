//! Describes, makes and widens topics. It has no way to delete one.

use std::time::Duration;

use rdkafka::{consumer::Consumer as _, error::RDKafkaErrorCode as Code};

use crate::{
    Cluster,
    client::{Client, DEADLINE},
    native::Consumer,
    properties::Role,
};

/// The controller answers once a change has been made, which for many partitions takes a while.
pub const ALTER_DEADLINE: Duration = Duration::from_secs(30);

pub struct Admin(Client<Consumer>);

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub partitions: i32,
    pub replicas: i32,
}

/// Retention is in milliseconds, and -1 is for ever.
#[derive(Clone, Copy, Debug)]
pub enum Alteration {
    /// What is not given is the cluster's default.
    Create { partitions: Option<i32>, replicas: Option<i32>, retention: Option<i64> },
    /// To this many partitions.
    Grow(i32),
    /// The topic's other settings stay as they are.
    Retain(i64),
}

impl Cluster {
    pub fn admin(&self) -> Result<Admin, String> {
        // A consumer, since a producer's questions about a topic may create it.
        Client::new(self, &self.config(Role::Reader)).map(Admin)
    }
}

impl Admin {
    /// None if there is no such topic.
    pub fn shape(&self, topic: &str) -> Result<Option<Shape>, String> {
        let failed = |cause: String| self.explain("look up", topic, &cause);
        let metadata =
            self.0.safe().fetch_metadata(Some(topic), DEADLINE).map_err(|error| failed(error.to_string()))?;
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match found.error().map(Code::from) {
            Some(Code::UnknownTopicOrPartition) => Ok(None),
            Some(code) => Err(failed(code.to_string())),
            None => {
                let replicas = found.partitions().iter().map(|partition| partition.replicas().len()).min();
                Ok(Some(Shape { partitions: found.partitions().len() as i32, replicas: replicas.unwrap_or(0) as i32 }))
            }
        }
    }

    pub fn retention(&self, topic: &str) -> Result<i64, String> {
        self.0.retention(topic, DEADLINE).map_err(|cause| self.explain("read the settings of", topic, &cause))
    }

    pub fn alter(&self, topic: &str, alteration: Alteration) -> Result<(), String> {
        let (action, result) = match alteration {
            Alteration::Create { partitions, replicas, retention } => {
                ("create", self.0.create_topic(topic, partitions, replicas, retention, ALTER_DEADLINE))
            }
            Alteration::Grow(partitions) => ("add partitions to", self.0.grow_topic(topic, partitions, ALTER_DEADLINE)),
            Alteration::Retain(millis) => ("set the retention of", self.0.set_retention(topic, millis, ALTER_DEADLINE)),
        };
        result.map_err(|cause| self.explain(action, topic, &cause))
    }

    fn explain(&self, action: &str, topic: &str, cause: &str) -> String {
        self.0.drain();
        self.0.explain(format_args!("{action} topic {topic}"), cause)
    }
}
