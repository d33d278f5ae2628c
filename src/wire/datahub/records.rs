//! Records, and the messages that carry them, in protobuf and in JSON.

use std::collections::BTreeMap;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{BufMut, Bytes, BytesMut};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::Schema;
use crate::wire::malformed;

const MAGIC: &[u8; 4] = b"DHUB";
const FRAME_HEAD: usize = 12;
/// Field 1, with a length.
const FIRST_FIELD: u8 = 0x0a;

/// Its JSON lacks the values, which [`JsonRecord`] adds.
#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Record {
    #[prost(string, optional, tag = "1")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_id: Option<String>,
    #[prost(string, optional, tag = "2")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash_key: Option<String>,
    #[prost(string, optional, tag = "3")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_key: Option<String>,
    #[prost(string, optional, tag = "4")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[prost(string, optional, tag = "5")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[prost(int64, optional, tag = "6")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<i64>,
    #[prost(int64, optional, tag = "7")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_time: Option<i64>,
    #[prost(message, optional, tag = "8")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Attributes>,
    /// The values, left encoded so that writing one allocates nothing. See [`RowBuilder`].
    #[prost(bytes = "bytes", required, tag = "9")]
    #[serde(skip)]
    pub row: Bytes,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Attributes {
    #[prost(message, repeated, tag = "1")]
    pub pairs: Vec<Pair>,
}

impl From<BTreeMap<String, String>> for Attributes {
    fn from(map: BTreeMap<String, String>) -> Self {
        Self { pairs: map.into_iter().map(|(key, value)| Pair { key, value }).collect() }
    }
}

impl Serialize for Attributes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.pairs.iter().map(|pair| (&pair.key, &pair.value)))
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Pair {
    #[prost(string, required, tag = "1")]
    pub key: String,
    #[prost(string, required, tag = "2")]
    pub value: String,
}

#[derive(Message)]
struct Row {
    #[prost(message, repeated, tag = "1")]
    cells: Vec<Cell>,
}

#[derive(Message)]
struct Cell {
    #[prost(bytes = "bytes", optional, tag = "1")]
    value: Option<Bytes>,
}

#[derive(Message)]
pub struct PutRequest {
    #[prost(message, repeated, tag = "1")]
    pub records: Vec<Record>,
}

#[derive(Message, Serialize, Deserialize)]
pub struct PutReply {
    #[prost(int32, optional, tag = "1")]
    #[serde(rename = "FailedRecordCount")]
    pub failed_count: Option<i32>,
    #[prost(message, repeated, tag = "2")]
    #[serde(rename = "FailedRecords", default)]
    pub failed: Vec<FailedRecord>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct FailedRecord {
    #[prost(int32, required, tag = "1")]
    pub index: i32,
    #[prost(string, tag = "2")]
    #[serde(default)]
    pub error_code: String,
    #[prost(string, tag = "3")]
    #[serde(default)]
    pub error_message: String,
}

#[derive(Message)]
pub struct ReadRequest {
    #[prost(string, required, tag = "1")]
    pub cursor: String,
    #[prost(int32, optional, tag = "2")]
    pub limit: Option<i32>,
}

/// The reply to a read. Its JSON lacks the records, which [`JsonPage`] adds.
#[derive(Message, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Page {
    #[prost(string, required, tag = "1")]
    pub next_cursor: String,
    #[prost(int32, required, tag = "2")]
    pub record_count: i32,
    #[prost(int64, optional, tag = "3")]
    #[serde(rename = "StartSeq")]
    pub start_sequence: Option<i64>,
    #[prost(message, repeated, tag = "4")]
    #[serde(skip)]
    pub records: Vec<Record>,
    #[prost(int64, optional, tag = "5")]
    #[serde(rename = "LatestSeq")]
    pub latest_sequence: Option<i64>,
    #[prost(int64, optional, tag = "6")]
    pub latest_time: Option<i64>,
}

/// Writes the values of one record after another into a shared buffer.
#[derive(Default)]
pub struct RowBuilder(BytesMut);

impl RowBuilder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(BytesMut::with_capacity(bytes))
    }

    /// Null is a cell with no value, and differs from a value of no bytes.
    pub fn push(&mut self, value: Option<&[u8]>) {
        let Some(value) = value else { return self.open_field(0) };
        self.open_field(1 + prost::length_delimiter_len(value.len()) + value.len());
        self.open_field(value.len());
        self.0.extend_from_slice(value);
    }

    /// Ends the record, and starts the next.
    pub fn finish(&mut self) -> Record {
        Record { row: self.0.split().freeze(), ..Record::default() }
    }

    fn open_field(&mut self, length: usize) {
        match u8::try_from(length) {
            Ok(short @ ..0x80) => self.0.extend_from_slice(&[FIRST_FIELD, short]),
            _ => {
                self.0.put_u8(FIRST_FIELD);
                prost::encode_length_delimiter(length, &mut self.0).expect("the buffer grows");
            }
        }
    }
}

impl Record {
    pub fn of_values(values: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>) -> Self {
        let mut row = RowBuilder::default();
        for value in values {
            row.push(value.as_ref().map(AsRef::as_ref));
        }
        row.finish()
    }

    pub fn values(&self) -> io::Result<Vec<Option<Bytes>>> {
        let row = Row::decode(self.row.clone()).map_err(|error| malformed(error.to_string()))?;
        Ok(row.cells.into_iter().map(|cell| cell.value).collect())
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attributes.iter().flat_map(|all| &all.pairs).map(|pair| (pair.key.as_str(), pair.value.as_str()))
    }
}

pub fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(FRAME_HEAD + length);
    frame.extend([*MAGIC, [0; 4], (length as u32).to_be_bytes()].as_flattened());
    message.encode(&mut frame).expect("the buffer grows");
    let checksum = crc32c::crc32c(&frame[FRAME_HEAD..]);
    frame[4..8].copy_from_slice(&checksum.to_be_bytes());
    frame.into()
}

pub fn unframe<M: Message + Default>(frame: &Bytes) -> io::Result<M> {
    let Some(([magic, checksum, length], _)) = frame.as_chunks::<4>().0.split_first_chunk() else {
        return Err(malformed("the body is too short for a protobuf frame"));
    };
    let message = frame.slice(FRAME_HEAD..);
    if magic != MAGIC || u32::from_be_bytes(*length) as usize != message.len() {
        return Err(malformed("the body is not a protobuf frame"));
    }
    // The Java SDK sends 0 in place of a checksum.
    if ![0, crc32c::crc32c(&message)].contains(&u32::from_be_bytes(*checksum)) {
        return Err(malformed("the protobuf frame has a wrong checksum"));
    }
    M::decode(message).map_err(|error| malformed(error.to_string()))
}

#[derive(Serialize, Deserialize)]
pub struct JsonRecord {
    #[serde(flatten)]
    record: Record,
    #[serde(rename = "Data")]
    data: JsonData,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum JsonData {
    Tuple(Vec<Option<String>>),
    /// In base64.
    Blob(String),
}

impl JsonRecord {
    pub fn new(record: &Record, schema: &Schema) -> io::Result<Self> {
        let values = record.values()?;
        let text = |value: Option<Bytes>| value.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let data = match schema {
            Schema::Tuple(_) => JsonData::Tuple(values.into_iter().map(text).collect()),
            Schema::Blob => JsonData::Blob(
                BASE64_STANDARD.encode(values.into_iter().flatten().next().unwrap_or_default()),
            ),
        };
        Ok(Self { record: record.clone(), data })
    }

    pub fn into_record(self) -> io::Result<Record> {
        let Record { row, .. } = match self.data {
            JsonData::Tuple(values) => Record::of_values(values),
            JsonData::Blob(text) => Record::of_values([Some(
                BASE64_STANDARD.decode(text).map_err(|_| malformed("a blob is not base64"))?,
            )]),
        };
        Ok(Record { row, ..self.record })
    }
}

#[derive(Serialize, Deserialize)]
pub struct JsonPage {
    #[serde(flatten)]
    page: Page,
    #[serde(rename = "Records", default)]
    records: Vec<JsonRecord>,
}

impl JsonPage {
    pub fn new(page: Page, schema: &Schema) -> io::Result<Self> {
        let records = page.records.iter().map(|record| JsonRecord::new(record, schema));
        Ok(Self { records: records.collect::<Result<_, _>>()?, page })
    }

    pub fn into_page(self) -> io::Result<Page> {
        let records = self.records.into_iter().map(JsonRecord::into_record);
        Ok(Page { records: records.collect::<Result<_, _>>()?, ..self.page })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn null_and_the_empty_string_differ_on_the_wire() {
        let record = Record { shard_id: Some("0".into()), ..Record::of_values([Some("7"), Some(""), None]) };
        let sent = frame(&PutRequest { records: vec![record] });
        let hex: String = sent.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "44485542cdfa5152000000120a100a01304a0b0a030a01370a020a000a00");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn values_come_back_and_damage_never_passes_for_other_values(
            values in proptest::collection::vec(proptest::option::of("[a\"\n中]{0,140}"), 0..5),
            seed: u64,
        ) {
            let record = Record::of_values(values.clone());
            prop_assert_eq!(record.values()?, Vec::from_iter(values.into_iter().map(|value| value.map(Bytes::from))));
            let json = serde_json::to_vec(&JsonRecord::new(&record, &Schema::Tuple(Vec::new()))?)?;
            prop_assert_eq!(&serde_json::from_slice::<JsonRecord>(&json)?.into_record()?, &record);

            let sent = frame(&PutRequest { records: vec![record.clone()] });
            prop_assert_eq!(unframe::<PutRequest>(&sent)?.records, [record.clone()]);
            if let Ok(read) = unframe::<PutRequest>(&crate::testing::damaged(&sent, seed).into()) {
                prop_assert_eq!(read.records, [record]);
            }
        }
    }
}
