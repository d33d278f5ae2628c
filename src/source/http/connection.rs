//! What a servlet is told of a request, and hyper does not tell: where it came in, and how its headers were spelt.
//!
//! Java handlers often copy the names of headers into events, where letter case counts.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::header::HeaderName;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::server::MAX_HEAD_BYTES;
use crate::wire::stream::Stream;

/// Jetty gives these names in its own spelling, whatever the client's.
const RESPELT: &str = "Accept Accept-Charset Accept-Encoding Accept-Language Authorization Cache-Control Connection \
    Content-Encoding Content-Language Content-Length Content-MD5 Content-Type Cookie Date Expect Forwarded From Host \
    If-Match If-Modified-Since If-None-Match Keep-Alive Origin Pragma Proxy-Connection Range Referer TE \
    Transfer-Encoding Upgrade User-Agent Via X-Forwarded-For X-Forwarded-Host X-Forwarded-Port X-Forwarded-Proto \
    X-Forwarded-Server";

/// It comes in the extensions of a request.
#[derive(Clone)]
pub struct Connection {
    pub local_address: SocketAddr,
    pub is_secure: bool,
    /// By the name in lower case.
    spellings: HashMap<String, String>,
}

impl Connection {
    pub fn spelling(&self, name: &HeaderName) -> String {
        let respelt = RESPELT.split(' ').find(|known| known.eq_ignore_ascii_case(name.as_str()));
        if let Some(known) = respelt.or(self.spellings.get(name.as_str()).map(String::as_str)) {
            return known.to_owned();
        }
        // Its request was sent before the last one had been answered. Most clients write names so.
        let words = name.as_str().split_inclusive('-');
        words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect()
    }
}

/// Keeps the bytes of a connection from one answer to the next request.
pub struct HeadRecorder {
    local_address: SocketAddr,
    is_secure: bool,
    /// Absent while a request is served.
    head: Mutex<Option<Vec<u8>>>,
}

impl HeadRecorder {
    pub fn new(local_address: SocketAddr, is_secure: bool) -> Arc<Self> {
        Arc::new(Self { local_address, is_secure, head: Mutex::new(Some(Vec::new())) })
    }

    pub fn record(self: &Arc<Self>, stream: Stream) -> Stream {
        Box::new(Recorded { stream, recorder: self.clone() })
    }

    pub fn begin_request(&self) -> Connection {
        let head = self.head.lock().take().unwrap_or_default();
        let mut spellings = HashMap::new();
        let lines = head.split(|byte| *byte == b'\n').skip(1);
        for line in lines.take_while(|line| !line.trim_ascii().is_empty()) {
            let name = String::from_utf8_lossy(line.split(|byte| *byte == b':').next().unwrap_or_default());
            spellings.entry(name.to_ascii_lowercase()).or_insert_with(|| name.into_owned());
        }
        Connection { local_address: self.local_address, is_secure: self.is_secure, spellings }
    }

    pub fn end_request(&self) {
        *self.head.lock() = Some(Vec::new());
    }
}

struct Recorded {
    stream: Stream,
    recorder: Arc<HeadRecorder>,
}

impl AsyncRead for Recorded {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(task, buffer);
        if let Some(head) = &mut *self.recorder.head.lock() {
            head.extend(buffer.filled()[start..].iter().take(MAX_HEAD_BYTES - head.len()));
        }
        read
    }
}

impl AsyncWrite for Recorded {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn names_are_spelt_as_the_client_or_else_jetty_spells_them() {
        let recorder = HeadRecorder::new(([127, 0, 0, 1], 80).into(), false);
        let (mut client, server) = tokio::io::duplex(1024);
        let mut server = recorder.record(Box::new(server));
        let mut spellings = async |sent: &str| {
            client.write_all(sent.as_bytes()).await.unwrap();
            server.read_exact(&mut vec![0; sent.len()]).await.unwrap();
            let connection = recorder.begin_request();
            recorder.end_request();
            ["appid", "user-agent", "x-y"].map(|name| connection.spelling(&HeaderName::from_static(name)))
        };
        let first = "POST / HTTP/1.1\r\nappId: 1\r\nuser-agent: u\r\n\r\nx-Y: in the body\r\n";
        assert_eq!(spellings(first).await, ["appId", "User-Agent", "X-Y"]);
        assert_eq!(spellings("GET / HTTP/1.1\nAPPID: 1\nx-y: 2\n\n").await, ["APPID", "User-Agent", "x-y"]);
    }
}
