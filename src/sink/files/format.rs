//! What makes the bytes of a sink's files: a format of ours, or a Java class.

use super::java::JavaFormat;
use crate::config::{Checked, Section};
use crate::event::Headers;
use crate::format::{Codec, FileFormat, NamedSerializer, SchemaSource};
use crate::jvm::{ExtensionPoint, JavaClass};

#[derive(Clone)]
pub enum Format {
    BuiltIn(FileFormat),
    Java(JavaFormat),
}

impl Format {
    pub fn check(section: &mut Section, serializer: NamedSerializer, codec: Option<Codec>) -> Checked<Self> {
        match (serializer, codec) {
            (NamedSerializer::BuiltIn(format), None) => Ok(Self::BuiltIn(format)),
            (NamedSerializer::BuiltIn(format), Some(codec)) => {
                Ok(Self::BuiltIn(FileFormat::Compressed(Box::new(format), codec)))
            }
            (NamedSerializer::Other(other), _)
                if !JavaClass::is_named_by(ExtensionPoint::Serializer, &other.name) =>
            {
                Err(other.refuse(section))
            }
            (NamedSerializer::Other(other), codec) => {
                let class = JavaClass::check(section, ExtensionPoint::Serializer, other.key, &other.name)?;
                Ok(Self::Java(JavaFormat { class, codec, holds_back: other.holds_back }))
            }
        }
    }

    fn built_in(&self) -> Option<&FileFormat> {
        if let Self::BuiltIn(format) = self { Some(format) } else { None }
    }

    /// See [`FileFormat::schema_source`].
    pub fn schema_source<'a>(
        &'a self,
        headers: &'a Headers,
    ) -> Result<Option<SchemaSource<&'a str>>, &'static str> {
        self.built_in().map_or(Ok(None), |format| format.schema_source(headers))
    }

    pub fn needs_schema(&self) -> bool {
        self.built_in().is_some_and(FileFormat::needs_schema)
    }

    pub fn checks_bodies(&self) -> bool {
        self.built_in().is_some_and(FileFormat::checks_bodies)
    }

    pub fn writes_timestamps(&self) -> bool {
        self.built_in().is_some_and(FileFormat::writes_timestamps)
    }

    pub fn may_reject(&self) -> bool {
        self.built_in().is_none_or(FileFormat::needs_schema)
    }

    pub fn is_lines(&self) -> bool {
        self.built_in().is_some_and(FileFormat::is_lines)
    }

    /// Whether each piece is known to have all the events that went into it. Only its user can say so of a Java class.
    pub fn holds_nothing_back(&self) -> bool {
        match self {
            Self::BuiltIn(_) => true,
            Self::Java(java) => java.holds_back == Some(false),
        }
    }

    /// What ends a file whose serializer is gone, as after a kill. A Java class's own trailer is not known.
    pub fn trailer(&self) -> &'static [u8] {
        match self {
            Self::BuiltIn(format) => format.trailer(),
            Self::Java(java) => java.codec.map_or(&[], Codec::trailer),
        }
    }
}
