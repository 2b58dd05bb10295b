//! What a client's queue yields.

use std::{ffi::CStr, iter, marker::PhantomData, ptr};

use onceward_engine::{Header, Partition, Time};
use rdkafka::{bindings as sys, error::RDKafkaErrorCode as Code};

use super::{Owned, array, check, entries, partition, string};

pub enum Event<'client> {
    Fetched(Fetched<'client>),
    /// The end of a partition comes as an error too.
    Error(Error),
    Assign(Vec<Partition>),
    Revoke(Vec<Partition>),
    Delivered(Reports<'client>),
    Log {
        level: i32,
        facility: String,
        text: String,
    },
    Other,
}

pub struct Error {
    pub code: Code,
    pub text: String,
    /// The client is beyond use.
    pub is_fatal: bool,
    /// The partition and offset that were being fetched.
    pub at: Option<(Partition, i64)>,
}

impl Event<'_> {
    /// # Safety
    /// The event's client outlives the result.
    pub(super) unsafe fn read(owned: Owned<sys::rd_kafka_event_t>) -> Self {
        let event = owned.ptr();
        // SAFETY: each accessor is called on the type of event that it is for. What they return belongs to the event,
        // and is copied or kept with it; only an error's partition is ours to destroy.
        unsafe {
            match sys::rd_kafka_event_type(event) {
                sys::RD_KAFKA_EVENT_FETCH => match sys::rd_kafka_event_message_next(event) {
                    message if message.is_null() => Self::Other,
                    message => Self::Fetched(Fetched { message, _event: owned, _client: PhantomData }),
                },
                sys::RD_KAFKA_EVENT_DR => Self::Delivered(Reports { event: owned, _client: PhantomData }),
                sys::RD_KAFKA_EVENT_ERROR => Self::Error(Error {
                    code: sys::rd_kafka_event_error(event).into(),
                    text: string(sys::rd_kafka_event_error_string(event)),
                    is_fatal: sys::rd_kafka_event_error_is_fatal(event) != 0,
                    at: Owned::new(sys::rd_kafka_event_topic_partition(event), sys::rd_kafka_topic_partition_destroy)
                        .map(|entry| (partition(&*entry.ptr()), (*entry.ptr()).offset)),
                }),
                sys::RD_KAFKA_EVENT_REBALANCE => {
                    let list = entries(sys::rd_kafka_event_topic_partition_list(event));
                    let partitions = list.iter().map(|entry| partition(entry)).collect();
                    match sys::rd_kafka_event_error(event).into() {
                        Code::AssignPartitions => Self::Assign(partitions),
                        _ => Self::Revoke(partitions),
                    }
                }
                sys::RD_KAFKA_EVENT_LOG => {
                    let (mut facility, mut text, mut level) = (ptr::null(), ptr::null(), 0);
                    sys::rd_kafka_event_log(event, &mut facility, &mut text, &mut level);
                    Self::Log { level, facility: string(facility), text: string(text) }
                }
                _ => Self::Other,
            }
        }
    }
}

/// Produced messages count as outstanding until this is dropped.
pub struct Reports<'client> {
    event: Owned<sys::rd_kafka_event_t>,
    _client: PhantomData<&'client ()>,
}

impl Reports<'_> {
    /// The messages' tags, and what became of each.
    pub fn read(&self) -> Vec<(usize, Result<(), Code>)> {
        // SAFETY: the event owns the messages that it returns.
        let messages = iter::from_fn(|| unsafe { sys::rd_kafka_event_message_next(self.event.ptr()).as_ref() });
        messages.map(|message| (message._private.addr(), check(message.err))).collect()
    }
}

/// A message, still in librdkafka's buffer.
pub struct Fetched<'client> {
    message: *const sys::rd_kafka_message_t,
    _event: Owned<sys::rd_kafka_event_t>,
    _client: PhantomData<&'client ()>,
}

impl Fetched<'_> {
    fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message is part of the event that we hold.
        unsafe { &*self.message }
    }

    pub fn is_from(&self, partition: &Partition) -> bool {
        self.fields().partition == partition.number && self.topic() == partition.topic.as_bytes()
    }

    pub fn partition(&self) -> Partition {
        Partition { topic: String::from_utf8_lossy(self.topic()).into(), number: self.fields().partition }
    }

    fn topic(&self) -> &[u8] {
        // SAFETY: a fetched message holds a reference to its topic, which holds the name.
        unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(self.fields().rkt)) }.to_bytes()
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// Zero for a message that has none.
    pub fn timestamp(&self) -> Time {
        // SAFETY: the message is alive, and the kind of timestamp need not be asked for.
        unsafe { sys::rd_kafka_message_timestamp(self.message, ptr::null_mut()) }.max(0)
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the event keeps the buffer alive.
        unsafe { array(self.fields().key.cast(), self.fields().key_len) }
    }

    pub fn body(&self) -> Option<&[u8]> {
        // SAFETY: the event keeps the buffer alive.
        unsafe { array(self.fields().payload.cast(), self.fields().len) }
    }

    /// librdkafka gives a name as a C string, so it ends at its first NUL.
    pub fn headers(&self) -> Result<Vec<Header>, Code> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message owns its headers, every index is below their count, and all is copied.
        unsafe {
            match check(sys::rd_kafka_message_headers(self.message, &mut headers)) {
                Err(Code::NoEnt) => return Ok(Vec::new()),
                other => other?,
            }
            let header = |index| {
                let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
                check(sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size))?;
                let value = array(value.cast::<u8>(), size).map(<[u8]>::to_vec);
                Ok(Header { name: CStr::from_ptr(name).to_bytes().to_vec(), value })
            };
            (0..sys::rd_kafka_header_cnt(headers)).map(header).collect()
        }
    }
}
