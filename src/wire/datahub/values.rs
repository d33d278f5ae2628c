//! Text to the value of a column. A value is either sent exactly or refused: nothing wraps, and no
//! number passes through a double.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::ColumnType;

const MAX_STRING_BYTES: usize = 2 << 20;
const TIMESTAMPS: RangeInclusive<i64> = -62_135_798_400_000_000..=253_402_271_999_000_000;
const MAX_DECIMAL_DIGITS: usize = 38;
/// No double has more, when it is written out in full.
const MAX_DOUBLE_DIGITS: usize = 767;
/// Keeps `1e-999999999` from being written out.
const MAX_DECIMAL_EXPONENT: u32 = 400;

impl ColumnType {
    /// The text that is sent for `text`. The error completes the sentence "the value ...".
    pub fn accept(self, text: &str) -> Result<Cow<'_, str>, String> {
        let trimmed = text.trim_ascii();
        match self {
            Self::String | Self::Json if text.len() > MAX_STRING_BYTES => {
                Err(format!("is longer than {}", crate::text::bytes(MAX_STRING_BYTES as u64)))
            }
            Self::String => Ok(text.into()),
            _ if trimmed.is_empty() => Err("is empty".into()),
            Self::Json => serde_json::from_str(text)
                .map(|serde::de::IgnoredAny| text.into())
                .map_err(|error| format!("is not JSON: {error}")),
            Self::Tinyint => integer(trimmed, i8::MIN.into()..=i8::MAX.into()),
            Self::Smallint => integer(trimmed, i16::MIN.into()..=i16::MAX.into()),
            Self::Integer => integer(trimmed, i32::MIN.into()..=i32::MAX.into()),
            Self::Bigint => integer(trimmed, -i64::MAX..=i64::MAX),
            Self::Timestamp => {
                integer(trimmed, TIMESTAMPS).map_err(|cause| cause + " (it counts microseconds)")
            }
            Self::Boolean if trimmed == "1" || trimmed.eq_ignore_ascii_case("true") => Ok("true".into()),
            Self::Boolean if trimmed == "0" || trimmed.eq_ignore_ascii_case("false") => Ok("false".into()),
            Self::Boolean => Err("is not true, false, 1 or 0".into()),
            Self::Float | Self::Double | Self::Decimal if is_short_and_plain(trimmed) => Ok(trimmed.into()),
            Self::Float => float(trimmed, |text| text.parse::<f32>().ok().map(f64::from)),
            Self::Double => float(trimmed, |text| text.parse().ok()),
            Self::Decimal => decimal(trimmed).map(Cow::from),
        }
    }

    /// Whether a reader gets other digits than those of `accepted`, because a FLOAT or DOUBLE has too few.
    pub fn rounds(self, accepted: &str) -> bool {
        match self {
            Self::Float => is_rounded::<f32>(accepted, f32::DIGITS),
            Self::Double => is_rounded::<f64>(accepted, f64::DIGITS),
            _ => false,
        }
    }
}

fn integer(text: &str, range: RangeInclusive<i64>) -> Result<Cow<'_, str>, String> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    match text.parse::<i64>() {
        Ok(number) if range.contains(&number) => {
            let is_canonical = text == "0" || !(text.starts_with('+') || digits.starts_with('0'));
            Ok(if is_canonical { text.into() } else { number.to_string().into() })
        }
        _ if is_digits(digits) => Err(format!("is outside {} to {}", range.start(), range.end())),
        _ => Err("is not a whole number".into()),
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Such a number is within the range of every type that has a fraction, and needs no rewriting.
fn is_short_and_plain(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned
        .bytes()
        .position(|byte| byte == b'.')
        .map_or((unsigned, "0"), |point| (&unsigned[..point], &unsigned[point + 1..]));
    text.len() < MAX_DECIMAL_DIGITS
        && is_digits(whole)
        && is_digits(fraction)
        && (whole == "0" || !whole.starts_with('0'))
}

/// Takes Java's spellings, other than hexadecimal.
fn float(text: &str, parse: fn(&str) -> Option<f64>) -> Result<Cow<'_, str>, String> {
    if ["NaN", "Infinity", "+Infinity", "-Infinity"].contains(&text) {
        return Ok(text.trim_start_matches('+').into());
    }
    let text = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    let (number, value) = Number::read(text).zip(parse(text)).ok_or("is not a number")?;
    let is_zero = number.digits().all(|digit| digit == '0');
    if value.is_infinite() || (value == 0.0) != is_zero {
        return Err("is outside the type's range".into());
    }
    let exponent = if number.exponent == 0 { String::new() } else { format!("E{}", number.exponent) };
    Ok((Number { exponent: 0, ..number }.plain() + &exponent).into())
}

/// `0.1` is not, although no float is a tenth: printed at its shortest, or to as many digits, it is what was written.
fn is_rounded<F: FromStr + LowerExp>(text: &str, safe_digits: u32) -> bool {
    let length = text.bytes().filter(u8::is_ascii_digit).count();
    if length <= safe_digits as usize && !text.contains('E') {
        return false;
    }
    let Ok(value) = text.parse::<F>() else { return false };
    let written = significant_digits(text);
    let is_written = |printed: String| {
        let is_digit = u8::is_ascii_digit;
        significant_digits(&printed).bytes().filter(is_digit).eq(written.bytes().filter(is_digit))
    };
    let precision =
        written.bytes().filter(u8::is_ascii_digit).count().saturating_sub(1).min(MAX_DOUBLE_DIGITS);
    !is_written(format!("{value:e}")) && !is_written(format!("{value:.precision$e}"))
}

/// From the first digit other than zero to the last, with the point if it is between them.
fn significant_digits(number: &str) -> &str {
    let mantissa = number.split_once(['e', 'E']).map_or(number, |(mantissa, _)| mantissa);
    mantissa.trim_matches(|c| !matches!(c, '1'..='9'))
}

fn decimal(text: &str) -> Result<String, String> {
    let number = Number::read(text).ok_or("is not a number")?;
    if number.exponent.unsigned_abs() > MAX_DECIMAL_EXPONENT {
        return Err(format!("has an exponent beyond {MAX_DECIMAL_EXPONENT}"));
    }
    let plain = number.plain();
    if plain.trim_start_matches('-').bytes().take_while(u8::is_ascii_digit).count() > MAX_DECIMAL_DIGITS {
        return Err(format!("has more than {MAX_DECIMAL_DIGITS} digits before the point"));
    }
    Ok(plain)
}

/// A decimal number as it was written.
#[derive(Clone, Copy)]
struct Number<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> Number<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let number =
            Self { is_negative: text.starts_with('-'), whole, fraction, exponent: exponent.parse().ok()? };
        is_digits(&number.digits().collect::<String>()).then_some(number)
    }

    fn digits(self) -> impl Iterator<Item = char> {
        self.whole.chars().chain(self.fraction.chars())
    }

    /// With no exponent, and with every digit of its scale.
    fn plain(self) -> String {
        let shift = self.exponent.unsigned_abs() as usize;
        let zeros = "0".repeat(shift);
        let digits = self.digits().collect::<String>();
        let (padded, point) = match self.exponent {
            ..0 => (zeros + &digits, self.whole.len()),
            _ => (digits + &zeros[self.fraction.len().min(shift)..], self.whole.len() + shift),
        };
        let (whole, fraction) = padded.split_at(point);
        let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
        let sign = if self.is_negative { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        format!("{sign}{whole}{point}{fraction}")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::ColumnType::*;

    #[test]
    fn values_stay_exact() {
        let cases = [
            (String, " a ", " a "),
            (String, "", ""),
            (Tinyint, "-128", "-128"),
            (Bigint, " +007 ", "7"),
            (Timestamp, "1573206062763", "1573206062763"),
            (Boolean, "TRUE", "true"),
            (Boolean, "1", "true"),
            (Double, "1254275.1144629316", "1254275.1144629316"),
            (Double, ".5", "0.5"),
            (Double, "+5.e3d", "5E3"),
            (Float, "-Infinity", "-Infinity"),
            (Decimal, "1.10", "1.10"),
            (Decimal, "12345678901234567890.123456789012345678", "12345678901234567890.123456789012345678"),
            (Decimal, "1.50e1", "15.0"),
            (Decimal, "-1E-7", "-0.0000001"),
            (Decimal, "1.2e3", "1200"),
            (Json, "{\"a\": 1}", "{\"a\": 1}"),
        ];
        for (kind, text, sent) in cases {
            assert_eq!(kind.accept(text).as_deref(), Ok(sent), "{kind} {text}");
        }
    }

    #[test]
    fn what_would_be_altered_is_refused() {
        let cases = [
            (Tinyint, "200", "outside -128 to 127"),
            (Smallint, "40000", "outside"),
            (Integer, "2147483648", "outside"),
            (Bigint, "-9223372036854775808", "outside"),
            (Bigint, "1.0", "whole number"),
            (Bigint, " ", "empty"),
            (Timestamp, "2019-11-12 15:20:08", "microseconds"),
            (Boolean, "yes", "not true"),
            (Float, "1e39", "range"),
            (Double, "1e-400", "range"),
            (Double, "inf", "not a number"),
            (Double, "1,5", "not a number"),
            (Decimal, "1e38", "38 digits"),
            (Decimal, "1e-2147483648", "exponent"),
            (Json, "{", "not JSON"),
            (String, &"x".repeat((2 << 20) + 1), "longer than 2.0 MiB"),
        ];
        for (kind, text, cause) in cases {
            assert!(kind.accept(text).is_err_and(|said| said.contains(cause)), "{kind} {cause}");
        }
    }

    #[test]
    fn digits_that_a_float_lacks_are_noticed() {
        for (kind, text) in
            [(Float, "16777217"), (Float, "3.14159265"), (Double, "9007199254740993"), (Double, "3E-324")]
        {
            assert!(kind.rounds(text), "{kind} {text}");
        }
        let kept = [
            "0.1",
            "0.10000000000000001",
            "9007199254740992",
            "1.50000000000000000000",
            "-0.000000000000000000",
            "1E23",
            "-Infinity",
        ];
        for text in kept {
            assert!(!Double.rounds(text), "{text}");
        }
        assert!(!Decimal.rounds("9007199254740993"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2048))]

        #[test]
        fn no_printed_float_counts_as_rounded(single in proptest::num::f32::NORMAL, double in proptest::num::f64::NORMAL) {
            prop_assert!(!Float.rounds(&single.to_string()) && !Double.rounds(&double.to_string()));
            let long = format!("{double:.16E}");
            prop_assert!(!Double.rounds(&long));
        }

        #[test]
        fn a_number_keeps_its_value_and_is_accepted_again(text in "[-+]?[0-9]{0,4}[.é]?[0-9]{0,4}([eE][-+]?[0-9]{1,2})?") {
            for kind in [Bigint, Float, Double, Decimal] {
                if let Ok(sent) = kind.accept(&text) {
                    prop_assert_eq!(sent.parse::<f64>(), text.parse::<f64>());
                    prop_assert_eq!(kind.accept(&sent), Ok(sent.clone()));
                }
            }
        }
    }
}
