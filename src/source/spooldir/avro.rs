//! The `AVRO` deserializer: each datum of a container file is a body, byte for byte.
//!
//! `apache_avro` decodes and unpacks. The container's framing is read here, because the crate's
//! reader tells neither where a datum ends nor where a block does.

use std::io;

use apache_avro::rabin::Rabin;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::{Codec, Schema};

use super::content::{Content, Deserializer};
use super::settings::{SchemaHeader, Spooldir};
use crate::event::{Batch, BatchView, Headers};
use crate::fault::Reason;
use crate::format::records::Cut;
use crate::source::mark::Mark;

const MAX_HEADER_BYTES: usize = 4 << 20;
const MAX_BLOCK_BYTES: usize = 256 << 20;
pub const MAX_BLOCK_DATUMS: usize = 16 << 20;
const SYNC_BYTES: usize = 16;
/// Two of Avro's longs.
const MAX_BLOCK_HEAD_BYTES: usize = 20;

pub struct AvroReader<'a> {
    content: Content<'a>,
    headers: Headers,
    header: Header,
}

struct Header {
    length: usize,
    schema: Schema,
    schema_text: String,
    codec: Codec,
    sync: Vec<u8>,
}

impl<'a> AvroReader<'a> {
    pub fn new(
        settings: &Spooldir,
        headers: Headers,
        mark: Mark,
        open: impl Fn(Mark) -> io::Result<Content<'a>>,
    ) -> io::Result<Self> {
        let mut content = open(Mark::default())?;
        let header = Header::parse(content.peek(MAX_HEADER_BYTES)?)
            .map_err(|cause| io::Error::other(format!("it is not an Avro container: {cause}")))?;
        if mark.offset == 0 {
            content.consume(header.length);
        } else {
            content = open(mark)?;
        }
        let headers = match settings.schema_header {
            SchemaHeader::Hash => {
                headers.with("flume.avro.schema.hash", &header.schema.fingerprint::<Rabin>().to_string())
            }
            SchemaHeader::Literal => headers.with("flume.avro.schema.literal", &header.schema_text),
        };
        Ok(Self { content, headers, header })
    }

    /// A block is one batch whatever its size, since only the end of a block can be saved as a position.
    fn block(&mut self) -> io::Result<(Batch, Mark)> {
        let mut head = self.content.peek(MAX_BLOCK_HEAD_BYTES)?;
        let before = head.len();
        let count = read_count(&mut head, MAX_BLOCK_DATUMS)?;
        let size = read_count(&mut head, MAX_BLOCK_BYTES)?;
        let start = before - head.len();
        let block = self.content.peek(start + size + SYNC_BYTES)?;
        if block.get(start + size..) != Some(&self.header.sync) {
            return Err(io::Error::other("it is cut off, or does not end in the file's sync marker"));
        }
        let mut bytes = block[start..start + size].to_vec();
        self.header.codec.decompress(&mut bytes).map_err(io::Error::other)?;
        let datums = GenericDatumReader::builder(&self.header.schema).build().map_err(io::Error::other)?;
        let mut view = BatchView::default();
        let mut rest = &bytes[..];
        for _ in 0..count {
            let from = bytes.len() - rest.len();
            datums.read_value(&mut rest).map_err(|error| {
                io::Error::other(Reason::quoting("a datum does not fit the schema", &error.to_string()))
            })?;
            view.push(&self.headers, from..bytes.len() - rest.len());
        }
        if !rest.is_empty() {
            return Err(io::Error::other("it holds more than its count of datums"));
        }
        Ok((view.finish(bytes), self.content.consume(start + size + SYNC_BYTES)))
    }
}

impl Deserializer for AvroReader<'_> {
    fn next_cut(&mut self) -> io::Result<Option<(Cut, Mark)>> {
        if self.content.peek(1)?.is_empty() {
            return Ok(None);
        }
        let offset = self.content.offset();
        self.block().map(|(batch, mark)| Some((batch.into(), mark))).map_err(|error| {
            let cause = Reason::from(&error);
            io::Error::other(cause.map(|cause| format!("the block at offset {offset} is damaged: {cause}")))
        })
    }
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut rest = bytes.strip_prefix(b"Obj\x01").ok_or("it does not begin with `Obj`")?;
        let schema =
            Schema::parse_str(r#"{"type": "map", "values": "bytes"}"#).map_err(|error| error.to_string())?;
        let Value::Map(metadata) = decode(&schema, &mut rest).map_err(|error| error.to_string())? else {
            return Err("it has no metadata".into());
        };
        let text = |name: &str| match metadata.get(name)? {
            Value::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        };
        let schema_text = text("avro.schema").ok_or("it has no schema")?;
        let codec = text("avro.codec").unwrap_or("null");
        Ok(Self {
            length: bytes.len() - rest.len() + SYNC_BYTES,
            schema: Schema::parse_str(schema_text).map_err(|error| error.to_string())?,
            schema_text: crate::format::fields::compact_json(schema_text),
            codec: codec
                .parse()
                .map_err(|_| format!("its codec `{}` is not supported", crate::text::excerpt(codec)))?,
            sync: rest.get(..SYNC_BYTES).ok_or("its header is cut off")?.to_vec(),
        })
    }
}

fn decode(schema: &Schema, bytes: &mut &[u8]) -> io::Result<Value> {
    GenericDatumReader::builder(schema)
        .build()
        .and_then(|reader| reader.read_value(bytes))
        .map_err(io::Error::other)
}

fn read_count(bytes: &mut &[u8], limit: usize) -> io::Result<usize> {
    match decode(&Schema::Long, bytes)? {
        Value::Long(count) if (0..=limit as i64).contains(&count) => Ok(count as usize),
        _ => Err(io::Error::other(format!("a length is negative, or past the limit of {limit}"))),
    }
}
