//! The parser of multiport_syslogtcp.

use std::net::Ipv6Addr;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::message::{KeepFields, Message, Parser, Piece, YEARLESS, full_time};
use crate::java::{Charset, OnBadBytes};

const YEARLESS_LENGTH: usize = "Mar  5 05:07:09".len();

pub struct Multiport {
    pub keep: KeepFields,
    pub charset: Option<Charset>,
    /// Of a time that names none.
    pub zone: TimeZone,
}

impl Parser for Multiport {
    fn parse<'a>(&self, piece: Piece<'a>, now: Timestamp) -> Message<'a> {
        let is_text =
            self.charset.is_none_or(|charset| charset.decode(piece.bytes, OnBadBytes::Fail).is_ok());
        self.message(piece, now).filter(|_| is_text).unwrap_or_else(|| Message::invalid(piece.bytes))
    }
}

impl Multiport {
    fn message<'a>(&self, piece: Piece<'a>, now: Timestamp) -> Option<Message<'a>> {
        let mut rest = piece.bytes.strip_prefix(b"<")?;
        let priority = take_until(&mut rest, b'>').filter(|priority| priority.len() <= 5)?;
        let version = if rest.starts_with(b"1 ") { take_until(&mut rest, b' ')? } else { "" };
        let (written_time, time) = if rest.first()?.is_ascii_uppercase() {
            let text = str::from_utf8(rest.get(..YEARLESS_LENGTH)?).ok()?;
            rest = rest.get(YEARLESS_LENGTH + 1..)?;
            (text, YEARLESS.parse(text, &self.zone, now)?)
        } else {
            let text = take_until(&mut rest, b' ')?;
            (text, if text == "-" { now } else { full_time(text, None)? })
        };
        let before_host = rest;
        let mut host = take_until(&mut rest, b' ')?;
        // A sender that names no host goes on with its tag, as in `sshd[1]:`. An IPv6 address can end in a colon too.
        if host.ends_with(':') && host.parse::<Ipv6Addr>().is_err() {
            (host, rest) = ("", before_host);
        }

        let mut message = Message::with_priority(piece, priority.parse().ok()?);
        for (name, value) in [("Priority", priority), ("host", host), ("Version", version)] {
            if !value.is_empty() {
                message.headers.push((name, value.into()));
            }
        }
        message.set_time(time);
        if !rest.is_empty() {
            message.body = self.keep.body(piece.bytes, [priority, version, written_time, host], rest);
        }
        Some(message)
    }
}

fn take_until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a str> {
    let (word, after) = rest.split_at(memchr::memchr(end, rest)?);
    *rest = &after[1..];
    str::from_utf8(word).ok()
}
