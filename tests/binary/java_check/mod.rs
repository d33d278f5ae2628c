//! Finding Flume and its classes, with no JVM: `java` and `hadoop` are scripts, and the jars hold empty classes.

mod classes;
mod command;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

const STAMP: &str = "com.acme.Stamp$Builder";

/// A scratch directory with a Flume in `flume/`, and a `java` that notes its arguments and fails.
fn with_flume() -> Scratch {
    let scratch = Scratch::new();
    write_jar(&scratch, "flume/lib/flume-ng-core.jar", &["org.apache.flume.Context"]);
    write_script(
        &scratch,
        "jdk/bin/java",
        r#"echo "$LD_LIBRARY_PATH" "$@" >noted.$$; mv noted.$$ started; exit 1"#,
    );
    scratch
}

fn write_jar(scratch: &Scratch, name: &str, classes: &[&str]) {
    let mut bytes = Vec::new();
    let mut jar = rawzip::ZipArchiveWriter::new(&mut bytes);
    for class in classes {
        let (mut entry, settings) =
            jar.new_file(format!("{}.class", class.replace('.', "/"))).start().unwrap();
        let (_, descriptor) = settings.wrap(&mut entry).finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    jar.finish().unwrap();
    scratch.write(name, bytes);
}

fn write_script(scratch: &Scratch, name: &str, lines: &str) {
    scratch.write(name, format!("#!/bin/sh\n{lines}\n"));
    std::fs::set_permissions(scratch.path(name), std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// It inherits nothing of this machine's Java, Flume or Hadoop.
fn isolated(scratch: &Scratch, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = scratch.command(program);
    command.env_clear().env("HOME", scratch.root()).env("JAVA_HOME", "jdk");
    command.env("PATH", format!("{}:/usr/bin:/bin", scratch.path("bin").display()));
    command
}

fn intercepted_by(class: &str) -> String {
    flow(&format!("{TAIL};interceptors=i;interceptors.i.type={class}"), MEMORY, ROLL)
}

/// The findings of a check of `a.conf`, each as its line, code and message.
fn findings_of(command: &mut Command, options: &str) -> Vec<String> {
    let output = command.args(["check", "--json", "-f", "a.conf"]).args(options.split_whitespace()).output();
    let output = output.unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let describe = |finding: &Value| {
        let text = |field: &str| finding[field].as_str().unwrap().to_owned();
        format!("{} {} {}", finding["line"], text("code"), text("message"))
    };
    report["findings"].as_array().unwrap().iter().map(describe).collect()
}

fn check(scratch: &Scratch, options: &str) -> String {
    findings_of(&mut isolated(scratch, FLUMEN), options).join("\n")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
