//! Tells whether the jars on the class path are still those with which a JVM started. It never sees others.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::class_index::jars_in;
use super::hadoop::Launcher;
use super::installation::Installation;
use crate::task::blocking;

#[derive(PartialEq, Eq)]
pub struct Jars {
    own: Vec<Jar>,
    /// It changes when `hadoop` or `hbase` has failed, and then works.
    of_launchers: Vec<PathBuf>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Jar {
    path: PathBuf,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Jars {
    pub async fn of(installation: &Arc<Installation>) -> Self {
        let installation = installation.clone();
        blocking(move || {
            let mut jars = Vec::new();
            for entry in [installation.own_class_path(), installation.hive.clone()].concat() {
                let paths =
                    if entry.ends_with("*") { jars_in(&entry.with_file_name(".")) } else { vec![entry] };
                jars.extend(paths.into_iter().filter_map(Jar::at));
            }
            jars.sort();
            let answers = Launcher::find_all().into_iter().filter_map(|launcher| launcher.class_path().ok());
            Self { own: jars, of_launchers: answers.flatten().collect() }
        })
        .await
    }
}

impl Jar {
    fn at(path: PathBuf) -> Option<Self> {
        let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        Some(Self { path, bytes: metadata.len(), modified: metadata.modified().ok() })
    }
}
