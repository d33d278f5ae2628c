//! A connection to a DataNode, under whatever protection was agreed on.

use std::io::{self, ErrorKind};

use bytes::{Buf, BytesMut};
use hadoop_native::security::DigestSaslSession;
use hadoop_native::security::sasl::SaslSession;
use openssl::symm::{Cipher, Crypter, Mode};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::error::from_library;
use crate::wire::malformed;

/// Leaves room for SASL's own bytes in the 64 KiB that a DataNode takes at once.
const WRAP_BYTES: usize = 60 << 10;
/// Hadoop's own limit on a packet.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub enum Protection {
    None,
    /// Signed, or encrypted with 3DES, piece by piece.
    Sasl(Box<DigestSaslSession>),
    Aes {
        sending: Crypter,
        receiving: Crypter,
    },
}

pub struct Stream {
    socket: TcpStream,
    pub protection: Protection,
    /// In the clear, and not yet taken.
    received: BytesMut,
}

/// In counter mode, which is the same in both directions.
pub fn aes(key: &[u8], iv: &[u8]) -> io::Result<Crypter> {
    let cipher = match (key.len(), iv.len()) {
        (16, 16) => Cipher::aes_128_ctr(),
        (24, 16) => Cipher::aes_192_ctr(),
        (32, 16) => Cipher::aes_256_ctr(),
        _ => return Err(malformed("its key does not suit AES")),
    };
    Ok(Crypter::new(cipher, Mode::Encrypt, key, Some(iv))?)
}

fn apply(crypter: &mut Crypter, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut result = vec![0; bytes.len()];
    crypter.update(bytes, &mut result)?;
    Ok(result)
}

impl Stream {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, protection: Protection::None, received: BytesMut::new() }
    }

    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.protection {
            Protection::None => self.socket.write_all(bytes).await,
            Protection::Aes { sending, .. } => self.socket.write_all(&apply(sending, bytes)?).await,
            Protection::Sasl(session) => {
                for piece in bytes.chunks(WRAP_BYTES) {
                    let wrapped = session.encode(piece).map_err(from_library)?;
                    self.socket
                        .write_all(&[&(wrapped.len() as u32).to_be_bytes(), &wrapped[..]].concat())
                        .await?;
                }
                Ok(())
            }
        }
    }

    pub async fn receive(&mut self, count: usize) -> io::Result<BytesMut> {
        if count > MAX_MESSAGE_BYTES {
            return Err(malformed("it sent a message of over 16 MiB"));
        }
        while self.received.len() < count {
            self.fill().await.map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => {
                    io::Error::other("it closed the connection; its log has the reason")
                }
                _ => error,
            })?;
        }
        Ok(self.received.split_to(count))
    }

    /// One that follows its length as a varint.
    pub async fn receive_message<T: Message + Default>(&mut self) -> io::Result<T> {
        let mut length = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.receive(1).await?.get_u8();
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(T::decode(self.receive(length).await?)?);
            }
        }
        Err(malformed("it sent a message of over 16 MiB"))
    }

    async fn fill(&mut self) -> io::Result<()> {
        if let Protection::Sasl(session) = &mut self.protection {
            let length = self.socket.read_u32().await? as usize;
            if length > MAX_MESSAGE_BYTES {
                return Err(malformed("it sent a message of over 16 MiB"));
            }
            let mut wrapped = vec![0; length];
            self.socket.read_exact(&mut wrapped).await?;
            self.received.extend_from_slice(&session.decode(&wrapped).map_err(from_library)?);
            return Ok(());
        }
        let start = self.received.len();
        self.received.reserve(2048);
        if self.socket.read_buf(&mut self.received).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if let Protection::Aes { receiving, .. } = &mut self.protection {
            let clear = apply(receiving, &self.received[start..])?;
            self.received[start..].copy_from_slice(&clear);
        }
        Ok(())
    }
}
