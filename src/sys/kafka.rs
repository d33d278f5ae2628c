//! The calls of librdkafka that the rdkafka crate does not wrap.

use std::ffi::{CStr, CString, c_int};
use std::ops::Range;
use std::time::Duration;

use rdkafka::bindings as native;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};

/// librdkafka ends a request at its time limit, so this much longer is only a safeguard.
const GRACE_MILLIS: c_int = 1000;

pub struct TopicDescription {
    pub name: String,
    pub error: Option<Code>,
    /// Zero before Kafka 2.8.
    pub id: u128,
    /// Each partition, with the broker that leads it.
    pub leaders: Vec<(i32, Option<i32>)>,
}

/// An object of librdkafka's that is ours to destroy. The pointer is not null.
pub(super) struct Owned<T> {
    pub pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// `destroy` must be the function for `pointer`, which nothing else may destroy.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!pointer.is_null()).then(|| Self { pointer, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised by the caller of `new`.
        unsafe { (self.destroy)(self.pointer) }
    }
}

/// Asks one broker about some topics. Unlike the crate's request for metadata it gives their ids, and
/// never creates one. Blocks.
pub fn describe_topics<'a, C: ClientContext>(
    client: &Client<C>,
    broker: i32,
    names: impl IntoIterator<Item = &'a str>,
    time_limit: Duration,
) -> Result<Vec<TopicDescription>, Code> {
    let names: Vec<_> = names.into_iter().filter_map(|name| CString::new(name).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let millis = time_limit.min(Duration::from_secs(3600)).as_millis() as c_int;
    let client = client.native_ptr();
    let mut message = [0; 256];
    // SAFETY: the client is borrowed throughout, and librdkafka copies the names and the options. Each
    // object is destroyed once, by its own function. The descriptions are read while their event lives.
    unsafe {
        let topics = native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let topics = Owned::new(topics, native::rd_kafka_TopicCollection_destroy).ok_or(Code::Fail)?;
        let options =
            native::rd_kafka_AdminOptions_new(client, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let options = Owned::new(options, native::rd_kafka_AdminOptions_destroy).ok_or(Code::Fail)?;
        let queue = Owned::new(native::rd_kafka_queue_new(client), native::rd_kafka_queue_destroy)
            .ok_or(Code::Fail)?;
        let (text, length) = (message.as_mut_ptr(), message.len());
        check(native::rd_kafka_AdminOptions_set_request_timeout(options.pointer, millis, text, length))?;
        check(native::rd_kafka_AdminOptions_set_broker(options.pointer, broker, text, length))?;

        native::rd_kafka_DescribeTopics(client, topics.pointer, options.pointer, queue.pointer);
        let event = native::rd_kafka_queue_poll(queue.pointer, millis + GRACE_MILLIS);
        let event = Owned::new(event, native::rd_kafka_event_destroy).ok_or(Code::OperationTimedOut)?;
        check(native::rd_kafka_event_error(event.pointer))?;
        let result = native::rd_kafka_event_DescribeTopics_result(event.pointer);
        if result.is_null() {
            return Err(Code::Fail);
        }
        let mut count = 0;
        let topics = native::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
        Ok(elements(topics, count).map(|topic| read_description(topic)).collect())
    }
}

/// The offsets that a partition had when it was last fetched from, if that went well. It asks no broker.
pub fn fetched_offsets<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    partition: i32,
) -> Option<Range<i64>> {
    let topic = CString::new(topic).ok()?;
    let mut offsets = -1..-1;
    // SAFETY: the client, the name and the two numbers outlive the call.
    let outcome = unsafe {
        native::rd_kafka_get_watermark_offsets(
            client.native_ptr(),
            topic.as_ptr(),
            partition,
            &raw mut offsets.start,
            &raw mut offsets.end,
        )
    };
    (check(outcome).is_ok() && offsets.start >= 0 && offsets.end >= 0).then_some(offsets)
}

/// The epoch of the leader that first stored a record. Records in the formats before Kafka 0.11 have none.
pub fn leader_epoch(record: &BorrowedMessage) -> Option<u32> {
    // SAFETY: the record outlives the call, which only reads it.
    unsafe { native::rd_kafka_message_leader_epoch(record.ptr()) }.try_into().ok()
}

pub(super) fn check(outcome: RDKafkaRespErr) -> Result<(), Code> {
    match Code::from(outcome) {
        Code::NoError => Ok(()),
        code => Err(code),
    }
}

/// Leaves out the null ones. `array` must have `count` pointers for as long as they are read.
pub(super) unsafe fn elements<T>(array: *mut *const T, count: usize) -> impl Iterator<Item = *const T> {
    // SAFETY: each index is within the array.
    (0..count).map(move |index| unsafe { *array.add(index) }).filter(|element| !element.is_null())
}

unsafe fn read_description(topic: *const native::rd_kafka_TopicDescription_t) -> TopicDescription {
    // SAFETY: the caller passes a description, which owns all that is read here. It always has a name
    // and an id, and the error and the leaders are checked for null.
    unsafe {
        let error = native::rd_kafka_TopicDescription_error(topic);
        let id = native::rd_kafka_TopicDescription_topic_id(topic);
        let high = native::rd_kafka_Uuid_most_significant_bits(id) as u64;
        let low = native::rd_kafka_Uuid_least_significant_bits(id) as u64;
        let mut count = 0;
        let partitions = native::rd_kafka_TopicDescription_partitions(topic, &raw mut count);
        let mut leaders = Vec::new();
        for partition in elements(partitions, count) {
            let leader = native::rd_kafka_TopicPartitionInfo_leader(partition);
            let leader = (!leader.is_null()).then(|| native::rd_kafka_Node_id(leader));
            leaders.push((native::rd_kafka_TopicPartitionInfo_partition(partition), leader));
        }
        TopicDescription {
            name: CStr::from_ptr(native::rd_kafka_TopicDescription_name(topic))
                .to_string_lossy()
                .into_owned(),
            error: if error.is_null() { None } else { check(native::rd_kafka_error_code(error)).err() },
            id: (u128::from(high) << 64) | u128::from(low),
            leaders,
        }
    }
}
