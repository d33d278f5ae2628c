//! Dates and times, in the spellings that can mean only one thing. The year comes first and has four digits.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::zone::{Zone, parse_offset};
use crate::wire::mysql::put_literal;

const NOT_A_DATE: &str = "is not a date with its year first, such as 2024-03-01 or 2024-03-01 10:00:00";
const NOT_A_TIME: &str = "is not a time such as 10:00:00";
/// The servers' own word for no date. Their `sql_mode` says whether it is kept or refused.
const ZERO_DATES: [&str; 2] = ["0000-00-00", "0000-00-00 00:00:00"];

pub fn put_year(sql: &mut Vec<u8>, text: &str) -> Result<(), String> {
    if text.len() != 4 || !text.parse().is_ok_and(|year: u16| (1901..=2155).contains(&year)) {
        return Err("is not a year from 1901 to 2155".into());
    }
    sql.extend_from_slice(text.as_bytes());
    Ok(())
}

pub fn put_date(sql: &mut Vec<u8>, text: &str) -> Result<(), String> {
    put_moment(sql, text, 9, |sql, time, offset| {
        if time.time() != Time::midnight() || offset.is_some() {
            return Err("has a time of day or an offset, which a date does not keep".into());
        }
        put_literal(sql, time.date().to_string().as_bytes());
        Ok(())
    })
}

pub fn put_datetime(sql: &mut Vec<u8>, text: &str, digits: u32, zone: &Zone) -> Result<(), String> {
    put_moment(sql, text, digits, |sql, time, offset| zone.put_datetime(sql, time, offset))
}

pub fn put_timestamp(sql: &mut Vec<u8>, text: &str, digits: u32, zone: &Zone) -> Result<(), String> {
    put_moment(sql, text, digits, |sql, time, offset| zone.put_timestamp(sql, time, offset))
}

/// TIME also holds spans, which may be negative.
pub fn put_time(sql: &mut Vec<u8>, text: &str, digits: u32) -> Result<(), String> {
    let mut reader = Reader(text);
    let sign = if reader.skip(&['-']) { "-" } else { "" };
    let clock = reader.clock(1..=3).filter(|_| reader.0.is_empty()).ok_or(NOT_A_TIME)?;
    let Clock { hour, minute, second, fraction } = clock;
    if minute > 59 || second > 59 {
        return Err(NOT_A_TIME.into());
    }
    check_fraction(fraction, digits)?;
    if (hour, minute, second, fraction) > (838, 59, 59, "") {
        return Err("is outside -838:59:59 to 838:59:59".into());
    }
    put_literal(sql, format!("{sign}{hour:02}:{minute:02}:{second:02}.{fraction:0<1}").as_bytes());
    Ok(())
}

fn put_moment(
    sql: &mut Vec<u8>,
    text: &str,
    digits: u32,
    put: impl FnOnce(&mut Vec<u8>, DateTime, Option<Offset>) -> Result<(), String>,
) -> Result<(), String> {
    if ZERO_DATES.contains(&text) {
        put_literal(sql, text.as_bytes());
        return Ok(());
    }
    let Moment { year, month, day, clock, offset } = Reader(text).moment().ok_or(NOT_A_DATE)?;
    check_fraction(clock.fraction, digits)?;
    let nanoseconds = clock.fraction.parse().unwrap_or(0) * 10_i32.pow(9 - clock.fraction.len() as u32);
    let date = Date::new(year, month as i8, day as i8).ok().filter(|_| year > 0);
    let time = Time::new(clock.hour as i8, clock.minute as i8, clock.second as i8, nanoseconds).ok();
    let (date, time) = date.zip(time).ok_or("names a day or a time that does not exist")?;
    put(sql, date.to_datetime(time), offset)
}

fn check_fraction(fraction: &str, digits: u32) -> Result<(), String> {
    match fraction.len() > digits as usize {
        true if digits == 0 => Err("would be rounded to a whole second".into()),
        true => Err(format!("would be rounded to {digits} digits of a second")),
        false => Ok(()),
    }
}

/// As written, so it may not exist.
struct Moment<'a> {
    year: i16,
    month: i16,
    day: i16,
    clock: Clock<'a>,
    offset: Option<Offset>,
}

#[derive(Default)]
struct Clock<'a> {
    hour: i16,
    minute: i16,
    second: i16,
    /// Without zeros at its end.
    fraction: &'a str,
}

/// The text that is yet to be read.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn moment(mut self) -> Option<Moment<'a>> {
        let year = self.number(4..=4)?;
        let is_compact = self.0.starts_with(|next: char| next.is_ascii_digit());
        let mut part = || match is_compact {
            true => self.number(2..=2),
            false => self.skip(&['-', '/', '.']).then(|| self.number(1..=2))?,
        };
        let mut moment = Moment { year, month: part()?, day: part()?, clock: Clock::default(), offset: None };
        if self.0.is_empty() {
            return Some(moment);
        }
        if !self.skip(&['T', 't', ' ']) && !is_compact {
            return None;
        }
        moment.clock = if is_compact { self.compact_clock()? } else { self.clock(1..=2)? };
        self.skip(&[' ']);
        moment.offset = match self.0 {
            "" => None,
            "Z" | "z" | "UTC" | "GMT" => Some(Offset::UTC),
            other => Some(parse_offset(other)?),
        };
        Some(moment)
    }

    fn clock(&mut self, hour_digits: RangeInclusive<usize>) -> Option<Clock<'a>> {
        let hour = self.number(hour_digits)?;
        let minute = self.skip(&[':']).then(|| self.number(1..=2))??;
        if !self.skip(&[':']) {
            return Some(Clock { hour, minute, ..Clock::default() });
        }
        Some(Clock { hour, minute, second: self.number(1..=2)?, fraction: self.fraction()? })
    }

    fn compact_clock(&mut self) -> Option<Clock<'a>> {
        Some(Clock {
            hour: self.number(2..=2)?,
            minute: self.number(2..=2)?,
            second: self.number(2..=2)?,
            fraction: self.fraction()?,
        })
    }

    fn fraction(&mut self) -> Option<&'a str> {
        if !self.skip(&['.', ',']) {
            return Some("");
        }
        Some(self.digits(1..=usize::MAX)?.trim_end_matches('0'))
    }

    fn number(&mut self, count: RangeInclusive<usize>) -> Option<i16> {
        self.digits(count)?.parse().ok()
    }

    fn digits(&mut self, count: RangeInclusive<usize>) -> Option<&'a str> {
        let length = self.0.bytes().take(*count.end()).take_while(u8::is_ascii_digit).count();
        let digits;
        (digits, self.0) = self.0.split_at(length);
        count.contains(&length).then_some(digits)
    }

    fn skip(&mut self, one_of: &[char]) -> bool {
        let rest = self.0.strip_prefix(one_of);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }
}
