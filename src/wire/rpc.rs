//! What Flume's two RPC protocols have in common: a call carries events, and is answered OK or FAILED.
//!
//! A protocol is a pair of state machines with no I/O, one for each side of a connection.

use std::io;

use super::frame::{Frame, Framing};
use super::malformed;
use crate::event::Batch;
use crate::status::Identity;

/// An event can take two bytes on the wire and far more in memory, so the frame size alone is no bound.
pub const MAX_EVENTS_PER_CALL: usize = 1_000_000;
pub const MAX_HEADERS_PER_CALL: usize = 2_000_000;

pub fn check_counts(events: usize, headers: usize) -> io::Result<()> {
    if events > MAX_EVENTS_PER_CALL {
        return Err(malformed(format!("a call has more than {MAX_EVENTS_PER_CALL} events")));
    }
    if headers > MAX_HEADERS_PER_CALL {
        return Err(malformed(format!("a call has more than {MAX_HEADERS_PER_CALL} headers")));
    }
    Ok(())
}

pub trait Responder: Send {
    fn framing(&self) -> Framing;

    /// An error means that the connection cannot go on.
    fn decode(&mut self, frame: Frame) -> io::Result<Call>;

    /// The client, if it has said that it is a flumen.
    fn peer(&self) -> Option<&Identity>;

    /// Whether the peer sends ahead and counts on its calls being stored in order. Nothing that it
    /// sent after a refused call may then be accepted.
    fn peer_relies_on_order(&self) -> bool {
        false
    }
}

#[derive(Debug)]
pub enum Call {
    /// With the whole frame for either answer.
    Append { batch: Batch, is_batch_call: bool, ok: Vec<u8>, failed: Vec<u8> },
    /// Needs no channel: a ping, a handshake to be repeated, or a call that is in error.
    Answered { reply: Vec<u8>, complaint: Option<String> },
}

pub trait Requester: Send {
    fn framing(&self) -> Framing;

    /// The whole frame of an `appendBatch` call.
    fn encode(&mut self, batch: &Batch) -> io::Result<Vec<u8>>;

    /// Reads the answer to the oldest open call.
    fn decode(&mut self, frame: Frame) -> io::Result<Answer>;

    /// The server, if it has said that it is a flumen.
    fn peer(&self) -> Option<&Identity>;

    /// Whether the server has said that it stores an event once, however often it is sent.
    fn peer_keeps_origins(&self) -> bool {
        false
    }

    /// How many calls may be open at once. Flume reorders concurrent calls.
    fn window(&self) -> usize {
        1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Stored,
    Refused,
    /// The call was not executed, and is to be encoded and sent once more.
    Repeat,
}
