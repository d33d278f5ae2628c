//! Looks for a class where the JVM will, and says where that was if it is not there.

use std::path::{Path, PathBuf};

use super::class_index::ClassIndex;
use super::hadoop::Launcher;
use super::installation::Installation;
use crate::config::{Purpose, SystemProperties};
use crate::text::counted;

/// Every release of Flume has it, and nothing can run without it.
const FLUMES_OWN: &str = "org.apache.flume.Context";
/// Most items of a list that a message names.
const MAX_NAMED: usize = 12;

pub struct Search {
    pub index: ClassIndex,
    pub is_found: bool,
    /// Where it looked, in words for people.
    places: Vec<String>,
    /// Sentences on where the class might be all the same.
    doubts: Vec<String>,
    /// Why there is no Flume, if there is none.
    no_flume: Option<String>,
}

impl Search {
    /// Blocks. Asks Hadoop and HBase only if it has to, and never in a check.
    pub fn run(class: &str, installation: &Installation, system: &SystemProperties) -> Self {
        let mut index = ClassIndex::default();
        index.add(&installation.own_class_path());
        index.add(&installation.hive);
        let no_flume = installation.home.clone().err().filter(|_| !index.has(FLUMES_OWN));
        let mut search =
            Self { index, is_found: false, places: places_of(installation), doubts: Vec::new(), no_flume };
        if let Some(script) = system.unrun_script() {
            search.doubts.push(format!("{script} may change that, and was not run; `check --load` runs it"));
        }
        if search.no_flume.is_some() {
            return search;
        }
        let may_ask = system.java.purpose != Purpose::Check && system.unrun_script().is_none();
        for launcher in Launcher::find_all() {
            if search.index.has(class) {
                break;
            }
            let command = launcher.class_path_command();
            if !may_ask {
                search.doubts.push(format!("A check does not run {command}; an agent and `check --load` do"));
                continue;
            }
            match launcher.class_path() {
                Ok(class_path) => {
                    search.index.add(&class_path);
                    search.places.push(format!("what {command} prints"));
                }
                Err(fault) => {
                    search.doubts.push(format!("It may be on a further class path, but flumen {fault}"))
                }
            }
        }
        search.is_found = search.index.has(class);
        search
    }

    /// Continues a sentence that has named the class.
    pub fn why_not_found(&self) -> String {
        let first = match &self.no_flume {
            Some(cause) => format!("which needs a Flume installation, and none was found: {cause}"),
            None => {
                let jars = counted(self.index.jar_count() as u64, "jar");
                format!("which was not found. The search covered {jars}, in {}", listed(&self.places))
            }
        };
        let mut sentences = vec![first];
        let unreadable: Vec<_> =
            self.index.unreadable.iter().map(|jar| jar.path.display().to_string()).collect();
        if !unreadable.is_empty() {
            sentences.push(format!("It may be in {}, which cannot be read", listed(&unreadable)));
        }
        sentences.extend(self.doubts.iter().cloned());
        sentences.join(". ")
    }
}

fn places_of(installation: &Installation) -> Vec<String> {
    let plugins =
        installation.plugin_directories.iter().map(|path| format!("the plug-ins of {}", place(path)));
    let entries = |entries: &[PathBuf]| Vec::from_iter(entries.iter().map(|entry| place(entry)));
    [entries(&installation.libraries), plugins.collect(), entries(&installation.hive)].concat()
}

fn place(entry: &Path) -> String {
    let exists = if entry.ends_with("*") { entry.with_file_name(".").exists() } else { entry.exists() };
    format!("{}{}", entry.display(), if exists { "" } else { " (absent)" })
}

fn listed(items: &[String]) -> String {
    match items.split_at_checked(MAX_NAMED) {
        Some((named, rest)) if !rest.is_empty() => format!("{} and {} more", named.join(", "), rest.len()),
        _ => items.join(", "),
    }
}
