//! The two interceptors that people write in Java for bodies that are JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::transform::{Draft, HeaderCache, Problems, Transform};
use crate::config::{Checked, Family, Section, Settings, Type, choice, key, settings};
use crate::java::DateParser;

pub const FILTER: Type<dyn Transform> = Type {
    name: "json_filter",
    classes: &[],
    about: "Keeps the events whose body is valid JSON in UTF-8. The others are counted as filtered.",
    settings: Filter::SPECS,
    check: |section| Ok(Arc::new(section.read::<Filter>()?)),
};

pub const EXTRACTOR: Type<dyn Transform> = Type {
    name: "json_extractor",
    classes: &[],
    about: "Copies fields of a JSON body to headers. An event without a field goes on without that header.",
    settings: ExtractorSettings::SPECS,
    check: check_extractor,
};

/// The first line of a file may begin with a byte order mark.
fn text_of(body: &[u8]) -> Option<&str> {
    Some(str::from_utf8(body).ok()?.trim_start_matches('\u{feff}'))
}

settings! {
    struct Filter {
        /// Also leaves out JSON that is not an object, such as a bare number.
        objects_only: bool = key("objectsOnly").default("false"),
    }
}

impl Transform for Filter {
    fn apply(&self, events: &mut Vec<Draft>, _: &mut Problems) {
        events.retain(|event| {
            text_of(&event.body).is_some_and(|text| {
                (!self.objects_only || text.trim_ascii_start().starts_with('{'))
                    && serde_json::from_str::<IgnoredAny>(text).is_ok()
            })
        });
    }
}

settings! {
    struct ExtractorSettings {
        /// `headers.NAME` is the field for the header `NAME`. Dots lead into objects and arrays, as in `items.0.id`.
        headers: Family<String> = key("headers.*"),
        /// The field that holds the event's time. It goes to the header `timestamp`, in milliseconds.
        time_field: Option<String> = key("timestamp.field"),
        /// What a number there counts since 1970: `seconds`, `milliseconds` or `microseconds`.
        unit: Unit = key("timestamp.unit").default("milliseconds"),
        /// Reads the field as a date instead, by a pattern such as `yyyy-MM-dd HH:mm:ss`.
        date: Option<DateParser> = key("timestamp.pattern"),
        /// The zone of a date that names none. The default is the agent's.
        zone: Option<TimeZone> = key("timestamp.timeZone"),
    }
}

/// As a power of ten of a millisecond.
#[derive(Clone, Copy, Debug)]
struct Unit(i32);
choice!(Unit { "seconds" => Self(3), "milliseconds" => Self(0), "microseconds" => Self(-3) });

struct Extractor {
    settings: ExtractorSettings,
    zone: TimeZone,
}

fn check_extractor(section: &mut Section) -> Checked<Arc<dyn Transform>> {
    let settings: ExtractorSettings = section.read()?;
    let written = |key| section.text(key).is_some();
    let describes_a_time =
        ["timestamp.unit", "timestamp.pattern", "timestamp.timeZone"].into_iter().any(written);
    if settings.time_field.is_none() && (describes_a_time || settings.headers.0.is_empty()) {
        return Err(section.missing("timestamp.field"));
    }
    match &settings.date {
        Some(_) if written("timestamp.unit") => {
            section.warn("timestamp.unit", "has no effect beside a pattern")
        }
        None if settings.zone.is_some() => {
            section.warn("timestamp.timeZone", "has no effect without a pattern")
        }
        _ => {}
    }
    let zone = settings.zone.clone().unwrap_or_else(|| section.system().time_zone());
    Ok(Arc::new(Extractor { settings, zone }))
}

impl Transform for Extractor {
    fn apply(&self, events: &mut Vec<Draft>, problems: &mut Problems) {
        let ExtractorSettings { headers: fields, time_field, .. } = &self.settings;
        let mut cache = HeaderCache::default();
        for Draft { headers, body } in events {
            let Some(members) = text_of(body).and_then(members_of) else {
                problems.warn(|| "sets no header: the body is not a JSON object".into());
                continue;
            };
            let mut values: Vec<_> =
                fields.0.iter().map(|(name, path)| (name.as_str(), field(&members, path))).collect();
            if let Some(path) = time_field {
                let millis = field(&members, path).and_then(|text| self.millis(&text));
                if millis.is_none() {
                    problems.warn(|| {
                        format!("sets no timestamp: `{path}` is missing, or is no time as configured")
                    });
                }
                values.push(("timestamp", millis.map(|millis| millis.to_string().into())));
            }
            cache.set(headers, values.iter().map(|(name, value)| (*name, value.as_deref())));
        }
    }
}

impl Extractor {
    fn millis(&self, text: &str) -> Option<i64> {
        let time = match &self.settings.date {
            Some(date) => date.parse(text, &self.zone, Timestamp::now())?,
            None => Timestamp::from_millisecond(scaled(text, self.settings.unit.0)?).ok()?,
        };
        Some(time.as_millisecond())
    }
}

/// A decimal number times a power of ten, rounded down: 23:59:59.9999 must stay in its own day.
fn scaled(number: &str, power: i32) -> Option<i64> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(power) - fraction.len() as i64;
    let factor = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    if shift < 0 { digits.div_euclid(factor) } else { digits.checked_mul(factor)? }.try_into().ok()
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

fn members_of(json: &str) -> Option<Members<'_>> {
    serde_json::from_str(json).ok()
}

/// A string without its quotes, anything else as it is written, and nothing for null.
fn field<'a>(members: &Members<'a>, path: &str) -> Option<Cow<'a, str>> {
    let mut steps = path.split('.');
    // A name may itself hold dots.
    let json = members.get(path).map(|value| value.get()).or_else(|| {
        let first = members.get(steps.next()?)?.get();
        steps.try_fold(first, |json, step| match json.starts_with('[') {
            true => Some(
                serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(step.parse::<usize>().ok()?)?.get(),
            ),
            false => Some(members_of(json)?.get(step)?.get()),
        })
    })?;
    match json.as_bytes() {
        b"null" => None,
        [b'"', ..] => serde_json::from_str::<String>(json).ok().map(Cow::from),
        _ => Some(json.into()),
    }
}
