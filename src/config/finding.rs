use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Code;
use crate::fault::Fault;
use crate::secrets;
use crate::text::printable;

/// More than any component has settings. Past it, looking for a suggestion would cost more than it is worth.
const MAX_CANDIDATES: usize = 200;

/// A check failed, and the findings say why.
#[derive(Clone, Copy, Debug)]
pub struct Invalid;

pub type Checked<T> = Result<T, Invalid>;

/// A place in a configuration file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub file: Arc<str>,
    /// Absent when a finding is about the file as a whole.
    pub line: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Something cannot run.
    Error,
    /// Everything runs, though perhaps not as its author meant.
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    pub origin: Origin,
    pub level: Level,
    pub message: String,
    #[serde(default)]
    pub code: Code,
}

/// A Java class that was found, for `check --load` to try.
#[derive(Clone)]
pub struct NamedClass {
    pub origin: Origin,
    /// The whole key that names it.
    pub key: String,
    pub class: Arc<dyn Loadable>,
}

#[async_trait]
pub trait Loadable: Send + Sync {
    /// Makes an instance and configures it, without starting it.
    async fn load(&self) -> Result<(), Fault>;
}

impl fmt::Debug for NamedClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)
    }
}

impl Origin {
    /// A file as a whole.
    pub fn of(path: &Path) -> Self {
        Self { file: path.display().to_string().into(), line: None }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Error => "error",
            Level::Warning => "warning",
        };
        write!(f, "{}: {level}: {}", self.origin, self.message)
    }
}

/// What an error is about. It stays the same when an edit moves the lines or changes a hint in the message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ErrorId {
    /// A key, or the path of a file that a setting names.
    subject: String,
    /// Of the key's value or the file's content. The text is not kept, as it may be a secret.
    checksum: u32,
}

/// What came of reading some files: the findings in file order, each once.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    found: BTreeMap<Finding, Option<ErrorId>>,
    /// Of the content of every file that was read.
    pub checksum: u32,
    /// Also those of components that have an error in another setting.
    pub classes: Vec<NamedClass>,
}

impl Findings {
    pub fn error(&mut self, origin: &Origin, message: impl fmt::Display) -> Invalid {
        self.error_as(Code::Invalid, origin, message)
    }

    pub fn error_as(&mut self, code: Code, origin: &Origin, message: impl fmt::Display) -> Invalid {
        self.add(Level::Error, code, origin, message, None);
        Invalid
    }

    /// An error in one value of a key, which [`Self::errors_since`] can recognise.
    pub(super) fn value_error(
        &mut self,
        code: Code,
        origin: &Origin,
        key: &str,
        value: &str,
        message: String,
    ) -> Invalid {
        let id = ErrorId { subject: key.to_owned(), checksum: crc32c::crc32c(value.as_bytes()) };
        self.add(Level::Error, code, origin, message, Some(id));
        Invalid
    }

    pub fn warn(&mut self, origin: &Origin, message: impl fmt::Display) {
        self.warn_as(Code::Advice, origin, message);
    }

    pub fn warn_as(&mut self, code: Code, origin: &Origin, message: impl fmt::Display) {
        self.add(Level::Warning, code, origin, message, None);
    }

    fn add(
        &mut self,
        level: Level,
        code: Code,
        origin: &Origin,
        message: impl fmt::Display,
        id: Option<ErrorId>,
    ) {
        let message = printable(&secrets::mask(&message.to_string())).into_owned();
        let origin = Origin { file: secrets::mask(&origin.file).into(), line: origin.line };
        self.found.insert(Finding { origin, level, message, code }, id);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.found.keys()
    }

    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.iter().filter(|finding| finding.level == Level::Error)
    }

    /// Whether any component is a Java class, be it found or not.
    pub fn needs_java(&self) -> bool {
        !self.classes.is_empty() || self.iter().any(|finding| finding.code == Code::ClassNotFound)
    }

    /// The errors that an earlier reading did not have. One without an id always counts: it leaves nothing to
    /// run, so no running agent has it.
    pub fn errors_since(&self, earlier: &Self) -> impl Iterator<Item = &Finding> {
        let known: HashSet<_> = earlier.found.values().flatten().collect();
        self.errors().filter(move |error| self.found[*error].as_ref().is_none_or(|id| !known.contains(id)))
    }

    /// Adds what came of other files. An error in one of them stays the same for as long as their content does.
    pub fn absorb(&mut self, other: Self) {
        for (finding, mut id) in other.found {
            if finding.level == Level::Error && id.is_none() {
                id = Some(ErrorId { subject: finding.origin.file.to_string(), checksum: other.checksum });
            }
            self.found.insert(finding, id);
        }
        self.classes.extend(other.classes);
        self.note_file(&other.checksum.to_le_bytes());
    }

    pub(super) fn note_file(&mut self, content: &[u8]) {
        self.checksum = crc32c::crc32c_append(self.checksum, content);
    }
}

/// The candidate that `word` was most likely meant to be, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| -> String {
        text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).take(80).collect()
    };
    let last_part = |text: &str| plain(text.rsplit('.').next().unwrap_or(text));
    // Flume's components differ in what they call an address.
    let is_address = |text: &str| ["bind", "host", "hostname"].contains(&text);
    let plain_word = plain(word);
    let last_of_word = last_part(word);
    let distance = |candidate: &str| {
        let edits = strsim::damerau_levenshtein(&plain_word, &plain(candidate));
        if edits <= plain_word.len().div_ceil(4) {
            Some(edits)
        } else {
            // A missing or a surplus prefix, such as `sink.`, is a common slip. But anything can have a type.
            let differs_in_prefix = last_of_word == last_part(candidate) && !word.ends_with(".type");
            (differs_in_prefix || is_address(word) && is_address(candidate)).then_some(usize::MAX)
        }
    };
    let candidates = candidates.into_iter().take(MAX_CANDIDATES);
    let scored = candidates.filter_map(|candidate| Some((distance(candidate)?, candidate)));
    scored.min_by_key(|(edits, _)| *edits).map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn suggests_only_what_is_close() {
        let keys = ["batch-size", "sink.directory", "port"];
        assert_eq!(nearest("batchSize", keys), Some("batch-size"));
        assert_eq!(nearest("directory", keys), Some("sink.directory"));
        assert_eq!(nearest("prot", keys), Some("port"));
        assert_eq!(nearest("bind", ["port", "host"]), Some("host"));
        assert_eq!(nearest("colour", keys), None);
    }
}
