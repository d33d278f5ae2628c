//! Configurations from public repositories. They name other people's hosts, so they are only checked.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

/// So many have no error, or none but a class that is not here. Every other file has a mistake that stops Flume too.
const PASSING: usize = 164;
/// So many of those need no Java.
const NATIVE: usize = 93;

#[test]
fn each_passes_or_lacks_only_a_class_or_is_broken_for_flume_too() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/flume-configs");
    let files = std::fs::read_dir(&corpus).expect("the corpus is beside the repository");
    let files =
        files.map(|entry| entry.unwrap().path()).filter(|file| file.extension() == Some("conf".as_ref()));
    let (scratch, mut passed, mut native, mut mistaken) = (Scratch::new(), 0, 0, Vec::new());
    for file in files {
        let codes = error_codes_of(&scratch, &file);
        native += usize::from(codes.is_empty());
        if codes.iter().all(|code| code == "class-not-found") {
            passed += 1;
        } else {
            mistaken.push(file);
        }
    }
    println!("{passed} pass, {native} of them without Java, and {} have mistakes", mistaken.len());
    assert!(passed >= PASSING && native >= NATIVE);

    // A sound file shows that the loader can say so.
    let sound = Path::new(env!("CARGO_MANIFEST_DIR")).join("conf/kafka.conf");
    assert_eq!(whole_for_flume(&scratch, &[mistaken, vec![sound.clone()]].concat()), [sound]);
}

/// Requires that the exit status agrees, and that each finding has its place.
fn error_codes_of(scratch: &Scratch, file: &Path) -> Vec<String> {
    let output = scratch.command(FLUMEN).args(["check", "--json", "-f"]).arg(file).output().unwrap();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}: {output:?}", file.display()));
    let mut errors = Vec::new();
    for finding in report["findings"].as_array().unwrap() {
        let message = finding["message"].as_str().unwrap();
        assert!(finding["line"].is_u64() || message.contains("agent"), "{finding}");
        if finding["level"] == "error" {
            errors.push(finding["code"].as_str().unwrap().to_owned());
        }
    }
    assert_eq!(output.status.code(), Some(i32::from(!errors.is_empty())));
    errors
}

/// Those of which Flume builds every component. It starts none, and has no network.
fn whole_for_flume(scratch: &Scratch, files: &[PathBuf]) -> Vec<PathBuf> {
    let runs_a_command =
        |file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains("configfilters");
    assert!(!files.iter().any(runs_a_command));
    let (java, mut unshare) = (scratch.java("flume-stores flume", SMALL_JVM), scratch.command("unshare"));
    unshare.args(["--map-root-user", "--net", "java"]).args(java.get_args());
    let output = unshare.arg(interop_file("peers/FlumeLoader.java")).args(files).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let verdicts = printed.lines().filter(|line| line.starts_with("whole ") || line.starts_with("broken "));
    assert_eq!(verdicts.count(), files.len(), "{output:?}");
    printed.lines().filter_map(|line| line.strip_prefix("whole ")).map(PathBuf::from).collect()
}
