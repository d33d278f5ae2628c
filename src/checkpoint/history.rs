//! What the state directory remembers of one input, and when that still holds.
//!
//! A stream must never stand for other content, even if the input is restored, cloned or loses its tail. So it is
//! tied to a *stretch* of content that is there already, and only the process that drew it may add to it.

use serde::{Deserialize, Serialize};

use super::kind::{InputKind, StartFrom};
use crate::event::StreamId;

/// Each start can add one. Past this, the events of the first take the stream of the second, and so repeat.
pub const MAX_STRETCHES: usize = 64;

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
    /// This process has drawn the last stretch's stream.
    #[serde(skip)]
    may_extend: bool,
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
            saved,
            safe: None,
            stretches: Vec::new(),
            is_ended: false,
            is_checked: true,
            may_extend: false,
        }
    }

    /// The history with which an input is taken up, and where reading goes on. `position` is its store's.
    pub fn resume(
        earlier: Option<Self>,
        content: Option<String>,
        position: I::Position,
        start_from: StartFrom,
    ) -> (Self, I::Position) {
        let Some(mut history) = earlier.filter(|earlier| earlier.goes_on(&content, position, start_from))
        else {
            let saved = match start_from {
                StartFrom::Saved => Saved::At(position),
                StartFrom::New => Saved::Nothing,
            };
            return (Self::in_new_epoch(content, saved), position);
        };
        // A position of other content must be followed up, since the rest of that may be in a copy.
        let is_outdated = start_from == StartFrom::Saved && history.saved == Saved::Outdated;
        history.safe = history.safe.filter(|safe| !is_outdated && I::order(*safe) > I::order(position));
        history.content = content;
        history.is_ended = false;
        history.is_checked = history.stretches.is_empty();
        let read = history.safe.unwrap_or(position);
        (history, read)
    }

    /// Whoever deletes a position or moves it back wants the events again.
    fn goes_on(&self, content: &Option<String>, position: I::Position, start_from: StartFrom) -> bool {
        if self.content.is_some() && self.content != *content {
            return false;
        }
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
            let last = self.stretches.len().saturating_sub(usize::from(self.may_extend));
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

    /// Makes the stretches reach `to`, or go on without end. Tells whether they did not before.
    pub fn reserve(&mut self, to: Option<I::Position>) -> bool {
        if !self.is_checked {
            self.cut_stretches(None);
        }
        let reach = |to: Option<I::Position>| to.map_or(u128::MAX, I::order);
        match self.stretches.last_mut() {
            Some(last) if reach(last.to) >= reach(to) => return false,
            Some(last) if self.may_extend => last.to = to,
            _ => self.stretches.push(Stretch { stream: StreamId::random(), to }),
        }
        if self.stretches.len() > MAX_STRETCHES {
            self.stretches.remove(0);
        }
        self.may_extend = true;
        true
    }

    /// As [`Self::reserve`], but the last stretch keeps its end, even if its stream goes on.
    pub fn reserve_apart(&mut self, to: I::Position) -> bool {
        let last = self.stretches.last().copied().filter(|_| self.may_extend && self.is_checked);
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
        self.may_extend = false;
        self.is_checked = true;
    }
}
