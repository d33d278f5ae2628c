//! Has a file source read records, where all of its sinks cut the same kind of rows.
//!
//! What the sinks resolved to becomes the defaults of the source's `deserializer` keys. So a reload sees a change
//! in them, and a source that has no such keys is not affected.

use std::collections::BTreeSet;

use crate::config::{Resolved, Section, Value};
use crate::format::records::Separator;

/// Where one source's events go.
#[derive(Default)]
pub struct Destinations<'a> {
    pub channels: Vec<&'a Resolved>,
    pub sinks: Vec<&'a Resolved>,
    /// Nothing says what will be done with the events of such a channel.
    pub has_channel_without_sink: bool,
}

impl Destinations<'_> {
    /// Call it once the source's interceptors are checked.
    pub fn imply_deserializer(&self, section: &mut Section) {
        let keeps_headers =
            self.channels.iter().all(|channel| channel.get("parseAsFlumeEvent") != Some("false"));
        let format = match section.text("deserializer") {
            Some(written) => written.to_ascii_uppercase(),
            None => match self.default_format(section, keeps_headers) {
                Some(format) => format.to_owned(),
                None => return,
            },
        };
        let serializer = match format.as_str() {
            "CSV" => "DELIMITED",
            "JSON" => "JSON",
            _ => return,
        };
        if format == "CSV" && !keeps_headers {
            section.warn(
                "deserializer",
                "is CSV, but a channel with `parseAsFlumeEvent = false` drops the headers that tell a sink the order \
                 and the separator of a file",
            );
        }
        section.imply("deserializer", format);
        for name in ["delimiter", "quoted", "charset"] {
            if let Some(value) =
                self.agreed(serializer, name).filter(|_| serializer != "JSON" || name == "charset")
            {
                section.imply(&format!("deserializer.{name}"), value.to_owned());
            }
        }
        if self.agreed(serializer, "detectHeaders") == Some("false") {
            section.imply("deserializer.header", "false".into());
        }
        let names = Vec::from_iter(self.values(serializer, "fieldnames"));
        if serializer == "DELIMITED" && !names.is_empty() {
            section.imply("deserializer.fieldnames", names.join(";"));
        }
    }

    fn default_format(&self, section: &Section, keeps_headers: bool) -> Option<&'static str> {
        let serializer = self.sinks.first()?.get("serializer")?;
        let joins_lines =
            ["multiline.start", "multiline.continuation"].iter().any(|key| section.text(key).is_some());
        if self.has_channel_without_sink
            || self.sinks.iter().any(|sink| !cuts_rows(sink, serializer))
            || joins_lines
            || !interceptors_keep_rows(section.resolved())
        {
            return None;
        }
        self.agreed(serializer, "charset")?;
        match serializer {
            "JSON" => Some("JSON"),
            "DELIMITED" if keeps_headers => {
                self.agreed(serializer, "quoted")?;
                Separator::parse(self.agreed(serializer, "delimiter")?).ok().map(|_| "CSV")
            }
            _ => None,
        }
    }

    /// Of `serializer.NAME`, among the sinks that have this serializer.
    fn values(&self, serializer: &str, name: &str) -> BTreeSet<&str> {
        let key = format!("serializer.{name}");
        self.sinks
            .iter()
            .filter(|sink| cuts_rows(sink, serializer))
            .filter_map(|sink| sink.get(&key))
            .collect()
    }

    fn agreed(&self, serializer: &str, name: &str) -> Option<&str> {
        let mut values = self.values(serializer, name);
        values.pop_first().filter(|_| values.is_empty())
    }
}

/// A sink that writes files can have a serializer of the same name, but no fields.
fn cuts_rows(sink: &Resolved, serializer: &str) -> bool {
    sink.get("serializer") == Some(serializer) && sink.get("serializer.fieldnames").is_some()
}

/// Behind one that rewrites or picks bodies, the sinks' rows are not the lines of the file.
fn interceptors_keep_rows(source: &Resolved) -> bool {
    source.get("interceptors").unwrap_or_default().split_whitespace().all(|name| {
        let setting = |key| source.get(&format!("interceptors.{name}.{key}"));
        match setting("type") {
            Some("timestamp" | "host" | "static" | "uuid" | "regex_extractor" | "json_extractor") => true,
            Some("remove_header") => {
                let names_ours = |key| setting(key).is_some_and(|names| names.contains("csv."));
                setting("matching").is_none() && !names_ours("withName") && !names_ours("fromList")
            }
            _ => false,
        }
    })
}
