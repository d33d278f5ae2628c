//! What rotation does to a file's name.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

const COMPRESSORS: [&str; 8] = ["gz", "bz2", "xz", "zst", "zip", "lz4", "lzo", "Z"];
const BACKUP_ENDINGS: [&str; 4] = ["~", ".old", ".bak", ".orig"];
const SEPARATORS: [char; 3] = ['-', '.', '_'];
/// As in `261230`.
const DIGITS_IN_A_DATE: usize = 6;

/// A stamp is a number, a date or a time. An extension may follow it.
static STAMPED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<stamp>[-._][0-9][-._:0-9T]*?)(?<extension>\.[A-Za-z]+)?$").expect("a valid pattern")
});

/// A name that a file may have had before it was rotated.
#[derive(Debug, PartialEq, Eq)]
pub struct Origin {
    pub path: PathBuf,
    pub change: NameChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameChange {
    /// `app.log.1`, `app.log-20261230` or `app.log.gz`.
    Suffix,
    /// `app-2026-12-30.log`.
    DateBeforeExtension,
    /// `app.1.log` or `app.log.bak`, which other files are called too.
    Doubtful,
}

/// The names in the listed directories, by the names that they may have been rotated from.
pub struct RotatedNames(HashMap<PathBuf, Vec<RotatedName>>);

pub struct RotatedName {
    pub path: PathBuf,
    pub change: NameChange,
}

impl RotatedNames {
    pub fn new<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut by_origin = HashMap::<_, Vec<_>>::new();
        for path in paths.collect::<HashSet<_>>() {
            for Origin { path: origin, change } in origins(path) {
                by_origin.entry(origin).or_default().push(RotatedName { path: path.clone(), change });
            }
        }
        Self(by_origin)
    }

    pub fn of(&self, origin: &Path) -> &[RotatedName] {
        self.0.get(origin).map_or(&[], Vec::as_slice)
    }
}

/// The name without the ending that a compressor adds.
pub fn unpacked(path: &Path) -> Option<PathBuf> {
    let extension = path.extension()?.to_str()?;
    COMPRESSORS.contains(&extension).then(|| path.with_extension(""))
}

pub fn origins(path: &Path) -> Vec<Origin> {
    let mut origins = Vec::from_iter(unpacked(path).map(|path| Origin { path, change: NameChange::Suffix }));
    let plain = origins.first().map_or(path, |origin| &origin.path).to_owned();
    let Some(name) = plain.file_name().and_then(|name| name.to_str()) else { return origins };
    let mut add = |name: &str, change| origins.push(Origin { path: path.with_file_name(name), change });
    if let Some(original) = BACKUP_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)) {
        add(original, NameChange::Doubtful);
    }
    let Some(parts) = STAMPED.captures(name) else { return origins };
    let extension = parts.name("extension").map_or("", |extension| extension.as_str());
    let stamped = &name[..name.len() - extension.len()];
    // The original may end in a number too, so the stamp can begin at any separator.
    for (at, _) in stamped.match_indices(SEPARATORS) {
        let stamp = &stamped[at + 1..];
        if at < parts.get_match().start().max(1) || !stamp.starts_with(|c: char| c.is_ascii_digit()) {
            continue;
        }
        let change = if extension.is_empty() {
            NameChange::Suffix
        } else if stamp.matches(|c: char| c.is_ascii_digit()).count() >= DIGITS_IN_A_DATE {
            NameChange::DateBeforeExtension
        } else {
            NameChange::Doubtful
        };
        add(&format!("{}{extension}", &stamped[..at]), change);
    }
    origins
}

#[cfg(test)]
mod tests {
    use super::NameChange::*;
    use super::*;

    #[test]
    fn the_names_of_common_rotations_lead_back_to_the_original() {
        let cases = [
            ("app.log.1", "app.log", Some(Suffix)),
            ("app.log.2.gz", "app.log", Some(Suffix)),
            ("app.log.1.gz", "app.log.1", Some(Suffix)),
            ("app.log-20261230.zst", "app.log", Some(Suffix)),
            ("0.log.20261230-101500", "0.log", Some(Suffix)),
            ("10.0.0.1.1", "10.0.0.1", Some(Suffix)),
            ("web-01.2026-12-30.log", "web-01.log", Some(DateBeforeExtension)),
            ("app-2026-12-30T10-15-00.000.log.gz", "app.log", Some(DateBeforeExtension)),
            ("app.1.log", "app.log", Some(Doubtful)),
            ("app.log~", "app.log", Some(Doubtful)),
            ("app-error.log", "app.log", None),
            ("app.log.pid", "app.log", None),
            ("app.log1", "app.log", None),
        ];
        for (name, original, change) in cases {
            let found =
                origins(Path::new(name)).into_iter().find(|origin| origin.path == Path::new(original));
            assert_eq!(found.map(|origin| origin.change), change, "{name}");
        }
    }
}
