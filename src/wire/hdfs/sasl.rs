//! The DIGEST-MD5 handshake with a DataNode, in which a key for AES may be agreed on.

use std::io::{self, ErrorKind};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hadoop_native::security::sasl::SaslSession;
use hadoop_native::security::{DigestSaslSession, RpcProtection};
use prost::Message;

use super::error::{first_line, from_library};
use super::proto::EncryptionKey;
use super::proto::data_node::{BlockAccess, CipherOption, HandshakeSecret, SUCCESS, SaslMessage};
use super::stream::{Protection, Stream, aes};

const MAGIC: [u8; 4] = 0xdead_beef_u32.to_be_bytes();
const UNKNOWN_KEY: i32 = 1;
const AES_CTR: i32 = 2;

/// The kind of error for a key that the DataNode no longer knows.
pub const STALE_KEY: ErrorKind = ErrorKind::PermissionDenied;

pub struct Credentials {
    user: String,
    password: Vec<u8>,
    weakest: RpcProtection,
    secret: Option<HandshakeSecret>,
}

impl Credentials {
    pub fn of_key(key: &EncryptionKey) -> Self {
        let user = format!("{} {} {}", key.id as i32, key.pool, BASE64_STANDARD.encode(&key.nonce));
        Self { user, password: key.key.clone(), weakest: RpcProtection::Privacy, secret: None }
    }

    pub fn of_token(BlockAccess { block, token }: &BlockAccess, weakest: RpcProtection) -> Self {
        let secret = protection_in_token(&token.identifier)
            .map(|name| HandshakeSecret { secret: name.into(), pool: block.pool.clone() });
        Self {
            user: BASE64_STANDARD.encode(&token.identifier),
            password: token.password.clone(),
            weakest,
            secret,
        }
    }
}

/// With `dfs.namenode.send.qop.enabled`, a token names the protection that DataNodes are to give. In both
/// of its formats that comes last, after its length.
fn protection_in_token(identifier: &[u8]) -> Option<&'static str> {
    let is_last = |name: &&str| {
        identifier.strip_suffix(name.as_bytes()).is_some_and(|rest| rest.ends_with(&[name.len() as u8]))
    };
    ["auth", "auth-int", "auth-conf"].into_iter().find(is_last)
}

pub async fn handshake(stream: &mut Stream, credentials: Credentials) -> io::Result<()> {
    let Credentials { user, password, weakest, secret } = credentials;
    let mut session =
        DigestSaslSession::new("hdfs".into(), "0".into(), user, BASE64_STANDARD.encode(password));
    stream.send(&MAGIC).await?;
    let challenge =
        exchange(stream, SaslMessage { payload: Some(Vec::new()), secret, ..Default::default() }).await?;
    let (response, _) = session.step(Some(challenge.payload())).map_err(from_library)?;
    let mut ciphers = Vec::new();
    if session.supports_encryption() {
        ciphers.push(CipherOption { suite: AES_CTR, ..Default::default() });
    }
    let proof =
        exchange(stream, SaslMessage { payload: Some(response), ciphers, ..Default::default() }).await?;
    session.step(Some(proof.payload())).map_err(from_library)?;

    let agreed = match (session.supports_encryption(), session.has_security_layer()) {
        (true, _) => RpcProtection::Privacy,
        (false, true) => RpcProtection::Integrity,
        (false, false) => RpcProtection::Authentication,
    };
    if agreed < weakest {
        return Err(io::Error::other("it offers less than dfs.data.transfer.protection asks for"));
    }
    if let Some(cipher) = proof.ciphers.first().filter(|_| agreed == RpcProtection::Privacy) {
        // SASL numbers its messages, so the order of these matters.
        let sending = aes(&session.decode(cipher.in_key()).map_err(from_library)?, cipher.in_iv())?;
        let receiving = aes(&session.decode(cipher.out_key()).map_err(from_library)?, cipher.out_iv())?;
        stream.protection = Protection::Aes { sending, receiving };
    } else if agreed > RpcProtection::Authentication {
        stream.protection = Protection::Sasl(Box::new(session));
    }
    Ok(())
}

async fn exchange(stream: &mut Stream, message: SaslMessage) -> io::Result<SaslMessage> {
    stream.send(&message.encode_length_delimited_to_vec()).await?;
    let reply: SaslMessage = stream.receive_message().await?;
    match reply.status {
        SUCCESS => Ok(reply),
        UNKNOWN_KEY => Err(io::Error::new(STALE_KEY, "it does not know the NameNode's encryption key")),
        _ => Err(io::Error::other(format!("it refused the handshake: {}", first_line(reply.message())))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_may_end_in_a_protection() {
        assert_eq!(protection_in_token(b"\x05WRITE\x09auth-conf"), Some("auth-conf"));
        assert_eq!(protection_in_token(b"\x4a\x04auth"), Some("auth"));
        assert_eq!(protection_in_token(b"\x07DS-auth"), None);
    }
}
