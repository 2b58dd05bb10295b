//! Requests that make and change topics. rdkafka's own drop the broker's reasons, and replace all of a topic's
//! settings in order to change one.

use std::{
    ffi::{CStr, CString, c_char},
    ptr,
    time::Duration,
};

use rdkafka::{
    bindings::{
        self as sys, rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET,
        rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, rd_kafka_admin_op_t::*,
    },
    error::RDKafkaErrorCode as Code,
};

use super::{Consumer, Handle, Kind, Owned, array, check, string};

const RETENTION: &CStr = c"retention.ms";

/// The functions of one kind of request: the one that sends `In`s, and the one that finds `Out`s in the reply.
struct Call<In, Out> {
    kind: sys::rd_kafka_admin_op_t,
    send: unsafe extern "C" fn(
        *mut sys::rd_kafka_t,
        *mut *mut In,
        usize,
        *const sys::rd_kafka_AdminOptions_t,
        *mut sys::rd_kafka_queue_t,
    ),
    results: unsafe extern "C" fn(*const sys::rd_kafka_event_t, *mut usize) -> *mut *const Out,
}

impl Handle<Consumer> {
    pub fn create_topic(
        &self,
        topic: &str,
        partitions: Option<i32>,
        replicas: Option<i32>,
        retention: Option<i64>,
        timeout: Duration,
    ) -> Result<(), String> {
        let (send, results) = (sys::rd_kafka_CreateTopics, sys::rd_kafka_CreateTopics_result_topics);
        let (name, partitions, replicas) = (text(topic)?, partitions.unwrap_or(-1), replicas.unwrap_or(-1));
        // SAFETY: librdkafka copies the strings, and the new topic is ours to destroy.
        unsafe {
            let new = sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
            let new = Owned::new(new, sys::rd_kafka_NewTopic_destroy).ok_or("its numbers are out of range")?;
            if let Some(millis) = retention {
                let set = sys::rd_kafka_NewTopic_set_config(new.ptr(), RETENTION.as_ptr(), text(millis)?.as_ptr());
                check(set).map_err(|code| code.to_string())?;
            }
            self.call(Call { kind: RD_KAFKA_ADMIN_OP_CREATETOPICS, send, results }, &new, timeout, topic_verdict)
        }
    }

    pub fn grow_topic(&self, topic: &str, partitions: i32, timeout: Duration) -> Result<(), String> {
        let (send, results) = (sys::rd_kafka_CreatePartitions, sys::rd_kafka_CreatePartitions_result_topics);
        // SAFETY: librdkafka copies the name, and what it makes is ours to destroy.
        unsafe {
            let new = sys::rd_kafka_NewPartitions_new(text(topic)?.as_ptr(), partitions as usize, ptr::null_mut(), 0);
            let new = Owned::new(new, sys::rd_kafka_NewPartitions_destroy).ok_or("the number is out of range")?;
            self.call(Call { kind: RD_KAFKA_ADMIN_OP_CREATEPARTITIONS, send, results }, &new, timeout, topic_verdict)
        }
    }

    pub fn retention(&self, topic: &str, timeout: Duration) -> Result<i64, String> {
        let (send, results) = (sys::rd_kafka_DescribeConfigs, sys::rd_kafka_DescribeConfigs_result_resources);
        let call = Call { kind: RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, send, results };
        // SAFETY: the resource that is read belongs to the reply, and owns its entries and their strings.
        unsafe {
            self.call(call, &resource(topic)?, timeout, |resource| {
                resource_verdict(resource)?;
                let mut count = 0;
                let entries = sys::rd_kafka_ConfigResource_configs(resource, &mut count);
                let mut entries = array(entries, count).unwrap_or_default().iter();
                let entry = entries.find(|&&entry| CStr::from_ptr(sys::rd_kafka_ConfigEntry_name(entry)) == RETENTION);
                let millis = entry.and_then(|&entry| string(sys::rd_kafka_ConfigEntry_value(entry)).parse().ok());
                millis.ok_or_else(|| "the broker gives no retention.ms".into())
            })
        }
    }

    pub fn set_retention(&self, topic: &str, millis: i64, timeout: Duration) -> Result<(), String> {
        let send = sys::rd_kafka_IncrementalAlterConfigs;
        let results = sys::rd_kafka_IncrementalAlterConfigs_result_resources;
        let call = Call { kind: RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS, send, results };
        let (resource, value, set) = (resource(topic)?, text(millis)?, RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET);
        // SAFETY: librdkafka copies the strings, and an error is ours to destroy.
        unsafe {
            let error = sys::rd_kafka_ConfigResource_add_incremental_config(
                resource.ptr(),
                RETENTION.as_ptr(),
                set,
                value.as_ptr(),
            );
            if let Some(error) = Owned::new(error, sys::rd_kafka_error_destroy) {
                return Err(string(sys::rd_kafka_error_string(error.ptr())));
            }
            self.call(call, &resource, timeout, resource_verdict)
        }
    }

    /// Sends a request about one thing, and reads its one result while the reply is alive.
    ///
    /// # Safety
    /// The parts of `call` are of one kind of request.
    unsafe fn call<In, Out, T>(
        &self,
        call: Call<In, Out>,
        subject: &Owned<In>,
        timeout: Duration,
        read: impl FnOnce(&Out) -> Result<T, String>,
    ) -> Result<T, String> {
        let options = self.options(call.kind, timeout).map_err(|code| code.to_string())?;
        // SAFETY: the request copies its arguments. An admin result is its event, and owns all that is read from it.
        unsafe {
            let reply = self.ask(timeout, |queue| {
                (call.send)(self.client.raw(), &mut subject.ptr(), 1, options.ptr(), queue);
                Ok(())
            });
            let (reply, mut count) = (reply.map_err(|code| code.to_string())?, 0);
            let results = (call.results)(reply.ptr(), &mut count);
            let result = array(results, count).and_then(|results| results.first()?.as_ref());
            read(result.ok_or("the broker's reply does not name it")?)
        }
    }
}

fn text(value: impl ToString) -> Result<CString, String> {
    CString::new(value.to_string()).map_err(|error| error.to_string())
}

fn resource(topic: &str) -> Result<Owned<sys::rd_kafka_ConfigResource_t>, String> {
    // SAFETY: librdkafka copies the name, and the resource is ours to destroy.
    let resource = unsafe {
        let resource = sys::rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, text(topic)?.as_ptr());
        Owned::new(resource, sys::rd_kafka_ConfigResource_destroy)
    };
    resource.ok_or_else(|| Code::InvalidTopic.to_string())
}

fn topic_verdict(result: &sys::rd_kafka_topic_result_t) -> Result<(), String> {
    // SAFETY: the result is alive, and owns its string.
    unsafe { verdict(sys::rd_kafka_topic_result_error(result), sys::rd_kafka_topic_result_error_string(result)) }
}

fn resource_verdict(result: &sys::rd_kafka_ConfigResource_t) -> Result<(), String> {
    // SAFETY: as above.
    unsafe { verdict(sys::rd_kafka_ConfigResource_error(result), sys::rd_kafka_ConfigResource_error_string(result)) }
}

/// # Safety
/// `reason` is null or a C string.
unsafe fn verdict(code: sys::rd_kafka_resp_err_t, reason: *const c_char) -> Result<(), String> {
    // SAFETY: by this function's contract.
    check(code).map_err(|code| format!("{code:?}: {}", unsafe { string(reason) }))
}
