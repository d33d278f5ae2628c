//! Numbers. One may be spelt in any decimal way, as `2.0` and `2e0` are for 2, but no digit may be lost.

use std::io::Write;
use std::ops::RangeInclusive;

use bigdecimal::{BigDecimal, ToPrimitive, Zero};

/// Every double can be written out in full with this many. Far more would be slow to read.
const MAX_CHARS: usize = 1100;
const MAX_EXPONENT_DIGITS: usize = 4;
const NOT_A_NUMBER: &str = "is not a number";

/// How many digits a type has in all, and how many of them after the point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digits {
    pub precision: u32,
    pub scale: u32,
}

impl Digits {
    fn check(self, before_point: i64, after_point: i64) -> Result<(), String> {
        let whole = self.precision.saturating_sub(self.scale);
        if after_point > self.scale.into() {
            return Err(format!("would be rounded to {} digits after the point", self.scale));
        }
        if before_point > whole.into() {
            return Err(format!("has more than {whole} digits before the point"));
        }
        Ok(())
    }

    fn check_number(self, number: &BigDecimal) -> Result<(), String> {
        self.check(digits_before_point(number), number.fractional_digit_count())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Float {
    Single,
    Double,
}

/// `TINYINT` is also `BOOLEAN`, so it takes `true` and `false`.
pub fn put_integer(sql: &mut Vec<u8>, text: &str, bits: u32, is_signed: bool) -> Result<(), String> {
    let text = if bits == 8 { truth_as_number(text) } else { text };
    let lowest = if is_signed { -(1 << (bits - 1)) } else { 0 };
    put_whole(sql, text, lowest..=lowest + (1 << bits) - 1)
}

pub fn put_bits(sql: &mut Vec<u8>, text: &str, bits: u32) -> Result<(), String> {
    let text = truth_as_number(text);
    if text.len() > 1 && text.starts_with('0') && text.bytes().all(|digit| b"01".contains(&digit)) {
        return Err("could be binary or decimal; write it in decimal, without zeros in front".into());
    }
    put_whole(sql, text, 0..=(1 << bits) - 1)
}

fn truth_as_number(text: &str) -> &str {
    match text {
        _ if text.eq_ignore_ascii_case("true") => "1",
        _ if text.eq_ignore_ascii_case("false") => "0",
        other => other,
    }
}

fn put_whole(sql: &mut Vec<u8>, text: &str, range: RangeInclusive<i128>) -> Result<(), String> {
    let whole = match text.parse::<i128>() {
        Ok(whole) => Some(whole),
        Err(_) => match read(text)? {
            number if number.fractional_digit_count() > 0 => return Err("is not a whole number".into()),
            number if digits_before_point(&number) > 20 => None,
            number => number.to_i128(),
        },
    };
    let Some(whole) = whole.filter(|whole| range.contains(whole)) else {
        return Err(format!("is outside {} to {}", range.start(), range.end()));
    };
    sql.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    Ok(())
}

pub fn put_decimal(sql: &mut Vec<u8>, text: &str, digits: Digits) -> Result<(), String> {
    if let Some((whole, fraction)) = plain_parts(text)
        && digits.check(whole.len() as i64, fraction.len() as i64).is_ok()
    {
        sql.extend_from_slice(text.as_bytes());
        return Ok(());
    }
    let number = read(text)?;
    digits.check_number(&number)?;
    sql.extend_from_slice(number.to_plain_string().as_bytes());
    Ok(())
}

/// No float is 0.1, but one reads back as 0.1, and that is what counts.
pub fn put_float(sql: &mut Vec<u8>, text: &str, float: Float, digits: Option<Digits>) -> Result<(), String> {
    let (nearest, safe_digits) = match float {
        Float::Single => (text.parse::<f32>().map(f64::from), f32::DIGITS),
        Float::Double => (text.parse::<f64>(), f64::DIGITS),
    };
    let nearest = nearest.map_err(|_| NOT_A_NUMBER)?;
    let is_short = |(whole, fraction): (&str, &str)| whole.len() + fraction.len() <= safe_digits as usize;
    if digits.is_some() || !plain_parts(text).is_some_and(is_short) {
        let number = read(text)?;
        if nearest.is_infinite() || (nearest == 0.0) != number.is_zero() {
            return Err("is outside the type's range".into());
        }
        if let Some(digits) = digits {
            digits.check_number(&number)?;
        }
        let shortest = match float {
            Float::Single => format!("{:e}", nearest as f32),
            Float::Double => format!("{nearest:e}"),
        };
        let as_long = format!("{nearest:.*e}", number.digits() as usize - 1);
        if read(&shortest)? != number && read(&as_long)? != number {
            return Err("has more digits than the type keeps".into());
        }
    }
    // The server reads a double first, and rounding twice could end at another float.
    write!(sql, "{nearest:e}").map_err(|error| error.to_string())
}

/// The digits on both sides of the point, if that is all there is after a minus.
fn plain_parts(text: &str) -> Option<(&str, &str)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    (!whole.is_empty() && are_digits(whole) && are_digits(fraction)).then_some((whole, fraction))
}

fn are_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The number, without zeros at its end.
fn read(text: &str) -> Result<BigDecimal, String> {
    fn unsigned(text: &str) -> &str {
        text.strip_prefix(['-', '+']).unwrap_or(text)
    }
    // The crate takes more than this, such as `1_000`.
    let (digits, exponent) = unsigned(text).split_once(['e', 'E']).unwrap_or((unsigned(text), "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let exponent = unsigned(exponent);
    if ![whole, fraction, exponent].into_iter().all(are_digits) {
        return Err(NOT_A_NUMBER.into());
    }
    if text.len() > MAX_CHARS || exponent.len() > MAX_EXPONENT_DIGITS {
        return Err("is too long for a number".into());
    }
    Ok(text.parse::<BigDecimal>().map_err(|_| NOT_A_NUMBER)?.normalized())
}

fn digits_before_point(number: &BigDecimal) -> i64 {
    if number.is_zero() { 0 } else { number.digits() as i64 - number.fractional_digit_count() }
}
