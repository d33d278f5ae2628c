//! Flume's escapes in paths and topics: `%Y`, `%{header}`, `%[localhost]` and the rest.

use std::fmt::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use regex::Regex;

use crate::config::Value;
use crate::event::Headers;
use crate::java::{host_name, local_address};

pub const TIMESTAMP_HEADER: &str = "timestamp";

static HOST_NAME: LazyLock<String> =
    LazyLock::new(|| dns_lookup::get_hostname().unwrap_or_else(|_| "localhost".into()));
static ADDRESS: LazyLock<IpAddr> = LazyLock::new(|| local_address().unwrap_or(Ipv4Addr::LOCALHOST.into()));
static CANONICAL_NAME: LazyLock<String> = LazyLock::new(|| host_name(*ADDRESS));

#[derive(Clone, Debug)]
pub struct Template {
    text: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Header(String),
    /// A `strftime` pattern.
    Time(&'static str),
    /// `%t`, which is never rounded.
    Millis,
    HostName,
    HostAddress,
    CanonicalHostName,
    /// Flume puts nothing in its place.
    Unknown(char),
}

impl Part {
    fn of_letter(letter: char) -> Self {
        Self::Time(match letter {
            '%' => return Self::Text("%".into()),
            't' => return Self::Millis,
            'a' => "%a",
            'A' => "%A",
            'b' => "%b",
            'B' => "%B",
            'c' => "%a %b %-d %H:%M:%S %Y",
            'd' => "%d",
            'D' => "%m/%d/%y",
            'e' => "%-d",
            'H' => "%H",
            'I' => "%I",
            'j' => "%j",
            'k' => "%-H",
            'l' => "%-I",
            'm' => "%m",
            'M' => "%M",
            'n' => "%-m",
            'p' => "%p",
            's' => "%s",
            'S' => "%S",
            'y' => "%y",
            'Y' => "%Y",
            'z' => "%z",
            _ => return Self::Unknown(letter),
        })
    }
}

impl Value for Template {
    fn parse(text: &str) -> Result<Self, String> {
        static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)%([\w%])|%\{([\w.-]+)\}|%\[(\w+)\]").expect("a valid pattern")
        });
        let mut parts = Vec::new();
        let mut end = 0;
        for found in ESCAPE.captures_iter(text) {
            let (whole, [name]) = found.extract();
            let start = found.get_match().start();
            parts.push(Part::Text(text[end..start].to_owned()));
            parts.push(match (whole.as_bytes()[1], name.to_ascii_lowercase().as_str()) {
                (b'{', _) => Part::Header(name.to_owned()),
                (b'[', "localhost") => Part::HostName,
                (b'[', "ip") => Part::HostAddress,
                (b'[', "fqdn") => Part::CanonicalHostName,
                (b'[', _) => return Err(format!("has `{whole}`, and not %[localhost], %[IP] or %[FQDN]")),
                (letter, _) => Part::of_letter(letter.into()),
            });
            end = start + whole.len();
        }
        parts.push(Part::Text(text[end..].to_owned()));
        Ok(Self { text: text.to_owned(), parts })
    }
}

impl Template {
    pub fn as_written(&self) -> &str {
        &self.text
    }

    /// The text before the first escape.
    pub fn fixed_start(&self) -> &str {
        match self.parts.first() {
            Some(Part::Text(text)) => text,
            _ => "",
        }
    }

    pub fn needs_time(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Time(_) | Part::Millis))
    }

    /// Whether two times within one second can give different texts.
    pub fn needs_milliseconds(&self) -> bool {
        self.parts.contains(&Part::Millis)
    }

    pub fn header_names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Header(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Letters after a `%` that mean nothing, and so vanish.
    pub fn unknown_escapes(&self) -> impl Iterator<Item = char> {
        self.parts.iter().filter_map(|part| match part {
            Part::Unknown(letter) => Some(*letter),
            _ => None,
        })
    }

    /// A header goes in as it is, and one that is absent as nothing. The first use of a `%[...]`
    /// escape in the process blocks on the resolver.
    pub fn expand(&self, headers: &Headers, time: Timestamp, calendar: &Calendar) -> String {
        let mut text = String::new();
        let mut local = None;
        for part in &self.parts {
            // A `String` takes any write.
            let _ = match part {
                Part::Text(literal) => text.write_str(literal),
                Part::Header(name) => text.write_str(headers.get(name).unwrap_or_default()),
                Part::Time(pattern) => {
                    write!(text, "{}", local.get_or_insert_with(|| calendar.rounded(time)).strftime(pattern))
                }
                Part::Millis => write!(text, "{}", time.as_millisecond()),
                Part::HostName => text.write_str(&HOST_NAME),
                Part::HostAddress => write!(text, "{}", *ADDRESS),
                Part::CanonicalHostName => text.write_str(&CANONICAL_NAME),
                Part::Unknown(_) => Ok(()),
            };
        }
        text
    }
}

/// The time in an event's `timestamp` header, if it has one. Fails with the reason.
pub fn time_of(headers: &Headers) -> Result<Option<Timestamp>, &'static str> {
    let read = |text: &str| {
        let millis =
            text.parse().map_err(|_| "the timestamp header is not a whole number of milliseconds")?;
        Timestamp::from_millisecond(millis)
            .map_err(|_| "the timestamp header is past the year 9999; it must count milliseconds")
    };
    headers.get(TIMESTAMP_HEADER).map(read).transpose()
}

/// How a time becomes the fields of a date.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub zone: TimeZone,
    pub rounding: Option<Rounding>,
}

/// Lowers a field of the local time to a multiple of a number above 0, and clears the smaller fields.
#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    Seconds(i8),
    Minutes(i8),
    Hours(i8),
}

impl Calendar {
    fn rounded(&self, time: Timestamp) -> ZonedDateTime {
        let local = time.to_zoned_datetime(self.zone.clone());
        let back = |seconds: i64| time.checked_sub(SignedDuration::from_secs(seconds)).ok();
        let rounded = match self.rounding {
            None => None,
            Some(Rounding::Seconds(step)) => back((local.second() % step).into()),
            Some(Rounding::Minutes(step)) => {
                back(i64::from(local.minute() % step) * 60 + i64::from(local.second()))
            }
            // The clocks may have changed within the span, so this is not a subtraction.
            Some(Rounding::Hours(step)) => {
                let start = local.date().at(local.hour() / step * step, 0, 0, 0);
                self.zone.to_ambiguous_timestamp(start).later().ok()
            }
        };
        rounded.map_or(local, |time| time.to_zoned_datetime(self.zone.clone()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::java::time_zone;
    use crate::testing::seeded;

    const TUESDAY: i64 = 1_709_615_229_123;

    fn expand(text: &str, millis: i64, zone: &str, rounding: Option<Rounding>) -> String {
        let calendar = Calendar { zone: time_zone(zone).unwrap(), rounding };
        let headers = Headers::from_iter([("a.b-c", "%Y/x")]);
        Template::parse(text).unwrap().expand(
            &headers,
            Timestamp::from_millisecond(millis).unwrap(),
            &calendar,
        )
    }

    #[test]
    fn every_escape() {
        for (text, expected) in [
            ("%Y %y %m %n %d %e %j %s %t", "2024 24 03 3 05 5 065 1709615229 1709615229123"),
            ("%H %k %I %l %M %S %p %z", "05 5 05 5 07 09 AM +0000"),
            ("%a %A %b %B, %c, %D", "Tue Tuesday Mar March, Tue Mar 5 05:07:09 2024, 03/05/24"),
            ("%%Y %q. %- %{} %é 5%", "%Y . %- %{} %é 5%"),
            ("<%{a.b-c}><%{absent}>", "<%Y/x><>"),
        ] {
            assert_eq!(expand(text, TUESDAY, "UTC", None), expected);
        }
        assert_eq!(expand("%y", 4_102_444_800_000, "UTC", None), "00");
        assert_eq!(expand("%[LocalHost]", 0, "UTC", None), dns_lookup::get_hostname().unwrap());
        assert!(Template::parse("%[mac]").unwrap_err().contains("`%[mac]`"));
    }

    #[test]
    fn rounding_is_by_the_local_calendar() {
        let rounded = |millis, zone, rounding| expand("%H:%M:%S %z", millis, zone, Some(rounding));
        assert_eq!(rounded(TUESDAY, "UTC", Rounding::Seconds(7)), "05:07:07 +0000");
        assert_eq!(rounded(TUESDAY, "Asia/Kathmandu", Rounding::Minutes(25)), "10:50:00 +0545");
        assert_eq!(rounded(TUESDAY, "GMT+8", Rounding::Hours(24)), "00:00:00 +0800");
        // Noon on the day that summer time began.
        assert_eq!(rounded(1_711_879_200_000, "Europe/Berlin", Rounding::Hours(24)), "00:00:00 +0100");
        assert_eq!(expand("%s %t", TUESDAY, "UTC", Some(Rounding::Minutes(10))), "1709614800 1709615229123");
    }

    #[test]
    fn a_timestamp_is_absent_or_read_or_refused() {
        let read = |text| time_of(&Headers::from_iter([("timestamp", text)])).map(|time| time.is_some());
        assert_eq!(time_of(&Headers::default()), Ok(None));
        assert_eq!(read("1709615229123"), Ok(true));
        assert!(["", "1.5", "2024-03-05", "1709615229123000"].iter().all(|text| read(text).is_err()));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn any_template_expands_at_any_time(
            text in r"(%[a-zA-Z%]|%\{[a.]{0,2}\}|[/{}%é])*",
            millis in Timestamp::MIN.as_millisecond()..Timestamp::MAX.as_millisecond(),
            step in 1..=24_i8,
        ) {
            let expanded = expand(&text, millis, "America/Sao_Paulo", Some(Rounding::Hours(step)));
            prop_assert_eq!(expanded.matches('é').count(), text.matches('é').count());
        }
    }
}
