//! The options of the JVM: the user's, after defaults for what they leave open.

use crate::config::{JavaOptions, Purpose};

/// The channels are outside the JVM, so this is for the plug-ins alone. `flume-ng` gives 20 MiB.
const MAX_HEAP: &str = "-Xmx512m";
/// With the serial collector, a heap that starts small grows only as far as its content needs.
const INITIAL_HEAP_MIB: u64 = 32;
const COLLECTOR: &str = "-XX:+UseSerialGC";

/// A JVM reads options from these by itself.
const OPTION_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"];
/// These name a file of more options, with which any default might clash.
const OPTION_FILES: [&str; 3] = ["@", "-XX:Flags=", "-XX:VMOptionsFile="];
const SETS_MAXIMUM: [&str; 4] = ["-Xmx", "-XX:MaxHeapSize=", "-XX:MaxRAM", "-XX:+AggressiveHeap"];
const SETS_INITIAL: [&str; 7] = [
    "-Xms",
    "-Xmn",
    "-XX:InitialHeapSize=",
    "-XX:MinHeapSize=",
    "-XX:NewSize=",
    "-XX:InitialRAM",
    "-XX:+AggressiveHeap",
];
/// These open a port or overwrite a log, which a running agent has already.
const FOR_ONE_JVM: [&str; 6] =
    ["-Dcom.sun.management.", "-agentlib:jdwp", "-Xrunjdwp", "-javaagent:", "-Xloggc:", "-Xlog:"];

pub fn of(java: &JavaOptions) -> Vec<String> {
    let mut own = java.jvm_options.clone();
    if java.purpose == Purpose::Trial {
        own.retain(|option| !FOR_ONE_JVM.iter().any(|prefix| option.starts_with(prefix)));
    }
    let inherited = OPTION_VARIABLES.map(|name| std::env::var(name).unwrap_or_default()).join(" ");
    let chosen: Vec<_> = inherited.split_whitespace().chain(own.iter().map(String::as_str)).collect();
    [defaults(&chosen), own].concat()
}

/// A JVM does not start with two collectors, or with an initial heap above the largest.
fn defaults(chosen: &[&str]) -> Vec<String> {
    let has =
        |prefixes: &[&str]| chosen.iter().any(|option| prefixes.iter().any(|one| option.starts_with(one)));
    let mut defaults = Vec::new();
    if has(&OPTION_FILES) {
        return defaults;
    }
    let is_collector = |option: &&str| option.starts_with("-XX:+Use") && option.ends_with("GC");
    if !chosen.iter().any(is_collector) && !has(&["-XX:+AggressiveHeap"]) {
        defaults.push(COLLECTOR.to_owned());
    }
    if has(&SETS_INITIAL) {
        return defaults;
    }
    let mut maxima = chosen.iter().filter_map(|option| max_heap_bytes(option));
    if maxima.all(|bytes| bytes >= INITIAL_HEAP_MIB << 20) {
        defaults.push(format!("-Xms{INITIAL_HEAP_MIB}m"));
    }
    if !has(&SETS_MAXIMUM) {
        defaults.push(MAX_HEAP.to_owned());
    }
    defaults
}

fn max_heap_bytes(option: &str) -> Option<u64> {
    let size = option.strip_prefix("-Xmx").or_else(|| option.strip_prefix("-XX:MaxHeapSize="))?;
    let digits = size.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit: u64 = match size[digits.len()..].to_ascii_lowercase().as_str() {
        "" => 1,
        "k" => 1 << 10,
        "m" => 1 << 20,
        "g" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_default_never_clashes_with_what_the_user_chose() {
        for (chosen, defaults) in [
            ("-Da=1 -XX:+UseGCOverheadLimit", "-XX:+UseSerialGC -Xms32m -Xmx512m"),
            ("-Xmx2G", "-XX:+UseSerialGC -Xms32m"),
            ("-Xmx20m", "-XX:+UseSerialGC"),
            ("-XX:MaxHeapSize=20480k", "-XX:+UseSerialGC"),
            ("-XX:MaxRAMPercentage=50", "-XX:+UseSerialGC -Xms32m"),
            ("-Xms1g", "-XX:+UseSerialGC"),
            ("-XX:+UseG1GC", "-Xms32m -Xmx512m"),
            ("@options", ""),
        ] {
            assert_eq!(super::defaults(&Vec::from_iter(chosen.split(' '))).join(" "), defaults, "{chosen}");
        }
    }
}
