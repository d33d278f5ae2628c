//! Reads dates by a Joda-Time or `SimpleDateFormat` pattern, with English names, and with the optional sections of
//! `java.time`.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::date::{Token, tokens};

const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
/// How far ahead of the clock a time that names no year may be.
const MAX_AHEAD: SignedDuration = SignedDuration::from_hours(31 * 24);
/// The abbreviations that Joda-Time knows.
const ZONE_HOURS: [(&str, i32); 11] = [
    ("UT", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

#[derive(Clone, Debug)]
pub struct DateParser {
    /// With brackets as text, which is what they are in Flume's patterns.
    literal: Vec<Token>,
    /// With brackets around optional sections, if it has any. It is tried second.
    sectioned: Option<Vec<Token>>,
}

/// What a text has said so far.
#[derive(Clone, Default)]
struct Fields {
    is_any_read: bool,
    year: Option<i16>,
    month: Option<i8>,
    day: Option<i8>,
    day_of_year: Option<i16>,
    hour: i8,
    is_afternoon: bool,
    minute: i8,
    second: i8,
    nanosecond: i32,
    offset_seconds: Option<i32>,
    zone: Option<TimeZone>,
}

impl DateParser {
    /// Fails with the first pattern letter that cannot be read.
    pub fn new(pattern: &str) -> Result<Self, char> {
        let tokens: Vec<_> = tokens(pattern).collect();
        let unknown = tokens.iter().find_map(|token| match token {
            Token::Field(letter, _) if !"yYxMdDEaHkKhmsSzZX".contains(*letter) => Some(*letter),
            _ => None,
        });
        if let Some(letter) = unknown {
            return Err(letter);
        }
        let literal = tokens.iter().map(|token| match token {
            Token::Open => Token::Literal('['),
            Token::Close => Token::Literal(']'),
            other => *other,
        });
        let has_sections = tokens.iter().any(|token| matches!(token, Token::Open));
        Ok(Self { literal: literal.collect(), sectioned: has_sections.then_some(tokens) })
    }

    /// The whole text must fit. One that names no zone is in `zone`, and one that names no year is in the
    /// latest that is at most a month ahead of `now`.
    pub fn parse(&self, text: &str, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        let fields = read_all(&self.literal, text).or_else(|| read_all(self.sectioned.as_ref()?, text))?;
        if let Some(year) = fields.year {
            return fields.resolve(zone, year);
        }
        let latest = now + MAX_AHEAD;
        let year = zone.to_datetime(latest).year();
        [year, year - 1]
            .into_iter()
            .filter_map(|year| fields.resolve(zone, year))
            .find(|time| *time <= latest)
    }
}

/// As in Java, a section that fits is kept even if what follows then does not.
fn read_all(tokens: &[Token], mut text: &str) -> Option<Fields> {
    let mut fields = Fields::default();
    // For each section that is open, what was read before it.
    let mut before_sections = Vec::new();
    let mut rest = tokens.iter();
    while let Some(token) = rest.next() {
        let fitted = match *token {
            Token::Open => {
                before_sections.push((fields.clone(), text));
                Some(())
            }
            Token::Close => before_sections.pop().map(drop),
            // Days and hours are often padded with a blank.
            Token::Literal(' ') => text.strip_prefix(' ').map(|after| text = after.trim_start_matches(' ')),
            Token::Literal(c) => {
                text.strip_prefix(|other: char| other.eq_ignore_ascii_case(&c)).map(|after| text = after)
            }
            Token::Field(letter, width) => {
                let next = rest.clone().find(|token| !matches!(token, Token::Open | Token::Close));
                let most_digits = if next.is_some_and(Token::is_number) { width.max(2) } else { 9 };
                fields.read(letter, width, most_digits, &mut text)
            }
        };
        if fitted.is_none() {
            (fields, text) = before_sections.pop()?;
            skip_section(&mut rest);
        }
    }
    (text.is_empty() && fields.is_any_read).then_some(fields)
}

/// Goes past the end of the section that is open.
fn skip_section(rest: &mut std::slice::Iter<Token>) {
    let mut depth = 1;
    while depth > 0
        && let Some(token) = rest.next()
    {
        depth += i32::from(matches!(token, Token::Open)) - i32::from(matches!(token, Token::Close));
    }
}

impl Token {
    fn is_number(&self) -> bool {
        matches!(
            self,
            Self::Field('M', ..3)
                | Self::Field('y' | 'Y' | 'x' | 'd' | 'D' | 'H' | 'k' | 'K' | 'h' | 'm' | 's' | 'S', _)
        )
    }
}

impl Fields {
    fn read(&mut self, letter: char, width: usize, most_digits: usize, text: &mut &str) -> Option<()> {
        self.is_any_read = true;
        match (letter, width) {
            ('M', 3..) => self.month = Some(name(text, MONTHS)? + 1),
            ('E', _) => drop(name(text, WEEKDAYS)?),
            ('a', _) => self.is_afternoon = name(text, "am pm")? == 1,
            ('Z', 3..) if !text.starts_with(['+', '-']) => {
                let id = take(text, usize::MAX, |c| c.is_ascii_alphanumeric() || b"/_+-".contains(&c));
                self.zone = Some(super::time_zone(id)?);
            }
            ('z' | 'Z' | 'X', _) => self.offset_seconds = Some(offset_seconds(text)?),
            _ => self.read_number(letter, width, take(text, most_digits, |c| c.is_ascii_digit()))?,
        }
        Some(())
    }

    fn read_number(&mut self, letter: char, width: usize, digits: &str) -> Option<()> {
        let within = |least, most| digits.parse::<i8>().ok().filter(|number| (least..=most).contains(number));
        match letter {
            'y' | 'Y' | 'x' if width == 2 && digits.len() == 2 => {
                // From 80 years ago to 19 years ahead.
                let earliest = TimeZone::UTC.to_datetime(Timestamp::now()).year() - 80;
                self.year = Some(earliest + (digits.parse::<i16>().ok()? - earliest).rem_euclid(100));
            }
            'y' | 'Y' | 'x' => self.year = Some(digits.parse().ok()?),
            'M' => self.month = Some(within(1, 12)?),
            'd' => self.day = Some(within(1, 31)?),
            'D' => self.day_of_year = Some(digits.parse().ok()?),
            'H' => self.hour = within(0, 23)?,
            'k' => self.hour = within(1, 24)? % 24,
            'K' => self.hour = within(0, 11)?,
            'h' => self.hour = within(1, 12)? % 12,
            'm' => self.minute = within(0, 59)?,
            's' => self.second = within(0, 59)?,
            _ => {
                self.nanosecond =
                    digits.parse::<i32>().ok()? * 10_i32.pow(9_u32.checked_sub(digits.len() as u32)?)
            }
        }
        Some(())
    }

    fn resolve(&self, zone: &TimeZone, year: i16) -> Option<Timestamp> {
        let mut date = Date::new(year, self.month.unwrap_or(1), self.day.unwrap_or(1)).ok()?;
        if let Some(day) = self.day_of_year {
            date = date.with().day_of_year(day).build().ok()?;
            // `DD` written for `dd` would move every date to January.
            if self.month.is_some_and(|month| month != date.month()) {
                return None;
            }
        }
        let hour = if self.is_afternoon { self.hour % 12 + 12 } else { self.hour };
        let time = date.to_datetime(Time::new(hour, self.minute, self.second, self.nanosecond).ok()?);
        match self.offset_seconds {
            Some(seconds) => jiff::tz::Offset::from_seconds(seconds).ok()?.to_timestamp(time).ok(),
            None => self.zone.as_ref().unwrap_or(zone).to_timestamp(time).ok(),
        }
    }
}

/// Takes ASCII characters off the front.
fn take<'a>(text: &mut &'a str, most: usize, is_wanted: impl Fn(u8) -> bool) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(text.bytes().take(most).take_while(|&byte| is_wanted(byte)).count());
    taken
}

/// Takes one of the names, in full or by its first three letters, and returns its place.
fn name(text: &mut &str, names: &str) -> Option<i8> {
    (0..).zip(names.split(' ')).find_map(|(place, name)| {
        let is_there =
            |form: &&str| text.get(..form.len()).is_some_and(|start| start.eq_ignore_ascii_case(form));
        let form = [name, &name[..name.len().min(3)]].into_iter().find(is_there)?;
        *text = &text[form.len()..];
        Some(place)
    })
}

/// `Z`, `EST`, `+08`, `+0800`, `+08:00` or `GMT+08:00`.
fn offset_seconds(text: &mut &str) -> Option<i32> {
    let word = take(text, 3, |c| c.is_ascii_uppercase());
    let named = ZONE_HOURS.iter().find(|(name, _)| *name == word).map(|(_, hours)| hours * 3600);
    let sign = match take(text, 1, |c| c == b'+' || c == b'-') {
        "" => return named.or((word == "Z").then_some(0)),
        "+" => 1,
        _ => -1,
    };
    let hours: i32 = take(text, 2, |c| c.is_ascii_digit()).parse().ok()?;
    take(text, 1, |c| c == b':');
    let minutes: i32 = take(text, 2, |c| c.is_ascii_digit()).parse().unwrap_or(0);
    ((word.is_empty() || named == Some(0)) && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(pattern: &str, text: &str) -> Option<String> {
        let zone = TimeZone::get("Asia/Shanghai").unwrap();
        Some(
            DateParser::new(pattern)
                .unwrap()
                .parse(text, &zone, "2031-01-01T00:00:00Z".parse().unwrap())?
                .to_string(),
        )
    }

    #[test]
    fn common_log_dates() {
        let cases = [
            ("dd/MMM/yyyy:HH:mm:ss Z", "05/Mar/2024:05:07:09 -0130", "2024-03-05T06:37:09Z"),
            ("yyyy-MM-dd HH:mm:ss,SSS", "2024-03-05 23:59:59,5", "2024-03-05T15:59:59.5Z"),
            ("yyyyMMddHHmmss", "20240305080709", "2024-03-05T00:07:09Z"),
            ("yyyy-MM-dd'T'HH:mm:ssXXX", "2024-03-05T05:07:09Z", "2024-03-05T05:07:09Z"),
            ("MMM d HH:mm", "march  5 08:00", "2030-03-05T00:00:00Z"),
            ("MMM d HH:mm", "Dec 31 23:59", "2030-12-31T15:59:00Z"),
            ("MMM d HH:mm", "Jan 31 08:00", "2031-01-31T00:00:00Z"),
            ("EEE MMM dd hh:mm a z yy", "Tue Mar 05 12:30 AM EST 24", "2024-03-05T05:30:00Z"),
            ("yyyy DDD ZZZ", "2024 065 Europe/Paris", "2024-03-04T23:00:00Z"),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(parse(pattern, text).as_deref(), Some(expected), "{pattern}");
        }
    }

    #[test]
    fn a_section_in_brackets_may_be_absent() {
        let iso = "yyyy-MM-dd['T'HH:mm[:ss[.SSS]]][XXX]";
        let cases = [
            (iso, "2024-03-05T05:07:09.123456Z", Some("2024-03-05T05:07:09.123456Z")),
            (iso, "2024-03-05T05:07:09+01:00", Some("2024-03-05T04:07:09Z")),
            (iso, "2024-03-05T08:07", Some("2024-03-05T00:07:00Z")),
            (iso, "2024-03-05", Some("2024-03-04T16:00:00Z")),
            (iso, "2024-03-05T08", None),
            (iso, "2024-03-05T08:07:09.", None),
            (iso, "2024-03-05T08:07+01:75", None),
            ("yyyyMMdd[HHmm[ss]]", "202403050807", Some("2024-03-05T00:07:00Z")),
            ("yyyyMMdd[HHmm[ss", "20240305080709", Some("2024-03-05T00:07:09Z")),
            // What a section has read before it fails is forgotten.
            ("[HH.mm ]d.M.yyyy", "5.3.2024", Some("2024-03-04T16:00:00Z")),
            ("[yyyy-MM-dd][dd/MM/yyyy]", "05/03/2024", Some("2024-03-04T16:00:00Z")),
            ("[yyyy-MM-dd][dd/MM/yyyy]", "", None),
            ("[dd/MMM/yyyy:HH:mm Z]", "[05/Mar/2024:05:07 +0000]", Some("2024-03-05T05:07:00Z")),
            ("'['yyyy[ Z]']'", "[2024 +0000]", Some("2024-01-01T00:00:00Z")),
            ("'['yyyy']'", "2024", None),
            ("yyyy Z]", "2024 +0000]", Some("2024-01-01T00:00:00Z")),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(parse(pattern, text).as_deref(), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn a_text_that_does_not_fit_is_no_date() {
        for text in ["2024-02-30", "2024-13-01", "2024-03-05 ", "2024-03", "中"] {
            assert_eq!(parse("yyyy-MM-dd", text), None, "{text}");
        }
        assert_eq!(parse("YYYY-MM-DD", "2024-03-05"), None);
        assert_eq!(DateParser::new("yyyy-ww").err(), Some('w'));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn what_a_pattern_prints_it_reads(millis in 0..4_000_000_000_000_i64, damage: u64) {
            let pattern = "EEEE, d MMMM yyyy h:mm:ss.SSS a Z";
            let time = Timestamp::from_millisecond(millis).unwrap();
            let text = crate::java::format_date(pattern, &time.in_tz("America/New_York").unwrap()).unwrap();
            for pattern in [pattern, "[EEEE, ]d MMMM yyyy[ HH.mm][ h:mm[:ss[.SSS]] a][ Z]"] {
                prop_assert_eq!(parse(pattern, &text), Some(time.to_string()));
                parse(pattern, &String::from_utf8_lossy(&crate::testing::damaged(text.as_bytes(), damage)));
            }
        }

        #[test]
        fn no_arrangement_of_brackets_is_a_panic(pattern in r"[\[\]'yMd -]{0,12}", text in r"[\[\]12 -]{0,8}") {
            parse(&pattern, &text);
        }
    }
}
