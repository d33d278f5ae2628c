//! Which built-in may do the job of a class that is not found. Each answer is a sentence without its full stop.

use super::extension_point::ExtensionPoint;
use crate::config::Type;

/// Words in the name of a class, and the type that does such a job.
const SOURCES_BY_WORD: &[(&str, &str)] =
    &[("tail", "TAILDIR"), ("spool", "spooldir"), ("syslog", "syslogtcp")];
const SINKS_BY_WORD: &[(&str, &str)] = &[
    ("hive", "hdfs"),
    ("dataset", "hdfs"),
    ("mysql", "oceanbase"),
    ("jdbc", "oceanbase"),
    ("file", "file_roll"),
];

pub fn for_class<P: ?Sized>(extension_point: ExtensionPoint, table: &[Type<P>], class: &str) -> String {
    if let Some(row) = table.iter().find(|row| row.classes.contains(&class)) {
        return format!("Without `runtime = java`, the built-in `{}` runs", row.name);
    }
    match nearest(extension_point, table, class) {
        Some(name) => format!("The nearest built-in is `{name}`"),
        None => in_general(extension_point, &Vec::from_iter(table.iter().map(|row| row.name))),
    }
}

fn nearest<P: ?Sized>(
    extension_point: ExtensionPoint,
    table: &[Type<P>],
    class: &str,
) -> Option<&'static str> {
    if let Some(row) = Type::misspelt(table, class) {
        return Some(row.name);
    }
    let by_word = match extension_point {
        ExtensionPoint::Source => SOURCES_BY_WORD,
        ExtensionPoint::Sink => SINKS_BY_WORD,
        // A site's own `TimestampInterceptor` reads the record's time, where the built-in reads the clock.
        _ => return None,
    };
    let simple = class.rsplit('.').next().unwrap_or(class).to_lowercase();
    let is_namesake = |known: &&str| known.to_lowercase().ends_with(&format!(".{simple}"));
    let namesake = table.iter().find(|row| row.classes.iter().any(is_namesake));
    if let Some(row) = namesake.or_else(|| table.iter().find(|row| simple.contains(&row.name.to_lowercase())))
    {
        return Some(row.name);
    }
    by_word.iter().find(|(word, _)| simple.contains(word)).map(|(_, name)| *name)
}

/// `types` are the built-in ones, for a source or a sink.
pub fn in_general(extension_point: ExtensionPoint, types: &[&str]) -> String {
    match extension_point {
        ExtensionPoint::Source | ExtensionPoint::Sink => {
            format!("The built-in {} types are {}", extension_point.word(), types.join(", "))
        }
        ExtensionPoint::Interceptor => {
            "Without Java, `json_filter` keeps only valid JSON, `json_extractor` copies fields and the time to \
             headers, and `regex_extractor` does so for other text"
                .into()
        }
        ExtensionPoint::Serializer => "Without Java there are `text`, `header_and_text` and `avro_event`".into(),
        ExtensionPoint::HttpHandler => "Without Java, `JSONHandler` takes Flume's JSON, and `BlobHandler` any body".into(),
        ExtensionPoint::Selector => "Without Java there are `replicating`, `multiplexing` and `load_balancing`".into(),
    }
}
