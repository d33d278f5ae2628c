//! The JVM in words, for the console and `ctl status`.

use super::{JvmStatus, Reading, Snapshot};
use crate::text::{self, counted, or_unknown};

impl JvmStatus {
    /// Which process it is.
    pub fn describe(&self, snapshot: &Snapshot) -> String {
        let Some(process) = self.process else {
            return if self.last_end.is_some() { "not running" } else { "starting" }.to_owned();
        };
        let until = snapshot.ended.map_or(snapshot.taken_at, |ended| ended.at);
        let up = text::duration(snapshot.age(process.started_at).saturating_sub(snapshot.age(until)));
        format!("pid {}, Java {}, Flume {}, up {up}", process.pid, self.java_version, self.flume_version)
    }

    pub fn describe_memory(&self) -> Option<String> {
        let process = self.process?;
        let [used, limit, resident] = [process.heap_bytes, process.heap_limit_bytes, process.resident_bytes]
            .map(|bytes| or_unknown(bytes, text::bytes));
        Some(format!("heap {used} of {limit}, resident {resident}"))
    }

    /// Nothing if it has never ended.
    pub fn describe_last_end(&self, snapshot: &Snapshot) -> Option<String> {
        let end = self.last_end.as_ref()?;
        Some(format!(
            "{}; last end at {}: {}",
            counted(self.restarts, "restart"),
            snapshot.clock(end.at),
            end.cause
        ))
    }

    /// The beans that are named after the component, or after one of its Java parts.
    pub fn counters_of<'a>(&'a self, kind_word: &str, reading: &Reading) -> Vec<(&'a str, &'a str)> {
        let mut counters = Vec::new();
        for (bean, attributes) in self.beans.iter() {
            let (kind, name) = bean.split_once('.').unwrap_or(("", bean));
            let is_named =
                name == reading.name || reading.java.iter().any(|java| java.classes.contains_key(name));
            let is_of_other_kind =
                ["SOURCE", "CHANNEL", "SINK"].contains(&kind) && !kind.eq_ignore_ascii_case(kind_word);
            if is_named && !is_of_other_kind {
                let shown = attributes
                    .iter()
                    .filter(|(key, _)| !["Type", "StartTime", "StopTime"].contains(&key.as_str()));
                counters.extend(shown.map(|(key, value)| (key.as_str(), value.as_str())));
            }
        }
        counters
    }
}

pub fn jvm_lines(snapshot: &Snapshot) -> Vec<String> {
    let Some(jvm) = &snapshot.jvm else { return Vec::new() };
    let rest = jvm.describe_memory().into_iter().chain(jvm.describe_last_end(snapshot));
    let mut lines = vec![String::new(), format!("{:7} {}", "JVM", jvm.describe(snapshot))];
    lines.extend(rest.map(|line| format!("{:7} {line}", "")));
    lines
}
