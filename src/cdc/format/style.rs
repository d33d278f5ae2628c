//! How values and times become text, whatever the format.

use std::borrow::Cow;

use base64::Engine;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::cdc::digits::push_padded;
use crate::cdc::{Cell, Table, TableName};
use crate::config::{Checked, Section, Value, choice, key, settings};
use crate::java::{self, Regex, Replacement};

settings! {
    pub struct StyleSettings {
        /// Whose messages to make: those of `12.3`, `19.1`, or `21.1` and later.
        release: Release = key("gg.release").default("19.1"),
        /// The zone of `op_ts`: `utc`, `local` or a zone's name.
        zone: Zone = key("goldengate.userexit.timestamp").default("local"),
        /// A Java date pattern for the values of date and time columns.
        date_pattern: Option<DatePattern> = key("gg.format.timestamp"),
        /// How binary columns become text: `base64` or `hex`.
        binary: Binary = key("gg.binaryencoding").default("base64"),
        /// What matches this in a text column is replaced.
        content_regex: Option<Regex> = key("gg.contentreplaceregex"),
        /// What it is replaced by.
        content_replacement: Verbatim = key("gg.contentreplacestring").default("CDATA[]"),
        /// What matches this in the name of a table or column is replaced.
        name_regex: Option<Regex> = key("gg.schemareplaceregex"),
        /// What it is replaced by.
        name_replacement: Verbatim = key("gg.schemareplacestring").default("CDATA[]"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    V12,
    V19,
    V21,
}

choice!(Release { "12.3" | "12.2" | "12" => Self::V12, "19.1" | "19" => Self::V19, "21.1" | "21" | "23" => Self::V21 });

#[derive(Clone, Copy, Debug)]
enum Binary {
    Base64,
    Hex,
}

choice!(Binary { "base64" => Self::Base64, "hex" => Self::Hex });

/// Text that `CDATA[...]` can protect from being trimmed.
#[derive(Clone, Debug)]
pub struct Verbatim(pub String);

impl Value for Verbatim {
    fn parse(text: &str) -> Result<Self, String> {
        let inner = text.strip_prefix("CDATA[").and_then(|rest| rest.strip_suffix(']'));
        Ok(Self(inner.unwrap_or(text).to_owned()))
    }
}

/// Absent for the local one.
#[derive(Clone, Debug)]
struct Zone(Option<TimeZone>);

impl Value for Zone {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("local") {
            return Ok(Self(None));
        }
        Ok(Self(Some(java::time_zone(text).ok_or("is not a time zone")?)))
    }
}

#[derive(Clone, Debug)]
struct DatePattern(String);

impl Value for DatePattern {
    fn parse(text: &str) -> Result<Self, String> {
        is_date_pattern(text)
            .then(|| Self(text.to_owned()))
            .ok_or_else(|| "is not a supported date pattern".into())
    }
}

pub fn is_date_pattern(pattern: &str) -> bool {
    java::format_date(pattern, &Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC)).is_ok()
}

impl DatePattern {
    /// Here a run of `S` is so many digits of the fraction, as in Java's newer formatter.
    fn format(&self, time: Timestamp) -> Option<String> {
        let time = time.to_zoned_datetime(TimeZone::UTC);
        let fraction = format!("{:09}", time.subsec_nanosecond());
        let mut digits = fraction.chars();
        let mut is_quoted = false;
        let filled = self.0.chars().map(|c| {
            is_quoted ^= c == '\'';
            if c == 'S' && !is_quoted { digits.next().unwrap_or('0') } else { c }
        });
        java::format_date(&filled.collect::<String>(), &time).ok()
    }
}

#[derive(Clone)]
pub struct Style {
    settings: StyleSettings,
    content: Option<Replacement>,
    names: Option<Replacement>,
    pub local_zone: TimeZone,
    pub group: String,
    /// By the kind of operation.
    pub operation_keys: [String; 4],
}

impl Style {
    /// The group and the keys are left for a handler to fill in.
    pub fn check(section: &mut Section) -> Checked<Self> {
        let settings: StyleSettings = section.read()?;
        let mut replacement = |regex: &Option<Regex>, with: &Verbatim, key: &str| {
            let checked = regex.clone().map(|regex| Replacement::new(regex, &with.0)).transpose();
            checked.map_err(|cause| section.error(key, format!("is not a valid replacement: {cause}")))
        };
        let StyleSettings { content_regex, content_replacement, name_regex, name_replacement, .. } =
            &settings;
        Ok(Self {
            content: replacement(content_regex, content_replacement, "gg.contentreplacestring")?,
            names: replacement(name_regex, name_replacement, "gg.schemareplacestring")?,
            settings,
            local_zone: section.system().time_zone(),
            group: String::new(),
            operation_keys: Default::default(),
        })
    }

    pub fn release(&self) -> Release {
        self.settings.release
    }

    /// Applies `gg.contentreplaceregex`.
    pub fn replace_content<'a>(&self, mut cells: Vec<Cell<'a>>) -> Result<Vec<Cell<'a>>, String> {
        let Some(replacement) = &self.content else { return Ok(cells) };
        for cell in &mut cells {
            if let Cell::Text(text) = cell {
                *text = replace_all(replacement, std::mem::take(text))?;
            }
        }
        Ok(cells)
    }

    /// Returns `None` for a column that is null or missing.
    pub fn text<'a>(&self, cell: &'a Cell) -> Option<Cow<'a, str>> {
        let StyleSettings { release, date_pattern, binary, .. } = &self.settings;
        Some(match cell {
            Cell::Missing | Cell::Null => return None,
            Cell::Text(text) | Cell::Number(text) => Cow::Borrowed(text),
            Cell::DateTime(text) => {
                match date_pattern
                    .as_ref()
                    .and_then(|pattern| pattern.format(TimeZone::UTC.to_timestamp(civil_time(text)?).ok()?))
                {
                    Some(formatted) => formatted.into(),
                    None if *release == Release::V12 => Cow::Borrowed(text),
                    None => with_blank(text),
                }
            }
            Cell::Bytes(bytes) => match binary {
                Binary::Base64 => base64::engine::general_purpose::STANDARD.encode(bytes).into(),
                Binary::Hex => bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>().into(),
            },
        })
    }

    /// The table with `gg.schemareplaceregex` applied.
    pub fn renamed(&self, mut table: Table) -> Result<Table, String> {
        let Some(replacement) = &self.names else { return Ok(table) };
        let rename = |name: &String| replace_all(replacement, name.into()).map(String::from);
        table.name = TableName::new(table.name.parts().iter().map(rename).collect::<Result<Vec<_>, _>>()?);
        for column in &mut table.columns {
            column.name = rename(&column.name)?;
        }
        Ok(table)
    }

    pub fn operation_time(&self, time: Timestamp) -> String {
        micros(self.settings.zone.0.as_ref().unwrap_or(&self.local_zone), time, ' ')
    }

    pub fn local_time(&self, time: Timestamp, separator: char) -> String {
        micros(&self.local_zone, time, separator)
    }
}

fn micros(zone: &TimeZone, time: Timestamp, separator: char) -> String {
    let time = zone.to_datetime(time);
    let mut text = String::with_capacity("yyyy-mm-dd hh:mm:ss.micros".len());
    if time.year() < 0 {
        text.push('-');
    }
    push_padded(&mut text, time.year().unsigned_abs().into(), 4);
    let parts = [
        ('-', time.month()),
        ('-', time.day()),
        (separator, time.hour()),
        (':', time.minute()),
        (':', time.second()),
    ];
    for (before, part) in parts {
        text.push(before);
        push_padded(&mut text, part.unsigned_abs().into(), 2);
    }
    text.push('.');
    push_padded(&mut text, (time.subsec_nanosecond() / 1000).unsigned_abs().into(), 6);
    text
}

fn with_blank(date_time: &str) -> Cow<'_, str> {
    match date_time.split_once(':') {
        Some((date, time)) if date.len() == "yyyy-mm-dd".len() => [date, " ", time].concat().into(),
        _ => date_time.into(),
    }
}

/// A column's date and time. Returns `None` if it has an offset, which would be lost.
pub fn civil_time(date_time: &str) -> Option<DateTime> {
    let text = with_blank(date_time);
    let has_offset = text.split_once(' ').is_some_and(|(_, time)| time.contains(['+', '-']));
    text.parse().ok().filter(|_| !has_offset)
}

pub fn replace_all<'a>(replacement: &Replacement, text: Cow<'a, str>) -> Result<Cow<'a, str>, String> {
    let replaced = replacement.apply(&text).map_err(|_| "a regex needs too much backtracking for a value")?;
    Ok(replaced.map_or(text, Cow::Owned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_every_part_padded_and_six_digits_of_its_fraction() {
        for text in ["0987-01-02T03:04:05.000060", "1969-12-31T23:59:59.999999", "2024-03-09T00:00:00.000000"]
        {
            assert_eq!(micros(&TimeZone::UTC, format!("{text}Z").parse().unwrap(), 'T'), text);
        }
    }
}
