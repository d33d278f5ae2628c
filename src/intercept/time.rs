//! Reads a time for which no pattern is set: a count since 1970, or ISO 8601.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use crate::config::choice;

/// From 1995 to the end of 2199, in milliseconds. No number falls in here in two units. Nor do the numbers that
/// only look like counts: `20250305`, `202503051559`, `20250305155959`, an uptime, and the ticks of Windows and .NET.
const LIKELY_MILLIS: Range<i64> = 788_918_400_000..7_258_118_400_000;

/// What a number counts.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    /// The one that makes it a likely time.
    Auto,
    /// As a power of ten of a millisecond.
    Power(i32),
}

choice!(Unit {
    "auto" => Self::Auto,
    "seconds" => Self::Power(3),
    "milliseconds" => Self::Power(0),
    "microseconds" => Self::Power(-3),
    "nanoseconds" => Self::Power(-6),
});

/// What becomes of an event whose time is there but cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfUnreadable {
    Dirty,
    /// It goes on without the header, so a sink files it by the clock.
    Pass,
}

choice!(IfUnreadable { "dirty" => Self::Dirty, "pass" => Self::Pass });

/// Milliseconds since 1970. `zone` is that of a date which names none. An error continues "the field ...".
pub fn read_millis(text: &str, unit: Unit, zone: &TimeZone) -> Result<i64, &'static str> {
    let text = text.trim_ascii();
    let Some(number) = Number::parse(text) else {
        let time = iso_8601(text, zone).ok_or("is neither a number nor ISO 8601; set `timestamp.pattern`")?;
        return Ok(floor_millis(time));
    };
    match unit {
        Unit::Auto => [3, 0, -3, -6]
            .into_iter()
            .filter_map(|power| number.scaled(power))
            .find(|millis| LIKELY_MILLIS.contains(millis))
            .ok_or("is in no unit a time from 1995 to 2199; set `timestamp.unit` or `timestamp.pattern`"),
        Unit::Power(power) => number
            .scaled(power)
            .filter(|&millis| Timestamp::from_millisecond(millis).is_ok())
            .ok_or("is past the year 9999 in the unit that `timestamp.unit` names"),
    }
}

/// Rounded down, also before 1970: 23:59:59.9999 must stay in its own day.
pub fn floor_millis(time: Timestamp) -> i64 {
    time.as_millisecond() - i64::from(time.subsec_nanosecond() % 1_000_000 < 0)
}

/// `digits` times ten to the power of `exponent`.
struct Number {
    digits: i128,
    exponent: i64,
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Some(Self {
            digits: [whole, fraction].concat().parse().ok()?,
            exponent: i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64,
        })
    }

    /// Times a further power of ten, and rounded down.
    fn scaled(&self, power: i32) -> Option<i64> {
        let shift = self.exponent + i64::from(power);
        let factor = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
        let scaled =
            if shift < 0 { self.digits.div_euclid(factor) } else { self.digits.checked_mul(factor)? };
        scaled.try_into().ok()
    }
}

fn iso_8601(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    // Ruby and many databases put a blank before the offset.
    let text: Cow<str> = match text.rsplit_once(' ') {
        Some((time, "UTC" | "GMT" | "Z")) => [time, "Z"].concat().into(),
        Some((time, offset)) if offset.starts_with(['+', '-']) => [time, offset].concat().into(),
        _ => text.into(),
    };
    let pieces = Pieces::parse(&*text).ok()?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    match pieces.to_numeric_offset() {
        Some(offset) => offset.to_timestamp(time).ok(),
        None => pieces.to_time_zone().ok()?.as_ref().unwrap_or(zone).to_timestamp(time).ok(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Option<i64> {
        read_millis(text, Unit::Auto, &TimeZone::get("Asia/Shanghai").unwrap()).ok()
    }

    #[test]
    fn each_way_to_write_an_instant_gives_that_instant() {
        let whole = [
            "1741190399",
            " 1741190399000 ",
            "1741190399000000",
            "1741190399000000000",
            "2025-03-05T15:59:59Z",
            "2025-03-05t15:59:59z",
            "2025-03-05T10:59:59-05:00",
            "2025-03-05T21:29:59+0530",
            "2025-03-05 16:59:59+01",
            "2025-03-05 16:59:59 +0100",
            "2025-03-05 15:59:59 UTC",
            "20250305T155959Z",
            "2025-03-05 23:59:59",
            "2025-03-05T16:59:59+01:00[Europe/Paris]",
            "2025-03-05T16:59:59[Europe/Paris]",
        ];
        for text in whole {
            assert_eq!(read(text), Some(1_741_190_399_000), "{text}");
        }
        let last = [
            "1741190399.9999",
            "1.741190399999E9",
            "1741190399999.9",
            "1741190399999999999",
            "2025-03-05T15:59:59.999999999Z",
            "2025-03-05 23:59:59,999",
        ];
        for text in last {
            assert_eq!(read(text), Some(1_741_190_399_999), "{text}");
        }
        assert_eq!(read("2025-03-06"), Some(1_741_190_400_000));
        assert_eq!(read("1969-12-31T23:59:59.9999Z"), Some(-1));
    }

    #[test]
    fn what_only_looks_like_a_time_is_refused() {
        let numbers = "0 -1741190399 86400123 20250305 202503051559 20250305155959 20250305155959123 \
            133856639990000000 638767871990000000 788918399 7258118400 1e999999999";
        let others =
            ["", "true", "03/04/05", "25-03-05", "2025-02-30", "15:59:59", "2025-03-05 15:59:59 CST"];
        for text in numbers.split(' ').chain(others) {
            assert_eq!(read(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_likely_time_is_read_in_every_unit(millis in LIKELY_MILLIS, damage: u64) {
            let seconds = format!("{}.{:03}", millis / 1000, millis % 1000);
            let iso = Timestamp::from_millisecond(millis).unwrap().to_string();
            for text in [seconds, millis.to_string(), format!("{millis}999"), format!("{millis}999999"), iso] {
                prop_assert_eq!(read(&text), Some(millis));
                read(&String::from_utf8_lossy(&crate::testing::damaged(text.as_bytes(), damage)));
            }
        }
    }
}
