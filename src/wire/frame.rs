//! Reading frames from a peer that cannot be trusted to send sensible lengths, or to go on sending.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::budget::{Budget, Share};
use super::{malformed, tls};
use crate::text;

/// Memory for a frame is taken in steps of this size as its bytes arrive, not on its word.
const STEP: usize = 256 << 10;
const MAX_BUFFERS: u32 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Avro over Netty: a serial, a count, and that many buffers, each with a length.
    Buffers,
    /// Thrift: a length.
    Length,
}

#[derive(Clone, Debug)]
pub struct FrameLimits {
    /// Counted after any inflating.
    pub max_bytes: usize,
    /// How long a peer may send nothing in the middle of a frame.
    pub stall: Duration,
    /// Shared by all connections of a source.
    pub unfinished: Arc<Budget>,
}

impl FrameLimits {
    /// For the few bytes with which a server answers.
    pub fn for_replies() -> Self {
        let max_bytes = 1 << 20;
        Self { max_bytes, stall: Duration::from_secs(60), unfinished: Budget::new(max_bytes) }
    }
}

#[derive(Debug, Default)]
pub struct Frame {
    /// Zero where the framing has none.
    pub serial: u32,
    pub bytes: Vec<u8>,
}

/// A frame's part of the budget, which it keeps until this is dropped.
pub struct Held {
    pub share: Share,
    _token: TaskTrackerToken,
}

pub struct FrameReader<R> {
    reader: BufReader<R>,
    framing: Framing,
    limits: FrameLimits,
    is_first: bool,
    /// Has a token out for each earlier frame that is still held.
    earlier: TaskTracker,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(reader: R, framing: Framing, limits: FrameLimits) -> Self {
        let earlier = TaskTracker::new();
        earlier.close();
        Self { reader: BufReader::with_capacity(4096, reader), framing, limits, is_first: true, earlier }
    }

    /// The next frame, or nothing if the peer left between frames. Not safe to cancel and resume.
    pub async fn next(&mut self) -> io::Result<Option<Frame>> {
        Ok(self.next_held().await?.map(|(frame, _)| frame))
    }

    /// As [`Self::next`], for a frame that may have to wait.
    pub async fn next_held(&mut self) -> io::Result<Option<(Frame, Held)>> {
        match self.reader.fill_buf().await {
            Ok([]) => return Ok(None),
            Ok(start) if std::mem::take(&mut self.is_first) => {
                other_protocol(start).map_or(Ok(()), |cause| Err(malformed(cause)))?
            }
            Ok(_) => {}
            // A TLS or zlib stream that is not ended properly, or a reset, is just a peer that left.
            Err(error) if has_left(&error) => return Ok(None),
            Err(error) => return Err(tls::explain_read(error)),
        }
        let (serial, buffers) = match self.framing {
            Framing::Buffers => (self.read_u32().await?, self.read_u32().await?),
            Framing::Length => (0, 1),
        };
        if buffers > MAX_BUFFERS {
            return Err(malformed(format!(
                "a frame announces {buffers} buffers; the limit is {MAX_BUFFERS}"
            )));
        }
        let mut bytes = Vec::new();
        let mut share = self.limits.unfinished.empty_share();
        for _ in 0..buffers {
            let length = self.read_u32().await?;
            let end = bytes.len() + length as usize;
            if end > self.limits.max_bytes {
                let size = text::bytes(end as u64);
                let limit = text::bytes(self.limits.max_bytes as u64);
                return Err(malformed(format!(
                    "a frame of {size} or more is past the limit of {limit} (maxFrameBytes)"
                )));
            }
            while bytes.len() < end {
                let step = (end - bytes.len()).min(STEP);
                if !share.grow(step) {
                    // A peer that sends ahead is not to be closed for what its own frames hold.
                    self.earlier.wait().await;
                    if !share.grow(step) {
                        return Err(malformed("unfinished frames are at their limit (maxUnfinishedBytes)"));
                    }
                }
                share.reserve(&mut bytes, step);
                self.read_into(&mut bytes, step).await?;
            }
        }
        // Growing leaves up to as much again unused, which would count against the budget and the channel.
        bytes.shrink_to_fit();
        Ok(Some((Frame { serial, bytes }, Held { share, _token: self.earlier.token() })))
    }

    async fn read_u32(&mut self) -> io::Result<u32> {
        let stall = self.limits.stall;
        mid_frame(stall, self.reader.read_u32()).await
    }

    async fn read_into(&mut self, bytes: &mut Vec<u8>, length: usize) -> io::Result<()> {
        let mut part = (&mut self.reader).take(length as u64);
        while part.limit() > 0 {
            if mid_frame(self.limits.stall, part.read_buf(bytes)).await? == 0 {
                return Err(cut_short());
            }
        }
        Ok(())
    }
}

/// A connection's first bytes give away a peer whose settings differ from ours.
fn other_protocol(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x15 | 0x16, 0x03, 0..=4, ..] => "the peer speaks TLS, but `ssl` is off here",
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => {
            "the peer compresses, but `compression-type` is not deflate here"
        }
        [1, 0, 0, 0, 6, b'G', ..] | [3 | 4, 0, 0, 0, _, b'A'..=b'z', ..] => {
            "the peer uses Kerberos, but `kerberos` is off here"
        }
        _ if [&b"GET "[..], b"POST", b"HTTP"].iter().any(|word| start.starts_with(word)) => {
            "the peer speaks HTTP, not Flume's RPC"
        }
        _ => return None,
    })
}

fn has_left(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset)
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the peer left in the middle of a frame")
}

async fn mid_frame<T>(stall: Duration, read: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    match tokio::time::timeout(stall, read).await {
        Ok(result) => result.map_err(|error| if has_left(&error) { cut_short() } else { error }),
        Err(_) => {
            let cause = format!("the peer stalled for {} in the middle of a frame", text::duration(stall));
            Err(io::Error::new(io::ErrorKind::TimedOut, cause))
        }
    }
}

/// Builds a frame around what `write` appends.
pub fn framed(framing: Framing, serial: u32, capacity: usize, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut frame = Vec::with_capacity(capacity + 12);
    if framing == Framing::Buffers {
        frame.extend([serial, 1].into_iter().flat_map(u32::to_be_bytes));
    }
    frame.extend([0; 4]);
    let start = frame.len();
    write(&mut frame);
    let length = (frame.len() - start) as u32;
    frame[start - 4..start].copy_from_slice(&length.to_be_bytes());
    frame
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn limits(max_bytes: usize, unfinished: usize) -> FrameLimits {
        FrameLimits { max_bytes, stall: Duration::from_secs(30), unfinished: Budget::new(unfinished) }
    }

    async fn refusal(bytes: &[u8], framing: Framing, limits: FrameLimits) -> String {
        // The writer stays open, so only a limit can end the read.
        let (mut writer, reader) = tokio::io::duplex(1024);
        writer.write_all(bytes).await.unwrap();
        FrameReader::new(reader, framing, limits).next().await.unwrap_err().to_string()
    }

    #[tokio::test]
    async fn buffers_are_joined_and_may_be_empty() {
        let bytes = b"\0\0\0\x07\0\0\0\x03\0\0\0\x01a\0\0\0\0\0\0\0\x02bc";
        let mut reader = FrameReader::new(&bytes[..], Framing::Buffers, limits(3, 3));
        let frame = reader.next().await.unwrap().unwrap();
        assert_eq!((frame.serial, frame.bytes.as_slice()), (7, &b"abc"[..]));
        assert!(reader.next().await.unwrap().is_none());
        assert!(reader.limits.unfinished.empty_share().grow(3));
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_sends_ahead_waits_for_the_room_of_its_own_frame() {
        let bytes = b"\0\0\0\x03abc\0\0\0\x03def";
        let mut reader = FrameReader::new(&bytes[..], Framing::Length, limits(3, 4));
        let first = reader.next_held().await.unwrap();
        let mut second = std::pin::pin!(reader.next());
        assert!(tokio::time::timeout(Duration::from_secs(1), &mut second).await.is_err());
        drop(first);
        assert_eq!(second.await.unwrap().unwrap().bytes, b"def");
    }

    #[tokio::test(start_paused = true)]
    async fn each_limit_has_its_own_message() {
        let cases: [(&[u8], _, _); 5] = [
            (b"\0\0\0\x65", Framing::Length, "past the limit of 100 B"),
            (b"\0\0\0\x33", Framing::Length, "unfinished frames"),
            (b"\0\0\0\x09abc", Framing::Length, "stalled for 30s"),
            (b"\0\0\0\x01\x7f\0\0\0", Framing::Buffers, "buffers"),
            (b"\x16\x03\x01\x02\0\x01\0\x01\xfc\x03\x03\x99", Framing::Buffers, "speaks TLS"),
        ];
        for (bytes, framing, expected) in cases {
            let message = refusal(bytes, framing, limits(100, 50)).await;
            assert!(message.contains(expected), "{message}");
        }
    }
}
