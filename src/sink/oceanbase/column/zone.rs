//! The server's time zone. A time without an offset is in it, and DATETIME holds its local time.

use std::io::Write;
use std::ops::Range;

use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::wire::mysql::put_literal;

/// Outside these years `CONVERT_TZ` may give a time back as it came.
const CONVERTED_YEARS: Range<i16> = 1971..2038;

#[derive(Clone, Debug, PartialEq)]
pub struct Zone {
    /// The zone's offset now, and that of the session if it fills a TIMESTAMP. In a zone with daylight
    /// saving, one hour of the year has no local time of its own, and so could not be written.
    pub offset: Offset,
    /// The name of a zone whose offset may change. Only the server knows its rules.
    pub name: Option<String>,
}

impl Zone {
    /// Takes the server's `time_zone` and `system_time_zone`. If the zone has a name, its offset is yet to be asked for.
    pub fn new(setting: &str, system: &str) -> Self {
        let offset = match (setting, system) {
            ("UTC", _) | ("SYSTEM", "UTC") => Some(Offset::UTC),
            _ => parse_offset(setting),
        };
        Self { offset: offset.unwrap_or(Offset::UTC), name: offset.is_none().then(|| setting.to_owned()) }
    }

    pub(super) fn put_datetime(
        &self,
        sql: &mut Vec<u8>,
        time: DateTime,
        offset: Option<Offset>,
    ) -> Result<(), String> {
        match (offset, &self.name) {
            (None, _) => put_plain(sql, time),
            (Some(offset), None) => put_plain(sql, shift(time, offset, self.offset)?),
            (Some(offset), Some(name)) => {
                let utc = shift(time, offset, Offset::UTC)?;
                if !CONVERTED_YEARS.contains(&utc.year()) {
                    return Err(
                        "has an offset, which the server's zone converts only from 1971 to 2037".into()
                    );
                }
                put_converted(sql, utc, &["+00:00", name]);
            }
        }
        Ok(())
    }

    pub(super) fn put_timestamp(
        &self,
        sql: &mut Vec<u8>,
        time: DateTime,
        offset: Option<Offset>,
    ) -> Result<(), String> {
        match (offset, &self.name) {
            (Some(offset), _) => put_plain(sql, shift(time, offset, self.offset)?),
            (None, None) => put_plain(sql, time),
            (None, Some(name)) => {
                // A time that the zone skips does not come back the same. The server refuses the words.
                let session = offset_text(self.offset);
                sql.extend_from_slice(b"IF(");
                put_converted(sql, time, &[name, &session, name]);
                sql.push(b'=');
                put_plain(sql, time);
                sql.push(b',');
                put_converted(sql, time, &[name, &session]);
                sql.extend_from_slice(b",'a time that daylight saving skips')");
            }
        }
        Ok(())
    }
}

/// Takes `+08:00`, `+0800` and `+08`.
pub(super) fn parse_offset(text: &str) -> Option<Offset> {
    let (sign, rest) = text.split_at_checked(1)?;
    let (hours, minutes) = rest.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { "00" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
    if minutes.len() != 2 || !hours.bytes().chain(minutes.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (hours, minutes) = (hours.parse::<i32>().ok()?, minutes.parse::<i32>().ok()?);
    let offset =
        Offset::from_seconds(hours * 3600 + minutes * 60).ok().filter(|_| hours <= 18 && minutes < 60)?;
    match sign {
        "+" => Some(offset),
        "-" => Some(offset.negate()),
        _ => None,
    }
}

pub fn offset_text(offset: Offset) -> String {
    let minutes = offset.seconds().abs() / 60;
    format!("{}{:02}:{:02}", if offset.is_negative() { '-' } else { '+' }, minutes / 60, minutes % 60)
}

fn shift(time: DateTime, from: Offset, to: Offset) -> Result<DateTime, String> {
    let shifted = time.checked_add(to.duration_since(from)).ok();
    shifted.filter(|time| time.year() > 0).ok_or_else(|| "is outside the years 1 to 9999".into())
}

fn put_plain(sql: &mut Vec<u8>, time: DateTime) {
    // A vector takes all that is written to it.
    let _ = write!(sql, "'{} {}'", time.date(), time.time());
}

/// The time, converted from the first zone through each of the others.
fn put_converted(sql: &mut Vec<u8>, time: DateTime, zones: &[&str]) {
    sql.extend_from_slice(&b"CONVERT_TZ(".repeat(zones.len() - 1));
    put_plain(sql, time);
    for pair in zones.windows(2) {
        for zone in pair {
            sql.push(b',');
            put_literal(sql, zone.as_bytes());
        }
        sql.push(b')');
    }
}
