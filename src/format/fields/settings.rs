//! The `serializer` keys, which say how a body is cut into fields and what their columns are.

use std::collections::HashSet;

use super::{Delimited, Delimiter, FieldParser, JsonFields, PatternFields};
use crate::config::{Checked, Section, Value, choice, key, settings};
use crate::java::{Charset, Regex};
use crate::text::counted;

const NAMES: &str = "serializer.fieldnames";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFormat {
    Delimited,
    Regex,
    Json,
}

choice!(RowFormat { "DELIMITED" => Self::Delimited, "REGEX" => Self::Regex, "JSON" => Self::Json });

settings! {
    pub struct FieldSettings {
        /// The column for each field, separated by commas. An empty name skips its field.
        names: Option<String> = key("serializer.fieldnames"),
        /// The charset of the bodies.
        pub charset: Charset = key("serializer.charset").default("UTF-8"),
        /// For `DELIMITED`: one character, or a regex. Blanks go within double quotes, as in `"\t"`.
        delimiter: Delimiter = key("serializer.delimiter").default(","),
        /// For `DELIMITED`: whether a field may stand in double quotes, as in CSV. `false` keeps quotes as text.
        quoted: bool = key("serializer.quoted").default("true"),
        /// For `DELIMITED`: whether headers, the titles above them and empty rows are told from rows. Otherwise every line is a row.
        detects_headers: bool = key("serializer.detectHeaders").default("true"),
        /// For `REGEX`: it must match the whole row, and has a group for each field.
        pattern: Pattern = key("serializer.regex").default("(.*)"),
        /// For `REGEX`: whether letter case is ignored.
        ignores_case: bool = key("serializer.regexIgnoreCase").default("false"),
        /// For `JSON`: whether a member that differs from a field only in letter case fills it, if none has the exact name.
        json_ignores_case: bool = key("serializer.jsonIgnoreCase").default("true"),
    }
}

/// The text of a valid regex, which is compiled once its flags are known.
#[derive(Clone, Debug)]
struct Pattern(String);

impl Value for Pattern {
    const PATTERN: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        Regex::parse(text).map(|_| Self(text.to_owned()))
    }
}

impl FieldSettings {
    /// Gives the parser, and the column for each of its fields. That of a skipped field is empty.
    /// Without a format the body stays whole, and the keys in `for_fields` have no effect either.
    pub fn check(
        &self,
        section: &mut Section,
        format: Option<RowFormat>,
        for_fields: &[&str],
    ) -> Checked<(Option<FieldParser>, Vec<String>)> {
        let uses = [
            (
                &["serializer.delimiter", "serializer.quoted", "serializer.detectHeaders"][..],
                format == Some(RowFormat::Delimited),
            ),
            (&["serializer.regex", "serializer.regexIgnoreCase"], format == Some(RowFormat::Regex)),
            (&["serializer.jsonIgnoreCase"], format == Some(RowFormat::Json)),
            (&[NAMES], format.is_some()),
            (for_fields, format.is_some()),
        ];
        for key in uses.into_iter().filter(|(_, is_used)| !is_used).flat_map(|(keys, _)| keys) {
            section.warn_if_set(key, "has no effect with this serializer");
        }
        let Some(format) = format else { return Ok((None, Vec::new())) };
        let written = match &self.names {
            Some(written) => written,
            None if format == RowFormat::Regex => "payload",
            None => return Err(section.missing(NAMES)),
        };
        let names: Vec<_> = written.split(',').map(|name| name.trim().to_owned()).collect();
        let mut seen = HashSet::new();
        if let Some(twice) = names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase())) {
            return Err(section.error(NAMES, format!("names the column `{twice}` twice")));
        }
        if seen.is_empty() {
            return Err(section.error(NAMES, "names no column"));
        }
        let parser = match format {
            RowFormat::Json => {
                FieldParser::Json(JsonFields { names: names.clone(), ignores_case: self.json_ignores_case })
            }
            RowFormat::Regex => FieldParser::Pattern(PatternFields(self.compile(section, names.len())?)),
            RowFormat::Delimited => {
                let mut parser = Delimited::new(self.delimiter.clone(), names.clone());
                parser.quoted = self.quoted;
                parser.charset = self.charset;
                parser.detects_headers = self.detects_headers;
                FieldParser::Delimited(parser)
            }
        };
        Ok((Some(parser), names))
    }

    fn compile(&self, section: &mut Section, count: usize) -> Checked<Regex> {
        let flags = if self.ignores_case { "(?si)" } else { "(?s)" };
        let pattern = Regex::parse(&format!("{flags}{}", self.pattern.0))
            .map_err(|cause| section.error("serializer.regex", cause))?;
        if pattern.group_count() != count {
            let groups = counted(pattern.group_count() as u64, "group");
            let names = counted(count as u64, "name");
            return Err(section.error("serializer.regex", format!("has {groups}, but `{NAMES}` has {names}")));
        }
        Ok(pattern)
    }
}
