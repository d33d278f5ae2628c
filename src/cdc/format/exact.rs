//! A column's decimal text as one of Avro's numbers, if that keeps its value.

use bigdecimal::BigDecimal;

use crate::format::avro::put_bytes;

/// The digits that a double always keeps.
pub const DOUBLE_DIGITS: u32 = 15;
/// From here on a double lacks some whole numbers.
const FIRST_GAP: f64 = (1_u64 << 53) as f64;

/// Whether a reader gets the number back from its double, as it gets `0.1` back though no double is just that.
pub fn survives_as_double(text: &str, double: f64) -> bool {
    let has_exponent = text.contains(['e', 'E']);
    if !has_exponent && text.len() <= DOUBLE_DIGITS as usize {
        return true;
    }
    // A large whole number is likely a key, which its reader casts. Any other is printed, with the fewest digits.
    let read_back = if !has_exponent && double.abs() >= FIRST_GAP {
        format!("{double:.0}")
    } else {
        format!("{double:e}")
    };
    matches!((text.parse::<BigDecimal>(), read_back.parse::<BigDecimal>()), (Ok(own), Ok(read)) if own == read)
}

/// Returns `None` if the number has more digits than that, before or after the point.
pub fn put_decimal(out: &mut Vec<u8>, text: &str, precision: u32, scale: u16) -> Option<()> {
    // A load writes each value with its column's scale, and most fit 128 bits.
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if fraction.len() == usize::from(scale)
        && let Ok(unscaled) = [whole, fraction].concat().parse::<i128>()
    {
        let digits = unscaled.unsigned_abs().checked_ilog10().map_or(0, |power| power + 1);
        let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
        let spare_bytes = (sign_bits as usize - 1) / 8;
        return (digits <= precision).then(|| put_bytes(out, &unscaled.to_be_bytes()[spare_bytes..]));
    }
    let number: BigDecimal = text.parse().ok()?;
    let scaled = number.with_scale(scale.into());
    let fits = scaled == number && scaled.digits() <= precision.into();
    fits.then(|| put_bytes(out, &scaled.into_bigint_and_exponent().0.to_signed_bytes_be()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_double_keeps_only_what_a_reader_gets_back() {
        let survives = |text: &str| survives_as_double(text, text.parse().unwrap());
        let kept = "12.50 -.5 0.1000000000000000000000 -.50000000000000000000 +5.E3 0.30000000000000004 \
            9007199254740992 -9223372036854775808 1.5E+130 1.7976931348623157e308 00000000000000000007 -0e0";
        let changed = "9007199254740993 1234567890123450000 18446744073709551615 0.10000000000000001 \
            99999999999999.99 1e999 1e-999";
        for text in kept.split(' ') {
            assert!(survives(text), "{text}");
        }
        for text in changed.split(' ') {
            assert!(!survives(text), "{text}");
        }
    }

    fn decimal(text: &str, precision: u32, scale: u16) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        put_decimal(&mut out, text, precision, scale).map(|()| out[1..].to_vec())
    }

    #[test]
    fn a_decimal_holds_no_more_digits_than_it_declares() {
        assert_eq!(decimal("-1.28", 3, 2), Some(vec![0x80]));
        assert_eq!(decimal("001.28", 3, 2), Some(vec![0, 0x80]));
        assert_eq!(decimal("0.00", 2, 2), Some(vec![0]));
        for text in ["12.50", "12.5", "1.255", "1e1"] {
            assert_eq!(decimal(text, 3, 2), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn both_ways_to_a_decimal_agree(number: i128, shift in 0..128_u32) {
            let text = (number >> shift).to_string();
            prop_assert_eq!(decimal(&text, 30, 0), decimal(&format!("{text}.0"), 30, 0));
        }
    }
}
