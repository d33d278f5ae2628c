//! Body parsers and serializers that components share.

pub mod avro;
mod codec;
pub mod fields;
mod json_event;
mod lines;
mod multiline;
pub mod records;
mod sequence_file;
mod serializer;
mod template;

pub use codec::Codec;
pub use json_event::JsonEvent;
pub use lines::{Line, LineSplitter};
pub use multiline::{Joined, Multiline, MultilineSettings};
pub use sequence_file::{SequenceFile, ValueClass};
pub use serializer::{
    BodySchema, FileFormat, NamedSerializer, PrefixedSerializerSettings, SchemaSource, Serializer,
    SerializerSettings, Unwritten,
};
pub use template::{Calendar, Rounding, TIMESTAMP_HEADER, Template, time_of};
