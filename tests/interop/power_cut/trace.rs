//! Reads what strace saw the agent do to its files.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Every call that can change a file, with all text in hex and each descriptor's path beside it.
pub const OPTIONS: &str = "-f -qq -y -xx -s 1000000 -e signal=none -e trace=/^(open|creat|write|pwrite|ftrunc|trunc|\
    fsync|fdatasync|rename|unlink|rmdir|mkdir|link|fallocate|copy_file_range|sendfile)";

/// Paths are relative to the scratch directory.
#[derive(Debug)]
pub enum Call {
    Open {
        path: PathBuf,
        truncates: bool,
    },
    MakeDirectory(PathBuf),
    /// Without an offset it appends.
    Write {
        path: PathBuf,
        offset: Option<usize>,
        bytes: Vec<u8>,
    },
    SetLength {
        path: PathBuf,
        length: usize,
    },
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    Remove(PathBuf),
    /// It covers what had ended before it began, and holds from the line on which it ended.
    Sync {
        path: PathBuf,
        ended_on: usize,
    },
}

/// The calls that succeeded under `root`, in order. Each has the line on which it ended, and a sync that on which
/// it began. Lines are numbered from `first_line`.
pub fn parse(trace: &str, first_line: usize, root: &Path) -> Vec<(usize, Call)> {
    let mut unfinished = HashMap::new();
    let mut calls = Vec::new();
    for (number, line) in (first_line..).zip(trace.lines()) {
        let (thread, text) = line.split_once(' ').unwrap();
        let text = text.trim_start();
        if let Some(start) = text.strip_suffix(" <unfinished ...>") {
            unfinished.insert(thread, (number, start));
            continue;
        }
        let (began_on, text) = match text.split_once(" resumed>") {
            Some((_, end)) => {
                unfinished.remove(thread).map(|(on, start)| (on, format!("{start}{end}"))).unwrap()
            }
            None => (number, text.to_owned()),
        };
        if let Some(call) = parse_call(&text, number, root) {
            calls.push((if matches!(call, Call::Sync { .. }) { began_on } else { number }, call));
        }
    }
    calls.sort_by_key(|(line, _)| *line);
    calls
}

fn parse_call(text: &str, ended_on: usize, root: &Path) -> Option<Call> {
    let (call, result) = text.rsplit_once(" = ").filter(|(_, result)| !result.starts_with(['-', '?']))?;
    let (name, arguments) = call.trim_end().strip_suffix(')')?.split_once('(')?;
    let arguments: Vec<_> = arguments.split(", ").collect();
    let text_at = |index: usize| PathBuf::from(OsString::from_vec(unhex(arguments[index])));
    let within = |path: PathBuf| {
        Some(root.join(path).strip_prefix(root).ok()?.to_owned()).filter(|path| is_modelled(path))
    };
    // A descriptor of a pipe or a socket has a name that is no path.
    let descriptor = || {
        within(Some(text_at(0)).filter(|path| path.is_absolute() && !arguments[0].ends_with("(deleted)"))?)
    };
    let path = |index| within(text_at(index));
    let path_at = |index| within(text_at(index).join(text_at(index + 1)));
    let written = || unhex(arguments[1])[..result.parse().unwrap()].to_vec();
    let open = |path, flags: &str| {
        flags.contains("O_CREAT").then(|| Call::Open { path, truncates: flags.contains("O_TRUNC") })
    };
    Some(match name {
        "open" => open(path(0)?, arguments[1])?,
        "openat" => open(path_at(0)?, arguments[2])?,
        "mkdir" => Call::MakeDirectory(path(0)?),
        "mkdirat" => Call::MakeDirectory(path_at(0)?),
        "write" => Call::Write { path: descriptor()?, offset: None, bytes: written() },
        "pwrite64" => {
            Call::Write { path: descriptor()?, offset: arguments[3].parse().ok(), bytes: written() }
        }
        "ftruncate" => Call::SetLength { path: descriptor()?, length: arguments[1].parse().unwrap() },
        "rename" => Call::Rename { from: path(0)?, to: path(1)? },
        "renameat" | "renameat2" => Call::Rename { from: path_at(0)?, to: path_at(2)? },
        "unlink" | "rmdir" => Call::Remove(path(0)?),
        "unlinkat" => Call::Remove(path_at(0)?),
        "fsync" | "fdatasync" => Call::Sync { path: descriptor()?, ended_on },
        _ => panic!("the simulation does not know {name}, on {}", descriptor()?.display()),
    })
}

/// What serves only the console is not: sockets, the links that lead to them, and the agent's past.
pub fn is_modelled(path: &Path) -> bool {
    let path = path.to_string_lossy();
    ![".sock", ".local", "a.state/past"].iter().any(|part| path.contains(part))
}

fn unhex(argument: &str) -> Vec<u8> {
    argument.split("\\x").skip(1).map(|digits| u8::from_str_radix(&digits[..2], 16).unwrap()).collect()
}
