//! In each type of column, a value is stored exactly or its row is dirty.

use super::*;

on_each_engine! {
    each_type_stores_a_value_exactly_or_not_at_all,
}

struct Case {
    column: &'static str,
    /// SQL that shows the column `$`.
    shown: &'static str,
    /// Each value, and how it is shown.
    stored: &'static [(&'static str, &'static str)],
    dirty: &'static [&'static str],
}

const CASES: &[Case] = &[
    Case {
        column: "BIGINT",
        shown: "$",
        stored: &[
            ("2.0", "2"),
            (" +007 ", "7"),
            ("1.5e3", "1500"),
            ("-9223372036854775808", "-9223372036854775808"),
            ("", "NULL"),
            ("NULL", "NULL"),
        ],
        dirty: &["2.7", "1e-1", "9223372036854775808", "1,000", "0x10", "12abc", "1_0", "true", "1e9999"],
    },
    Case {
        column: "BIGINT UNSIGNED",
        shown: "$",
        stored: &[("18446744073709551615", "18446744073709551615")],
        dirty: &["-1", "-0.4", "18446744073709551616"],
    },
    Case { column: "MEDIUMINT", shown: "$", stored: &[("-8388608", "-8388608")], dirty: &["8388608"] },
    Case {
        column: "BOOLEAN",
        shown: "$",
        stored: &[("TRUE", "1"), ("false", "0"), ("-128", "-128")],
        dirty: &["yes", "128", "0.5"],
    },
    Case {
        column: "DECIMAL(10,2)",
        shown: "$",
        stored: &[
            ("1.990", "1.99"),
            ("-.5", "-0.50"),
            ("1.2345678e7", "12345678.00"),
            ("99999999.99", "99999999.99"),
            ("5.", "5.00"),
            (" ", "NULL"),
        ],
        dirty: &["1.999", "0.001", "1e-3", "100000000", "1,50", "NaN"],
    },
    Case {
        column: "DECIMAL(40,20) UNSIGNED",
        shown: "$",
        stored: &[(
            "1.234567890123456789012345678901234567891e19",
            "12345678901234567890.12345678901234567891",
        )],
        dirty: &["-1"],
    },
    Case {
        column: "FLOAT",
        shown: "$ + 0e0",
        stored: &[
            ("0.1", "0.10000000149011612"),
            ("16777216", "16777216"),
            ("3.4028235e38", "3.4028234663852886e38"),
        ],
        dirty: &["16777217", "3.141592653589793", "1e39", "1e-50", "Infinity", "1.5f"],
    },
    Case {
        column: "DOUBLE",
        shown: "$",
        stored: &[
            ("0.30000000000000004", "0.30000000000000004"),
            ("0.10000000000000001", "0.1"),
            ("-1E300", "-1e300"),
        ],
        dirty: &["9007199254740993", "0.1234567890123456789", "1e999", "nan"],
    },
    Case {
        column: "DOUBLE(7,2)",
        shown: "$",
        stored: &[("12345.67", "12345.67")],
        dirty: &["1.999", "123456"],
    },
    Case {
        column: "BIT(8)",
        shown: "$ + 0",
        stored: &[("5", "5"), ("255", "255"), ("", "NULL")],
        dirty: &["256", "-1", "a", "00000101"],
    },
    Case { column: "BIT(1)", shown: "$ + 0", stored: &[("true", "1"), ("0", "0")], dirty: &["2"] },
    Case {
        column: "BIT(64)",
        shown: "$ + 0",
        stored: &[("18446744073709551615", "18446744073709551615")],
        dirty: &[],
    },
    Case {
        column: "DATE",
        shown: "$",
        stored: &[
            ("2024/3/1", "2024-03-01"),
            ("20240229", "2024-02-29"),
            ("2024-03-01 00:00:00", "2024-03-01"),
            ("0024-03-01", "0024-03-01"),
            ("", "NULL"),
        ],
        dirty: &[
            "03/04/05",
            "03/04/2005",
            "240301",
            "2023-02-29",
            "2024-00-10",
            "2024-03-01 10:00:00",
            "2024-03-01T00:00:00Z",
            "10:11:12",
        ],
    },
    Case {
        column: "DATETIME",
        shown: "$",
        stored: &[
            ("2024-03-01T10:00:00.000", "2024-03-01 10:00:00"),
            ("2024-03-01 9:05", "2024-03-01 09:05:00"),
            ("20240301100000", "2024-03-01 10:00:00"),
            ("9999-12-31 23:59:59", "9999-12-31 23:59:59"),
        ],
        dirty: &[
            "2024-03-01 10:00:00.5",
            "24-03-01 10:00:00",
            "2024-03-01 24:00:00",
            "2024-03-01 10:00:00 PM",
            "2024-03-01 10:00:00 CST",
            "1709287200",
        ],
    },
    Case {
        column: "TIMESTAMP(3) NULL",
        shown: "$",
        stored: &[("2024-03-01 10:00:00,120", "2024-03-01 10:00:00.120"), ("", "NULL")],
        dirty: &["2024-03-01 10:00:00.1234"],
    },
    Case {
        column: "TIME(1)",
        shown: "$",
        stored: &[("10:30", "10:30:00.0"), ("-838:59:59", "-838:59:59.0"), ("-0:00:01.50", "-00:00:01.5")],
        dirty: &["1030", "10:00:00.25", "839:00:00", "10:60:00", "2024-03-01 10:00:00", "10:00:00Z"],
    },
    Case {
        column: "YEAR",
        shown: "$",
        stored: &[("2024", "2024"), ("", "NULL")],
        dirty: &["24", "0", "2024.5", "1900"],
    },
    Case {
        column: r"ENUM('tea', '1', 'it''s', 'a\\b', 'x,y', '😀')",
        shown: "$",
        stored: &[("1", "1"), ("it's", "it's"), (r"a\b", r"a\b"), ("x,y", "x,y"), ("😀", "😀"), ("", "NULL")],
        dirty: &["2", "0", "TEA", "tea ", "jam"],
    },
    Case {
        column: "SET('a', 'b', '4')",
        shown: "$",
        stored: &[("b,a", "a,b"), ("4", "4"), ("", "")],
        dirty: &["3", "a,c", "a,"],
    },
    Case {
        column: "CHAR(3)",
        shown: "$",
        stored: &[(" 中文", " 中文"), ("", "")],
        dirty: &["a ", "abc\t", "abcd"],
    },
    Case {
        column: "VARCHAR(3)",
        shown: "$",
        stored: &[("中文 ", "中文 "), ("", "")],
        dirty: &["abc ", "abc\n", "abcd"],
    },
    Case { column: "BINARY(3)", shown: "HEX($)", stored: &[("ab ", "616220")], dirty: &["ab", "abc "] },
    Case { column: "VARBINARY(3)", shown: "HEX($)", stored: &[("a ", "6120")], dirty: &["abc "] },
];

/// MariaDB keeps JSON as text.
const JSON: Case = Case {
    column: "JSON",
    shown: "$",
    stored: &[
        (
            r#"{"a":{"a":18446744073709551615},"b":[1.25,"1e999"]}"#,
            r#"{"a": {"a": 18446744073709551615}, "b": [1.25, "1e999"]}"#,
        ),
        ("", "NULL"),
    ],
    dirty: &[r#"{"a":1,"a":2}"#, "[0.9999999999999999]", "123456789012345678901234", "{a:1}"],
};

/// OceanBase's engine has no other charset than utf8mb4.
const LATIN: Case =
    Case { column: "VARCHAR(9) CHARACTER SET latin1", shown: "$", stored: &[("é", "é")], dirty: &["中"] };

/// On a server that is as lax as can be. Each case has a column of one table, and each value a row.
fn each_type_stores_a_value_exactly_or_not_at_all(database: &Database) {
    let mut cases = Vec::from_iter(CASES);
    cases.extend((database.engine != Engine::MariaDb).then_some(&JSON));
    cases.extend((database.engine != Engine::OceanBase).then_some(&LATIN));
    let (mut columns, mut names, mut lines, mut bad) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut queries, mut expected) = (String::new(), String::new());
    for (place, case) in cases.into_iter().enumerate() {
        let name = format!("c{place}");
        let line = |id: usize, value: &str| serde_json::json!({"id": id, &name: value}).to_string();
        for (value, shown) in case.stored {
            queries +=
                &format!("SELECT {} FROM exact WHERE id = {};", case.shown.replace('$', &name), lines.len());
            expected += &format!("{shown}\n");
            lines.push(line(lines.len(), value));
        }
        for value in case.dirty {
            bad.push(line(lines.len(), value));
            lines.push(line(lines.len(), value));
        }
        columns.push(format!("{name} {}", case.column));
        names.push(name);
    }
    bad.push(serde_json::json!({"id": 1000, "tiny": "x".repeat(255) + " "}).to_string());
    lines.extend(bad.last().cloned());
    database.sql(&format!("CREATE TABLE exact (id INT PRIMARY KEY, tiny TINYTEXT, {})", columns.join(",")));
    let usual = database.sql("SELECT @@GLOBAL.sql_mode; SET GLOBAL sql_mode = 'ALLOW_INVALID_DATES'");
    let settings = format!("serializer=JSON;serializer.fieldnames=id,tiny,{}", names.join(","));
    let (_agent, scratch) =
        tail_into(database, "exact", &settings, &Vec::from_iter(lines.iter().map(String::as_str)));
    wait_until("the last row is dirty", || scratch.read("a.state/dirty.jsonl").contains("tinytext"));
    database.sql(&format!("SET GLOBAL sql_mode = '{}'", usual.trim()));
    let dirty = expect_dirty(&scratch, &Vec::from_iter(bad.iter().map(String::as_str)));
    expect_rows(database, &queries, &expected);
    assert!(dirty[0]["reason"].as_str().unwrap().ends_with("): `2.7` is not a whole number"), "{}", dirty[0]);
    assert_eq!([&dirty[0]["field"], &dirty[0]["value"]], ["c0", "2.7"]);
}
