//! The interop suite has a table of values for each type, which it reads back from real servers.

use bigdecimal::BigDecimal;
use proptest::prelude::*;

use super::{ColumnType, Zone};
use crate::wire::mysql::Engine;

const TYPES: &str = "tinyint bigint bit(64) decimal(10,2) float double(7,2) year date time(3) datetime \
                     timestamp(6) enum('a') set('a','b') char(2) varchar(2) tinytext binary(2) json";

fn put_in(zone: &str, declared: &str, value: impl AsRef<[u8]>) -> Result<String, String> {
    let mut sql = Vec::new();
    ColumnType::parse(declared, "", Engine::MySql).put(&mut sql, value.as_ref(), &Zone::new(zone, "CET"))?;
    Ok(String::from_utf8(sql).unwrap())
}

fn put(declared: &str, value: impl AsRef<[u8]>) -> Result<String, String> {
    put_in("+08:00", declared, value)
}

#[test]
fn a_value_is_written_in_the_one_way_that_every_server_reads() {
    let cases = [
        ("bigint(20) unsigned", " 1.8e19 ", "18000000000000000000"),
        ("decimal(2,2)", "0.50", "0.5"),
        ("decimal(2,2)", "0", "0"),
        ("bit(8)", "5", "5"),
        ("bit(1)", "True", "1"),
        ("float", "0.1", "1.0000000149011612e-1"),
        ("date", "2024.3.1", "'2024-03-01'"),
        ("date", "0000-00-00", "'0000-00-00'"),
        ("timestamp", "2024-01-01T10:00:00-05:00", "'2024-01-01 23:00:00'"),
        ("datetime(3)", "20241231T230000.25Z", "'2025-01-01 07:00:00.25'"),
        (r"enum('it''s','a\\b','','x'',''y')", "x','y", "'x'',''y'"),
        ("json", r#"[{"a":1},{"a":"\":"}]"#, "_utf8mb4 x'5b7b2261223a317d2c7b2261223a225c223a227d5d'"),
    ];
    for (declared, value, sql) in cases {
        assert_eq!(put(declared, value).as_deref(), Ok(sql), "{value} into {declared}");
    }
}

#[test]
fn a_misfit_is_named() {
    let cases: [(&str, &[u8], &str); 11] = [
        ("bigint", b"2.7", "is not a whole number"),
        ("int", b"", "is empty"),
        ("tinyint unsigned", b"-1", "is outside 0 to 255"),
        ("decimal(10,2)", b"1.999", "would be rounded to 2 digits after the point"),
        ("decimal(10,2)", b"1e99999999999", "is too long for a number"),
        ("float", b"16777217", "has more digits than the type keeps"),
        ("date", b"03/04/05", "is not a date with its year first"),
        ("datetime", b"2024-03-01 10:00:00.5", "would be rounded to a whole second"),
        ("datetime", b"9999-12-31T23:00:00Z", "is outside the years 1 to 9999"),
        ("text", b"\xc2\xcc\xb2\xe8", "is not UTF-8; set serializer.charset"),
        ("json", br#"{"a":1,"\u0061":2}"#, "has two members of one name"),
    ];
    for (declared, value, words) in cases {
        let misfit = put(declared, value).unwrap_err();
        assert!(misfit.starts_with(words), "{declared}: {misfit}");
    }
}

#[test]
fn a_zone_with_a_name_is_not_asked_what_it_may_not_know() {
    assert_eq!(
        put_in("SYSTEM", "datetime", "2024-01-01T10:00:00-05:00").unwrap(),
        "CONVERT_TZ('2024-01-01 15:00:00','+00:00','SYSTEM')"
    );
    assert!(put_in("SYSTEM", "datetime", "1960-01-01T10:00:00Z").is_err());
}

proptest! {
    #![proptest_config(crate::testing::seeded(512))]

    #[test]
    fn a_number_is_taken_if_and_only_if_it_fits(text in r"-?[0-9]{1,10}(\.[019]{0,3}0?)?(e-?[0-3])?") {
        let number: BigDecimal = text.parse()?;
        for (declared, scale, limit) in [("decimal(10,2)", 2, 100_000_000), ("bigint", 0, i64::MAX)] {
            let fits = number.with_scale(scale) == number && number.abs() < limit;
            let written = put(declared, &text).ok().map(|sql| sql.parse::<BigDecimal>().unwrap());
            prop_assert_eq!(written, fits.then(|| number.clone()));
        }
    }

    #[test]
    fn a_float_that_a_program_printed_is_taken(single in prop::num::f32::NORMAL, double in prop::num::f64::NORMAL) {
        for text in [single.to_string(), format!("{single:.8e}")] {
            prop_assert_eq!(put("float", text).unwrap().parse(), Ok(f64::from(single)));
        }
        for text in [double.to_string(), format!("{double:.16e}")] {
            prop_assert_eq!(put("double", text).unwrap().parse(), Ok(double));
        }
    }

    #[test]
    fn no_damaged_value_is_a_panic(seed: u64) {
        let values = ["-12.50e+3", "2024-03-01T10:00:00.123456789+05:30", "-838:59:59.5", r#"{"a\"":[-1.5e3,"中\\"]}"#];
        for value in values {
            let damaged = crate::testing::damaged(value.as_bytes(), seed);
            for declared in TYPES.split_whitespace() {
                let _ = put(declared, &damaged);
            }
        }
    }
}
