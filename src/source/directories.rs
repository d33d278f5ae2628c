//! A directory's path that may hold wildcards: `*` and `?` within a name, and `**` for any depth.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::{fmt, fs, io};

use regex::bytes::Regex;

use crate::config::Value;
use crate::fault::Fault;
use crate::files::if_present;
use crate::status::{FaultHandle, Probe};

/// Why each of some directories could not be listed.
pub type ListErrors = HashMap<PathBuf, io::Error>;

/// Shows a fault for each path that failed in the latest round, and for no other.
#[derive(Default)]
pub struct PathFaults(HashMap<PathBuf, FaultHandle>);

impl PathFaults {
    pub fn set(&mut self, probe: &Probe, operation: &str, errors: &HashMap<PathBuf, io::Error>) {
        for (_, fault) in self.0.extract_if(|path, _| !errors.contains_key(path)) {
            fault.clear();
        }
        for (path, error) in errors {
            let fault = self.0.entry(path.clone()).or_insert_with(|| probe.fault_handle());
            fault.raise(Fault::io(operation, path.display(), error));
        }
    }
}

#[derive(Clone, Debug)]
pub struct DirectoryPattern {
    /// The part before the first wildcard.
    pub base: PathBuf,
    written: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    Name(Regex),
    AnyDepth,
}

impl Value for DirectoryPattern {
    fn parse(text: &str) -> Result<Self, String> {
        let names: Vec<_> =
            Path::new(text).components().map(|name| name.as_os_str().to_string_lossy()).collect();
        let (base, rest) = names.split_at(names.iter().take_while(|name| !name.contains(['*', '?'])).count());
        let step = |name: &str| {
            let pattern = regex::escape(name).replace(r"\*", "(?s-u:.*)").replace(r"\?", ".");
            match name {
                "**" => Ok(Step::AnyDepth),
                ".." => Err("has `..` after a wildcard".to_owned()),
                ".*" => {
                    Err("has `.*` for a directory; write `*`, since only a file's name is a regex".to_owned())
                }
                _ => Regex::new(&format!("^{pattern}$")).map(Step::Name).map_err(|error| error.to_string()),
            }
        };
        let base = if base.is_empty() { ".".into() } else { base.iter().map(|name| &**name).collect() };
        Ok(Self {
            base,
            written: text.to_owned(),
            steps: rest.iter().map(|name| step(name)).collect::<Result<_, _>>()?,
        })
    }
}

impl fmt::Display for DirectoryPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl DirectoryPattern {
    pub fn has_wildcards(&self) -> bool {
        !self.steps.is_empty()
    }

    pub fn matches(&self, directory: &Path) -> bool {
        self.steps_after(directory).contains(&self.steps.len())
    }

    /// The base, and every directory below it that matches or is on the way to one that could.
    /// Those that cannot be listed go to `errors`.
    pub fn walk(&self, errors: &mut ListErrors) -> Vec<PathBuf> {
        let mut found = vec![self.base.clone()];
        let mut next = 0;
        while let Some(directory) = found.get(next).cloned() {
            next += 1;
            match self.below(&directory) {
                Ok(below) => found.extend(below),
                Err(error) => drop(errors.insert(directory, error)),
            }
        }
        found
    }

    fn below(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let next_steps = self.steps_after(directory);
        let mut below = Vec::new();
        if next_steps.iter().all(|&index| index == self.steps.len()) {
            return Ok(below);
        }
        // Links are followed only where the depth is bounded, so there can be no cycle.
        let follows_links =
            !next_steps.iter().any(|&index| matches!(self.steps.get(index), Some(Step::AnyDepth)));
        let entries = if directory == self.base {
            Some(fs::read_dir(directory)?)
        } else {
            if_present(fs::read_dir(directory))?
        };
        for entry in entries.into_iter().flatten() {
            let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
            if (kind.is_dir() || (kind.is_symlink() && follows_links && path.is_dir()))
                && !self.steps_after(&path).is_empty()
            {
                below.push(path);
            }
        }
        Ok(below)
    }

    /// Which steps can come next after this directory. The number of steps stands for the end.
    fn steps_after(&self, directory: &Path) -> Vec<usize> {
        let Ok(relative) = directory.strip_prefix(&self.base) else { return Vec::new() };
        let with_skips = |next_steps: Vec<usize>| {
            let skips = |index: usize| {
                self.steps[index..].iter().take_while(|step| matches!(step, Step::AnyDepth)).count()
            };
            let mut next_steps: Vec<_> =
                next_steps.into_iter().flat_map(|index| index..=index + skips(index)).collect();
            next_steps.sort_unstable();
            next_steps.dedup();
            next_steps
        };
        relative.components().map(Component::as_os_str).fold(with_skips(vec![0]), |next_steps, name| {
            let name = name.as_encoded_bytes();
            // As in a shell, a wildcard passes over hidden directories.
            let after = |index: usize| match self.steps.get(index)? {
                Step::Name(regex) if name.starts_with(b".") && !regex.as_str().starts_with(r"^\.") => None,
                Step::Name(regex) => regex.is_match(name).then_some(index + 1),
                Step::AnyDepth => (!name.starts_with(b".")).then_some(index),
            };
            with_skips(next_steps.into_iter().filter_map(after).collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_find_their_directories_and_no_cycle() {
        let root = tempfile::tempdir().unwrap();
        for directory in ["app1/logs/old", "app2/logs", ".app3/logs", "[db]/logs"] {
            fs::create_dir_all(root.path().join(directory)).unwrap();
        }
        std::os::unix::fs::symlink(root.path(), root.path().join("app2/logs/loop")).unwrap();
        let matching = |pattern: &str| {
            let pattern = DirectoryPattern::parse(&format!("{}/{pattern}", root.path().display())).unwrap();
            let found = pattern.walk(&mut ListErrors::new()).into_iter().filter(|path| pattern.matches(path));
            let mut names: Vec<_> =
                found.map(|path| path.strip_prefix(root.path()).unwrap().display().to_string()).collect();
            names.sort();
            names.join(" ")
        };
        assert_eq!(matching("app?/logs"), "app1/logs app2/logs");
        assert_eq!(matching("*/logs"), "[db]/logs app1/logs app2/logs");
        assert_eq!(matching("[db]/logs/"), "[db]/logs");
        assert_eq!(matching("app1/**"), "app1 app1/logs app1/logs/old");
        assert_eq!(matching("**/old"), "app1/logs/old");
    }
}
