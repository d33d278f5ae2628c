//! Tables of component types, and finding a row by what a file calls it.

use std::sync::Arc;

use super::{Checked, Code, Section, Spec, key, nearest, settings};

/// One row in the table of sources, channels or sinks. `P` is what checking yields and building
/// consumes.
pub struct Type<P: ?Sized> {
    /// Flume's alias, which ignores letter case.
    pub name: &'static str,
    /// The Java classes that this type stands in for, which must match exactly.
    pub classes: &'static [&'static str],
    pub about: &'static str,
    pub settings: &'static [Spec],
    /// Must not touch the host: no socket, no look-up, no child process, no file.
    pub check: fn(&mut Section) -> Checked<Arc<P>>,
}

/// The kinds whose types are all built in.
const NEVER_IN_JAVA: [&str; 2] = ["channel", "config filter"];
/// Flume's other aliases of those kinds, so that they are not called misspelt.
const ONLY_IN_FLUME: [(&str, &str); 2] = [("channel", "jdbc"), ("config filter", "hadoop")];

impl<P: ?Sized> Type<P> {
    pub fn named(table: &'static [Self], name: &str) -> Option<&'static Self> {
        let is_meant =
            |known: &&str| *known == name || (!known.contains('.') && known.eq_ignore_ascii_case(name));
        table.iter().find(|row| is_meant(&row.name) || row.classes.iter().any(is_meant))
    }

    /// The row with a class that is spelt almost like this one.
    pub fn misspelt<'t>(table: &'t [Self], class: &str) -> Option<&'t Self> {
        let is_close = |known: &&str| {
            known.len().abs_diff(class.len()) <= 2 && strsim::damerau_levenshtein(known, class) <= 2
        };
        table.iter().find(|row| row.classes.iter().any(is_close))
    }

    /// The row that the section's `type` names. `kind` is "source", "channel" or "sink".
    pub fn find(
        table: &'static [Self],
        kind: &str,
        written: &str,
        section: &mut Section,
    ) -> Checked<&'static Self> {
        let mut name = written;
        if let Some((word, rest)) = written.split_once(char::is_whitespace)
            && rest.trim_start().starts_with('#')
        {
            section.warn("type", "has a comment after its value; Flume only allows one on a line of its own");
            name = word;
        }
        if let Some(row) = Self::named(table, name) {
            return Ok(row);
        }
        let names: Vec<_> = table.iter().map(|row| row.name).collect();
        let article = if kind == "interceptor" { "an" } else { "a" };
        let is_class = name.trim_end_matches('.').contains('.');
        let is_flumes = ONLY_IN_FLUME.iter().any(|only| (kind, &*name.to_lowercase()) == *only);
        let cause = if is_flumes || is_class && NEVER_IN_JAVA.contains(&kind) {
            format!("a Java class, and {article} {kind} cannot run in Java")
        } else {
            format!("not {article} {kind} type")
        };
        let closest = if is_class || is_flumes {
            Self::misspelt(table, name).map(|row| row.name)
        } else {
            nearest(name, names.iter().copied())
        };
        let hint = match closest {
            Some(closest) => format!("the nearest built-in is `{closest}`"),
            None => format!("the built-in {kind} types are {}", names.join(", ")),
        };
        let message = format!("is `{}`, which is {cause}; {hint}", crate::text::excerpt(name));
        Err(section.error_as(Code::UnknownType, "type", message))
    }

    /// Reads the section's `type`, and checks the rest as that type's settings.
    pub fn check_any(
        table: &'static [Self],
        kind: &str,
        section: &mut Section,
    ) -> Checked<(&'static Self, Arc<P>)> {
        let Typed { name } = section.read()?;
        let row = Self::find(table, kind, &name, section)?;
        section.record(&key("type"), "type", row.name.to_owned());
        let plan = (row.check)(section);
        section.warn_of_unknown_keys();
        Ok((row, plan?))
    }
}

settings! {
    struct Typed {
        /// The component's type, or the name of the Java class that it replaces.
        name: String = key("type"),
    }
}
