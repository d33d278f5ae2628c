//! Fields as the members of a JSON object. A number keeps the digits that it was written with.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::field::{Field, is_named};

#[derive(Clone, Debug)]
pub struct JsonFields {
    /// Of the wanted members. A place without a name is always absent.
    pub names: Vec<String>,
    /// Whether a name in another letter case counts, if none is exact.
    pub ignores_case: bool,
}

impl JsonFields {
    /// A nested value is its compact JSON. Of two members with one name the later wins.
    pub(super) fn parse<'a>(&self, row: &'a str) -> Result<Vec<Field<'a>>, String> {
        let not_json = |error: serde_json::Error| format!("the row is not JSON: {error}");
        serde_json::from_str::<IgnoredAny>(row).map_err(not_json)?;
        let mut rest =
            row.trim_ascii_start().strip_prefix('{').ok_or("the row is JSON, but not an object")?;
        let mut fields = vec![Field::Absent; self.names.len()];
        let mut inexact = Vec::new();
        while let Some((name, value)) = take_value(&mut rest).zip(take_value(&mut rest)) {
            let name = unescape(name).map_err(not_json)?;
            if let Some(place) = self.names.iter().position(|wanted| *wanted == name && !name.is_empty()) {
                fields[place] = field_of(value).map_err(not_json)?;
            } else if self.ignores_case
                && let Some(place) = self.names.iter().position(|wanted| is_named(&name, wanted))
            {
                inexact.push(Member { place, name, value });
            }
        }
        inexact.retain(|member| fields[member.place] == Field::Absent);
        inexact.sort_by_key(|member| member.place);
        for rivals in inexact.chunk_by(|one, other| one.place == other.place) {
            let Member { place, name, value } = &rivals[rivals.len() - 1];
            if rivals.iter().any(|rival| rival.name != *name) {
                let wanted = &self.names[*place];
                return Err(format!(
                    "several members differ from `{wanted}` only in letter case, and none is exact"
                ));
            }
            fields[*place] = field_of(value).map_err(not_json)?;
        }
        if fields.iter().all(|field| *field == Field::Absent) {
            return Err(format!("the object has none of the members {}", self.names.join(", ")));
        }
        Ok(fields)
    }
}

/// A member whose name is that of the field at `place`, in another letter case.
struct Member<'a> {
    place: usize,
    name: Cow<'a, str>,
    value: &'a str,
}

fn field_of(value: &str) -> serde_json::Result<Field<'_>> {
    Ok(match value.as_bytes() {
        b"null" => Field::Null,
        [b'"', ..] => Field::Quoted(unescape(value)?),
        [b'{' | b'[', ..] => Field::Quoted(compact_json(value).into()),
        _ => Field::Bare(value.into()),
    })
}

/// Takes the next name or value, as it is written, off the inside of a well-formed object.
fn take_value<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start_matches(|c: char| c == ',' || c == ':' || c.is_ascii_whitespace());
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next().filter(|_| !text.starts_with('}'))?.ok()?;
    let value;
    (value, *rest) = text.split_at(values.byte_offset());
    Some(value)
}

fn unescape(quoted: &str) -> serde_json::Result<Cow<'_, str>> {
    match quoted.contains('\\') {
        true => serde_json::from_str::<String>(quoted).map(Cow::from),
        false => Ok(quoted[1..quoted.len() - 1].into()),
    }
}

/// Well-formed JSON without its blanks, and otherwise as it is written.
pub fn compact_json(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |c: &char| {
        in_string ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(row: &str) -> Result<Vec<Field<'_>>, String> {
        JsonFields { names: ["a", "b", "c"].map(String::from).into(), ignores_case: true }.parse(row)
    }

    #[test]
    fn numbers_stay_as_written_and_nested_values_are_compact() {
        let fields =
            parse(r#" {"b": {"z": "x \" y", "a": [1, 2]}, "other": 1, "a": 1, "\u0061": 12345678.90} "#);
        let quoted = |text: &'static str| Field::Quoted(text.into());
        assert_eq!(
            fields.unwrap(),
            [Field::Bare("12345678.90".into()), quoted(r#"{"z":"x \" y","a":[1,2]}"#), Field::Absent]
        );
    }

    #[test]
    fn another_letter_case_counts_only_where_nothing_is_exact_and_null_is_not_absent() {
        let fields = parse(r#"{"A":1,"a":null,"B":2,"B":3}"#).unwrap();
        assert_eq!(fields, [Field::Null, Field::Bare("3".into()), Field::Absent]);
        let parser = JsonFields { names: vec!["été".into()], ignores_case: true };
        assert_eq!(parser.parse(r#"{"ÉTÉ":1}"#).unwrap(), [Field::Bare("1".into())]);
        assert!(parser.parse(r#"{"ÉTÉ":1,"Été":2}"#).unwrap_err().contains("only in letter case"));
        assert_eq!(parser.parse(r#"{"ÉTÉ":1,"Été":2,"été":3}"#).unwrap(), [Field::Bare("3".into())]);
    }

    #[test]
    fn a_bad_row_says_what_is_wrong() {
        let cases = [
            ("[1]", "not an object"),
            ("{}", "none of the members a, b, c"),
            (r#"{"a":1}{"a":2}"#, "column 8"),
        ];
        for (row, cause) in cases {
            assert!(parse(row).unwrap_err().contains(cause), "{row}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1024))]

        #[test]
        fn it_agrees_with_a_whole_parser_even_on_damaged_rows(a in "[a\"\\\\:,}\n中]{0,5}", b: i32, seed: u64) {
            let whole = serde_json::to_vec_pretty(&serde_json::json!({"a": a, "b": b, "x": [{"a": null}]}))?;
            for row in [crate::testing::damaged(&whole, seed), whole] {
                let row = String::from_utf8_lossy(&row);
                match serde_json::from_str::<serde_json::Value>(&row) {
                    Ok(object) => if let Some(text) = object["a"].as_str() {
                        let fields = parse(&row).unwrap();
                        prop_assert_eq!(&fields[0], &Field::Quoted(text.into()));
                    }
                    Err(_) => prop_assert!(parse(&row).is_err()),
                }
            }
        }
    }
}
