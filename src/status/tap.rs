//! A bounded sample of the events that pass a component. While closed it costs one load a batch.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::event::{Batch, Event};

/// A tap closes by itself when nobody has read it for this long, so a watcher that dies leaves none open.
const LEASE: Duration = Duration::from_secs(3);
const KEPT: usize = 100;
const SAMPLES_PER_INTERVAL: usize = 5;
const INTERVAL: Duration = Duration::from_millis(250);
const SAMPLE_BYTES: usize = 4 << 10;

/// An event for reading. Bytes that are not UTF-8 are written `\xNN`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub at: Timestamp,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// Of the whole body.
    pub bytes: u64,
    /// Whether the end of the body or of the headers is left out.
    pub is_cut: bool,
}

impl Sample {
    /// Keeps up to `limit` bytes of the body, and as many of the headers.
    pub fn of(event: Event, at: Timestamp, limit: usize) -> Self {
        let mut body = String::new();
        for chunk in event.body[..event.body.len().min(limit)].utf8_chunks() {
            body += chunk.valid();
            for byte in chunk.invalid().iter() {
                write!(body, "\\x{byte:02x}").unwrap_or_default();
            }
        }
        let mut header_bytes = 0;
        let fitting = event.headers.iter().take_while(|(name, value)| {
            header_bytes += name.len() + value.len() + 1;
            header_bytes <= limit
        });
        let headers = fitting.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let is_cut = event.body.len().max(header_bytes) > limit;
        Self { at, headers, body, bytes: event.body.len() as u64, is_cut }
    }
}

#[derive(Debug, Default)]
pub struct Tap {
    is_open: AtomicBool,
    open: Mutex<Option<Open>>,
}

#[derive(Debug)]
struct Open {
    until: Instant,
    samples: VecDeque<Sample>,
    interval_start: Instant,
    taken_in_interval: usize,
}

impl Tap {
    pub fn offer(&self, batch: &Batch) {
        if self.is_open.load(Ordering::Relaxed) {
            self.sample(batch, Instant::now());
        }
    }

    fn sample(&self, batch: &Batch, now: Instant) {
        // Rather no sample than a wait for a watcher.
        let Some(mut open) = self.open.try_lock() else { return };
        let Some(open) = &mut *open else { return };
        if now >= open.interval_start + INTERVAL {
            open.interval_start = now;
            open.taken_in_interval = 0;
        }
        for event in batch.iter().take(SAMPLES_PER_INTERVAL - open.taken_in_interval) {
            if open.samples.len() == KEPT {
                open.samples.pop_front();
            }
            open.samples.push_back(Sample::of(event, Timestamp::now(), SAMPLE_BYTES));
            open.taken_in_interval += 1;
        }
    }

    /// Opens the tap, or keeps it open, and returns what it has caught.
    pub fn read(&self, now: Instant) -> Vec<Sample> {
        let mut open = self.open.lock();
        let new = || Open { until: now, samples: VecDeque::new(), interval_start: now, taken_in_interval: 0 };
        let open = open.get_or_insert_with(new);
        open.until = now + LEASE;
        self.is_open.store(true, Ordering::Relaxed);
        open.samples.iter().cloned().collect()
    }

    pub fn close_if_unread(&self, now: Instant) {
        let mut open = self.open.lock();
        if open.as_ref().is_some_and(|open| now >= open.until) {
            *open = None;
        }
        self.is_open.store(open.is_some(), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Headers;
    use crate::testing::numbered;

    #[test]
    fn a_tap_samples_only_while_it_is_read_and_within_its_bounds() {
        let tap = Tap::default();
        let start = Instant::now();
        tap.offer(&numbered(0..10));
        assert_eq!(tap.read(start), []);
        for _ in 0..3 {
            tap.sample(&numbered(0..1000), start);
        }
        assert_eq!(tap.read(start).len(), SAMPLES_PER_INTERVAL);
        for interval in 1..100 {
            tap.sample(&numbered(0..1000), start + INTERVAL * interval);
        }
        assert_eq!(tap.read(start).len(), KEPT);
        tap.close_if_unread(start + LEASE);
        tap.offer(&numbered(0..10));
        assert_eq!(tap.read(start + LEASE), []);
    }

    #[test]
    fn a_sample_is_text_and_admits_a_cut() {
        let event = Event { headers: &Headers::default(), body: b"a\xff\xe4\xb8\xadtail" };
        let sample = Sample::of(event, Timestamp::UNIX_EPOCH, 5);
        assert_eq!((sample.body.as_str(), sample.bytes, sample.is_cut), ("a\\xff中", 9, true));
    }
}
