use std::io;

use jiff::Timestamp;

use super::ages::decode_ages;
use super::binary::{Cursor, put_bytes, put_long};
use super::events::read_events;
use super::handshake::{self, FLUME_HASH, Match, Meta, OWN_HASH, Request, Response};
use super::{AGES, ORIGINS, STATUS_FAILED, STATUS_OK};
use crate::status::Identity;
use crate::text::excerpt;
use crate::wire::frame::{Frame, Framing, framed};
use crate::wire::rpc::{Call, Responder};

/// The server side of one connection.
#[derive(Debug, Default)]
pub struct AvroResponder {
    established: bool,
    in_order: bool,
    own: Option<Identity>,
    keeps_origins: bool,
    peer: Option<Identity>,
}

impl AvroResponder {
    /// It tells both to a client that is a flumen.
    pub fn new(own: Option<Identity>, keeps_origins: bool) -> Self {
        Self { own, keeps_origins, ..Self::default() }
    }

    /// Reads the client's handshake and returns ours.
    fn shake_hands(&mut self, cursor: &mut Cursor) -> io::Result<Vec<u8>> {
        let request = Request::read(cursor)?;
        if let Some(text) = request.client_protocol {
            handshake::check_client_protocol(text)?;
        }
        let is_ours = |hash| hash == FLUME_HASH || hash == OWN_HASH;
        self.established = is_ours(request.client_hash) || request.client_protocol.is_some();
        self.in_order = request.meta.in_order;
        self.peer = request.meta.agent;
        let matched = match (self.established, is_ours(request.server_hash)) {
            (true, true) => Match::Both,
            (true, false) => Match::Client,
            (false, _) => Match::None,
        };
        let mut response = Vec::new();
        let agent = self.own.clone().filter(|_| self.peer.is_some());
        let keeps_origins = self.keeps_origins && agent.is_some();
        Response { matched, meta: Meta { in_order: self.in_order, agent, keeps_origins } }
            .write(&mut response);
        Ok(response)
    }
}

impl Responder for AvroResponder {
    fn framing(&self) -> Framing {
        Framing::Buffers
    }

    fn decode(&mut self, Frame { serial, bytes }: Frame) -> io::Result<Call> {
        let mut cursor = Cursor::new(&bytes);
        let handshake = if self.established { Vec::new() } else { self.shake_hands(&mut cursor)? };
        let reply = |write: &dyn Fn(&mut Vec<u8>)| {
            framed(Framing::Buffers, serial, handshake.len() + 3, |out| {
                out.extend_from_slice(&handshake);
                write(out);
            })
        };
        let ([ages, origins], name) = if self.established {
            (cursor.map_values([AGES, ORIGINS])?, cursor.bytes()?)
        } else {
            ([None; 2], &b""[..])
        };
        let stamps = ages.map(|ages| decode_ages(ages, Timestamp::now())).unwrap_or_default();
        let origins = origins.map(<[u8]>::to_vec);
        let is_batch_call = match name {
            b"appendBatch" => true,
            b"append" => false,
            b"" => return Ok(Call::Answered { reply: reply(&|_| {}), complaint: None }),
            _ => {
                let complaint =
                    format!("No such remote message: {}", excerpt(&String::from_utf8_lossy(name)));
                // No metadata, the error flag, and the union's string branch.
                let reply = reply(&|out| {
                    out.extend([0, 1, 0]);
                    put_bytes(out, complaint.as_bytes());
                });
                return Ok(Call::Answered { reply, complaint: Some(complaint) });
            }
        };
        let [ok, failed] = [STATUS_OK, STATUS_FAILED].map(|status| {
            reply(&|out| {
                out.extend([0, 0]);
                put_long(out, status);
            })
        });
        let start = cursor.at;
        let mut batch = read_events(bytes, start, is_batch_call)?;
        batch.set_stamps(&stamps);
        if let Some(origins) = origins {
            batch.decode_origins(&origins);
        }
        Ok(Call::Append { batch, is_batch_call, ok, failed })
    }

    fn peer(&self) -> Option<&Identity> {
        self.peer.as_ref()
    }

    fn peer_relies_on_order(&self) -> bool {
        self.in_order
    }
}
