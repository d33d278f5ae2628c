//! Events to the bytes of a file.

mod body_schema;
mod file_format;
mod schema_urls;
mod settings;

use std::io::{self, Write};

use jiff::Timestamp;

pub use self::body_schema::BodySchema;
pub use self::file_format::{FileFormat, SchemaSource};
pub use self::settings::{NamedSerializer, PrefixedSerializerSettings, SerializerSettings};
use super::avro::{Container, EVENT_SCHEMA, put_event};
use super::{Codec, SequenceFile, time_of};
use crate::event::Event;
use crate::fault::Reason;

/// Makes the bytes of one file. Each step appends to `out`, and may block.
pub trait Serializer: Send {
    /// Comes before the first events, and again if someone has emptied the file.
    fn begin(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    /// The events count as delivered once `out` is written, unless it [holds back](Self::holds_back).
    fn write(&mut self, events: &[Event], out: &mut Vec<u8>) -> io::Result<()>;

    /// Ends the file.
    fn end(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    /// The events of the last write that are themselves at fault, in their order. A write that failed may have some too.
    fn take_unwritten(&mut self) -> Vec<Unwritten> {
        Vec::new()
    }

    /// Whether some of the events may not come out before the end. If the end fails, they are not in the file.
    fn holds_back(&self) -> bool {
        false
    }
}

/// An event that a serializer does not take.
pub struct Unwritten {
    /// Among the events of one write.
    pub index: usize,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug)]
pub struct Text {
    with_headers: bool,
    append_newline: bool,
}

impl Serializer for Text {
    fn write(&mut self, events: &[Event], out: &mut Vec<u8>) -> io::Result<()> {
        for event in events {
            if self.with_headers {
                write!(out, "{} ", event.headers)?;
            }
            out.extend_from_slice(event.body);
            if self.append_newline {
                out.push(b'\n');
            }
        }
        Ok(())
    }
}

struct Avro {
    container: Container,
    /// Without one, the file holds whole events.
    body_schema: Option<String>,
}

impl Serializer for Avro {
    fn begin(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        out.write_all(&self.container.head(self.body_schema.as_deref().unwrap_or(EVENT_SCHEMA)))
    }

    fn write(&mut self, events: &[Event], out: &mut Vec<u8>) -> io::Result<()> {
        match self.body_schema {
            Some(_) => {
                self.container.write(events.iter(), |out, event| out.extend_from_slice(event.body), out)
            }
            None => self.container.write(events.iter().copied(), put_event, out),
        }
    }
}

impl Serializer for SequenceFile {
    fn begin(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        out.write_all(&self.head())
    }

    fn write(&mut self, events: &[Event], out: &mut Vec<u8>) -> io::Result<()> {
        let now = Timestamp::now();
        let key = |event: &Event| time_of(event.headers).ok().flatten().unwrap_or(now).as_millisecond();
        self.put_records(events.iter().map(|event| (key(event), event.body)), out)
    }
}

/// Packs each write of another serializer as a piece of its own.
struct Compressed {
    inner: Box<dyn Serializer>,
    codec: Codec,
    /// The head, until it is packed with the first events.
    plain: Vec<u8>,
}

impl Codec {
    /// Compresses what another serializer makes.
    pub fn around(self, inner: Box<dyn Serializer>) -> Box<dyn Serializer> {
        Box::new(Compressed { inner, codec: self, plain: Vec::new() })
    }
}

impl Serializer for Compressed {
    fn begin(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        out.extend(self.codec.head());
        self.inner.begin(&mut self.plain)
    }

    fn write(&mut self, events: &[Event], out: &mut Vec<u8>) -> io::Result<()> {
        let mut plain = std::mem::take(&mut self.plain);
        plain.reserve(events.iter().map(|event| event.body.len() + 1).sum());
        self.inner.write(events, &mut plain)?;
        if plain.is_empty() && self.holds_back() {
            return Ok(());
        }
        self.codec.pack(&plain, out)
    }

    fn end(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.inner.end(&mut self.plain)?;
        if !self.plain.is_empty() {
            self.codec.pack(&self.plain, out)?;
        }
        out.write_all(self.codec.trailer())
    }

    fn take_unwritten(&mut self) -> Vec<Unwritten> {
        self.inner.take_unwritten()
    }

    fn holds_back(&self) -> bool {
        self.inner.holds_back()
    }
}
