//! What both parsers make of a line: headers, a body, and a time.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::config::Value;
use crate::event::{BatchBuilder, Headers};
use crate::java::DateParser;

const STATUS: &str = "flume.syslog.status";

/// A message, or a piece of one that is past a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    /// The next piece goes on with it.
    pub is_cut: bool,
    /// It goes on with the piece before.
    pub is_continued: bool,
}

impl<'a> Piece<'a> {
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self { bytes, is_cut: false, is_continued: false }
    }
}

pub trait Parser: Send + Sync {
    fn parse<'a>(&self, piece: Piece<'a>, now: Timestamp) -> Message<'a>;
}

pub struct Message<'a> {
    pub headers: Vec<(&'static str, Cow<'a, str>)>,
    pub body: Cow<'a, [u8]>,
}

impl<'a> Message<'a> {
    pub fn invalid(body: &'a [u8]) -> Self {
        Self { headers: vec![(STATUS, "Invalid".into())], body: body.into() }
    }

    pub fn with_priority(piece: Piece<'a>, priority: u32) -> Self {
        let mut message = Self { headers: Vec::with_capacity(7), body: piece.bytes.into() };
        if piece.is_cut {
            message.headers.push((STATUS, "Incomplete".into()));
        }
        message.set_priority(priority);
        message
    }

    pub fn set_priority(&mut self, priority: u32) {
        self.headers.extend([
            ("Facility", (priority / 8).to_string().into()),
            ("Severity", (priority % 8).to_string().into()),
        ]);
    }

    pub fn set_time(&mut self, time: Timestamp) {
        self.headers.push(("timestamp", time.as_millisecond().to_string().into()));
    }

    /// `last` is the sender's last set of headers, which neighbours share if they are equal.
    pub fn push(self, sender: &Headers, last: &mut Headers, batch: &mut BatchBuilder) {
        let pairs = self.headers.iter().map(|(name, value)| (*name, &**value)).chain(sender.iter());
        let is_same = last.iter().len() == self.headers.len() + sender.iter().len()
            && pairs.clone().all(|(name, value)| last.get(name) == Some(value));
        if !is_same {
            *last = pairs.collect();
        }
        batch.push(last, &self.body);
    }
}

#[derive(Clone, Copy, Debug)]
pub enum KeepFields {
    All,
    /// Priority, version, timestamp and host name.
    Some([bool; 4]),
}

impl Value for KeepFields {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let kept = ["priority", "version", "timestamp", "hostname"].map(|field| text.contains(field));
        match text.as_str() {
            "true" | "all" => Ok(Self::All),
            _ if kept.contains(&true) || text == "none" || text == "false" => Ok(Self::Some(kept)),
            _ => Err("names none of all, none, priority, version, timestamp and hostname".into()),
        }
    }

    fn when_unreadable() -> Option<&'static str> {
        Some("none")
    }
}

impl KeepFields {
    /// The body for `line`, which has these four fields and then `rest`. An empty body becomes the whole line.
    pub fn body<'a>(self, line: &'a [u8], fields: [&str; 4], rest: &'a [u8]) -> Cow<'a, [u8]> {
        let Self::Some(kept) = self else { return line.into() };
        if kept == [false; 4] {
            return if rest.is_empty() { line } else { rest }.into();
        }
        let mut front = if kept[0] { format!("<{}>", fields[0]) } else { String::new() };
        for (field, _) in
            fields.iter().zip(kept).skip(1).filter(|(field, is_kept)| *is_kept && !field.is_empty())
        {
            front.extend([field, " "]);
        }
        [front.as_bytes(), rest].concat().into()
    }
}

pub fn priority_of(line: &[u8]) -> Option<u32> {
    let rest = line.strip_prefix(b"<")?;
    let digits = &rest[..rest.iter().take(4).position(|&byte| byte == b'>')?];
    str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_digit))?.parse().ok()
}

/// RFC 5424's time. One without an offset is in `zone`, if there is one.
pub fn full_time(text: &str, zone: Option<&TimeZone>) -> Option<Timestamp> {
    text.parse().ok().or_else(|| zone?.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

/// RFC 3164's time.
pub static YEARLESS: LazyLock<DateParser> =
    LazyLock::new(|| DateParser::new("MMM d HH:mm:ss").expect("a valid pattern"));
