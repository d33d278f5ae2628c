//! What the state directory remembers of one input, and when that still holds.
//!
//! A stream must never stand for other content, even if the input is restored, cloned or loses its tail. So it is
//! tied to a *stretch* of content that is there already, and only the process that began the stream may extend it.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::kind::{InputKind, Revision, StartFrom};
use crate::event::StreamId;

/// Each start can add one. Past this limit the oldest is dropped, and its events get other origins, so they can repeat.
pub const MAX_STRETCHES: usize = 64;
/// The wall clock has jumped if it is off by so much. That is more than a leap second.
const CLOCK_JUMP: Duration = Duration::from_secs(2);

/// A part of an input whose events share one stream. It begins where the one before it ends. An event belongs to the stretch in which it ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch<P> {
    pub stream: StreamId,
    /// Absent if it has no end.
    pub to: Option<P>,
}

impl<P: Copy> Stretch<P> {
    fn reaches<I: InputKind<Position = P>>(&self, position: P) -> bool {
        self.to.is_none_or(|to| I::order(to) >= I::order(position))
    }
}

/// What the source's own store has for the input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedPosition<P> {
    /// No position, or one that it has only just been given.
    Nothing,
    /// Perhaps a position of an earlier epoch, or of other content.
    Outdated,
    /// This position or a later one.
    At(P),
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct History<I: InputKind> {
    pub epoch: u64,
    /// See [`InputKind::content_id`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// See [`InputKind::revision`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    pub saved: SavedPosition<I::Position>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safe: Option<I::Position>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stretches: Vec<Stretch<I::Position>>,
    /// All of the input is safe, and its source is about to let go of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ended: bool,
    /// The stretches have been compared with the input since it was taken up.
    #[serde(skip)]
    pub is_checked: bool,
    /// When this process began the last stretch's stream, if it did.
    #[serde(skip)]
    stream_begun_at: Option<Clocks>,
}

#[derive(Clone, Copy)]
struct Clocks {
    running: Instant,
    wall: SystemTime,
}

impl Clocks {
    fn now() -> Self {
        Self { running: Instant::now(), wall: SystemTime::now() }
    }

    /// Whether the wall clock has jumped since, as when a host is suspended, or is cloned or restored with its memory.
    fn has_jumped(self) -> bool {
        let expected = self.wall + self.running.elapsed();
        expected.elapsed().unwrap_or_else(|behind| behind.duration()) >= CLOCK_JUMP
    }
}

impl<I: InputKind> Clone for History<I> {
    fn clone(&self) -> Self {
        Self { content: self.content.clone(), stretches: self.stretches.clone(), ..*self }
    }
}

impl<I: InputKind> History<I> {
    /// The epoch is random, so that a lost or restored state directory cannot bring back an earlier one. It fits a
    /// JSON number exactly.
    pub fn in_new_epoch(content: Option<String>, saved: SavedPosition<I::Position>) -> Self {
        Self {
            epoch: fastrand::u64(1..1 << 53),
            content,
            revision: None,
            saved,
            safe: None,
            stretches: Vec::new(),
            is_ended: false,
            is_checked: true,
            stream_begun_at: None,
        }
    }

    /// The history with which an input is taken up, and where reading goes on. `position` is its store's.
    pub fn resume(
        earlier: Option<Self>,
        detail: &I,
        position: I::Position,
        start_from: StartFrom,
    ) -> (Self, I::Position) {
        let (content, revision) = (detail.content_id(), detail.revision());
        let earlier = earlier.filter(|it| it.is_of(detail) && it.applies_at(position, start_from));
        let Some(mut history) = earlier else {
            let saved = match start_from {
                StartFrom::Saved => SavedPosition::At(position),
                StartFrom::New => SavedPosition::Nothing,
            };
            return (Self { revision, ..Self::in_new_epoch(content, saved) }, position);
        };
        // The store's position may be in earlier content, whose rest the reader must first look for in a copy.
        let is_outdated = start_from == StartFrom::Saved && history.saved == SavedPosition::Outdated;
        history.safe = history.safe.filter(|safe| !is_outdated && I::order(*safe) > I::order(position));
        history.content = content;
        history.revision = revision;
        history.is_ended = false;
        history.is_checked = history.stretches.is_empty();
        let read = history.safe.unwrap_or(position);
        (history, read)
    }

    /// Whether this is still the input that it was written for.
    pub fn is_of(&self, detail: &I) -> bool {
        if self.content.is_some() && self.content != detail.content_id() {
            return false;
        }
        match (self.revision, detail.revision()) {
            // A file that a power cut has brought back is just as it was. One that a user has renamed back has a
            // later time of change.
            (Some(earlier), Some(now)) if self.is_ended => now == earlier,
            (Some(earlier), Some(now)) => !now.is_rewrite_of(earlier),
            _ => true,
        }
    }

    /// Whether this history still applies if the store has `position`. Whoever deletes a position or moves it back
    /// wants the events again.
    fn applies_at(&self, position: I::Position, start_from: StartFrom) -> bool {
        match (start_from, self.saved) {
            (StartFrom::New, SavedPosition::At(_)) => false,
            (StartFrom::New, _) => self.content.is_some(),
            (StartFrom::Saved, SavedPosition::At(saved)) => {
                self.content.is_none() && self.safe.is_none() || I::order(position) >= I::order(saved)
            }
            (StartFrom::Saved, _) => true,
        }
    }

    /// For when the store has saved `position`. Drops what lies before it, and tells whether anything has changed.
    pub fn note_saved(&mut self, position: Option<I::Position>) -> bool {
        let saved = match (position, self.saved) {
            (Some(position), _) => SavedPosition::At(position),
            (None, SavedPosition::Outdated) => SavedPosition::Nothing,
            (None, unchanged) => unchanged,
        };
        if self.content.is_none() || saved == self.saved {
            return false;
        }
        self.saved = saved;
        if let Some(position) = position {
            let is_passed = |to: I::Position| I::order(to) <= I::order(position);
            let last = self.stretches.len().saturating_sub(usize::from(self.stream_begun_at.is_some()));
            let passed = self.stretches[..last].iter().take_while(|it| it.to.is_some_and(is_passed)).count();
            self.stretches.drain(..passed);
            self.safe = self.safe.filter(|safe| !is_passed(*safe));
        }
        true
    }

    /// The stretch of an event that ends at `end`.
    pub fn stretch_of(&self, end: I::Position) -> Option<&Stretch<I::Position>> {
        self.stretches.iter().find(|stretch| stretch.reaches::<I>(end)).filter(|_| self.is_checked)
    }

    /// After a restart or a jump of the clock, a clone of this host may be adding other content to the same stream.
    fn may_extend(&self) -> bool {
        self.stream_begun_at.is_some_and(|clocks| !clocks.has_jumped())
    }

    /// Makes the stretches reach `to`, or go on without end. Tells whether they did not before.
    pub fn reserve(&mut self, to: Option<I::Position>) -> bool {
        if !self.is_checked {
            self.cut_stretches(None);
        }
        let reach = |to: Option<I::Position>| to.map_or(u128::MAX, I::order);
        let may_extend = self.may_extend();
        match self.stretches.last_mut() {
            Some(last) if reach(last.to) >= reach(to) => return false,
            Some(last) if may_extend => last.to = to,
            _ => {
                self.stretches.push(Stretch { stream: StreamId::random(), to });
                self.stream_begun_at = Some(Clocks::now());
            }
        }
        if self.stretches.len() > MAX_STRETCHES {
            self.stretches.remove(0);
        }
        true
    }

    /// As [`Self::reserve`], but the last stretch keeps its end, even if its stream goes on.
    pub fn reserve_apart(&mut self, to: I::Position) -> bool {
        let last = self.stretches.last().copied().filter(|_| self.may_extend() && self.is_checked);
        if let Some(last) = last.filter(|_| self.stretch_of(to).is_none()) {
            self.stretches.push(last);
        }
        self.reserve(Some(to))
    }

    /// For content that has changed past `end`, or anywhere if that is `None`. What follows gets another stream.
    pub fn cut_stretches(&mut self, end: Option<I::Position>) {
        match end {
            None => self.stretches.clear(),
            Some(end) => {
                if let Some(index) = self.stretches.iter().position(|stretch| stretch.reaches::<I>(end)) {
                    self.stretches.truncate(index + 1);
                    self.stretches[index].to = Some(end);
                }
            }
        }
        self.stream_begun_at = None;
        self.is_checked = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Log;

    impl InputKind for Log {
        type Key = String;
        type Position = u64;

        fn offset(position: u64) -> u64 {
            position
        }
    }

    #[test]
    fn a_stream_is_extended_until_the_wall_clock_jumps() {
        let mut history = History::<Log>::in_new_epoch(None, SavedPosition::Nothing);
        let (hour, now) = (Duration::from_secs(3600), SystemTime::now());
        for (end, wall) in [(10, now - hour), (20, now + hour), (30, now)] {
            history.reserve(Some(end - 1));
            history.reserve(Some(end));
            history.stream_begun_at.as_mut().unwrap().wall = wall;
        }
        assert_eq!(Vec::from_iter(history.stretches.iter().flat_map(|stretch| stretch.to)), [10, 20, 30]);
    }
}
