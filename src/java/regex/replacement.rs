//! Java's `replaceAll`.

use super::translate::group_number;
use super::{GaveUp, Regex};

/// A pattern, and what its matches become.
#[derive(Clone, Debug)]
pub struct Replacement {
    pub regex: Regex,
    /// Each text is followed by a group, but for the last.
    parts: Vec<(String, Option<usize>)>,
}

impl Replacement {
    /// In `text`, `$1` and `${name}` stand for groups, and a backslash quotes the next character.
    pub fn new(regex: Regex, text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let group = match (c, chars.next_if(|_| matches!(c, '\\' | '$'))) {
                ('$', Some('{')) => {
                    let name: String = chars.by_ref().take_while(|&c| c != '}').collect();
                    *regex.0.group_names.get(&name).ok_or_else(|| format!("no group is named `{name}`"))?
                }
                ('$', Some(digit @ '0'..='9')) => group_number(digit, &mut chars, regex.group_count()),
                ('$', _) => return Err(r"a `$` names no group; write `\\$` for the character".into()),
                ('\\', None) => return Err("it ends in a backslash".into()),
                (c, quoted) => {
                    literal.push(quoted.unwrap_or(c));
                    continue;
                }
            };
            if group > regex.group_count() {
                return Err(format!("the pattern has no group {group}"));
            }
            parts.push((std::mem::take(&mut literal), Some(group)));
        }
        parts.push((literal, None));
        Ok(Self { regex, parts })
    }

    /// Returns `None` if there is no match.
    pub fn apply(&self, text: &str) -> Result<Option<String>, GaveUp> {
        let (mut out, mut copied, mut from) = (None::<String>, 0, 0);
        while from <= text.len()
            && let Some(spans) = self.regex.search(text, from)?
            && let Some(whole) = spans[0].clone()
        {
            let out = out.get_or_insert_default();
            *out += &text[copied..whole.start];
            for (literal, group) in &self.parts {
                let span = group.and_then(|group| spans[group].clone());
                out.extend([literal.as_str(), span.map_or("", |span| &text[span])]);
            }
            // An empty match may follow another match directly, but not itself.
            let step = text[whole.end..].chars().next().map_or(1, char::len_utf8);
            copied = whole.end;
            from = whole.end + if whole.is_empty() { step } else { 0 };
        }
        Ok(out.map(|out| out + &text[copied..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replace(pattern: &str, with: &str, text: &str) -> Result<Option<String>, String> {
        Ok(Replacement::new(Regex::new(pattern)?, with)?.apply(text).unwrap())
    }

    #[test]
    fn groups_quotes_and_empty_matches_are_as_in_java() {
        assert_eq!(replace(r"(\d)(x)?", r"<$1x$2$12\$>", "a1"), Ok(Some("a<1x12$>".into())));
        assert_eq!(replace(r"(?<n>b)", "${n}$0", "abc"), Ok(Some("abbc".into())));
        assert_eq!(replace("b*", "-", "ab中"), Ok(Some("-a--中-".into())));
        assert_eq!(replace("x", "-", "abc"), Ok(None));
        for bad in ["$2", "$", "${m}", "\\"] {
            assert!(replace("(a)", bad, "a").is_err(), "{bad}");
        }
    }
}
