//! Fields between delimiters: in the order of `serializer.fieldnames`, or in that of their file's header.

use std::sync::Arc;

use super::columns::{COLUMNS_HEADER, LastLayout, SEPARATOR_HEADER};
use super::delimiter::{COMMON_DELIMITERS, Delimiter, Separator};
use super::doubt::{DOUBT_HEADER, Doubt};
use super::field::Field;
use super::split::Split;
use crate::event::Headers;
use crate::fault::Reason;
use crate::java::Charset;
use crate::text::{counted, printable};

#[derive(Clone, Debug)]
pub struct Delimited {
    pub delimiter: Delimiter,
    /// Whether a field may stand in double quotes, with `""` for a quote within it.
    pub quoted: bool,
    /// One for each field. That of a skipped field is empty.
    pub names: Vec<String>,
    pub charset: Charset,
    /// Whether headers, their titles and empty rows are told from rows.
    pub detects_headers: bool,
    last_layout: Arc<LastLayout>,
}

/// What an event's headers say about its body.
#[derive(Default)]
pub(super) struct Framing<'a> {
    /// Present if the body is a whole record, and not just a line.
    pub separator: Option<&'a str>,
    pub columns: Option<&'a str>,
    pub doubt: Option<Doubt>,
}

impl<'a> Framing<'a> {
    pub fn of(headers: &'a Headers) -> Self {
        let mut framing = Self::default();
        for (name, value) in headers.iter() {
            match name {
                SEPARATOR_HEADER if !value.is_empty() => framing.separator = Some(value),
                COLUMNS_HEADER => framing.columns = Some(value),
                DOUBT_HEADER => framing.doubt = Doubt::named(value),
                _ => {}
            }
        }
        framing
    }
}

impl Delimited {
    /// With the other settings at their defaults.
    pub fn new(delimiter: Delimiter, names: Vec<String>) -> Self {
        let last_layout = Arc::default();
        Self { delimiter, quoted: true, names, charset: Charset::UTF_8, detects_headers: true, last_layout }
    }

    pub(super) fn separator<'s>(&'s self, framing: &Framing<'s>) -> Separator<'s> {
        framing.separator.map_or(self.delimiter.as_separator(), Separator::Text)
    }

    pub(super) fn parse<'a>(&self, row: &'a str, headers: &Headers) -> Result<Vec<Field<'a>>, Reason> {
        let framing = Framing::of(headers);
        if let Some(doubt) = framing.doubt {
            return Err(doubt.reason().into());
        }
        let separator = self.separator(&framing);
        let Some(columns) = framing.columns else {
            return Ok(self.cut(row, separator, self.names.len())?);
        };
        let layout = self.last_layout.of(columns, &self.names)?;
        let mut fields = vec![Field::Absent; self.names.len()];
        for (field, place) in self.cut(row, separator, layout.len())?.into_iter().zip(layout.iter()) {
            if let Some(place) = place {
                fields[*place] = field;
            }
        }
        Ok(fields)
    }

    fn cut<'a>(&self, row: &'a str, separator: Separator, count: usize) -> Result<Vec<Field<'a>>, String> {
        let mut fields = Vec::with_capacity(count);
        let mut found = 0;
        for field in Split::new(row, separator, self.quoted) {
            found += 1;
            let field = field.map_err(|cause| {
                format!("field {found} {cause}; serializer.quoted = false keeps quotes as text")
            })?;
            if found <= count {
                fields.push(field);
            }
        }
        if found == count {
            return Ok(fields);
        }
        let fits = |other: &&str| !separator.is_in(other) && row.matches(*other).count() + 1 == count;
        let hint = match COMMON_DELIMITERS.into_iter().find(fits) {
            _ if row.trim().is_empty() => "; it is blank".into(),
            Some(other) if found < count => format!("; is the delimiter \"{}\"?", printable(other)),
            _ if found > count && row.ends_with(|last: char| separator.is_in(&last.to_string())) => {
                "; it ends in a delimiter".into()
            }
            _ if row.contains(['\r', '\n']) && !row.contains('"') => {
                "; it holds several lines, which deserializer = CSV at the source would tell apart".into()
            }
            _ => String::new(),
        };
        Err(format!("the row has {}, and not {count}{hint}", counted(found as u64, "field")))
    }

    pub(super) fn misses_quotes(&self, row: &str) -> bool {
        let mut fields = Split::new(row, self.delimiter.as_separator(), false).flatten();
        !self.quoted && fields.any(|field| field.text().starts_with('"'))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::Value;

    fn parser(delimiter: &str, quoted: bool, count: usize) -> Delimited {
        let names = Vec::from_iter((0..count).map(|place| format!("c{place}")));
        Delimited { quoted, ..Delimited::new(Delimiter::parse(delimiter).unwrap(), names) }
    }

    fn line<'a>(parser: &Delimited, row: &'a str) -> Result<Vec<Field<'a>>, String> {
        parser.parse(row, &Headers::default()).map_err(|reason| reason.to_string())
    }

    #[test]
    fn a_delimiter_is_a_regex_only_where_that_makes_sense() {
        let cases = [
            ("|", "a|b|"),
            (r"\|", "a|b|"),
            (".", "a.b."),
            ("\"\t\"", "a\tb\t"),
            ("||", "a||b||"),
            ("**", "a**b**"),
            ("，", "a，b，"),
            (r"\s+", "a \t b "),
            ("[,;]", "a,b;"),
        ];
        for (delimiter, row) in cases {
            let fields = ["a", "b", ""].map(|text| Field::Bare(text.into()));
            assert_eq!(line(&parser(delimiter, false, 3), row).unwrap(), fields, "{delimiter}");
        }
    }

    #[test]
    fn a_bad_row_says_what_is_wrong() {
        let cases = [
            ("a\tb", "the row has 1 field, and not 2; is the delimiter \"\\t\"?"),
            (" ", "it is blank"),
            ("a,b,", "it ends in a delimiter"),
            ("a,b\rc,d", "it holds several lines"),
            ("a,\"b", "field 2 has no closing quote; serializer.quoted = false"),
            ("\"a\"x,b", "field 1 goes on after its closing quote"),
            ("\"a\"x\"y\",b", "field 1 goes on after its closing quote"),
            ("a, \"b\"", "field 2 has blanks before its opening quote"),
        ];
        for (row, cause) in cases {
            let said = line(&parser(",", true, 2), row).unwrap_err();
            assert!(said.contains(cause), "{said}");
        }
        assert!(parser(",", false, 2).misses_quotes("a,\"b,c\""));
        assert!(!parser(",", false, 2).misses_quotes("a,5\" disk,c"));
    }

    #[test]
    fn a_record_is_read_by_the_header_and_separator_of_its_file() {
        let names = ["id", "", "größe"].map(String::from);
        let parser = Delimited::new(Delimiter::Text(",".into()), names.into());
        let cases = [
            (r#"[" GRÖßE ","Id"]"#, "1,5;7", "7|absent|1,5"),
            (r#"["x","id","x","größe"]"#, "a;7;b;\"1;5\"", "7|absent|1;5"),
            (r#"["id"]"#, "7", "7|absent|absent"),
            (r#"["ID","id"]"#, "6;7", "7|absent|absent"),
            (r#"["id","id"]"#, "6;7", "the file's header has the column `id` more than once"),
            (r#"["a","b","c"]"#, "1;2;3", "the file's header has none of the names in serializer.fieldnames"),
            (
                r#"["id","x","size"]"#,
                "1;2;3",
                "the file's header has another name where serializer.fieldnames has `größe`",
            ),
            (r#"["id","größe"]"#, "1;2;3", "the row has 3 fields, and not 2"),
            ("id", "1", "the header csv.columns is not a JSON array of strings"),
        ];
        let shown =
            |field: &Field| if *field == Field::Absent { "absent".into() } else { field.text().to_owned() };
        for (columns, row, expected) in cases {
            let headers = Headers::from_iter([(SEPARATOR_HEADER, ";"), (COLUMNS_HEADER, columns)]);
            let said = match parser.parse(row, &headers) {
                Ok(fields) => Vec::from_iter(fields.iter().map(shown)).join("|"),
                Err(reason) => reason.to_string(),
            };
            assert_eq!(said, expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1024))]

        #[test]
        fn quoted_fields_come_back_between_any_delimiters(
            texts in proptest::collection::vec("[a,|\"\n\r中\u{feff}]{0,5}", 1..5),
            delimiter in r",|中|\|\|",
            is_regex: bool,
        ) {
            let quoted: Vec<_> = texts.iter().map(|text| format!("\"{}\"", text.replace('"', "\"\""))).collect();
            let row = quoted.join(&delimiter);
            let fields = Vec::from_iter(texts.iter().map(|text| Field::Quoted(text.into())));
            let setting = if is_regex { "[,|中]+" } else { &delimiter };
            prop_assert_eq!(line(&parser(setting, true, texts.len()), &row), Ok(fields));
        }

        #[test]
        fn a_row_that_is_taken_can_be_written_again_exactly(row in "[a,\" ]{0,9}") {
            let written = |field: Field| match field {
                Field::Quoted(text) => format!("\"{}\"", text.replace('"', "\"\"")),
                field => field.text().to_owned(),
            };
            if let Ok(fields) = Split::new(&row, Separator::Text(","), true).collect::<Result<Vec<_>, _>>() {
                prop_assert_eq!(&Vec::from_iter(fields.into_iter().map(written)).join(","), &row);
            }
        }

        #[test]
        fn any_row_gives_its_fields_or_a_reason(row in "[a,\" 中]{0,8}", delimiter in r#",|中|"|\\s\+|\\b|a\*,"#, quoted: bool) {
            let parser = parser(&delimiter, quoted, 2);
            prop_assert!(line(&parser, &row).map_or_else(|cause| cause.contains("field"), |fields| fields.len() == 2));
            prop_assert!(row.contains('"') || !parser.misses_quotes(&row));
        }
    }
}
