//! Sockets, and the layers that can lie between one and a protocol.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use async_compression::Level;
use async_compression::tokio::bufread::ZlibDecoder;
use async_compression::tokio::write::ZlibEncoder;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::config::{Value, choice};
use crate::{server, text};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

/// A host and a port. The name is resolved anew for every connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// An IPv6 address may come with or without its brackets.
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_start_matches('[').trim_end_matches(']').to_owned(), port }
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        tune(&socket)?;
        Ok(socket)
    }

    /// What to bind. Like Java, it takes the IPv4 address of a name that has both kinds.
    pub async fn local_address(&self) -> io::Result<SocketAddr> {
        let addresses = tokio::net::lookup_host((self.host.as_str(), self.port)).await?;
        Ok(addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?)
    }

    pub async fn listen(&self) -> io::Result<TcpListener> {
        let address = self.local_address().await?;
        let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(server::BACKLOG)
    }
}

pub fn tune(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket2::SockRef::from(socket).set_keepalive(true)
}

/// Fails if a peer's reply takes longer than `limit`.
pub async fn within<T>(limit: Duration, reply: impl Future<Output = T>) -> io::Result<T> {
    let late =
        |_| io::Error::new(io::ErrorKind::TimedOut, format!("no reply within {}", text::duration(limit)));
    tokio::time::timeout(limit, reply).await.map_err(late)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Value for Endpoint {
    fn parse(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.trim().parse().ok()?)));
        parts.map(|(host, port)| Self::new(host.trim(), port)).ok_or_else(|| "is not host:port".into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Deflate,
}

choice!(Compression { "none" => Self::None, "deflate" => Self::Deflate });

/// Makes each direction one zlib stream. A flush is a sync flush, which the peer needs to proceed.
pub fn deflate(stream: Stream, level: u16) -> Stream {
    let (reader, writer) = tokio::io::split(stream);
    let writer = ZlibEncoder::with_quality(writer, Level::Precise(level.into()));
    Box::new(tokio::io::join(ZlibDecoder::new(BufReader::new(reader)), writer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_read_and_print_both_address_families() {
        for text in ["collector:4141", "[::1]:4141"] {
            assert_eq!(Endpoint::parse(text).unwrap().to_string(), text);
        }
        assert!(Endpoint::parse("collector").is_err());
    }
}
