//! What the state directory remembers of one input, and when that still holds.
//!
//! A stream must never stand for other content, even if the input is restored, cloned or loses its tail. So it is
//! tied to a *stretch* of content that is there already, and only the process that drew it may add to it.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::kind::{InputKind, Revision, StartFrom};
use crate::event::StreamId;

/// Each start can add one. Past this, the events of the first take the stream of the second, and so repeat.
pub const MAX_STRETCHES: usize = 64;
/// A leap second is less.
const CLOCK_JUMP: Duration = Duration::from_secs(2);

/// It begins where the one before it ends. An event belongs to the stretch in which it ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch<P> {
    pub stream: StreamId,
    /// Absent if it has no end.
    pub to: Option<P>,
}

/// What the source's own store has for the input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved<P> {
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
    pub saved: Saved<I::Position>,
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
    /// When this process drew the last stretch's stream, if it did.
    #[serde(skip)]
    drawn_at: Option<Clocks>,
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

    /// As they do when a host is suspended, or is cloned or restored with its memory and has its clock set.
    fn have_parted(self) -> bool {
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
    pub fn in_new_epoch(content: Option<String>, saved: Saved<I::Position>) -> Self {
        Self {
            epoch: fastrand::u64(1..1 << 53),
            content,
            revision: None,
            saved,
            safe: None,
            stretches: Vec::new(),
            is_ended: false,
            is_checked: true,
            drawn_at: None,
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
        let earlier = earlier.filter(|it| it.is_of(detail) && it.goes_on(position, start_from));
        let Some(mut history) = earlier else {
            let saved = match start_from {
                StartFrom::Saved => Saved::At(position),
                StartFrom::New => Saved::Nothing,
            };
            return (Self { revision, ..Self::in_new_epoch(content, saved) }, position);
        };
        // A position of other content must be followed up, since the rest of that may be in a copy.
        let is_outdated = start_from == StartFrom::Saved && history.saved == Saved::Outdated;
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
            // A power cut that undoes the removal undoes its change of time too. Whoever brings the file back does not.
            (Some(earlier), Some(now)) if self.is_ended => now == earlier,
            (Some(earlier), Some(now)) => !now.is_rewrite_of(earlier),
            _ => true,
        }
    }

    /// Whoever deletes a position or moves it back wants the events again.
    fn goes_on(&self, position: I::Position, start_from: StartFrom) -> bool {
        match (start_from, self.saved) {
            (StartFrom::New, Saved::At(_)) => false,
            (StartFrom::New, _) => self.content.is_some(),
            (StartFrom::Saved, Saved::At(saved)) => {
                self.content.is_none() && self.safe.is_none() || I::order(position) >= I::order(saved)
            }
            (StartFrom::Saved, _) => true,
        }
    }

    /// Tells whether that is news.
    pub fn note_saved(&mut self, position: Option<I::Position>) -> bool {
        let saved = match (position, self.saved) {
            (Some(position), _) => Saved::At(position),
            (None, Saved::Outdated) => Saved::Nothing,
            (None, unchanged) => unchanged,
        };
        if self.content.is_none() || saved == self.saved {
            return false;
        }
        self.saved = saved;
        if let Some(position) = position {
            let is_passed = |to: I::Position| I::order(to) <= I::order(position);
            let last = self.stretches.len().saturating_sub(usize::from(self.drawn_at.is_some()));
            let passed = self.stretches[..last].iter().take_while(|it| it.to.is_some_and(is_passed)).count();
            self.stretches.drain(..passed);
            self.safe = self.safe.filter(|safe| !is_passed(*safe));
        }
        true
    }

    /// That of an event which ends at `end`.
    pub fn stretch_of(&self, end: I::Position) -> Option<&Stretch<I::Position>> {
        let reaches = |stretch: &&Stretch<_>| stretch.to.is_none_or(|to| I::order(to) >= I::order(end));
        self.stretches.iter().find(reaches).filter(|_| self.is_checked)
    }

    /// Another copy of this process may be adding other content to the stream.
    fn may_extend(&self) -> bool {
        self.drawn_at.is_some_and(|clocks| !clocks.have_parted())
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
                self.drawn_at = Some(Clocks::now());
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

    /// For content that has changed beyond `end`, or without one anywhere. What follows gets another stream.
    pub fn cut_stretches(&mut self, end: Option<I::Position>) {
        match end {
            None => self.stretches.clear(),
            Some(end) => {
                let reaches = |it: &Stretch<_>| it.to.is_none_or(|to| I::order(to) >= I::order(end));
                if let Some(index) = self.stretches.iter().position(reaches) {
                    self.stretches.truncate(index + 1);
                    self.stretches[index].to = Some(end);
                }
            }
        }
        self.drawn_at = None;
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
        let mut history = History::<Log>::in_new_epoch(None, Saved::Nothing);
        let (hour, now) = (Duration::from_secs(3600), SystemTime::now());
        for (end, wall) in [(10, now - hour), (20, now + hour), (30, now)] {
            history.reserve(Some(end - 1));
            history.reserve(Some(end));
            history.drawn_at.as_mut().unwrap().wall = wall;
        }
        assert_eq!(Vec::from_iter(history.stretches.iter().flat_map(|stretch| stretch.to)), [10, 20, 30]);
    }
}
