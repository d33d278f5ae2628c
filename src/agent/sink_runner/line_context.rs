//! What the lines that have left a channel mean for the next: a quote that is open, or a header that does not fit.
//!
//! Each line is judged once, when it is first taken, and one that is given back keeps its mark. So retries change nothing,
//! and the sinks of a channel can share one context. It is saved, because a restart may come between two lines of a value.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::event::{Batch, Event};
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::format::fields::{Judgement, LineJudge, LineState, Mark};
use crate::task::blocking;

const VERSION: u32 = 1;

/// The context of each channel, for as long as a sink uses it.
#[derive(Default)]
pub struct LineContexts {
    /// Absent if nothing is to be saved.
    directory: Option<PathBuf>,
    by_channel: Mutex<HashMap<String, Weak<LineContext>>>,
}

impl LineContexts {
    pub fn saved_in(state_dir: &Path) -> Self {
        Self { directory: Some(state_dir.join("lines")), ..Self::default() }
    }

    pub fn of(&self, channel: &str) -> Arc<LineContext> {
        let mut by_channel = self.by_channel.lock();
        if let Some(context) = by_channel.get(channel).and_then(Weak::upgrade) {
            return context;
        }
        let name = format!("{}-{:08x}.json", files::safe_name(channel), crc32c::crc32c(channel.as_bytes()));
        let path = self.directory.as_ref().map(|directory| directory.join(name));
        let context = Arc::new(LineContext { path, ..LineContext::default() });
        by_channel.insert(channel.to_owned(), Arc::downgrade(&context));
        context
    }
}

#[derive(Default)]
pub struct LineContext {
    path: Option<PathBuf>,
    memory: Mutex<Memory>,
    /// What the file holds, once it has been read.
    saved: tokio::sync::Mutex<Option<LineState>>,
}

#[derive(Default)]
struct Memory {
    /// After the last line that was judged.
    state: LineState,
    /// The marks of lines that are back in the channel, by their bodies.
    given_back: HashMap<Vec<u8>, VecDeque<Mark>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    state: LineState,
}

impl LineContext {
    /// Must come before the first batch.
    pub async fn load(&self) -> Result<(), Fault> {
        let mut saved = self.saved.lock().await;
        let Some(path) = self.path.as_ref().filter(|_| saved.is_none()) else { return Ok(()) };
        let owned = path.clone();
        let state = blocking(move || read(&owned)).await.context("read", path.display())?;
        self.memory.lock().state = state.clone();
        *saved = Some(state);
        Ok(())
    }

    pub fn judge(&self, judge: &LineJudge, batch: &Batch) -> Judgement {
        let events = Vec::from_iter(batch.iter());
        let Memory { state, given_back } = &mut *self.memory.lock();
        let mut marks =
            Vec::from_iter(events.iter().map_while(|event| given_back.get_mut(event.body)?.pop_front()));
        let new = &events[marks.len()..];
        if new.is_empty() {
            given_back.retain(|_, marks| !marks.is_empty());
            return Judgement { marks, stall: None };
        }
        // What is given back is served first, so the rest has been skipped.
        given_back.clear();
        let judgement = judge.judge(state, new, true);
        marks.extend(judgement.marks);
        Judgement { marks, ..judgement }
    }

    pub fn give_back<'a>(&self, lines: impl Iterator<Item = (Event<'a>, Mark)>) {
        let given_back = &mut self.memory.lock().given_back;
        // From the last, and to the front, since equal lines that still wait come after these.
        for (event, mark) in Vec::from_iter(lines).into_iter().rev() {
            given_back.entry(event.body.to_vec()).or_default().push_front(mark);
        }
    }

    /// For a replay, which is another sequence of lines, but must not slip past a header that does not fit.
    pub fn for_replay(&self) -> LineState {
        LineState { open_quote: None, other_header: self.memory.lock().state.other_header.clone() }
    }

    /// Saves that a quote is open. Must come before the line that opened it leaves the channel.
    pub async fn save_open_quote(&self) -> Result<(), Fault> {
        self.save(|memory, saved| LineState {
            open_quote: memory.state.open_quote.or(saved.open_quote),
            other_header: saved.other_header.clone(),
        })
        .await
    }

    /// Saves what holds for the first line in the channel. While lines are given back, the state is ahead of that.
    pub async fn save_settled(&self) -> Result<(), Fault> {
        self.save(|memory, saved| {
            if memory.given_back.is_empty() {
                return memory.state.clone();
            }
            let is_in_value = memory.given_back.values().flatten().any(|mark| mark.is_in_value());
            LineState { open_quote: saved.open_quote.or(is_in_value.then_some(0)), ..saved.clone() }
        })
        .await
    }

    async fn save(&self, wanted: impl FnOnce(&Memory, &LineState) -> LineState) -> Result<(), Fault> {
        let mut saved = self.saved.lock().await;
        let Some((path, saved)) = self.path.as_ref().zip(saved.as_mut()) else { return Ok(()) };
        let state = wanted(&self.memory.lock(), saved);
        if state != *saved {
            let (owned, to_write) = (path.clone(), state.clone());
            blocking(move || write(&owned, to_write)).await.context("save", path.display())?;
            *saved = state;
        }
        Ok(())
    }
}

fn read(path: &Path) -> io::Result<LineState> {
    match files::read_versioned::<Stored>(path, VERSION)? {
        None => Ok(LineState::default()),
        Some(Ok(stored)) => Ok(stored.state),
        Some(Err(_)) => {
            Err(io::Error::other("it is damaged; without it, the next line is taken for the start of a row"))
        }
    }
}

fn write(path: &Path, state: LineState) -> io::Result<()> {
    if state == LineState::default() {
        return files::if_present(fs::remove_file(path)).map(drop);
    }
    files::make_private_directory(files::parent(path))?;
    files::replace_json(path, &Stored { version: VERSION, state })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::fields::{Delimited, Delimiter};

    /// Which lines are rows. Those from `settled` on are given back.
    async fn rows(context: &LineContext, lines: &[&str], settled: usize) -> Vec<bool> {
        let judge =
            LineJudge::new(&Delimited::new(Delimiter::Text(",".into()), vec!["id".into(), "text".into()]));
        let batch = Batch::of_bodies(lines);
        context.load().await.unwrap();
        let marks = context.judge(&judge, &batch).marks;
        context.save_open_quote().await.unwrap();
        context.give_back(batch.iter().zip(marks.iter().copied()).skip(settled));
        context.save_settled().await.unwrap();
        marks.iter().map(|mark| *mark == Mark::Row).collect()
    }

    #[tokio::test]
    async fn lines_that_come_again_keep_their_marks_and_leave_the_quote_as_it_is() {
        let context = LineContexts::default().of("c1");
        assert_eq!(rows(&context, &["1,a", "2,\"b\"", "3,\"c", "1,a"], 0).await, [true, true, false, false]);
        assert_eq!(rows(&context, &["1,a"], 0).await, [true]);
        assert_eq!(rows(&context, &["1,a", "2,\"b\""], 2).await, [true, true]);
        // An operator has skipped the line that opens the quote.
        assert_eq!(rows(&context, &["1,a", "d,e", "f\"", "4,g"], 4).await, [false, false, false, true]);
    }

    #[tokio::test]
    async fn a_restart_within_a_value_knows_it_and_one_before_a_header_does_not_act_on_it() {
        let directory = tempfile::tempdir().unwrap();
        let restarted = || LineContexts::saved_in(directory.path()).of("c1");
        assert_eq!(rows(&restarted(), &["1,\"a", "b,c", "d\""], 1).await, [false; 3]);
        assert_eq!(rows(&restarted(), &["b,c", "d\"", "2,e", "text,id"], 2).await, [false, false, true]);
        assert_eq!(rows(&restarted(), &["b,c", "d\"", "2,e", "text,id"], 3).await, [false, false, true]);
        assert_eq!(rows(&restarted(), &["f,3", "id,text", "4,g"], 3).await, [false, false, true]);
        assert_eq!(fs::read_dir(directory.path().join("lines")).unwrap().count(), 0);
    }

    #[test]
    fn the_frozen_sample_opens() {
        let state = read(Path::new("tests/frozen/lines-v1.json")).unwrap();
        assert_eq!(state, LineState { open_quote: Some(2), other_header: Some("City,SKU,Name".into()) });
    }
}
