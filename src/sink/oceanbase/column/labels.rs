//! The labels of an ENUM or a SET. A server would take a number that is no label for a label's place.

use std::collections::HashSet;

use crate::wire::mysql::Engine;

#[derive(Clone, Debug, PartialEq)]
pub struct Labels(HashSet<String>);

impl Labels {
    /// Takes a list such as `'a','b'`. OceanBase escapes nothing in it.
    pub fn parse(list: &str, engine: Engine) -> Self {
        let list = list.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(list);
        if engine == Engine::OceanBase {
            return Self(list.split("','").map(String::from).collect());
        }
        let mut labels = HashSet::new();
        let mut label = String::new();
        let mut chars = list.chars();
        while let Some(next) = chars.next() {
            match next {
                '\\' => label.extend(chars.next().map(unescape)),
                '\'' if chars.next() == Some('\'') => label.push('\''),
                '\'' => {
                    labels.insert(std::mem::take(&mut label));
                    chars.next();
                }
                other => label.push(other),
            }
        }
        labels.insert(label);
        Self(labels)
    }

    pub fn has(&self, text: &str) -> bool {
        // MySQL shows a character of four bytes as `?`, so for those it has the last word.
        self.0.contains(text) || self.0.contains(&text.replace(|c: char| c.len_utf8() == 4, "?"))
    }
}

fn unescape(letter: char) -> char {
    match letter {
        '0' => '\0',
        'n' => '\n',
        'r' => '\r',
        other => other,
    }
}
