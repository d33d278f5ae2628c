//! The types that a setting's text can have.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::java::{Charset, DateParser, OnBadBytes, Regex};

pub trait Value: Sized {
    /// Never shown in a finding, a log or a snapshot.
    const SECRET: bool = false;
    /// Holds a regex, so a backslash that the properties syntax ate deserves a warning.
    const PATTERN: bool = false;
    /// Its `${...}` are its own, and not placeholders that were left unfilled.
    const TEMPLATE: bool = false;
    /// Gives all spellings of one value the same text, so that a reload sees no change between them.
    const CANONICAL: fn(&str) -> String = str::to_owned;

    /// The error completes the sentence "the value ...", as in "is not a whole number".
    fn parse(text: &str) -> Result<Self, String>;

    /// What a value that does not parse is taken as, where Flume never refuses one.
    fn when_unreadable() -> Option<&'static str> {
        None
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl Value for bool {
    const CANONICAL: fn(&str) -> String = str::to_lowercase;

    fn parse(text: &str) -> Result<Self, String> {
        text.to_ascii_lowercase().parse().map_err(|_| "is neither true nor false".into())
    }

    fn when_unreadable() -> Option<&'static str> {
        Some("false")
    }
}

/// A switch that keeps something out or private. Flume takes `yes` for false, and here that is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StrictBool(pub bool);

impl Value for StrictBool {
    const CANONICAL: fn(&str) -> String = |text| text.eq_ignore_ascii_case("true").to_string();

    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "no" | "off" | "0" => Ok(Self(false)),
            other => bool::parse(other).map(Self),
        }
    }
}

fn whole_number<T: TryFrom<i128>>(text: &str, least: i128, most: i128) -> Result<T, String> {
    let number: i128 = text.parse().map_err(|_| "is not a whole number")?;
    let within = T::try_from(number).ok().filter(|_| (least..=most).contains(&number));
    within
        .ok_or_else(|| if number < least { format!("is below {least}") } else { format!("is above {most}") })
}

fn plain_number(text: &str) -> String {
    text.parse().map_or_else(|_| text.to_owned(), |number: i128| number.to_string())
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Value for $type {
            const CANONICAL: fn(&str) -> String = plain_number;

            fn parse(text: &str) -> Result<Self, String> {
                whole_number(text, <$type>::MIN.into(), <$type>::MAX.into())
            }
        }
    )*};
}
integers!(u16, u32, u64, i64);

/// A number from 1 to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count<const MAX: usize = { i64::MAX as usize }>(pub usize);

impl<const MAX: usize> Value for Count<MAX> {
    const CANONICAL: fn(&str) -> String = plain_number;

    fn parse(text: &str) -> Result<Self, String> {
        whole_number(text, 1, MAX as i128).map(Self)
    }
}

/// Longer waits are cut to this, so that adding one to a clock cannot overflow.
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Millis(pub Duration);

impl Value for Millis {
    const CANONICAL: fn(&str) -> String = plain_number;

    fn parse(text: &str) -> Result<Self, String> {
        u64::parse(text).map(|millis| Self(Duration::from_millis(millis).min(FOR_EVER)))
    }
}

/// A negative number reads as zero, which is how Flume's intervals are switched off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seconds(pub Duration);

impl Seconds {
    pub fn unless_zero(self) -> Option<Duration> {
        (!self.0.is_zero()).then_some(self.0)
    }
}

impl Value for Seconds {
    const CANONICAL: fn(&str) -> String = plain_number;

    fn parse(text: &str) -> Result<Self, String> {
        i64::parse(text).map(|seconds| Self(Duration::from_secs(seconds.max(0) as u64).min(FOR_EVER)))
    }
}

/// Names separated by blanks, each once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

impl Value for Names {
    const CANONICAL: fn(&str) -> String = |text| Self::parse(text).unwrap_or_default().0.join(" ");

    fn parse(text: &str) -> Result<Self, String> {
        let mut seen = std::collections::HashSet::new();
        Ok(Self(text.split_whitespace().filter(|name| seen.insert(*name)).map(String::from).collect()))
    }
}

/// Text that may have a secret in it, and so is not shown as a setting. Unlike a [`Secret`], it is not
/// masked elsewhere, since it may just as well be a word such as `all`.
#[derive(Clone)]
pub struct Hidden(pub String);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hidden(..)")
    }
}

impl Value for Hidden {
    const SECRET: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(text.to_owned()))
    }
}

/// A password or a key. From the moment that one is made, its value is masked in all that flumen shows.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        crate::secrets::remember(&text);
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Value for Secret {
    const SECRET: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned().into())
    }
}

impl Value for Regex {
    const PATTERN: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        Self::new(text).map_err(|cause| {
            let hint = if text.starts_with('*') { " (it is not a glob: write `.*` for `*`)" } else { "" };
            format!("is not a valid regex{hint}: {cause}")
        })
    }
}

impl Value for Charset {
    const CANONICAL: fn(&str) -> String = |text| Self::named(text).map_or(text, |known| known.name()).into();

    fn parse(text: &str) -> Result<Self, String> {
        Self::named(text).ok_or_else(|| "is not a supported charset".into())
    }
}

impl Value for TimeZone {
    fn parse(text: &str) -> Result<Self, String> {
        crate::java::time_zone(text).ok_or_else(|| "is not a time zone such as Asia/Shanghai or GMT+8".into())
    }
}

impl Value for DateParser {
    fn parse(text: &str) -> Result<Self, String> {
        Self::new(text)
            .map_err(|letter| format!("has `{letter}`, which is not a supported letter in a date pattern"))
    }
}

/// Makes an enum a [`Value`] that is one of some words, in any letter case.
macro_rules! choice {
    ($type:ty { $($word:literal $(| $other:literal)* => $variant:expr),+ $(,)? }) => {
        impl $crate::config::Value for $type {
            const CANONICAL: fn(&str) -> String = |text| {
                let is_meant = |words: &&[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
                [$(&[$word $(, $other)*][..]),+].into_iter().find(is_meant).map_or(text, |words| words[0]).into()
            };

            fn parse(text: &str) -> Result<Self, String> {
                $(if [$word $(, $other)*].iter().any(|word| word.eq_ignore_ascii_case(text)) {
                    return Ok($variant);
                })+
                Err(format!("is not one of {}", [$($word),+].join(", ")))
            }
        }
    };
}
pub(crate) use choice;

choice!(OnBadBytes { "FAIL" => Self::Fail, "REPLACE" => Self::Replace, "IGNORE" => Self::Ignore });
