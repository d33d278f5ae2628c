//! The parser of syslogtcp and syslogudp.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::message::{KeepFields, Message, Parser, Piece, YEARLESS, full_time, priority_of};
use crate::config::{Checked, Section, key, settings};
use crate::java::{DateParser, Regex, Replacement};

settings! {
    pub struct CustomFormat {
        /// A regex that is tried first. Its five groups are priority, version, time, host and body.
        regex: Option<Regex> = key("format.regex"),
        /// The pattern of that time.
        date: Option<DateParser> = key("format.dateFormat"),
        /// A regex for what to replace in that time before it is read.
        search: Option<Regex> = key("format.search"),
        /// What it becomes.
        replace: String = key("format.replace").default(""),
    }
}

/// Everything before the body, by RFC 5424 or RFC 3164. A dash is a field that is absent.
static HEAD: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
    let full_time = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:[+-]\d\d:\d\d|Z)?";
    let short_time = r"[A-Z][a-z]{2}\s{1,2}\d{1,2}\s\d\d:\d\d:\d\d";
    let pattern =
        format!(r"(?-u)^<(\d{{1,3}})>(\d?)\s?(?:({full_time}|{short_time})|-)\s(?:(\w[\w.@-]*)|-)\s");
    regex::bytes::Regex::new(&pattern).expect("a valid pattern")
});

pub struct Classic {
    keep: KeepFields,
    zone: TimeZone,
    custom: Option<Custom>,
}

struct Custom {
    regex: Regex,
    date: Option<DateParser>,
    replacement: Option<Replacement>,
}

impl Classic {
    pub fn check(format: CustomFormat, keep: KeepFields, section: &mut Section) -> Checked<Self> {
        let CustomFormat { regex, date, search, replace } = format;
        let replacement = search.map(|search| Replacement::new(search, &replace)).transpose();
        let replacement = replacement.map_err(|cause| {
            section.error("format.replace", format!("is not a valid replacement: {cause}"))
        })?;
        let custom = match regex {
            Some(regex) if regex.group_count() >= 5 => Some(Custom { regex, date, replacement }),
            Some(_) => {
                return Err(section
                    .error("format.regex", "needs five groups: priority, version, time, host and body"));
            }
            None if date.is_some() || replacement.is_some() => return Err(section.missing("format.regex")),
            None => None,
        };
        Ok(Self { keep, zone: section.system().time_zone(), custom })
    }

    fn custom_fields<'a>(&self, line: &'a [u8], now: Timestamp) -> Option<Fields<'a>> {
        let Custom { regex, date, replacement } = self.custom.as_ref()?;
        let text = line.utf8_chunks().next()?.valid();
        // The body may go on past a line feed, or in another charset, where the regex cannot follow it.
        let first_line = text.lines().next().filter(|first| first.len() < text.len());
        let (seen, groups) =
            [text].into_iter().chain(first_line).find_map(|text| Some((text, regex.groups(text).ok()??)))?;
        let body = groups[4].unwrap_or_default();
        let rest = match seen.strip_suffix(body) {
            Some(before) => &line[before.len()..],
            None if seen.len() == line.len() => body.as_bytes(),
            None => return None,
        };
        let time = groups[2].zip(date.as_ref()).and_then(|(text, date)| {
            let replaced = replacement.as_ref().and_then(|replacement| replacement.apply(text).ok()?);
            date.parse(replaced.as_deref().unwrap_or(text), &self.zone, now)
        });
        Some(Fields { head: [0, 1, 2, 3].map(|group| groups[group]), time, rest })
    }

    fn standard_fields<'a>(&self, line: &'a [u8], now: Timestamp) -> Option<Fields<'a>> {
        let groups = HEAD.captures(line)?;
        let head = [1, 2, 3, 4].map(|group| str::from_utf8(groups.get(group)?.as_bytes()).ok());
        let time = head[2].and_then(|text| match text.starts_with(|c: char| c.is_ascii_digit()) {
            true => full_time(text, Some(&self.zone)),
            false => YEARLESS.parse(text, &self.zone, now),
        });
        Some(Fields { head, time, rest: &line[groups.get(0)?.end()..] })
    }
}

struct Fields<'a> {
    /// Priority, version, time and host, as written.
    head: [Option<&'a str>; 4],
    time: Option<Timestamp>,
    rest: &'a [u8],
}

impl Parser for Classic {
    fn parse<'a>(&self, piece: Piece<'a>, now: Timestamp) -> Message<'a> {
        let line = piece.bytes;
        let Some(priority) = priority_of(line) else {
            let mut message = Message::invalid(line);
            message.set_priority(0);
            return message;
        };
        let mut message = Message::with_priority(piece, priority);
        let fields = self.custom_fields(line, now).or_else(|| self.standard_fields(line, now));
        if let Some(Fields { head: [priority, version, written_time, host], time, rest }) = fields {
            let named = [("priority", priority), ("version", version), ("host", host)].into_iter();
            message.headers.extend(
                named.filter_map(|(name, text)| Some((name, text.filter(|text| !text.is_empty())?.into()))),
            );
            if let Some(time) = time {
                message.set_time(time);
            }
            // Flume writes a field that is absent as Java writes null.
            let [priority, time, host] = [priority, written_time, host].map(|field| field.unwrap_or("null"));
            message.body = self.keep.body(line, [priority, version.unwrap_or_default(), time, host], rest);
        }
        message
    }
}
