//! Which rotated files of a log have been seen, so that one which came and went unseen can be told from them.
//!
//! All times are the file system's own, since a file server's clock may differ from the host's.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

const SECOND: u64 = 1_000_000_000;

/// What a listing found beside one log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    /// The directory's time of change. No file that was made after the listing is older, unless the clock is set back.
    pub since: u64,
    /// Absent if the position came without this record, as Flume's do. `since` is then the time of its save.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<RotatedTimes>,
}

/// A file keeps its time of birth when it is written to, and its time of change when it is compressed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RotatedTimes {
    born: BTreeSet<u64>,
    modified: BTreeSet<u64>,
}

impl RotatedTimes {
    pub fn add(&mut self, born: Option<u64>, modified: u64) {
        self.born.extend(born);
        self.modified.insert(modified);
    }

    fn has(&self, born: Option<u64>, modified: u64) -> bool {
        // Some compressors keep only whole seconds.
        let precision = if modified.is_multiple_of(SECOND) { SECOND } else { 1 };
        born.is_some_and(|born| self.born.contains(&born))
            || self.modified.range(modified..modified.saturating_add(precision)).next().is_some()
    }
}

impl Seen {
    /// Whether a rotated file was made after the listing. `directory_changed` is as it is now.
    pub fn is_new(&self, born: Option<u64>, modified: u64, directory_changed: u64) -> bool {
        let Some(files) = &self.files else {
            return born.is_none_or(|born| born > self.since) && modified > self.since;
        };
        let is_clock_set_back = directory_changed < self.since;
        // An older one has come back from an archive.
        !files.has(born, modified) && (modified >= self.since || is_clock_set_back)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_was_made_after_the_listing_is_new() {
        let at = |tenths: u64| tenths * SECOND / 10;
        let mut files = RotatedTimes::default();
        files.add(Some(at(101)), at(205));
        // Its writer went on after the rotation.
        files.add(Some(at(206)), at(525));
        let seen = Seen { since: at(401), files: Some(files) };
        let cases = [
            ("made later", Some(601), 602, 701, true),
            ("made later, without a time of birth", None, 602, 701, true),
            ("made in the tick of the listing", Some(401), 401, 701, true),
            ("made after the clock was set back", Some(151), 152, 161, true),
            ("seen, before the clock was set back", Some(101), 205, 161, false),
            ("seen, without a time of birth", None, 525, 701, false),
            ("seen, and written to since", Some(206), 602, 701, false),
            ("seen, and compressed", Some(601), 525, 701, false),
            ("seen, and compressed by bzip2", Some(601), 520, 701, false),
            ("restored from an archive", Some(601), 55, 701, false),
        ];
        for (what, born, modified, directory_changed, is_new) in cases {
            assert_eq!(seen.is_new(born.map(at), at(modified), at(directory_changed)), is_new, "{what}");
        }
    }
}
