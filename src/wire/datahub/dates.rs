//! A date to the microseconds of a TIMESTAMP. It has to mean one instant.

use std::borrow::Cow;

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

/// `zone` is for a date that has no offset or zone of its own. The error completes the sentence "the value ...".
pub fn microseconds_of_date(text: &str, zone: &TimeZone) -> Result<i64, String> {
    let text = with_offset_attached(text);
    let pieces = Pieces::parse(&*text)
        .map_err(|_| "is neither microseconds nor a date such as 2024-03-01 10:00:00")?;
    let time = pieces.time().unwrap_or(Time::midnight());
    if time.nanosecond() != 0 {
        return Err("has a fraction finer than microseconds".into());
    }
    // The parser turns second 60 into 59.
    if time.second() == 59 && !text.contains(&format!("{:02}:59", time.minute())) && text.contains("60") {
        return Err("is a leap second".into());
    }
    let local = pieces.date().to_datetime(time);
    let offset = match pieces.to_numeric_offset() {
        Some(offset) => offset,
        None => {
            let own = pieces.to_time_zone().map_err(|_| "names a time zone that is not known")?;
            only_offset(own.as_ref().unwrap_or(zone), local)?
        }
    };
    let instant = offset.to_timestamp(local).map_err(|_| "is outside the type's range")?;
    Ok(instant.as_microsecond())
}

fn only_offset(zone: &TimeZone, local: jiff::civil::DateTime) -> Result<Offset, String> {
    let name = zone.iana_name().unwrap_or("the agent's zone");
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(offset),
        AmbiguousOffset::Gap { .. } => Err(format!("is a time that the clocks skip in {name}")),
        AmbiguousOffset::Fold { .. } => {
            Err(format!("is a time that occurs twice in {name}, and has no offset"))
        }
    }
}

/// Databases write `10:00:00 +08:00` and `10:00:00 UTC`.
fn with_offset_attached(text: &str) -> Cow<'_, str> {
    match text.rsplit_once(' ') {
        Some((local, "UTC" | "Z")) => format!("{local}Z").into(),
        Some((local, offset)) if offset.starts_with(['+', '-']) => format!("{local}{offset}").into(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn in_paris(text: &str) -> Result<i64, String> {
        microseconds_of_date(text, &TimeZone::get("Europe/Paris").unwrap())
    }

    #[test]
    fn a_date_is_its_instant() {
        let nine_utc = 1_709_283_600_000_000;
        let cases = [
            ("2024-03-01 10:00:00", nine_utc),
            ("2024-03-01T10:00", nine_utc),
            ("2024-03-01", nine_utc - 36_000_000_000),
            ("2024-03-01T10:00:59.000060000", nine_utc + 59_000_060),
            ("2024-03-01T09:00:00Z", nine_utc),
            ("2024-03-01 09:00:00 UTC", nine_utc),
            ("2024-03-01T04:00:00-05:00", nine_utc),
            ("2024-03-01 17:00:00 +0800", nine_utc),
            ("2024-03-01T17:00:00[Asia/Shanghai]", nine_utc),
            ("1969-12-31T23:59:59.5Z", -500_000),
        ];
        for (text, microseconds) in cases {
            assert_eq!(in_paris(text), Ok(microseconds), "{text}");
        }
    }

    #[test]
    fn what_is_not_one_instant_is_refused() {
        let cases = [
            ("03/04/05", "neither"),
            ("2024-02-30", "neither"),
            ("2024-03-01 10:00:00 CST", "neither"),
            ("2024-03-01 10:00:00.0000001", "finer"),
            ("2016-12-31T23:59:60Z", "leap second"),
            ("2024-03-31 02:30:00", "skip in Europe/Paris"),
            ("2024-10-27 02:30:00", "twice in Europe/Paris"),
        ];
        for (text, cause) in cases {
            assert!(in_paris(text).is_err_and(|said| said.contains(cause)), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1024))]

        #[test]
        fn an_instant_comes_back_from_any_offset(microseconds in -1i64 << 55..1 << 57, quarters in -48..56i32) {
            let offset = Offset::from_seconds(quarters * 900)?;
            let text = jiff::Timestamp::from_microsecond(microseconds)?.display_with_offset(offset).to_string();
            prop_assert_eq!(in_paris(&text), Ok(microseconds));
        }
    }
}
