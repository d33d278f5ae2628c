use std::io;

use jiff::Timestamp;

use super::ages::encode_ages;
use super::binary::{Cursor, put_bytes, put_map};
use super::events::put_events;
use super::handshake::{FLUME_HASH, Match, Meta, OWN_HASH, PROTOCOL, Request, Response};
use super::{AGES, ORIGINS, STATUS_OK};
use crate::event::{Batch, encode_origins};
use crate::fault::Reason;
use crate::status::Identity;
use crate::wire::frame::{Frame, Framing, framed};
use crate::wire::malformed;
use crate::wire::rpc::{Answer, Requester};

/// Enough to keep a peer busy while its answers travel back and its syncs are shared.
const WINDOW_IN_ORDER: usize = 4;

/// The client side of one connection.
#[derive(Debug, Default)]
pub struct AvroRequester {
    established: bool,
    /// The server did not know Flume's hash.
    offer_protocol: bool,
    in_order: bool,
    last_sent: u32,
    last_answered: u32,
    own: Option<Identity>,
    peer: Option<Identity>,
    peer_keeps_origins: bool,
    max_frame_bytes: usize,
}

impl AvroRequester {
    /// Without `own` it tells the server nothing of itself, nor the ages and origins of events.
    pub fn new(own: Option<Identity>, max_frame_bytes: usize) -> Self {
        Self { own, max_frame_bytes, ..Self::default() }
    }

    fn frame(&self, batch: &Batch, ages: &[u8], origins: &[u8]) -> Vec<u8> {
        framed(Framing::Buffers, self.last_sent, batch.weight() + origins.len(), |out| {
            if !self.established {
                let hash = if self.offer_protocol { &OWN_HASH } else { &FLUME_HASH };
                let client_protocol = self.offer_protocol.then_some(PROTOCOL.as_bytes());
                let meta = Meta { in_order: true, agent: self.own.clone(), keeps_origins: false };
                Request { client_hash: hash, client_protocol, server_hash: hash, meta }.write(out);
            }
            let [ages, origins] = [ages, origins].map(|bytes| (!bytes.is_empty()).then_some(bytes));
            put_map(out, &[(AGES, ages), (ORIGINS, origins)]);
            put_bytes(out, b"appendBatch");
            put_events(out, batch);
        })
    }
}

impl Requester for AvroRequester {
    fn framing(&self) -> Framing {
        Framing::Buffers
    }

    fn encode(&mut self, batch: &Batch) -> io::Result<Vec<u8>> {
        self.last_sent = self.last_sent.wrapping_add(1);
        // The first call is made before the peer is known, and is the likeliest to be a repeat.
        let may_be_flumen = if self.established { self.peer.is_some() } else { self.own.is_some() };
        if !may_be_flumen {
            return Ok(self.frame(batch, &[], &[]));
        }
        let ages = encode_ages(batch, Timestamp::now());
        let frame = self.frame(batch, &ages, &encode_origins(batch));
        // Without their origins events may be stored twice, which is better than not at all.
        Ok(if frame.len() <= self.max_frame_bytes { frame } else { self.frame(batch, &ages, &[]) })
    }

    fn decode(&mut self, frame: Frame) -> io::Result<Answer> {
        self.last_answered = self.last_answered.wrapping_add(1);
        if frame.serial != self.last_answered {
            return Err(malformed("the reply is not for our call; is the peer an Avro source?"));
        }
        let mut cursor = Cursor::new(&frame.bytes);
        if !self.established {
            let response = Response::read(&mut cursor)?;
            if response.matched == Match::None {
                if std::mem::replace(&mut self.offer_protocol, true) {
                    return Err(malformed("the peer does not accept Flume's Avro protocol"));
                }
                return Ok(Answer::Repeat);
            }
            self.established = true;
            self.in_order = response.meta.in_order;
            self.peer = response.meta.agent;
            self.peer_keeps_origins = response.meta.keeps_origins;
        }
        let _metadata = cursor.map_values([])?;
        if cursor.fixed(1)? != [0] {
            let _branch = cursor.long()?;
            let error = String::from_utf8_lossy(cursor.bytes()?);
            return Err(io::Error::other(Reason::quoting("the peer answered with an error", &error)));
        }
        Ok(if cursor.long()? == STATUS_OK { Answer::Stored } else { Answer::Refused })
    }

    fn peer(&self) -> Option<&Identity> {
        self.peer.as_ref()
    }

    fn peer_keeps_origins(&self) -> bool {
        self.peer_keeps_origins
    }

    fn window(&self) -> usize {
        if self.in_order { WINDOW_IN_ORDER } else { 1 }
    }
}
