//! Finds Flume's home directory, which `flume-ng` knows from its own place.

use std::env;
use std::path::{self, Path, PathBuf};

use super::class_index::jars_in;
use crate::config::JavaOptions;

/// More links in a row than this are a circle.
const MAX_LINKS: usize = 8;

/// The error says where it looked.
pub fn find(options: &JavaOptions) -> Result<PathBuf, String> {
    let named = match &options.flume_home {
        Some(home) => Some(("--flume-home", home.clone())),
        None => directory_in("FLUME_HOME").map(|home| ("FLUME_HOME", home)),
    };
    // Another Flume in its place could be of another version.
    if let Some((origin, home)) = named {
        if is_home(&home) {
            return Ok(home);
        }
        return Err(format!("{origin} is {}, which has no lib/flume*.jar", home.display()));
    }
    let candidates = candidates(options);
    if let Some(home) = candidates.iter().find(|candidate| is_home(candidate)) {
        return Ok(home.clone());
    }
    let names: Vec<_> = candidates.iter().map(|candidate| candidate.display().to_string()).collect();
    let looked = match names.as_slice() {
        [] => "there is no -c directory and no flume-ng on the PATH to look beside".to_owned(),
        _ => format!("there is no lib/flume*.jar in {}", names.join(" or ")),
    };
    Err(format!("neither --flume-home nor FLUME_HOME is set, and {looked}"))
}

fn is_home(directory: &Path) -> bool {
    let is_flumes =
        |jar: &PathBuf| jar.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"flume"));
    jars_in(&directory.join("lib")).iter().any(is_flumes)
}

/// The likeliest first.
fn candidates(options: &JavaOptions) -> Vec<PathBuf> {
    let on_path = on_path("flume-ng", None);
    let called = match &options.called_as {
        name if name == Path::new("flume-ng") => on_path.clone(),
        path if path.ends_with("flume-ng") => Some(path.clone()),
        _ => None,
    };
    let mut candidates = called.map(homes_around).unwrap_or_default();
    if let Some(directory) = &options.conf_directory {
        candidates.extend(parents_of(directory));
        // Many start Flume from its home, with `-c .`.
        candidates.extend(path::absolute(directory));
    }
    candidates.extend(on_path.map(homes_around).unwrap_or_default());
    let mut distinct = Vec::new();
    for candidate in candidates {
        if !distinct.contains(&candidate) {
            distinct.push(candidate);
        }
    }
    distinct
}

/// `/usr/bin/flume-ng` may be a link to the one in Flume's `bin`, which is in turn a link to this program.
fn homes_around(mut program: PathBuf) -> Vec<PathBuf> {
    let mut homes = Vec::new();
    for _ in 0..MAX_LINKS {
        homes.extend(parents_of(&program.with_file_name(".")));
        match program.read_link() {
            Ok(target) if target.ends_with("flume-ng") => program = program.with_file_name(target),
            _ => break,
        }
    }
    homes
}

/// As the directory is written, and with its links followed.
fn parents_of(directory: &Path) -> Vec<PathBuf> {
    let spellings = [path::absolute(directory), directory.canonicalize()].into_iter().flatten();
    spellings.filter_map(|spelling| Some(spelling.parent()?.to_owned())).collect()
}

/// The directory that a variable of the environment names, unless it is empty.
pub fn directory_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A program in the `bin` of its home, or else on the `PATH`.
pub fn on_path(program: &str, home: Option<&Path>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let directories = home.map(|home| home.join("bin")).into_iter().chain(env::split_paths(&path));
    directories.map(|directory| directory.join(program)).find(|program| program.is_file())
}
