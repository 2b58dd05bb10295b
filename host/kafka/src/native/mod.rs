//! The calls that rdkafka's safe API lacks. No other module has unsafe code.
//!
//! That API drops the topic and offset of a fetch error, panics on header names and commit metadata that are not
//! UTF-8, cannot be woken from a poll, commits with no deadline, and has neither topic ids nor batched offset queries.

mod admin;
mod event;
mod request;

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ptr::{self, NonNull},
    slice,
    time::Duration,
};

use onceward_engine::{Outgoing, Partition};
use rdkafka::{
    ClientConfig, ClientContext,
    bindings::{self as sys, rd_kafka_vtype_t::*, rd_kafka_vu_s__bindgen_ty_1 as Argument},
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer as _, ConsumerContext},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext},
};

pub use event::{Error, Event, Fetched};
pub use request::Topic;

pub type Consumer = BaseConsumer<Quiet>;
pub type Producer = BaseProducer<Quiet>;

/// rdkafka itself polls only while it closes a client, when there is nothing more to say.
pub struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}
    fn stats_raw(&self, _: &[u8]) {}
    fn error(&self, _: KafkaError, _: &str) {}
}

impl ConsumerContext for Quiet {}

impl ProducerContext for Quiet {
    type DeliveryOpaque = usize;

    fn delivery(&self, _: &DeliveryResult<'_>, _: usize) {}
}

pub trait Kind: Sized + Send + Sync {
    fn create(config: &ClientConfig) -> KafkaResult<Self>;
    fn raw(&self) -> *mut sys::rd_kafka_t;
}

impl Kind for Consumer {
    fn create(config: &ClientConfig) -> KafkaResult<Self> {
        config.create_with_context(Quiet)
    }

    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl Kind for Producer {
    fn create(config: &ClientConfig) -> KafkaResult<Self> {
        config.create_with_context(Quiet)
    }

    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

/// A client, and the queue that all of its events come to.
pub struct Handle<K> {
    // Declared first, because it must be dropped before its client.
    queue: Owned<sys::rd_kafka_queue_t>,
    client: K,
}

// SAFETY: librdkafka's queues have locks of their own, and may be used from any thread.
unsafe impl<K: Kind> Send for Handle<K> {}
// SAFETY: as above.
unsafe impl<K: Kind> Sync for Handle<K> {}

impl<K: Kind> Handle<K> {
    pub fn new(config: &ClientConfig) -> KafkaResult<Self> {
        let client = K::create(config)?;
        // SAFETY: the client is alive, and each getter returns a new reference to a queue, or null.
        let queue = unsafe {
            // rdkafka forwards the main queue to the consumer's, for a client that has a group.
            Owned::new(sys::rd_kafka_queue_get_consumer(client.raw()), sys::rd_kafka_queue_destroy)
                .or_else(|| Owned::new(sys::rd_kafka_queue_get_main(client.raw()), sys::rd_kafka_queue_destroy))
        };
        Ok(Self { queue: queue.expect("every client has a main queue"), client })
    }

    pub fn safe(&self) -> &K {
        &self.client
    }

    pub fn poll(&self, timeout: Duration) -> Option<Event<'_>> {
        // SAFETY: the event is this client's, and cannot outlive the borrow of it.
        self.queue.poll(timeout).map(|event| unsafe { Event::read(event) })
    }

    /// Ends the poll that is waiting, or else the next one that would wait.
    pub fn wake(&self) {
        // SAFETY: the queue is alive.
        unsafe { sys::rd_kafka_queue_yield(self.queue.ptr()) }
    }
}

impl Handle<Consumer> {
    /// The partition's end according to the latest fetch that asked for it, whether or not that brought any of it.
    pub fn last_seen_end(&self, partition: &Partition) -> Option<i64> {
        let (topic, mut start, mut end) = (CString::new(&*partition.topic).ok()?, 0, 0);
        // SAFETY: the client is alive, and keeps none of the pointers.
        let code = unsafe {
            sys::rd_kafka_get_watermark_offsets(
                self.client.raw(),
                topic.as_ptr(),
                partition.number,
                &mut start,
                &mut end,
            )
        };
        (check(code).is_ok() && end >= 0).then_some(end)
    }
}

impl Handle<Producer> {
    /// Queues a copy of the message. [`Event::Delivered`] brings the tag back.
    pub fn produce(&self, message: &Outgoing, partition: Option<i32>, tag: usize) -> Result<(), Code> {
        let topic = CString::new(&*message.topic).map_err(|_| Code::InvalidTopic)?;
        let memory = |bytes: Option<&[u8]>| Argument {
            mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                ptr: pointer(bytes).cast_mut(),
                size: bytes.map_or(0, <[u8]>::len),
            },
        };
        // SAFETY: each argument is of the type that it is labelled with, and librdkafka copies all that they point to
        // before it returns, save the headers: it owns those if it succeeds, and we destroy them if not.
        unsafe {
            let headers = match message.headers.len() {
                0 => ptr::null_mut(),
                count => sys::rd_kafka_headers_new(count),
            };
            for header in &message.headers {
                let (name, value) = (&header.name, header.value.as_deref());
                let size = value.map_or(0, <[u8]>::len) as isize;
                sys::rd_kafka_header_add(headers, name.as_ptr().cast(), name.len() as isize, pointer(value), size);
            }
            let arguments = [
                (RD_KAFKA_VTYPE_TOPIC, Argument { cstr: topic.as_ptr() }),
                // With -1, the partitioner chooses.
                (RD_KAFKA_VTYPE_PARTITION, Argument { i32_: partition.unwrap_or(-1) }),
                (RD_KAFKA_VTYPE_MSGFLAGS, Argument { i: sys::RD_KAFKA_MSG_F_COPY }),
                (RD_KAFKA_VTYPE_KEY, memory(message.key.as_deref())),
                (RD_KAFKA_VTYPE_VALUE, memory(message.body.as_deref())),
                // With 0, it is now.
                (RD_KAFKA_VTYPE_TIMESTAMP, Argument { i64_: message.timestamp.unwrap_or(0) }),
                (RD_KAFKA_VTYPE_OPAQUE, Argument { ptr: ptr::without_provenance_mut(tag) }),
                (RD_KAFKA_VTYPE_HEADERS, Argument { headers }),
            ]
            .map(|(vtype, u)| sys::rd_kafka_vu_t { vtype, u });
            let error = sys::rd_kafka_produceva(self.client.raw(), arguments.as_ptr(), arguments.len());
            let Some(error) = Owned::new(error, sys::rd_kafka_error_destroy) else { return Ok(()) };
            drop(Owned::new(headers, sys::rd_kafka_headers_destroy));
            Err(sys::rd_kafka_error_code(error.ptr()).into())
        }
    }

    /// Sends what is queued without lingering, and says whether another thread has polled every report in time.
    pub fn flush(&self, timeout: Duration) -> bool {
        // SAFETY: the client is alive.
        check(unsafe { sys::rd_kafka_flush(self.client.raw(), millis(timeout)) }).is_ok()
    }

    /// Sets how long this client's mock cluster, if it has one, waits for more members of a new group.
    pub fn set_mock_join_delay(&self, delay: Duration) {
        // SAFETY: the cluster lives as long as the client, and takes its own lock.
        unsafe {
            let cluster = sys::rd_kafka_handle_mock_cluster(self.client.raw());
            if !cluster.is_null() {
                sys::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, millis(delay));
            }
        }
    }
}

/// An object of librdkafka's that is ours to destroy.
struct Owned<T> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null, or the caller owns it and `destroy` is its destructor.
    unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(object).map(|object| Self { object, destroy })
    }

    fn ptr(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`.
        unsafe { (self.destroy)(self.ptr()) }
    }
}

impl Owned<sys::rd_kafka_queue_t> {
    fn poll(&self, timeout: Duration) -> Option<Owned<sys::rd_kafka_event_t>> {
        // SAFETY: the queue is alive, and gives up the event that it returns.
        unsafe { Owned::new(sys::rd_kafka_queue_poll(self.ptr(), millis(timeout)), sys::rd_kafka_event_destroy) }
    }
}

fn check(code: sys::rd_kafka_resp_err_t) -> Result<(), Code> {
    match code.into() {
        Code::NoError => Ok(()),
        code => Err(code),
    }
}

fn millis(timeout: Duration) -> c_int {
    timeout.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX)
}

fn pointer(bytes: Option<&[u8]>) -> *const c_void {
    bytes.map_or(ptr::null(), |bytes| bytes.as_ptr().cast())
}

/// # Safety
/// `first` is null, or points to `count` values that outlive `'a`.
unsafe fn array<'a, T>(first: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: by this function's contract.
    (!first.is_null()).then(|| unsafe { slice::from_raw_parts(first, count) })
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: by this function's contract.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// # Safety
/// librdkafka made the entry.
unsafe fn partition(entry: &sys::rd_kafka_topic_partition_t) -> Partition {
    // SAFETY: such an entry's topic is a C string.
    Partition { topic: unsafe { string(entry.topic) }.into(), number: entry.partition }
}

/// # Safety
/// `list` is a list of librdkafka's that outlives `'a`.
unsafe fn entries<'a>(list: *const sys::rd_kafka_topic_partition_list_t) -> &'a [sys::rd_kafka_topic_partition_t] {
    // SAFETY: such a list has `cnt` entries.
    unsafe { array((*list).elems, (*list).cnt as usize) }.unwrap_or_default()
}
