//! The merged and substituted entries of the configuration files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Bound;
use std::path::Path;
use std::sync::OnceLock;

use super::substitute::Resolver;
use super::syntax::{self, Entry};
use super::{Checked, Code, Findings, Invalid, Origin, Spec, SystemProperties, slips};
use crate::fault::FaultContext;
use crate::secrets;
use crate::text::excerpt;

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, Default)]
pub struct Properties {
    entries: BTreeMap<String, Entry>,
    /// Keys that some `${...}` may refer to, which are therefore not stray.
    referred_to: HashSet<String>,
    /// The first key for each path below an agent's name, such as `sinks.k1.port`. It is made when it is needed.
    by_path: OnceLock<HashMap<String, String>>,
    origin: Origin,
}

impl Properties {
    /// Later files override earlier ones key by key.
    pub fn load(files: &[impl AsRef<Path>], system: &SystemProperties, findings: &mut Findings) -> Self {
        let read = |path: &Path| (path.display().to_string(), Self::read_file(path));
        Self::of_contents(files.iter().map(|path| read(path.as_ref())).collect(), system, findings)
    }

    /// Stops just past the limit.
    pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// As [`Self::load`], from the name of each file and what reading it gave.
    pub fn of_contents(
        contents: Vec<(String, io::Result<Vec<u8>>)>,
        system: &SystemProperties,
        findings: &mut Findings,
    ) -> Self {
        let accepted = contents.into_iter().filter_map(|(name, read)| {
            let bytes = accept(read, &Origin { file: name.as_str().into(), line: None }, findings)?;
            Some((name, bytes))
        });
        let texts = Vec::from_iter(accepted);
        Self::parse(texts.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())), system, findings)
    }

    /// As [`Self::load`], from the name and content of each file.
    pub fn parse<'a>(
        files: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        system: &SystemProperties,
        findings: &mut Findings,
    ) -> Self {
        let mut properties = Self::default();
        let mut written = BTreeMap::<String, Entry>::new();
        for (name, bytes) in files {
            properties.origin = Origin { file: name.into(), line: None };
            for (key, entry) in syntax::parse(name, bytes, findings) {
                let key = trim(&key);
                if let Some(earlier) = written.get(key)
                    && earlier.origin.file == entry.origin.file
                    && trim(&earlier.value) != trim(&entry.value)
                {
                    let line = entry.origin.line.unwrap_or_default();
                    findings
                        .warn(&earlier.origin, format!("`{key}` is set again on line {line}, which wins"));
                }
                if let Some(warning) = slips::warning_of_value(key, trim(&entry.value)) {
                    findings.warn(&entry.origin, format!("`{}` {warning}", excerpt(key)));
                }
                written.insert(key.to_owned(), entry);
            }
        }
        let mut resolver = Resolver::new(&written, system);
        for (key, entry) in &written {
            for reference in entry.value.split("${").skip(1) {
                let inside = reference.split_once('}').map_or(reference, |(inside, _)| inside);
                let name = inside.split_once(":-").map_or(inside, |(name, _)| name);
                properties.referred_to.insert(name.to_owned());
            }
            match resolver.resolve(&entry.value) {
                // As in Flume, an empty value removes the key, so that its default applies.
                Ok(value) if trim(&value).is_empty() => {}
                Ok(value) => {
                    remember_secrets(key, &value);
                    let entry = Entry { value: trim(&value).to_owned(), ..entry.clone() };
                    properties.entries.insert(key.clone(), entry);
                }
                Err(cause) => {
                    findings.error(&entry.origin, format!("`{key}` cannot be resolved: {cause}"));
                    if resolver.is_exhausted() {
                        break;
                    }
                }
            }
        }
        properties
    }

    /// One file of another program's, in which `${...}` is not substituted and an empty value is kept.
    pub fn load_verbatim(path: &Path, findings: &mut Findings) -> Checked<Self> {
        let bytes = read_file(path, findings).ok_or(Invalid)?;
        let origin = Origin::of(path);
        let entries = syntax::parse(&origin.file, &bytes, findings).into_iter();
        let trimmed = entries.map(|(key, entry)| {
            remember_secrets(trim(&key), &entry.value);
            (trim(&key).to_owned(), Entry { value: trim(&entry.value).to_owned(), ..entry })
        });
        Ok(Self { entries: trimmed.collect(), origin, ..Self::default() })
    }

    /// No entries, but the same file for findings that have no line.
    pub fn blank(&self) -> Self {
        Self { origin: self.origin.clone(), ..Self::default() }
    }

    /// For a file whose keys ignore letter case: gives those of `specs` under `prefix` their declared spelling, and
    /// drops them if they are empty. Of two spellings the later wins.
    pub fn respell(&mut self, prefix: &str, specs: &'static [Spec]) {
        self.by_path.take();
        let names = Spec::flatten(specs).into_iter().flat_map(|spec| [&[spec.name], spec.old_names].concat());
        for name in names.map(|name| format!("{prefix}{name}")) {
            let spellings = self.entries.extract_if(.., |key, _| key.eq_ignore_ascii_case(&name));
            let last = spellings.map(|(_, entry)| entry).max_by_key(|entry| entry.origin.line);
            if let Some(entry) = last.filter(|entry| !entry.value.is_empty()) {
                self.entries.insert(name, entry);
            }
        }
    }

    /// Takes over an entry of another file, with its line.
    pub fn insert(&mut self, key: &str, entry: Entry) {
        self.by_path.take();
        self.entries.insert(key.to_owned(), entry);
    }

    /// The last file as a whole, for findings that have no line.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        let entry = self.entries.get(key);
        #[cfg(test)]
        crate::testing::count_work(1 + entry.map_or(0, |entry| entry.value.len()));
        entry
    }

    /// Sets a key as though the last file had.
    pub fn set(&mut self, key: &str, value: &str) {
        self.insert(key, Entry::new(value.to_owned(), self.origin.clone()));
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.by_path.take();
        self.entries.remove(key).map(|entry| entry.value)
    }

    /// The entries whose keys begin with `prefix`, by the rest of their keys.
    pub fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let from = self.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let prefix = prefix.to_owned();
        from.map_while(move |(key, entry)| {
            #[cfg(test)]
            crate::testing::count_work(key.len());
            Some((key.strip_prefix(&prefix)?, entry))
        })
    }

    /// The entries whose keys begin with `prefix`, by their whole keys.
    pub(super) fn under_mut(&mut self, prefix: &str) -> impl Iterator<Item = (&String, &mut Entry)> {
        let from = self.entries.range_mut::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(key, _)| key.starts_with(prefix))
    }

    /// A key that has this path below the name of any agent, with its entry.
    pub(super) fn under_any_agent(&self, path: &str) -> Option<(&str, &Entry)> {
        let by_path = self.by_path.get_or_init(|| {
            let mut by_path = HashMap::new();
            for (key, _) in self.under("") {
                if let Some((_, path)) = key.split_once('.') {
                    by_path.entry(path.to_owned()).or_insert_with(|| key.to_owned());
                }
            }
            by_path
        });
        let key = by_path.get(path)?;
        Some((key, self.get(key)?))
    }

    pub fn is_referred_to(&self, key: &str) -> bool {
        self.referred_to.contains(key)
    }
}

/// The content of a configuration file of any kind.
pub fn read_file(path: &Path, findings: &mut Findings) -> Option<Vec<u8>> {
    accept(Properties::read_file(path), &Origin::of(path), findings)
}

fn accept(read: io::Result<Vec<u8>>, origin: &Origin, findings: &mut Findings) -> Option<Vec<u8>> {
    match read.context("read", "the file") {
        Ok(bytes) if bytes.len() as u64 <= MAX_FILE_BYTES => {
            findings.note_file(&bytes);
            return Some(bytes);
        }
        Ok(_) => {
            findings.error_as(Code::UnreadableFile, origin, "a configuration file can hold at most 16 MiB")
        }
        Err(fault) => findings.error_as(Code::UnreadableFile, origin, fault),
    };
    None
}

/// This goes by the key's name, so it covers keys that no component reads, and comes before any finding.
fn remember_secrets(key: &str, value: &str) {
    const ENDINGS: [&str; 6] = ["password", "passwd", "secret", "secretkey", "accesskey", "token"];
    let name = key.to_ascii_lowercase().replace(['.', '-', '_'], "");
    // These keys end in a name that the user chose, and hold channels or a path.
    const FAMILIES: [&str; 3] = [".selector.mapping.", ".selector.optional.", ".filegroups."];
    if ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !FAMILIES.iter().any(|family| key.contains(family))
    {
        secrets::remember(value);
    }
    secrets::remember_in_urls(value);
}

/// Java's `trim`, which takes control characters too.
fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}
