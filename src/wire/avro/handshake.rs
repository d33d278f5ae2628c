//! The records that precede each call and reply until both sides know each other's protocol.

use std::io;

use super::binary::{Cursor, put_bytes, put_long, put_map};
use crate::status::Identity;
use crate::wire::malformed;
use crate::wire::notes::{decode_identity, encode_identity};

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

const IN_ORDER: &[u8] = b"flumen.in-order";
const AGENT: &[u8] = b"flumen.agent";
const KEEPS_ORIGINS: &[u8] = b"flumen.keeps-origins";

/// The handshake's metadata, which Java ignores.
#[derive(Default)]
pub struct Meta {
    /// A client offers with it to send ahead, and a server promises with it to store calls in order.
    pub in_order: bool,
    pub agent: Option<Identity>,
    /// A server says with it that it stores an event once, however often it is sent.
    pub keeps_origins: bool,
}

impl Meta {
    fn read(cursor: &mut Cursor) -> io::Result<Self> {
        let [in_order, agent, keeps_origins] = cursor
            .optional(|cursor| cursor.map_values([IN_ORDER, AGENT, KEEPS_ORIGINS]))?
            .unwrap_or_default();
        Ok(Self {
            in_order: in_order.is_some(),
            agent: agent.and_then(decode_identity),
            keeps_origins: keeps_origins.is_some(),
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        let has_any = self.in_order || self.agent.is_some();
        put_long(out, has_any.into());
        if has_any {
            let agent = self.agent.as_ref().map(encode_identity);
            let flag = |is_set: bool| is_set.then_some(&b""[..]);
            put_map(
                out,
                &[
                    (IN_ORDER, flag(self.in_order)),
                    (AGENT, agent.as_deref()),
                    (KEEPS_ORIGINS, flag(self.keeps_origins)),
                ],
            );
        }
    }
}

pub struct Request<'a> {
    pub client_hash: &'a [u8],
    pub client_protocol: Option<&'a [u8]>,
    pub server_hash: &'a [u8],
    pub meta: Meta,
}

impl<'a> Request<'a> {
    pub fn read(cursor: &mut Cursor<'a>) -> io::Result<Self> {
        Ok(Self {
            client_hash: cursor.fixed(16)?,
            client_protocol: cursor.optional(Cursor::bytes)?,
            server_hash: cursor.fixed(16)?,
            meta: Meta::read(cursor)?,
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.client_hash);
        put_long(out, self.client_protocol.is_some().into());
        if let Some(text) = self.client_protocol {
            put_bytes(out, text);
        }
        out.extend_from_slice(self.server_hash);
        self.meta.write(out);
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
    pub meta: Meta,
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
        Ok(Self { matched, meta: Meta::read(cursor)? })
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
        self.meta.write(out);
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
