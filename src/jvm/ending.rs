//! Why a JVM has ended, from its exit status and its last words.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::text::{self, excerpt};

/// `Ending.java` prints the same.
const OUT_OF_MEMORY: &str = "Terminating due to java.lang.OutOfMemoryError: ";
const HEAP_IS_FULL: [&str; 2] = ["Java heap space", "GC overhead limit exceeded"];
const CRASH: &str = "# A fatal error has been detected";
const NO_NATIVE_MEMORY: &str = "# There is insufficient memory";
const QUOTED_LINES: usize = 4;

/// Words of a JVM that cannot start, and what they mean.
const HINTS: [(&str, &str); 2] = [
    ("flumen/host/Main : Unsupported major.minor", "Java 8 or later is needed; set JAVA_HOME"),
    (
        "Failed to mark memory page as executable",
        "it may not make memory executable; under systemd, set MemoryDenyWriteExecute=no",
    ),
];

pub struct Ending {
    pub status: ExitStatus,
    pub last_lines: Vec<String>,
}

impl Ending {
    /// Of a JVM whose host had answered. What it printed may quote an event, so only the JVM's own forms are used.
    pub fn cause(&self, heap_limit_bytes: Option<u64>) -> String {
        self.known_cause(heap_limit_bytes).unwrap_or_else(|| format!("the JVM {}", self.how()))
    }

    pub fn cause_of_failed_start(&self) -> String {
        if let Some(cause) = self.known_cause(None) {
            return cause;
        }
        // Logs such as that of `-verbose:gc` begin with a bracket, and the frames of a stack with blanks.
        let words =
            self.last_lines.iter().filter(|line| !line.starts_with(['[', ' ']) || line.contains("[error"));
        let quote = Vec::from_iter(words.take(QUOTED_LINES).map(|line| excerpt(line))).join(" / ");
        let hint = HINTS.iter().find(|(words, _)| self.has_said(words));
        let lead = hint.map_or_else(|| format!("it {}", self.how()), |(_, hint)| (*hint).to_owned());
        if quote.is_empty() { lead } else { format!("{lead}. It said: {quote}") }
    }

    pub fn has_said(&self, words: &str) -> bool {
        self.last_lines.iter().any(|line| line.contains(words))
    }

    fn known_cause(&self, heap_limit_bytes: Option<u64>) -> Option<String> {
        let lines = &self.last_lines;
        if let Some(lacking) = lines.iter().find_map(|line| line.strip_prefix(OUT_OF_MEMORY)) {
            if !HEAP_IS_FULL.iter().any(|words| lacking.starts_with(words)) {
                return Some(format!("the JVM ran out of memory: {}", excerpt(lacking)));
            }
            let limit =
                heap_limit_bytes.map(|bytes| format!(" of {}", text::bytes(bytes))).unwrap_or_default();
            return Some(format!("the JVM ran out of memory in its heap{limit}; raise that with -Xmx"));
        }
        if self.has_said(NO_NATIVE_MEMORY) {
            return Some("the JVM could get no more memory from the system".to_owned());
        }
        let report = &lines[lines.iter().position(|line| line.starts_with(CRASH))? + 1..];
        let mut report =
            report.iter().map(|line| line.trim_start_matches('#').trim()).filter(|line| !line.is_empty());
        let error = report.next()?.split([',', '(']).next()?.trim();
        let frame = report.skip_while(|line| *line != "Problematic frame:").nth(1);
        let place = frame.map(|frame| format!(" in {}", excerpt(frame))).unwrap_or_default();
        Some(format!("the JVM crashed with {}{place}; -XX:ErrorFile would keep its report", excerpt(error)))
    }

    fn how(&self) -> String {
        match self.status.signal() {
            Some(libc::SIGKILL) => {
                "was killed by SIGKILL, perhaps by the kernel for lack of memory".to_owned()
            }
            Some(signal) => format!("was killed by signal {signal}"),
            None => format!("ended with status {}", self.status.code().unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ending(wait_status: i32, printed: &str) -> Ending {
        Ending {
            status: ExitStatus::from_raw(wait_status),
            last_lines: printed.lines().map(String::from).collect(),
        }
    }

    #[test]
    fn an_end_is_told_without_what_plugins_printed() {
        let crash = "# A fatal error has been detected by the Java Runtime Environment:\n#\n\
            #  SIGSEGV (0xb) at pc=0x7f, pid=1, tid=2\n# Problematic frame:\n# C  [libz.so+0x10]";
        for (wait_status, printed, cause) in [
            (7 << 8, "an event", "ended with status 7"),
            (9, "", "was killed by SIGKILL, perhaps by the kernel for lack of memory"),
            (6, crash, "crashed with SIGSEGV in C  [libz.so+0x10]; -XX:ErrorFile would keep its report"),
            (3 << 8, &format!("{OUT_OF_MEMORY}Metaspace"), "ran out of memory: Metaspace"),
            (
                3 << 8,
                &format!("{OUT_OF_MEMORY}Java heap space"),
                "ran out of memory in its heap of 64 MiB; raise that with -Xmx",
            ),
        ] {
            assert_eq!(ending(wait_status, printed).cause(Some(64 << 20)), format!("the JVM {cause}"));
        }
    }

    #[test]
    fn a_jvm_that_may_not_compile_is_told_with_the_setting_of_systemd() {
        let words = "Error occurred during initialization of VM\n\
            Failed to mark memory page as executable - check if grsecurity/PaX is enabled";
        assert!(
            ending(1 << 8, words)
                .cause_of_failed_start()
                .contains("set MemoryDenyWriteExecute=no. It said: Error")
        );
    }

    #[test]
    fn a_java_that_is_too_old_is_told_with_its_words() {
        let words =
            "java.lang.UnsupportedClassVersionError: flumen/host/Main : Unsupported major.minor version 52.0";
        let cause = ending(1 << 8, &format!("[GC 1K]\n{words}\n    at a.b")).cause_of_failed_start();
        assert_eq!(cause, format!("Java 8 or later is needed; set JAVA_HOME. It said: {words}"));
    }
}
