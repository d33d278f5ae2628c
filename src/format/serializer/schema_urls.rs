//! The URLs from which a sink may get a schema. Any sender can write the header that names one, and the
//! agent must not fetch or read whatever a sender likes.

use std::collections::BTreeSet;
use std::fmt;

use crate::config::{Hidden, Section, Value};

const SCHEMES: [&str; 4] = ["hdfs:", "file:", "http:", "https:"];

#[derive(Clone)]
pub struct SchemaUrls {
    /// For events that name no schema.
    pub fallback: Option<String>,
    /// Those that the agent's own sources can put in a header, as a `static` interceptor does.
    written: BTreeSet<String>,
    prefixes: Vec<String>,
}

impl SchemaUrls {
    pub fn check(section: &mut Section, fallback: Option<Hidden>, prefixes: Option<UrlPrefixes>) -> Self {
        Self {
            fallback: fallback.map(|Hidden(url)| url),
            written: section.values_of_sources("the schema URLs that sources name", is_url),
            prefixes: prefixes.map(|UrlPrefixes(prefixes)| prefixes).unwrap_or_default(),
        }
    }

    pub fn allows(&self, url: &str) -> bool {
        self.fallback.as_deref() == Some(url)
            || self.written.contains(url)
            || self.prefixes.iter().any(|prefix| is_under(url, prefix))
    }
}

/// A URL can have a password in it.
impl fmt::Debug for SchemaUrls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SchemaUrls(..)")
    }
}

#[derive(Clone, Debug)]
pub struct UrlPrefixes(Vec<String>);

impl Value for UrlPrefixes {
    fn parse(text: &str) -> Result<Self, String> {
        if !text.split_whitespace().all(is_url) {
            return Err("has a prefix that does not begin with hdfs:, file:, http: or https:".into());
        }
        Ok(Self(text.split_whitespace().map(String::from).collect()))
    }
}

fn is_url(text: &str) -> bool {
    SCHEMES
        .iter()
        .any(|scheme| text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
}

/// A prefix ends where a part of the URL does, so that `http://a` does not cover `http://a.b` or `http://a@b`.
fn is_under(url: &str, prefix: &str) -> bool {
    let Some(rest) = url.strip_prefix(prefix) else { return false };
    let is_whole_part = prefix.ends_with(['/', '?', '=']) || rest.is_empty() || rest.starts_with(['/', '?']);
    // Web servers decode a path before they resolve it, and some take `\` for `/` or drop what follows `;`.
    let decoded = percent_encoding::percent_decode_str(rest).decode_utf8_lossy();
    is_whole_part && !decoded.split(['/', '\\', ';', '?', '#']).any(|part| part == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_only_what_is_below_it() {
        for (prefix, url, is_covered) in [
            ("http://a", "http://a/s.avsc", true),
            ("http://a/s", "http://a/s", true),
            ("http://a/s/", "http://a/s/v1..2.avsc", true),
            ("http://a/get?id=", "http://a/get?id=7", true),
            ("http://a", "http://a.b/s.avsc", false),
            ("http://a", "http://a:81/s.avsc", false),
            ("http://a", "http://a@b/s.avsc", false),
            ("file:///s", "file:///secret", false),
            ("file:///s/", "file:///s/../secret", false),
            ("http://a/s/", "http://a/s/%2e%2E%2fsecret", false),
            ("http://a/s/", "http://a/s/..;/secret", false),
        ] {
            assert_eq!(is_under(url, prefix), is_covered, "{url} under {prefix}");
        }
    }
}
