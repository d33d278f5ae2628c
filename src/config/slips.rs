//! What web pages, input methods and the habits of other formats leave in a properties file. Java takes all of
//! it as part of a key or a value, where it is hard to see.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Blanks that the syntax does not know, and characters without a width.
const INVISIBLE: [char; 6] = ['\u{a0}', '\u{2007}', '\u{202f}', '\u{200b}', '\u{2060}', '\u{feff}'];
/// Within a value it is ordinary text.
const WIDE_BLANK: char = '\u{3000}';
const WIDE_EQUALS: char = '＝';

/// Keys with one of these in their names may hold any punctuation. A file group is checked with its source.
const FREE_TEXT: [&str; 7] =
    ["command", "regex", "pattern", "replace", "delimiter", "separator", ".filegroups."];

fn is_odd_blank(c: char) -> bool {
    INVISIBLE.contains(&c) || c == WIDE_BLANK
}

fn is_blank(c: char) -> bool {
    c.is_ascii_whitespace() || is_odd_blank(c)
}

pub fn without_indent(mut line: &[u8]) -> &[u8] {
    if let Some(chunk) = line.utf8_chunks().next() {
        line = &line[chunk.valid().len() - chunk.valid().trim_start_matches(is_blank).len()..];
    }
    line
}

/// The first line of an entry as its writer saw it, and what they should know of it.
pub fn mend(line: &str) -> (Cow<'_, str>, Option<String>) {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let ends = String::from_iter(INVISIBLE.into_iter().chain([WIDE_BLANK, WIDE_EQUALS]));
        Regex::new(&format!(r"^(?:\\.|[^=: \t\f{ends}])*")).expect("a valid pattern")
    });
    let (key, rest) = line.split_at(KEY.find(line).map_or(0, |key| key.end()));
    if rest.is_empty() && !key.is_empty() && !key.ends_with('\\') {
        return (line.into(), Some("this line has no `=`, so it gives its key no value".into()));
    }
    let Some(odd) = rest.chars().find(|&c| is_odd_blank(c) || c == WIDE_EQUALS) else {
        return (line.into(), None);
    };
    let Some(written) = rest.trim_start_matches(is_blank).strip_prefix(['=', ':', WIDE_EQUALS]) else {
        return (line.into(), warning_of_invisible(line));
    };
    // A value of nothing else, such as a wide blank for a delimiter, is meant.
    let value = if written.chars().all(is_blank) { written } else { written.trim_matches(is_blank) };
    // A backslash quotes the blank after it.
    let value = if value.ends_with('\\') { written.trim_start_matches(is_blank) } else { value };
    let mended = format!("{key}={value}");
    let oddities = |text: &str| text.matches(is_odd_blank).count();
    let warning = if oddities(value) < oddities(written) {
        let code = u32::from(written.chars().find(|&c| is_odd_blank(c)).unwrap_or(odd));
        Some(format!(
            r"a character U+{code:04X} beside the value is taken for a blank; to keep it, write `\u{code:04X}`"
        ))
    } else {
        warning_of_invisible(value)
    };
    (mended.into(), warning)
}

pub fn warning_of_invisible(text: &str) -> Option<String> {
    let code = u32::from(text.chars().find(|c| INVISIBLE.contains(c))?);
    Some(format!(
        r"this line holds the character U+{code:04X}, which is not a plain blank; retype it, or write `\u{code:04X}` if it is meant"
    ))
}

/// Continues a sentence that begins with the key. It quotes nothing of the value, which may be a secret.
pub fn warning_of_value(key: &str, value: &str) -> Option<&'static str> {
    let name = key.to_ascii_lowercase();
    if FREE_TEXT.iter().any(|word| name.contains(word)) {
        return None;
    }
    let is_quoted = |(open, close): &(char, char)| {
        let inside = value.strip_prefix(*open).and_then(|rest| rest.strip_suffix(*close));
        inside.is_some_and(|text| text.len() > 1 && !text.contains(*close))
    };
    let is_wide = |c| ('Ａ'..='Ｚ').contains(&c) || ('ａ'..='ｚ').contains(&c) || ('０'..='９').contains(&c);
    let is_type = name.ends_with(".type");
    // These kinds of value are refused with that cause when they are read.
    let is_checked = |text: &str| is_type || text.parse::<i64>().is_ok() || text.parse::<bool>().is_ok();
    let before_comment =
        value.split_once(" #").or_else(|| value.split_once("\t#")).map(|(text, _)| text.trim());
    if [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')].iter().any(is_quoted) {
        Some("is in quotes, which are part of the value; leave them out unless they are meant")
    } else if before_comment.is_some_and(|text| !is_checked(text) && !text.contains(' ')) {
        Some("has a `#`, which is part of the value; a comment must have its own line")
    } else if value.chars().all(|c| is_wide(c) || matches!(c, '．' | '＿')) && value.contains(is_wide) {
        Some("is typed in full-width letters or digits, which do not count as the plain ones")
    } else if is_type && value.ends_with(['.', ',', ';', '。']) {
        Some("ends in punctuation, which is part of the value")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::config::{Findings, Properties, SystemProperties};

    /// The value of `a.k`, and the findings.
    fn read(text: &str) -> (Option<String>, String) {
        let mut findings = Findings::default();
        let properties =
            Properties::parse([("f", text.as_bytes())], &SystemProperties::default(), &mut findings);
        let value = properties.get("a.k").map(|entry| entry.value.clone());
        (value, findings.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn a_line_means_what_it_looks_like() {
        for text in [
            "\u{a0}\u{a0}a.k = /in",
            "a.k\u{a0}= /in",
            "a.k\u{3000}=/in",
            "a.k＝/in",
            "a.k ＝ /in",
            "b = 1\n\u{feff}a.k = /in",
            "\u{a0}# a.k = x\n\u{a0}\na.k = /in",
        ] {
            assert_eq!(read(text), (Some("/in".into()), String::new()), "{text:?}");
        }
        for text in ["a.k =\u{a0}/in", "a.k = /in\u{200b}", "a.k = \u{a0} /in\u{3000} "] {
            let (value, findings) = read(text);
            assert!(
                value.unwrap() == "/in" && findings.contains("is taken for a blank"),
                "{text:?}: {findings}"
            );
        }
    }

    #[test]
    fn what_may_be_meant_is_kept() {
        for (written, value) in [
            (r"\u00A0x", "\u{a0}x"),
            ("\u{3000}", "\u{3000}"),
            ("甲\u{3000}乙＝丙", "甲\u{3000}乙＝丙"),
            (r#""a","b""#, r#""a","b""#),
            ("http://h/#top", "http://h/#top"),
        ] {
            assert_eq!(read(&format!("a.k = {written}")), (Some(value.into()), String::new()));
        }
    }

    #[test]
    fn what_is_kept_but_hardly_meant_is_named() {
        for (text, cause) in [
            ("a.k = North\u{a0}Side", "U+00A0"),
            ("a.k = x\\\n\u{a0}y", "U+00A0"),
            ("a.k = \"/var/out\"", "is in quotes"),
            ("a.k = “/var/out”", "is in quotes"),
            ("a.k = /var/out  # the output", "a comment must have its own line"),
            ("a.k = ｎｅｔｃａｔ", "full-width"),
            ("a.type = netcat.", "ends in punctuation"),
            ("a.k：5000", "has no `=`"),
        ] {
            let findings = read(text).1;
            assert!(findings.starts_with("f:") && findings.contains(cause), "{text}: {findings}");
        }
    }
}
