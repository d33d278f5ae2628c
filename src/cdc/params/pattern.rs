//! Table names with wildcards.

use regex::Regex;

use crate::cdc::TableName;
use crate::cdc::table::{split_name, unquoted};
use crate::text::excerpt;

#[derive(Clone, Debug)]
pub struct Pattern(Vec<Regex>);

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let part = |part: &str| {
            let (flags, name) = unquoted(part).map_or_else(|| ("si", part.to_owned()), |exact| ("s", exact));
            let body = regex::escape(&name).replace(r"\*", ".*").replace(r"\?", ".");
            Regex::new(&format!(r"(?{flags})\A{body}\z"))
                .map_err(|_| "has a name that is too long".to_owned())
        };
        parts(text)?.into_iter().map(part).collect::<Result<_, _>>().map(Self)
    }

    /// A part that the name lacks counts as empty, so `*.*.*` matches a name of two.
    pub fn matches(&self, name: &TableName) -> bool {
        let mut from_end = self.0.iter().rev().enumerate();
        name.parts().len() <= self.0.len()
            && from_end.all(|(index, part)| part.is_match(name.part_from_end(index)))
    }
}

/// What a table is renamed to. A `*` stands for the whole of the source's part.
#[derive(Clone, Debug)]
pub struct Target(Vec<String>);

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains('?') {
            return Err("has `?` in its target, where only `*` can stand".into());
        }
        let part = |part: &str| unquoted(part).unwrap_or_else(|| part.to_uppercase());
        Ok(Self(parts(text)?.into_iter().map(part).collect()))
    }

    pub fn of(&self, source: &TableName) -> TableName {
        let from_end = self.0.iter().rev().enumerate();
        let filled = from_end.map(|(index, part)| part.replace('*', source.part_from_end(index)));
        TableName::new(filled.rev().skip_while(String::is_empty))
    }
}

fn parts(text: &str) -> Result<Vec<&str>, String> {
    let parts: Vec<_> = split_name(text).collect();
    if !(2..=3).contains(&parts.len()) || parts.contains(&"") {
        return Err(format!("has `{}` where SCHEMA.TABLE or CATALOG.SCHEMA.TABLE belongs", excerpt(text)));
    }
    Ok(parts)
}
