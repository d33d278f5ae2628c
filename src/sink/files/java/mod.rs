//! A serializer that is a Java class. The class makes the bytes, and the writer does all the rest.
//! `HostedSerializer.java` is the other side.
//!
//! A class may keep events to itself past `flush()`. If a write and the flush behind it bring no bytes, or if
//! `HoldBackTrial.java` finds bytes kept, the file is taken to hold events back. Its ending then shows whether the class
//! does so, or only leaves events out.

mod calls;
mod spoilers;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::calls::{Calls, Ending, Piece, RemoteFile};
use self::spoilers::Spoilers;
use crate::event::{Batch, Event};
use crate::fault::{Fault, Reason};
use crate::format::{Codec, Serializer, Unwritten};
use crate::jvm::{Evidence, JavaClass, Thrown};
use crate::status::Probe;

/// How many of a file's first events are searched for one on which the class does not throw, while none is known.
const MAX_WITNESSES: usize = 1000;
const HOLDS_BACK: &str = "has a serializer that holds events back past flush(). They count as delivered only once \
    their file is closed, so files are closed within seconds; see serializer.holdsBack";

#[derive(Clone)]
pub struct JavaFormat {
    pub class: JavaClass,
    pub codec: Option<Codec>,
    /// As the settings say.
    pub holds_back: Option<bool>,
}

/// What the files of one sink share.
pub struct JavaSerializers {
    calls: Calls,
    codec: Option<Codec>,
    probe: Arc<Probe>,
    /// Locked during a call. The host takes one at a time, and the others' deadlines must not run meanwhile.
    knowledge: Mutex<Knowledge>,
}

/// What has been found out about the class.
#[derive(Default)]
struct Knowledge {
    holds_back: Option<bool>,
    evidence: Evidence,
    spoilers: Spoilers,
}

impl JavaSerializers {
    pub fn new(format: &JavaFormat, probe: &Arc<Probe>, call_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            calls: Calls::new(&format.class, probe, call_timeout),
            codec: format.codec,
            probe: probe.clone(),
            knowledge: Mutex::new(Knowledge { holds_back: format.holds_back, ..Knowledge::default() }),
        })
    }

    pub async fn prepare(&self) -> Result<(), Fault> {
        self.calls.prepare().await
    }

    pub fn for_file(self: &Arc<Self>, events: &[Event]) -> Box<dyn Serializer> {
        let wanted = if self.knowledge.lock().evidence.good_event().is_none() { MAX_WITNESSES } else { 0 };
        let serializer = Box::new(JavaSerializer {
            shared: self.clone(),
            file: None,
            witnesses: events.iter().copied().take(wanted).collect(),
            held: None,
            has_written: false,
            has_failed: false,
            unwritten: Vec::new(),
        });
        match self.codec {
            Some(codec) => codec.around(serializer),
            None => serializer,
        }
    }
}

struct JavaSerializer {
    shared: Arc<JavaSerializers>,
    /// Present from the first write.
    file: Option<RemoteFile>,
    witnesses: Batch,
    /// Once events may be held back, the bytes wait here. They could end anywhere, and the file must not.
    held: Option<Vec<u8>>,
    has_written: bool,
    has_failed: bool,
    unwritten: Vec<Unwritten>,
}

impl Serializer for JavaSerializer {
    fn begin(&mut self, _: &mut Vec<u8>) -> io::Result<()> {
        if self.held.is_some() {
            self.has_failed = true;
            return Err(io::Error::other("the file was emptied while its serializer held events back"));
        }
        // Only a new serializer writes the header again.
        self.file = None;
        Ok(())
    }

    fn write(&mut self, events: &[Event], out: &mut Vec<u8>) -> io::Result<()> {
        let shared = self.shared.clone();
        let knowledge = &mut *shared.knowledge.lock();
        let mut known = Vec::new();
        let mut places = Vec::new();
        for (index, event) in events.iter().enumerate() {
            match knowledge.spoilers.reason_of(*event) {
                Some(reason) => known.push(Unwritten { index, reason: reason.clone() }),
                None => places.push(index),
            }
        }
        let events = &Vec::from_iter(places.iter().map(|index| events[*index]));
        let written = self.write_piece(knowledge, events);
        self.has_failed |= written.is_err();
        for unwritten in &mut self.unwritten {
            unwritten.index = places[unwritten.index];
        }
        self.unwritten.extend(known);
        self.unwritten.sort_by_key(|unwritten| unwritten.index);
        let Piece { bytes, seems_to_hold_back, failures, .. } = written?;

        let mut bad_places = failures.iter().map(|failure| failure.index).rev().peekable();
        let last_good = (0..events.len()).rev().find(|place| bad_places.next_if_eq(place).is_none());
        if let Some(place) = last_good {
            knowledge.evidence.remember(events[place]);
            self.witnesses = Batch::default();
            self.has_written |= !bytes.is_empty();
            if knowledge.holds_back.unwrap_or(seems_to_hold_back) {
                self.held.get_or_insert_default();
            }
        }
        self.held.as_mut().unwrap_or(out).extend(bytes);
        Ok(())
    }

    fn end(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let Some(file) = self.file.take() else { return Ok(()) };
        if self.has_failed && self.held.is_some() {
            return Err(io::Error::other("its serializer has failed"));
        }
        let knowledge = &mut *self.shared.knowledge.lock();
        let is_in_question = self.held.is_some() && knowledge.holds_back.is_none();
        let Ending { bytes, has_events } = self.shared.calls.end(file, is_in_question, self.has_failed)?;
        knowledge.spoilers.forget_if_old();
        if has_events {
            knowledge.holds_back = Some(true);
            self.shared.probe.warn(HOLDS_BACK);
        } else if is_in_question && self.has_written {
            knowledge.holds_back = Some(false);
        }
        out.extend(self.held.take().unwrap_or_default());
        out.extend(bytes);
        Ok(())
    }

    fn take_unwritten(&mut self) -> Vec<Unwritten> {
        std::mem::take(&mut self.unwritten)
    }

    fn holds_back(&self) -> bool {
        self.held.is_some()
    }
}

impl JavaSerializer {
    /// Notes the events that are at fault. Fails if the bytes must not be written.
    fn write_piece(&mut self, knowledge: &mut Knowledge, events: &[Event]) -> io::Result<Piece> {
        let calls = &self.shared.calls;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(calls.new_file()?),
        };
        let good_event = knowledge.evidence.good_event();
        let witnesses = good_event.as_ref().unwrap_or(&self.witnesses);
        let may_hold_back = self.held.is_some() || knowledge.holds_back == Some(true);
        let piece = calls.write(file, may_hold_back, events, witnesses)?;
        let Some(first) = piece.failures.first() else { return Ok(piece) };
        let mut gives_up =
            || good_event.is_none() && knowledge.evidence.gives_up_on(&events.iter().copied().collect());
        if piece.throws_on_all && !gives_up() {
            return Err(io::Error::other(threw(&first.thrown)));
        }
        let unwritten =
            piece.failures.iter().map(|one| Unwritten { index: one.index, reason: threw(&one.thrown) });
        self.unwritten = unwritten.collect();
        if piece.is_spoiled {
            for Unwritten { index, reason } in &self.unwritten {
                knowledge.spoilers.add(events[*index], reason.clone());
            }
            let cause = threw(&first.thrown)
                .map(|threw| format!("{threw}, and left a part of the event, so a new file begins"));
            return Err(io::Error::other(cause));
        }
        Ok(piece)
    }
}

fn threw(thrown: &Thrown) -> Reason {
    thrown.reason().map(|exception| format!("the serializer threw {exception}"))
}
