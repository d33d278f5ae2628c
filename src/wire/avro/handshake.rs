//! The records that precede each call and reply until both sides know each other's protocol.

use std::io;

use super::binary::{Cursor, put_blocks, put_bytes, put_long};
use crate::wire::malformed;

pub type Hash = [u8; 16];

/// The MD5 of Flume's own protocol text, which differs from ours only in its `doc`. Hashes are
/// mere cache keys, so a peer that knows this one needs no text.
pub const FLUME_HASH: Hash = 0x86aa_dae2_c454_74c0_fe93_ffd0_f235_0a65_u128.to_be_bytes();
pub const OWN_HASH: Hash = 0x30da_5405_9df7_2d95_84b8_67d5_202e_2069_u128.to_be_bytes();
pub const PROTOCOL: &str = concat!(
    r#"{"protocol":"AvroSourceProtocol","namespace":"org.apache.flume.source.avro","types":["#,
    r#"{"type":"enum","name":"Status","symbols":["OK","FAILED","UNKNOWN"]},"#,
    r#"{"type":"record","name":"AvroFlumeEvent","fields":["#,
    r#"{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}],"#,
    r#""messages":{"append":{"request":[{"name":"event","type":"AvroFlumeEvent"}],"response":"Status"},"#,
    r#""appendBatch":{"request":[{"name":"events","type":{"type":"array","items":"AvroFlumeEvent"}}],"#,
    r#""response":"Status"}}}"#,
);

/// A key in the handshake's metadata, which Java ignores. A client offers with it to send ahead,
/// and a server promises with it to store calls in order.
const IN_ORDER: &[u8] = b"flumen.in-order";

pub struct Request<'a> {
    pub client_hash: &'a [u8],
    pub client_protocol: Option<&'a [u8]>,
    pub server_hash: &'a [u8],
    pub in_order: bool,
}

impl<'a> Request<'a> {
    pub fn read(cursor: &mut Cursor<'a>) -> io::Result<Self> {
        Ok(Self {
            client_hash: cursor.fixed(16)?,
            client_protocol: cursor.optional(Cursor::bytes)?,
            server_hash: cursor.fixed(16)?,
            in_order: read_meta(cursor)?,
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.client_hash);
        put_long(out, self.client_protocol.is_some().into());
        if let Some(text) = self.client_protocol {
            put_bytes(out, text);
        }
        out.extend_from_slice(self.server_hash);
        put_meta(out, self.in_order);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    Both,
    /// The server knows the client's protocol, but the client guessed the server's wrongly.
    Client,
    /// The call was not executed.
    None,
}

pub struct Response {
    pub matched: Match,
    pub in_order: bool,
}

impl Response {
    pub fn read(cursor: &mut Cursor) -> io::Result<Self> {
        let matched = match cursor.long()? {
            0 => Match::Both,
            1 => Match::Client,
            2 => Match::None,
            _ => return Err(malformed("the reply does not begin with an Avro handshake")),
        };
        let _server_protocol = cursor.optional(Cursor::bytes)?;
        let _server_hash = cursor.optional(|cursor| cursor.fixed(16))?;
        Ok(Self { matched, in_order: read_meta(cursor)? })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_long(out, self.matched as i64);
        if self.matched == Match::Both {
            out.extend([0, 0]);
        } else {
            put_long(out, 1);
            put_bytes(out, PROTOCOL.as_bytes());
            put_long(out, 1);
            out.extend(OWN_HASH);
        }
        put_meta(out, self.in_order);
    }
}

fn read_meta(cursor: &mut Cursor) -> io::Result<bool> {
    Ok(cursor.optional(|cursor| cursor.map_has_key(IN_ORDER))?.unwrap_or(false))
}

fn put_meta(out: &mut Vec<u8>, in_order: bool) {
    put_long(out, in_order.into());
    if in_order {
        put_blocks(out, 1, |out| {
            put_bytes(out, IN_ORDER);
            put_bytes(out, b"");
        });
    }
}

/// Avro lets a client reorder or add fields. None is known to, and reading such events as Flume's
/// would garble them, so a client whose event record differs is refused.
pub fn check_client_protocol(text: &[u8]) -> io::Result<()> {
    let protocol: serde_json::Value =
        serde_json::from_slice(text).map_err(|_| malformed("the client's Avro protocol is not JSON"))?;
    let types = protocol["types"].as_array().into_iter().flatten();
    let mut events = types
        .filter(|declared| declared["name"].as_str().is_some_and(|name| name.ends_with("AvroFlumeEvent")));
    let differs = events.any(|event| {
        let names = event["fields"].as_array().into_iter().flatten().map(|field| field["name"].as_str());
        !names.eq([Some("headers"), Some("body")])
    });
    if differs {
        Err(malformed("the client's AvroFlumeEvent is not `headers` followed by `body`"))
    } else {
        Ok(())
    }
}
