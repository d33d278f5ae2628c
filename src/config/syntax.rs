//! The text of a properties file to its entries.
//!
//! `java_properties` does the parsing. The text is first rewritten, line for line, where that crate
//! would part from Java: escapes in comments, surrogate pairs, wide blanks that begin a continued
//! line, and a backslash at the very end. Characters that only look like a blank or an `=` are mended then too.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use java_properties::{LineContent, PropertiesIter};
use regex::{Captures, Regex};

use super::{Findings, Origin, slips};

/// The syntax's own escapes, and characters that mean the same to a regex with a backslash or without.
const HARMLESS_ESCAPES: &str = r#"tnrfu\:=#! /"'"#;

#[derive(Clone, Debug)]
pub struct Entry {
    pub value: String,
    pub origin: Origin,
    /// The first character that lost the single backslash before it, as in `\d`.
    pub unescaped: Option<char>,
    pub filtering: Filtering,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filtering {
    #[default]
    None,
    /// A config filter filled in part of the value, which is therefore taken for a secret.
    Done,
    /// One would have, but this is only a check.
    Awaited,
}

impl Entry {
    pub fn new(value: String, origin: Origin) -> Self {
        Self { value, origin, unescaped: None, filtering: Filtering::None }
    }

    pub fn is_filtered(&self) -> bool {
        self.filtering != Filtering::None
    }
}

pub fn parse(file: &str, bytes: &[u8], findings: &mut Findings) -> Vec<(String, Entry)> {
    let file: Arc<str> = file.into();
    let origin = |line| Origin { file: file.clone(), line };
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
        findings.error(&origin(Some(1)), "the file is UTF-16; save it as UTF-8");
        return Vec::new();
    }
    let prepared = prepare(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes));
    for &line in &prepared.undecodable {
        findings
            .error(&origin(Some(line)), "this line holds a byte that is not UTF-8; save the file as UTF-8");
    }
    for (line, warning) in &prepared.slips {
        findings.warn(&origin(Some(*line)), warning);
    }
    let mut entries = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(prepared.text.as_bytes(), encoding_rs::UTF_8) {
        match parsed {
            Ok(line) => {
                let number = line.line_number();
                if let LineContent::KVPair(key, value) = line.consume_content() {
                    let unescaped = prepared.unescaped.get(&number).copied();
                    entries.push((key, Entry { unescaped, ..Entry::new(value, origin(Some(number))) }));
                }
            }
            Err(error) => {
                let cause = r"`\u` must be followed by the four hex digits of a character; write `\\` for a backslash";
                findings.error(&origin(error.line_number()), cause);
            }
        }
    }
    entries
}

#[derive(Default)]
struct Prepared {
    text: String,
    undecodable: Vec<usize>,
    slips: Vec<(usize, String)>,
    /// By the first line of the entry.
    unescaped: HashMap<usize, char>,
}

fn prepare(bytes: &[u8]) -> Prepared {
    static LINE_END: LazyLock<regex::bytes::Regex> =
        LazyLock::new(|| regex::bytes::Regex::new(r"\r\n|\r|\n").expect("a valid pattern"));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\(?:u([dD][89abAB][[:xdigit:]]{2})\\u([dD][c-fC-F][[:xdigit:]]{2})|(.))")
            .expect("a valid pattern")
    });

    let mut prepared = Prepared::default();
    let mut continues = None;
    for (number, line) in (1..).zip(LINE_END.split(bytes)) {
        let is_first = continues.is_none();
        let line = if is_first { slips::without_indent(line) } else { line.trim_ascii_start() };
        if is_first && matches!(line, [b'#' | b'!', ..]) {
            prepared.text.push('\n');
            continue;
        }
        let first_line = continues.unwrap_or(number);
        let backslashes = line.iter().rev().take_while(|&&byte| byte == b'\\').count();
        continues = (backslashes % 2 == 1).then_some(first_line);

        if str::from_utf8(line).is_err() {
            prepared.undecodable.push(number);
        }
        let line = String::from_utf8_lossy(line);
        let (line, slip) = match is_first {
            true => slips::mend(&line),
            false => (line.as_ref().into(), slips::warning_of_invisible(&line)),
        };
        prepared.slips.extend(slip.map(|warning| (number, warning)));
        let line = ESCAPE.replace_all(&line, |escape: &Captures| match escape.get(3) {
            Some(escaped) => {
                if let Some(c) = escaped.as_str().chars().find(|c| !HARMLESS_ESCAPES.contains(*c)) {
                    prepared.unescaped.entry(first_line).or_insert(c);
                }
                escape[0].to_owned()
            }
            None => String::from_utf16_lossy(
                &[1, 2].map(|half| u16::from_str_radix(&escape[half], 16).unwrap_or(0)),
            ),
        });
        if line.starts_with(char::is_whitespace) {
            prepared.text.push('\\');
        }
        prepared.text += &line;
        prepared.text.push('\n');
    }
    prepared.text.push('\n');
    prepared
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pairs(bytes: &[u8]) -> Vec<(String, String, usize)> {
        let mut findings = Findings::default();
        let entries = parse("f", bytes, &mut findings);
        assert_eq!(findings.iter().count(), 0, "{findings:?}");
        entries.into_iter().map(|(key, entry)| (key, entry.value, entry.origin.line.unwrap())).collect()
    }

    #[test]
    fn reads_as_java_does_where_the_crate_would_not() {
        let text = "\u{feff}# C:\\users \\\r\na = \\uD83D\\uDE00\r\nb = x\\\r  \u{3000}y\n\nc:z\\";
        let expected = [("a", "😀", 2), ("b", "x\u{3000}y", 3), ("c", "z", 6)];
        assert_eq!(pairs(text.as_bytes()), expected.map(|(k, v, line)| (k.into(), v.into(), line)));
    }

    #[test]
    fn a_foreign_byte_is_harmless_in_a_comment_and_an_error_in_a_value() {
        assert_eq!(pairs(b"# \xd6\xd0\na=1").len(), 1);
        let mut findings = Findings::default();
        parse("f", b"a=1\nb=\xd6\xd0", &mut findings);
        assert!(
            findings.errors().next().unwrap().to_string().starts_with("f:2: error: this line holds a byte")
        );
    }

    #[test]
    fn notices_a_backslash_that_the_syntax_ate() {
        let entries = parse("f", br"a=\\d\t\:\/x".as_slice(), &mut Findings::default());
        assert_eq!(entries[0].1.unescaped, None);
        let entries = parse("f", b"a=x\\\n \\d+", &mut Findings::default());
        assert_eq!((entries[0].1.value.as_str(), entries[0].1.unescaped), ("xd+", Some('d')));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn no_text_causes_a_panic(text in r"([a=:# \n\r\\é😀]|\\u|D83D|DE00|\u{3000}){0,40}") {
            let mut findings = Findings::default();
            for (_, entry) in parse("f", text.as_bytes(), &mut findings) {
                prop_assert!(entry.origin.line.unwrap() <= text.len());
            }
        }

        #[test]
        fn what_the_crate_writes_is_read_back(key in "[a-z][a-z .:=]{0,8}", value in r"[ -~é\n\t]{0,20}") {
            let mut text = Vec::new();
            let mut writer = java_properties::PropertiesWriter::new_with_encoding(&mut text, encoding_rs::UTF_8);
            writer.write(&key, &value).unwrap();
            writer.finish().unwrap();
            prop_assert_eq!(pairs(&text), [(key, value, 1)]);
        }
    }
}
