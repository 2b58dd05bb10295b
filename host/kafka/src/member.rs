//! Holds the feed's place in its consumer group. This client fetches nothing, so a full queue never costs it that place.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

use onceward_engine::Partition;
use onceward_runtime::{Mailbox, Note};
use rdkafka::{
    TopicPartitionList,
    consumer::{Consumer as _, RebalanceProtocol},
    error::{KafkaResult, RDKafkaErrorCode as Code},
};

use crate::{
    clerk::Job,
    client::{Client, is_local},
    native::{Consumer, Error, Event},
    trouble::{Cause, Trouble},
};

/// The wait does not count as polling, so one that outlasted `max.poll.interval.ms` would make the member leave.
const POLL: Duration = Duration::from_millis(500);

pub struct Member {
    pub client: Arc<Client<Consumer>>,
    pub group: String,
    pub is_classic: bool,
    pub mailbox: Mailbox,
    pub trouble: Arc<Trouble>,
    pub clerk: mpsc::Sender<Job>,
    pub stop: Arc<AtomicBool>,
    /// None until the group has first answered.
    pub assigned: Option<BTreeSet<Partition>>,
}

impl Member {
    pub fn run(&mut self) -> Result<(), String> {
        let client = self.client.clone();
        while !self.stop.load(Ordering::Acquire) {
            // Under KIP-848 a member that joins and is given nothing new gets no event, so we have to look.
            let must_look = !self.is_classic && (self.assigned.is_none() || self.trouble.has(Cause::Group));
            match client.next(POLL) {
                Some(Event::Assign(partitions)) => {
                    self.acknowledge(true).map_err(|error| self.explain(error))?;
                    self.joined(partitions);
                }
                Some(Event::Revoke(partitions)) => {
                    self.change(|assigned| partitions.iter().for_each(|partition| _ = assigned.remove(partition)));
                    self.acknowledge(false).map_err(|error| self.explain(error))?;
                }
                Some(Event::Error(error)) => self.failed(error)?,
                None if must_look && client.has_joined() => self.joined(Vec::new()),
                _ => {}
            }
        }
        Ok(())
    }

    /// librdkafka tracks what the group gave us apart from what we ask it to fetch, which is nothing. It need not
    /// wait for the lane: the store fences a late commit.
    fn acknowledge(&self, is_assign: bool) -> KafkaResult<()> {
        let (consumer, nothing) = (self.client.safe(), TopicPartitionList::new());
        match (consumer.rebalance_protocol(), is_assign) {
            (RebalanceProtocol::Cooperative, true) => consumer.incremental_assign(&nothing),
            (RebalanceProtocol::Cooperative, false) => consumer.incremental_unassign(&nothing),
            (_, true) => consumer.assign(&nothing),
            (_, false) => consumer.unassign(),
        }
    }

    fn joined(&mut self, partitions: Vec<Partition>) {
        self.trouble.set(Cause::Group, None);
        self.change(|assigned| assigned.extend(partitions));
    }

    fn change(&mut self, change: impl FnOnce(&mut BTreeSet<Partition>)) {
        let mut assigned = self.assigned.clone().unwrap_or_default();
        change(&mut assigned);
        if self.assigned.as_ref() != Some(&assigned) {
            _ = self.mailbox.send(Note::Assigned(assigned.iter().cloned().collect()));
            self.assigned = Some(assigned);
        }
    }

    fn failed(&self, error: Error) -> Result<(), String> {
        let is_of_topic =
            matches!(error.code, Code::UnknownTopicOrPartition | Code::TopicAuthorizationFailed | Code::InvalidTopic);
        if error.is_fatal {
            return Err(self.explain(error.text));
        } else if is_of_topic || is_local(error.code) {
            // No event says when such a thing is over, so the clerk watches it.
            _ = self.clerk.send(Job::Check);
        } else {
            self.trouble.set(Cause::Group, Some(self.explain(error.text)));
        }
        Ok(())
    }

    fn explain(&self, cause: impl std::fmt::Display) -> String {
        self.client.explain(format_args!("take part in group {}", self.group), cause)
    }
}
