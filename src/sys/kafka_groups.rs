//! The notes that Kafka keeps with a group's offsets. The rdkafka crate reaches them only through a consumer of that
//! group, and only for topics that are known beforehand.

use std::ffi::{CStr, CString, c_int};
use std::time::Duration;

use rdkafka::bindings as native;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaAdminOp;
use rdkafka::{Offset, TopicPartitionList};

use super::kafka::{Owned, check, elements};

/// The longest time limit that a request can have.
const HOUR_MILLIS: c_int = 3_600_000;

/// The metadata of an offset in a topic's first partition.
#[derive(Clone, Debug)]
pub struct Note {
    pub topic: String,
    pub text: String,
}

/// The notes that a group has committed, in any topic. Fails while a transaction is about to change one. Blocks.
///
/// **The client must be dropped after `OperationTimedOut`.** If librdkafka ends this request while it still looks for
/// the coordinator, it later uses freed memory. So its own time limit is set out of reach, and the request stays open.
pub fn read_notes<C: ClientContext>(
    client: &Client<C>,
    group: &str,
    time_limit: Duration,
) -> Result<Vec<Note>, Code> {
    let group = CString::new(group).map_err(|_| Code::InvalidGroupId)?;
    let millis = time_limit.min(Duration::from_secs(3600)).as_millis() as c_int;
    let client = client.native_ptr();
    let mut message = [0; 256];
    // SAFETY: the client is borrowed throughout, and librdkafka copies the request and the options. Each
    // object is destroyed once, by its own function. The results are read while their event lives.
    unsafe {
        let request = native::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), std::ptr::null());
        let request =
            Owned::new(request, native::rd_kafka_ListConsumerGroupOffsets_destroy).ok_or(Code::Fail)?;
        let operation = RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS;
        let options = native::rd_kafka_AdminOptions_new(client, operation);
        let options = Owned::new(options, native::rd_kafka_AdminOptions_destroy).ok_or(Code::Fail)?;
        let queue = Owned::new(native::rd_kafka_queue_new(client), native::rd_kafka_queue_destroy)
            .ok_or(Code::Fail)?;
        let (text, length) = (message.as_mut_ptr(), message.len());
        check(native::rd_kafka_AdminOptions_set_request_timeout(options.pointer, HOUR_MILLIS, text, length))?;
        check_error(native::rd_kafka_AdminOptions_set_require_stable_offsets(options.pointer, 1))?;

        let mut requests = [request.pointer];
        native::rd_kafka_ListConsumerGroupOffsets(
            client,
            requests.as_mut_ptr(),
            requests.len(),
            options.pointer,
            queue.pointer,
        );
        let event = native::rd_kafka_queue_poll(queue.pointer, millis);
        let event = Owned::new(event, native::rd_kafka_event_destroy).ok_or(Code::OperationTimedOut)?;
        check(native::rd_kafka_event_error(event.pointer))?;
        let result = native::rd_kafka_event_ListConsumerGroupOffsets_result(event.pointer);
        if result.is_null() {
            return Err(Code::Fail);
        }
        let mut count = 0;
        let groups = native::rd_kafka_ListConsumerGroupOffsets_result_groups(result, &raw mut count);
        notes_of(elements(groups, count).next().ok_or(Code::Fail)?)
    }
}

unsafe fn notes_of(group: *const native::rd_kafka_group_result_t) -> Result<Vec<Note>, Code> {
    // SAFETY: the caller passes a result, which owns all that is read here. A list has `cnt` elements, each with a
    // topic. The error, the list and the metadata are checked for null.
    unsafe {
        let error = native::rd_kafka_group_result_error(group);
        if !error.is_null() {
            check(native::rd_kafka_error_code(error))?;
        }
        let mut notes = Vec::new();
        let Some(list) = native::rd_kafka_group_result_partitions(group).as_ref() else { return Ok(notes) };
        for index in 0..list.cnt as usize {
            let offset = &*list.elems.add(index);
            check(offset.err)?;
            if offset.partition == 0 && !offset.metadata.is_null() {
                let text = std::slice::from_raw_parts(offset.metadata.cast::<u8>(), offset.metadata_size);
                notes.push(Note {
                    topic: CStr::from_ptr(offset.topic).to_string_lossy().into_owned(),
                    text: String::from_utf8_lossy(text).into_owned(),
                });
            }
        }
        Ok(notes)
    }
}

/// Has the producer's open transaction commit the note for a group without members. Blocks.
///
/// The time limit does not cover the search for the group's coordinator. If that broker is down, librdkafka looks
/// for another only when one of the producer's connections opens or closes.
pub fn add_note<C: ClientContext>(
    producer: &Client<C>,
    group: &str,
    note: &Note,
    time_limit: Duration,
) -> Result<(), Code> {
    let group = CString::new(group).map_err(|_| Code::InvalidGroupId)?;
    let millis = time_limit.min(Duration::from_secs(3600)).as_millis() as c_int;
    let mut offsets = TopicPartitionList::new();
    let mut offset = offsets.add_partition(&note.topic, 0);
    offset.set_offset(Offset::Offset(0)).map_err(|_| Code::Fail)?;
    offset.set_metadata(&note.text);
    // SAFETY: the producer, the name and the list outlive the call, which copies what it keeps. Each object is
    // destroyed once, by its own function.
    unsafe {
        let group = native::rd_kafka_consumer_group_metadata_new(group.as_ptr());
        let group = Owned::new(group, native::rd_kafka_consumer_group_metadata_destroy).ok_or(Code::Fail)?;
        let producer = producer.native_ptr();
        check_error(native::rd_kafka_send_offsets_to_transaction(
            producer,
            offsets.ptr(),
            group.pointer,
            millis,
        ))
    }
}

/// Destroys `error`, which must be null or ours.
unsafe fn check_error(error: *mut native::rd_kafka_error_t) -> Result<(), Code> {
    // SAFETY: promised by the caller.
    unsafe {
        match Owned::new(error, native::rd_kafka_error_destroy) {
            Some(error) => Err(native::rd_kafka_error_code(error.pointer).into()),
            None => Ok(()),
        }
    }
}
