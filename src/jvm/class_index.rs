//! Tells which classes a class path has, from the names in its jars and directories. No class is read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rawzip::{MAX_CENTRAL_DIRECTORY_RECORD_SIZE, ZipArchive};

use crate::fault::Reason;

/// A jar is read once for all classes and all reloads, unless it changes.
static READ_JARS: Mutex<BTreeMap<PathBuf, Arc<Jar>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct ClassIndex {
    directories: Vec<PathBuf>,
    jars: Vec<Arc<Jar>>,
    /// A JVM passes over these in silence.
    pub unreadable: Vec<UnreadableJar>,
}

pub struct UnreadableJar {
    pub path: PathBuf,
    pub cause: Reason,
}

struct Jar {
    version: FileVersion,
    /// Of the names of its class files, sorted. Hadoop alone has too many names to keep.
    hashes: Vec<u64>,
}

#[derive(PartialEq)]
struct FileVersion {
    inode: u64,
    bytes: u64,
    changed_seconds: i64,
    changed_nanos: i64,
}

impl ClassIndex {
    /// Adds directories, jars, and entries such as `lib/*` that stand for a directory's jars. Blocks.
    pub fn add(&mut self, class_path: &[PathBuf]) {
        for entry in class_path {
            if entry.ends_with("*") {
                for jar in jars_in(&entry.with_file_name(".")) {
                    self.add_jar(jar);
                }
            } else if entry.is_dir() {
                self.directories.push(entry.clone());
            } else if entry.exists() {
                self.add_jar(entry.clone());
            }
        }
    }

    fn add_jar(&mut self, path: PathBuf) {
        match Jar::at(&path) {
            Ok(jar) => self.jars.push(jar),
            Err(error) => self.unreadable.push(UnreadableJar { path, cause: Reason::from(&error) }),
        }
    }

    /// `class` is a binary name, such as `com.example.Stamp$Builder`.
    pub fn has(&self, class: &str) -> bool {
        let file = format!("{}.class", class.replace('.', "/"));
        let hash = hash_of(file.as_bytes());
        self.jars.iter().any(|jar| jar.hashes.binary_search(&hash).is_ok())
            || self.directories.iter().any(|directory| directory.join(&file).is_file())
    }

    pub fn jar_count(&self) -> usize {
        self.jars.len()
    }
}

/// What a JVM makes of `directory/*`.
pub fn jars_in(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path().components().collect::<PathBuf>());
    paths.filter(|path| path.extension().is_some_and(|end| end == "jar" || end == "JAR")).collect()
}

impl Jar {
    fn at(path: &Path) -> io::Result<Arc<Self>> {
        let metadata = fs::metadata(path)?;
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let version = FileVersion {
            inode: metadata.ino(),
            bytes: metadata.len(),
            changed_seconds: metadata.ctime(),
            changed_nanos: metadata.ctime_nsec(),
        };
        if let Some(jar) = READ_JARS.lock().get(path).filter(|jar| jar.version == version) {
            return Ok(jar.clone());
        }
        let hashes = class_hashes(File::open(path)?)
            .map_err(|error| io::Error::other(format!("it is damaged, or no jar ({error})")))?;
        let jar = Arc::new(Self { version, hashes });
        READ_JARS.lock().insert(path.to_owned(), jar.clone());
        Ok(jar)
    }
}

fn class_hashes(jar: File) -> Result<Vec<u64>, rawzip::Error> {
    let mut buffer = vec![0; MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let archive = ZipArchive::from_file(jar, &mut buffer)?;
    let mut entries = archive.entries(&mut buffer);
    let mut hashes = Vec::new();
    while let Some(entry) = entries.next_entry()? {
        let name = entry.file_path().as_bytes();
        if name.ends_with(b".class") {
            hashes.push(hash_of(name));
        }
    }
    hashes.sort_unstable();
    hashes.shrink_to_fit();
    Ok(hashes)
}

fn hash_of(name: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(name);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HOST_JAR: &[u8] = include_bytes!("host/host.jar");

    fn index_of(jar: &[u8]) -> ClassIndex {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("a.jar"), jar).unwrap();
        let mut index = ClassIndex::default();
        index.add(&[directory.path().join("*")]);
        index
    }

    #[test]
    fn a_real_jar_has_its_classes_and_no_others() {
        let index = index_of(HOST_JAR);
        assert!(index.has("flumen.host.Main") && !index.has("flumen.host.main") && !index.has("flumen.host"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn a_damaged_jar_is_read_or_named(from_end in 1..600_usize, byte: u8) {
            let place = HOST_JAR.len() - from_end;
            let mut changed = HOST_JAR.to_vec();
            changed[place] = byte;
            let index = index_of(&changed);
            prop_assert_eq!(index.jar_count() + index.unreadable.len(), 1);
            prop_assert_eq!(index_of(&HOST_JAR[..place]).unreadable.len(), 1);
        }
    }
}
