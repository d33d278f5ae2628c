//! Gives each file of a running sink its serializer.

use std::sync::Arc;
use std::time::Duration;

use super::format::Format;
use super::java::JavaSerializers;
use crate::event::Event;
use crate::fault::Fault;
use crate::format::{FileFormat, Serializer};
use crate::status::Probe;

#[derive(Clone)]
pub enum Serializers {
    BuiltIn(FileFormat),
    Java(Arc<JavaSerializers>),
}

impl Serializers {
    /// Starts nothing.
    pub fn new(format: &Format, probe: &Arc<Probe>, call_timeout: Duration) -> Self {
        match format {
            Format::BuiltIn(format) => Self::BuiltIn(format.clone()),
            Format::Java(format) => Self::Java(JavaSerializers::new(format, probe, call_timeout)),
        }
    }

    pub async fn prepare(&self) -> Result<(), Fault> {
        match self {
            Self::BuiltIn(_) => Ok(()),
            Self::Java(serializers) => serializers.prepare().await,
        }
    }

    /// For a file that begins with these events, though it may not take them all. Blocks.
    pub fn for_file(&self, schema: Option<String>, events: &[Event]) -> Box<dyn Serializer> {
        match self {
            Self::BuiltIn(format) => format.serializer(schema),
            Self::Java(serializers) => serializers.for_file(events),
        }
    }
}
