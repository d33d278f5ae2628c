//! The logs that the edges tail, and the lines that the gateway is sent. Together they hold each number once.

use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::sender::Sender;
use super::tiers::Role;
use crate::support::*;

/// 500 lines a second, which leaves the servers room to catch up on a small machine.
const STEP: (Duration, u64) = (Duration::from_millis(80), 10);

pub struct Logs<'a> {
    scratch: &'a Scratch,
    lines: Arc<AtomicU64>,
}

/// Writes until it is dropped.
pub struct Writer(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

pub fn path_of(edge: Role) -> String {
    format!("in/{}.log", edge.name())
}

/// Those that entered by this agent. A line without a number counts as the first agent's.
pub fn lines_of(entry: Role, text: &str) -> String {
    let entry_of = |line: &str| {
        let number = line.strip_prefix("line ").and_then(|digits| digits.parse::<u64>().ok()).unwrap_or(0);
        Role::ENTRIES[(number / STEP.1) as usize % Role::ENTRIES.len()]
    };
    text.lines().filter(|line| entry_of(line) == entry).map(|line| format!("{line}\n")).collect()
}

impl<'a> Logs<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self { scratch, lines: Arc::default() }
    }

    pub fn lines(&self) -> u64 {
        self.lines.load(Ordering::Relaxed)
    }

    pub fn size(&self, edge: Role) -> u64 {
        self.scratch.path(&path_of(edge)).metadata().unwrap().len()
    }

    pub fn keep_writing(&self, sender: Sender) -> Writer {
        let (paths, lines) = (Role::EDGES.map(|edge| self.scratch.path(&path_of(edge))), self.lines.clone());
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(STEP.0) == Err(RecvTimeoutError::Timeout) {
                for path in &paths {
                    let first = lines.fetch_add(STEP.1, Ordering::Relaxed);
                    let mut log = OpenOptions::new().append(true).create(true).open(path).unwrap();
                    log.write_all(numbered(first..first + STEP.1).as_bytes()).unwrap();
                }
                let first = lines.fetch_add(STEP.1, Ordering::Relaxed);
                sender.send(numbered(first..first + STEP.1));
            }
        });
        Writer(Some((stop, thread)))
    }

    pub fn wait_for_more(&self, lines: u64) {
        let goal = self.lines() + lines;
        wait_until("more lines are written", || self.lines() >= goal);
    }

    /// The old file leaves the edge's pattern.
    pub fn rotate(&self, edge: Role) {
        self.scratch.rename(&path_of(edge), &format!("{}.1", path_of(edge)));
    }

    pub fn remove_rotated(&self) {
        for edge in Role::EDGES {
            let _ = std::fs::remove_file(self.scratch.path(&format!("{}.1", path_of(edge))));
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            thread.join().unwrap();
        }
    }
}
