//! One line of the dirty log.

use std::io;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::event::{Event, Headers};
use crate::fault::Reason;
use crate::files;
use crate::format::JsonEvent;
use crate::secrets;
use crate::status::{Kind, Probe};

pub(super) const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DirtyEvent {
    version: u32,
    pub(super) time: Timestamp,
    pub(super) component: String,
    /// Absent for a sink, and in the lines of the first release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<Kind>,
    /// In detail.
    pub(super) reason: String,
    /// What the log and the verdict say in its place, if it quotes the event. It is not stored.
    #[serde(skip)]
    public_reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) field: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) value: Option<String>,
    /// The interceptors that have been applied to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    passed: Vec<String>,
    /// It is only a part of a line or a record.
    #[serde(default, rename = "part", skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_part: bool,
    #[serde(flatten)]
    event: JsonEvent,
}

/// Where a replay sends an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub component: String,
    pub kind: Option<Kind>,
    /// A source's interceptors that are not to be applied again.
    pub passed: Vec<String>,
}

/// An event that is to be sent again.
#[derive(Debug, PartialEq, Eq)]
pub struct Replayed {
    pub to: Destination,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl DirtyEvent {
    pub fn new(component: &Probe, event: Event, reason: impl Into<Reason>) -> Self {
        let reason = reason.into();
        Self {
            version: VERSION,
            time: Timestamp::now(),
            component: component.name().to_owned(),
            kind: Some(component.kind()).filter(|kind| *kind != Kind::Sink),
            reason: secrets::mask(reason.in_detail()).into_owned(),
            public_reason: reason.has_detail().then(|| reason.to_string()),
            field: None,
            value: None,
            passed: Vec::new(),
            is_part: false,
            event: event.into(),
        }
    }

    /// Names the field that is at fault, and what it holds.
    pub fn at(self, field: Option<String>, value: Option<String>) -> Self {
        Self { field, value, ..self }
    }

    /// Says whether it is only a part of a line or a record, which no replay must take for an event unasked.
    pub fn part(self, is_part: bool) -> Self {
        Self { is_part, ..self }
    }

    /// Notes interceptors that the event passed before those that are noted already.
    pub fn prepend_passed(&mut self, interceptors: impl Iterator<Item = String>) {
        self.passed.splice(..0, interceptors);
    }

    pub fn reason_in_detail(&self) -> &str {
        &self.reason
    }

    pub fn into_replayed(self) -> io::Result<Replayed> {
        let (headers, body) = self.restore()?;
        let Self { component, kind, passed, .. } = self;
        Ok(Replayed { to: Destination { component, kind, passed }, headers, body })
    }

    /// In detail.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub(super) fn public_reason(&self) -> &str {
        self.public_reason.as_ref().unwrap_or(&self.reason)
    }

    /// The headers and the body as they were.
    pub fn restore(&self) -> io::Result<(Headers, Vec<u8>)> {
        self.event.restore()
    }

    /// The same for reasons that differ only in their figures and in the value at fault.
    pub(super) fn group(&self) -> String {
        static VARIABLE_PARTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"`[^`]*`|"[^"]*"|[0-9][0-9.]*( [KMG]?i?B)?"#).expect("a valid pattern")
        });
        let template = VARIABLE_PARTS.replace_all(&self.reason, "");
        let field = self.field.as_deref().unwrap_or_default();
        format!("{:08x}", crc32c::crc32c([&self.component, field, &template].join("\n").as_bytes()))
    }

    /// A line that cannot be read is left in the file as it is.
    pub(super) fn parse(line: &[u8]) -> Result<Self, Unreadable> {
        match serde_json::from_slice::<Self>(line) {
            Ok(event) if event.version == VERSION && event.event.is_intact() => Ok(event),
            _ if files::parse_versioned::<IgnoredAny>(line, VERSION).is_err() => Err(Unreadable::Newer),
            _ => Err(Unreadable::Damaged),
        }
    }
}

/// Names a line by what it holds. Equal lines have one id, and either may stand for the other.
pub fn line_id(line: &[u8]) -> String {
    openssl::sha::sha256(line.trim_ascii_end())[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn to_lines(events: &[DirtyEvent]) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for event in events {
        serde_json::to_writer(&mut lines, event)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

pub enum Unreadable {
    Damaged,
    /// It has a later version.
    Newer,
}
