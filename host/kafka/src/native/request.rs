//! Questions for the brokers, each with a deadline.

use std::{ffi::CString, ptr, time::Duration};

use onceward_engine::Partition;
use onceward_runtime::Mark;
use rdkafka::{
    TopicPartitionList,
    bindings::{self as sys, rd_kafka_IsolationLevel_t::*, rd_kafka_admin_op_t::*},
    error::RDKafkaErrorCode as Code,
};

use super::{Consumer, Handle, Kind, Owned, array, check, entries, millis, partition, string};

pub struct Topic {
    pub name: String,
    /// Brokers before Kafka 2.8 give none.
    pub id: Option<String>,
    /// Each partition's number, and whether it has a leader.
    pub partitions: Result<Vec<(i32, bool)>, Code>,
}

/// What the broker said of each partition.
type Answers<T> = Vec<(Partition, Result<T, Code>)>;

impl Handle<Consumer> {
    /// Asks that broker, never a cache.
    pub fn describe(&self, topics: &[&str], broker: i32, timeout: Duration) -> Result<Vec<Topic>, Code> {
        let names: Result<Vec<_>, _> = topics.iter().copied().map(CString::new).collect();
        let names = names.map_err(|_| Code::InvalidTopic)?;
        let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let options = self.options(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, timeout)?;
        // SAFETY: the request copies its arguments. Its reply is of this type, and owns all that is read from it.
        unsafe {
            check(sys::rd_kafka_AdminOptions_set_broker(options.ptr(), broker, ptr::null_mut(), 0))?;
            let topics = sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy).ok_or(Code::Fail)?;
            let reply = self.ask(timeout, |queue| {
                sys::rd_kafka_DescribeTopics(self.client.raw(), topics.ptr(), options.ptr(), queue);
                Ok(())
            })?;
            let (result, mut count) = (sys::rd_kafka_event_DescribeTopics_result(reply.ptr()), 0);
            let topics = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            let topics = array(topics, count).unwrap_or_default().iter().filter(|topic| !topic.is_null());
            let read = |&topic| {
                let (id, mut count) = (sys::rd_kafka_TopicDescription_topic_id(topic), 0);
                let has_id = sys::rd_kafka_Uuid_most_significant_bits(id) != 0
                    || sys::rd_kafka_Uuid_least_significant_bits(id) != 0;
                let partitions = sys::rd_kafka_TopicDescription_partitions(topic, &mut count);
                let partitions = array(partitions, count).unwrap_or_default().iter().map(|&partition| {
                    let leader = sys::rd_kafka_TopicPartitionInfo_leader(partition);
                    (sys::rd_kafka_TopicPartitionInfo_partition(partition), !leader.is_null())
                });
                Topic {
                    name: string(sys::rd_kafka_TopicDescription_name(topic)),
                    // Kafka's own tools print ids in the URL alphabet.
                    id: has_id.then(|| string(sys::rd_kafka_Uuid_base64str(id)).replace('+', "-").replace('/', "_")),
                    partitions: check(sys::rd_kafka_error_code(sys::rd_kafka_TopicDescription_error(topic)))
                        .map(|()| partitions.collect()),
                }
            };
            Ok(topics.map(read).collect())
        }
    }

    /// Resolves each entry's offset, which is a time or an end of the log, with one request for each leader. Where
    /// `stable`, the log ends at its first open transaction.
    pub fn offsets(&self, wanted: &TopicPartitionList, stable: bool, timeout: Duration) -> Result<Answers<i64>, Code> {
        let options = self.options(RD_KAFKA_ADMIN_OP_LISTOFFSETS, timeout)?;
        let level =
            if stable { RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED } else { RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED };
        // SAFETY: the request copies its arguments. Its reply is of this type, and owns all that is read from it.
        unsafe {
            let error = sys::rd_kafka_AdminOptions_set_isolation_level(options.ptr(), level);
            if Owned::new(error, sys::rd_kafka_error_destroy).is_some() {
                return Err(Code::InvalidArgument);
            }
            let reply = self.ask(timeout, |queue| {
                sys::rd_kafka_ListOffsets(self.client.raw(), wanted.ptr(), options.ptr(), queue);
                Ok(())
            })?;
            let (result, mut count) = (sys::rd_kafka_event_ListOffsets_result(reply.ptr()), 0);
            let infos = sys::rd_kafka_ListOffsets_result_infos(result, &mut count);
            let read = |&info| {
                let entry = &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info);
                (partition(entry), check(entry.err).map(|()| entry.offset))
            };
            Ok(array(infos, count).unwrap_or_default().iter().map(read).collect())
        }
    }

    /// The client id and the address of each of a group's members.
    pub fn members(&self, group: &str, timeout: Duration) -> Result<Vec<(String, String)>, Code> {
        let group = CString::new(group).map_err(|_| Code::InvalidGroupId)?;
        let options = self.options(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, timeout)?;
        // SAFETY: the request copies its arguments. Its reply is of this type, and owns all that is read from it.
        unsafe {
            let reply = self.ask(timeout, |queue| {
                sys::rd_kafka_DescribeConsumerGroups(self.client.raw(), &mut group.as_ptr(), 1, options.ptr(), queue);
                Ok(())
            })?;
            let (result, mut count) = (sys::rd_kafka_event_DescribeConsumerGroups_result(reply.ptr()), 0);
            let groups = sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
            let &group = array(groups, count).and_then(<[_]>::first).ok_or(Code::Fail)?;
            check(sys::rd_kafka_error_code(sys::rd_kafka_ConsumerGroupDescription_error(group)))?;
            let read = |index| {
                let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
                let id = string(sys::rd_kafka_MemberDescription_client_id(member));
                (id, string(sys::rd_kafka_MemberDescription_host(member)))
            };
            Ok((0..sys::rd_kafka_ConsumerGroupDescription_member_count(group)).map(read).collect())
        }
    }

    /// The group's offsets. It waits for a transaction that has one pending.
    pub fn committed(&self, list: TopicPartitionList, timeout: Duration) -> Result<Answers<Option<Mark>>, Code> {
        // SAFETY: the list is ours alone while librdkafka fills it in, and owns its entries' metadata.
        unsafe {
            check(sys::rd_kafka_committed(self.client.raw(), list.ptr(), millis(timeout)))?;
            let read = |entry: &sys::rd_kafka_topic_partition_t| {
                let metadata = array(entry.metadata.cast(), entry.metadata_size).unwrap_or_default();
                let mark = Mark { offset: entry.offset, metadata: String::from_utf8_lossy(metadata).into() };
                (partition(entry), check(entry.err).map(|()| (mark.offset >= 0).then_some(mark)))
            };
            Ok(entries(list.ptr()).iter().map(read).collect())
        }
    }

    pub fn commit(&self, offsets: &TopicPartitionList, timeout: Duration) -> Result<(), Code> {
        // SAFETY: the request copies the list, and with no callback its result comes to the queue as an event.
        let send = |queue| unsafe {
            check(sys::rd_kafka_commit_queue(self.client.raw(), offsets.ptr(), queue, None, ptr::null_mut()))
        };
        self.ask(timeout, send).map(drop)
    }

    /// From the last metadata that a broker sent.
    pub fn cluster_id(&self) -> Option<String> {
        // SAFETY: the result is null, or a C string that is ours to free.
        unsafe {
            let id = sys::rd_kafka_clusterid(self.client.raw(), 0);
            let copy = (!id.is_null()).then(|| string(id));
            sys::rd_kafka_mem_free(self.client.raw(), id.cast());
            copy
        }
    }

    /// Whether the coordinator has given this member an epoch.
    pub fn has_joined(&self) -> bool {
        // SAFETY: the result is null, or a copy that is ours to destroy.
        unsafe {
            let group = sys::rd_kafka_consumer_group_metadata(self.client.raw());
            Owned::new(group, sys::rd_kafka_consumer_group_metadata_destroy)
                .is_some_and(|group| sys::rd_kafka_consumer_group_metadata_generation_id(group.ptr()) > 0)
        }
    }

    pub(super) fn options(
        &self,
        request: sys::rd_kafka_admin_op_t,
        timeout: Duration,
    ) -> Result<Owned<sys::rd_kafka_AdminOptions_t>, Code> {
        // SAFETY: the options are ours to destroy, and nothing is written to an error buffer of no size.
        unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.client.raw(), request);
            let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy).ok_or(Code::Fail)?;
            check(sys::rd_kafka_AdminOptions_set_request_timeout(options.ptr(), millis(timeout), ptr::null_mut(), 0))?;
            Ok(options)
        }
    }

    /// Waits for the reply on a queue of its own. A reply that comes after that queue has gone is dropped.
    pub(super) fn ask(
        &self,
        timeout: Duration,
        send: impl FnOnce(*mut sys::rd_kafka_queue_t) -> Result<(), Code>,
    ) -> Result<Owned<sys::rd_kafka_event_t>, Code> {
        // SAFETY: the client is alive, and the new queue is ours to destroy.
        let queue = unsafe { Owned::new(sys::rd_kafka_queue_new(self.client.raw()), sys::rd_kafka_queue_destroy) };
        let queue = queue.ok_or(Code::Fail)?;
        send(queue.ptr())?;
        let reply = queue.poll(timeout).ok_or(Code::OperationTimedOut)?;
        // SAFETY: the reply is alive.
        check(unsafe { sys::rd_kafka_event_error(reply.ptr()) })?;
        Ok(reply)
    }
}
