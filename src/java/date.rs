//! `SimpleDateFormat` patterns, with English names, and Java's time zone ids.

use std::fmt::Write;

use jiff::ZonedDateTime;
use jiff::tz::{Offset, TimeZone};

/// Java's short ids that the tz database lacks.
const SHORT_IDS: &str = "ACT=Australia/Darwin AET=Australia/Sydney AGT=America/Argentina/Buenos_Aires ART=Africa/Cairo \
    AST=America/Anchorage BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare CNT=America/St_Johns \
    CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa ECT=Europe/Paris IET=America/Indiana/Indianapolis \
    IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia NET=Asia/Yerevan NST=Pacific/Auckland PLT=Asia/Karachi \
    PNT=America/Phoenix PRT=America/Puerto_Rico PST=America/Los_Angeles SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh";

/// A zone from the tz database, or Java's own `PST`, `GMT+8` and `GMT+08:00`.
pub fn time_zone(id: &str) -> Option<TimeZone> {
    let Some(offset) = id.strip_prefix("GMT").filter(|rest| rest.starts_with(['+', '-'])) else {
        let long = SHORT_IDS.split(' ').find_map(|pair| pair.strip_prefix(id)?.strip_prefix('='));
        return TimeZone::get(long.unwrap_or(id)).ok();
    };
    let digits = offset[1..].replace(':', "");
    let number = i32::from(digits.parse::<u16>().ok()?);
    let minutes = if digits.len() > 2 { number / 100 * 60 + number % 100 } else { number * 60 };
    let sign = if offset.starts_with('-') { -1 } else { 1 };
    Offset::from_seconds(sign * minutes * 60).ok().map(TimeZone::fixed)
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Token {
    Literal(char),
    /// A letter, and how often it stands there.
    Field(char, usize),
    /// `[` and `]` outside quotes. They are text to `SimpleDateFormat`, and enclose an optional section in `java.time`.
    Open,
    Close,
}

pub(super) fn tokens(pattern: &str) -> impl Iterator<Item = Token> {
    let mut chars = pattern.chars().peekable();
    let mut is_quoted = false;
    std::iter::from_fn(move || {
        loop {
            match chars.next()? {
                '\'' if chars.next_if_eq(&'\'').is_none() => is_quoted = !is_quoted,
                '[' if !is_quoted => return Some(Token::Open),
                ']' if !is_quoted => return Some(Token::Close),
                c if is_quoted || !c.is_ascii_alphabetic() => return Some(Token::Literal(c)),
                c => return Some(Token::Field(c, 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count())),
            }
        }
    })
}

/// Fails with the first pattern letter that has no meaning here.
pub fn format_date(pattern: &str, time: &ZonedDateTime) -> Result<String, char> {
    let mut text = String::new();
    for token in tokens(pattern) {
        match token {
            Token::Literal(c) => text.push(c),
            Token::Open => text.push('['),
            Token::Close => text.push(']'),
            Token::Field(letter, width) => write_field(&mut text, letter, width, time).ok_or(letter)?,
        }
    }
    Ok(text)
}

fn write_field(text: &mut String, letter: char, width: usize, time: &ZonedDateTime) -> Option<()> {
    let named = match (letter, width) {
        ('y', 2) => Some("%y"),
        ('M', 3) => Some("%b"),
        ('M', 4..) => Some("%B"),
        ('E', ..4) => Some("%a"),
        ('E', _) => Some("%A"),
        ('a', _) => Some("%p"),
        ('z', _) => Some("%Z"),
        ('Z', _) => Some("%z"),
        _ => None,
    };
    if let Some(format) = named {
        return write!(text, "{}", time.strftime(format)).ok();
    }
    let hour = i16::from(time.hour());
    let number = match letter {
        'y' => time.year(),
        'M' => time.month().into(),
        'D' => time.day_of_year(),
        'd' => time.day().into(),
        'H' => hour,
        'k' => (hour + 23) % 24 + 1,
        'K' => hour % 12,
        'h' => (hour + 11) % 12 + 1,
        'm' => time.minute().into(),
        's' => time.second().into(),
        'S' => time.millisecond(),
        _ => return None,
    };
    let digits = number.to_string();
    text.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    text.write_str(&digits).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_widths_and_quotes() {
        let time = jiff::Timestamp::from_millisecond(1_709_615_229_123).unwrap().in_tz("UTC").unwrap();
        let format = |pattern| format_date(pattern, &time);
        assert_eq!(format("yyyyMMdd'T'HH:mm:ss.SSS").unwrap(), "20240305T05:07:09.123");
        assert_eq!(format("EEE d MMM yy h 'o''clock' a Z").unwrap(), "Tue 5 Mar 24 5 o'clock AM +0000");
        assert_eq!(format("yyyy-q"), Err('q'));
    }

    #[test]
    fn zone_ids() {
        let offset =
            |id| time_zone(id).map(|zone| zone.to_offset(jiff::Timestamp::UNIX_EPOCH).seconds() / 60);
        let ids = ["GMT+8", "GMT-05:30", "Asia/Shanghai", "PST", "Mars/Olympus"];
        assert_eq!(ids.map(offset), [Some(480), Some(-330), Some(480), Some(-480), None]);
    }
}
