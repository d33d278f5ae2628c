//! How a record becomes an event, as in Flume.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers as _};

use super::encoder::{KEY_HEADER, READ_FROM_HEADER, TOMBSTONE_HEADER};
use crate::config::Section;
use crate::event::Headers;
use crate::wire::avro::read_event;
use crate::wire::header_bytes;

pub struct Decoder {
    /// Whether the value is the whole event in Avro, and not just its body.
    pub flume_format: bool,
    /// Whether an event gets `timestamp`, `partition` and `offset`, unless it has them.
    pub tells_origin: bool,
    /// Whether the user has asked for keys as Java's strings, in which bad bytes are replaced.
    pub keys_are_strings: bool,
    pub topic_header: Option<String>,
    /// Whether an event gets the header by which a Kafka sink knows not to send it back.
    pub marks_read_from: bool,
    /// Each event header that is copied, with the name of its record header.
    pub copied_headers: Vec<(String, String)>,
}

impl Decoder {
    pub fn asks_for_string_keys(section: &Section) -> bool {
        section
            .text("kafka.consumer.key.deserializer")
            .is_some_and(|class| class.ends_with("StringDeserializer"))
    }

    /// Gives the headers and the body. A value that is no event fails, with the record's place and the reason.
    pub fn decode<'a>(
        &self,
        record: &'a BorrowedMessage,
        cluster_id: &str,
        topic: &str,
    ) -> Result<(Headers, &'a [u8]), (Headers, String)> {
        let [mut offset, mut partition, mut timestamp] = [itoa::Buffer::new(); 3];
        let place =
            [("offset", offset.format(record.offset())), ("partition", partition.format(record.partition()))];
        // From the weakest to the strongest, and as far as that allows by name, which saves sorting.
        let mut pairs: Vec<(Cow<str>, Cow<str>)> = Vec::with_capacity(6);
        let key = record.key().map(|key| match self.keys_are_strings {
            true => (KEY_HEADER.into(), String::from_utf8_lossy(key)),
            false => header_bytes::to_text(KEY_HEADER.as_bytes(), key),
        });
        let read_from = (self.marks_read_from && !cluster_id.is_empty())
            .then(|| (READ_FROM_HEADER.into(), [cluster_id, topic].join("/").into()));
        let mut strongest = [read_from, key];
        let is_plain = !self.flume_format && self.copied_headers.is_empty();
        if is_plain {
            pairs.extend(strongest.iter_mut().filter_map(Option::take));
        }
        if self.tells_origin {
            pairs.extend(place.map(|(name, value)| (name.into(), value.into())));
            pairs.push((
                "timestamp".into(),
                timestamp.format(record.timestamp().to_millis().unwrap_or(-1)).into(),
            ));
        }
        pairs.extend(self.topic_header.as_deref().map(|name| (name.into(), topic.into())));
        let body = match record.payload() {
            Some(value) if self.flume_format => read_event(value, |name, value| pairs.push((name, value)))
                .map_err(|error| {
                    (
                        place.into_iter().chain([("topic", topic)]).collect(),
                        format!("the record is not in Flume's event format: {error}"),
                    )
                })?,
            Some(value) => value,
            None => {
                pairs.push((TOMBSTONE_HEADER.into(), "true".into()));
                &[]
            }
        };
        for (name, wanted) in &self.copied_headers {
            let last = last_header(record, wanted);
            pairs.extend(last.map(|value| header_bytes::to_text(name.as_bytes(), value)));
        }
        pairs.extend(strongest.into_iter().flatten());
        Ok((pairs.into_iter().collect(), body))
    }
}

fn last_header<'a>(record: &'a BorrowedMessage, wanted: &str) -> Option<&'a [u8]> {
    let headers = record.headers()?;
    // The crate panics at a name that is not UTF-8, which any client but Java's can write.
    let header = |index| catch_unwind(AssertUnwindSafe(|| headers.try_get(index))).ok().flatten();
    (0..headers.count()).filter_map(header).rfind(|header| header.key == wanted)?.value
}
