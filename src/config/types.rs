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

/// Flume's other aliases, so that they are called unsupported rather than misspelt.
const UNSUPPORTED: &str = "asynchbase elasticsearch hadoop hbase hbase2 hive irc jdbc jms morphline_solr";

impl<P: ?Sized> Type<P> {
    pub fn named(table: &'static [Self], name: &str) -> Option<&'static Self> {
        let is_meant =
            |known: &&str| *known == name || (!known.contains('.') && known.eq_ignore_ascii_case(name));
        table.iter().find(|row| is_meant(&row.name) || row.classes.iter().any(is_meant))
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
        let names = || table.iter().map(|row| row.name);
        let is_class = name.trim_end_matches('.').contains(['.', '$']);
        let is_flumes = UNSUPPORTED.split(' ').any(|alias| alias.eq_ignore_ascii_case(name));
        let closest = if is_class {
            Self::nearest_to_class(table, kind, name)
        } else {
            nearest(name, names()).filter(|_| !is_flumes)
        };
        let article = if kind == "interceptor" { "an" } else { "a" };
        let cause = match (is_class, is_flumes) {
            (true, _) => "a Java class that flumen does not have".to_owned(),
            (_, true) => format!("{article} {kind} type that flumen does not support"),
            _ => format!("not {article} {kind} type"),
        };
        let hint = match closest {
            Some(closest) => format!("the nearest built-in is `{closest}`"),
            None if is_class => "only built-in types can run".to_owned(),
            None => format!("the {kind} types are {}", names().collect::<Vec<_>>().join(", ")),
        };
        let advice = if is_class || is_flumes { advice(kind) } else { "" };
        let name = crate::text::excerpt(name);
        Err(section.error_as(
            Code::UnknownType,
            "type",
            format!("is `{name}`, which is {cause}; {hint}{advice}"),
        ))
    }

    fn nearest_to_class(table: &'static [Self], kind: &str, written: &str) -> Option<&'static str> {
        let classes = || table.iter().flat_map(|row| row.classes.iter().map(|class| (*class, row.name)));
        let edits = classes().map(|(class, name)| (strsim::damerau_levenshtein(class, written), name));
        let misspelt = edits.min().filter(|(edits, _)| *edits <= 2);
        // A site's own `TimestampInterceptor` reads the record's time, where the built-in reads the clock.
        if misspelt.is_some() || kind == "interceptor" {
            return misspelt.map(|(_, name)| name);
        }
        let simple = written.rsplit('.').next().unwrap_or(written).to_lowercase();
        let namesake = classes().find(|(class, _)| class.to_lowercase().ends_with(&format!(".{simple}")));
        let mut names = table.iter().map(|row| row.name);
        namesake.map(|(_, name)| name).or_else(|| names.find(|name| simple.contains(&name.to_lowercase())))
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

/// What someone can do who needs a type that flumen lacks.
fn advice(kind: &str) -> &'static str {
    match kind {
        "source" => ". To keep it, run it in a Flume agent that sends to an avro source here",
        "sink" => ". To keep it, run it in a Flume agent, and feed that from an avro sink here",
        "interceptor" => {
            ". Without Java, `json_filter` keeps only valid JSON, `json_extractor` copies fields and the time to \
             headers, and `regex_extractor` does so for other text"
        }
        _ => "",
    }
}
