//! A session with one server, which lasts for a few reads.
//!
//! A frame is a length and a record. Numbers are big-endian, and bytes and texts have a length in front.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut};

use crate::text::{self, excerpt};
use crate::wire::malformed;

/// For connecting, and for each reply.
const TIMEOUT: Duration = Duration::from_secs(3);
const SESSION_MILLIS: i32 = 30_000;
/// ZooKeeper's own client takes no more.
const MAX_REPLY_BYTES: usize = 1 << 20;

const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const CLOSE_SESSION: i32 = -11;

const NO_NODE: i32 = -101;
const NO_AUTH: i32 = -102;
const LOGIN_REQUIRED: i32 = -124;

pub struct Session<'a> {
    socket: TcpStream,
    chroot: &'a str,
    /// Of the last request.
    serial: i32,
}

impl<'a> Session<'a> {
    pub(super) fn open(address: SocketAddr, chroot: &'a str) -> io::Result<Self> {
        let socket = TcpStream::connect_timeout(&address, TIMEOUT).map_err(plain)?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let mut request = Vec::new();
        request.put_i32(0); // The protocol's version.
        request.put_i64(0); // The last change seen.
        request.put_i32(SESSION_MILLIS);
        request.put_i64(0); // No earlier session.
        put_bytes(&mut request, &[0; 16]); // Its password.
        exchange(&socket, &request)?;
        Ok(Self { socket, chroot, serial: 0 })
    }

    /// `None` if there is no such node.
    pub fn data(&mut self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let Some(reply) = self.call(GET_DATA, path)? else { return Ok(None) };
        Ok(Some(take_bytes(&mut reply.as_slice())?.to_vec()))
    }

    /// Their names. A node that does not exist has none.
    pub fn children(&mut self, path: &str) -> io::Result<Vec<String>> {
        self.call(GET_CHILDREN, path)?.map_or(Ok(Vec::new()), |reply| parse_names(&reply))
    }

    fn call(&mut self, operation: i32, path: &str) -> io::Result<Option<Vec<u8>>> {
        let path = format!("{}{path}", self.chroot);
        let mut request = self.header(operation);
        put_bytes(&mut request, path.as_bytes());
        request.put_u8(0); // No watch.
        let reply = exchange(&self.socket, &request)?;
        Ok(parse_reply(&reply, self.serial, &path)?.map(<[u8]>::to_vec))
    }

    fn header(&mut self, operation: i32) -> Vec<u8> {
        self.serial += 1;
        [self.serial.to_be_bytes(), operation.to_be_bytes()].concat()
    }
}

impl Drop for Session<'_> {
    /// If this fails, the session expires.
    fn drop(&mut self) {
        let request = self.header(CLOSE_SESSION);
        let _ = exchange(&self.socket, &request);
    }
}

fn exchange(mut socket: &TcpStream, request: &[u8]) -> io::Result<Vec<u8>> {
    let mut frame = Vec::new();
    put_bytes(&mut frame, request);
    socket.write_all(&frame).map_err(plain)?;
    let reply = read_frame(Timed { socket, deadline: Instant::now() + TIMEOUT });
    if reply.is_err() {
        // Nobody is to wait for this server again.
        let _ = socket.shutdown(Shutdown::Both);
    }
    reply.map_err(plain)
}

/// A socket whose reads all end by one time, however slowly the bytes come.
struct Timed<'a> {
    socket: &'a TcpStream,
    deadline: Instant,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.socket.set_read_timeout(Some(left))?;
        self.socket.read(buffer)
    }
}

fn plain(error: io::Error) -> io::Error {
    use io::ErrorKind::*;
    match error.kind() {
        TimedOut | WouldBlock => {
            io::Error::new(TimedOut, format!("no reply within {}", text::duration(TIMEOUT)))
        }
        UnexpectedEof | ConnectionReset | BrokenPipe => {
            io::Error::other("it closed the connection, as a server does that has no quorum or wants TLS")
        }
        _ => error,
    }
}

fn read_frame(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_REPLY_BYTES {
        let limit = text::bytes(MAX_REPLY_BYTES as u64);
        return Err(malformed(format!("its reply is not ZooKeeper's, or is over {limit}")));
    }
    let mut frame = vec![0; length];
    reader.read_exact(&mut frame)?;
    Ok(frame)
}

/// What follows the header. `None` if there is no node at `path`.
fn parse_reply<'a>(mut reply: &'a [u8], serial: i32, path: &str) -> io::Result<Option<&'a [u8]>> {
    let (Ok(answered), Ok(_last_change), Ok(code)) =
        (reply.try_get_i32(), reply.try_get_i64(), reply.try_get_i32())
    else {
        return Err(garbled());
    };
    let path = excerpt(path);
    match code {
        _ if answered != serial => Err(garbled()),
        0 => Ok(Some(reply)),
        NO_NODE => Ok(None),
        NO_AUTH | LOGIN_REQUIRED => {
            Err(io::Error::other(format!("{path} needs a login, and flumen has none for ZooKeeper")))
        }
        _ => Err(io::Error::other(format!("it refused to read {path}, with error {code}"))),
    }
}

fn parse_names(mut record: &[u8]) -> io::Result<Vec<String>> {
    let count = record.try_get_i32().map_err(|_| garbled())?;
    (0..count).map(|_| Ok(String::from_utf8_lossy(take_bytes(&mut record)?).into_owned())).collect()
}

fn put_bytes(record: &mut Vec<u8>, bytes: &[u8]) {
    record.put_u32(bytes.len() as u32);
    record.put_slice(bytes);
}

/// A negative length stands for none.
fn take_bytes<'a>(record: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let length = record.try_get_i32().map_err(|_| garbled())?;
    record.split_off(..length.max(0) as usize).ok_or_else(garbled)
}

fn garbled() -> io::Error {
    malformed("its reply is not ZooKeeper's")
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn names_in(frame: &[u8]) -> io::Result<Vec<String>> {
        parse_names(parse_reply(&read_frame(frame)?, 1, "/a")?.unwrap_or_default())
    }

    fn frame_of(code: i32, names: &[String]) -> Vec<u8> {
        let mut record = Vec::new();
        record.put_i32(1);
        record.put_i64(7);
        record.put_i32(code);
        record.put_i32(names.len() as i32);
        for name in names {
            put_bytes(&mut record, name.as_bytes());
        }
        let mut frame = Vec::new();
        put_bytes(&mut frame, &record);
        frame
    }

    #[test]
    fn a_refusal_and_a_stranger_are_named() {
        let cause = |frame: &[u8]| names_in(frame).unwrap_err().to_string();
        assert_eq!(cause(&frame_of(NO_AUTH, &[])), "/a needs a login, and flumen has none for ZooKeeper");
        assert!(cause(b"HTTP/1.1 400 Bad Request").starts_with("its reply is not ZooKeeper's, or is over"));
    }

    #[test]
    fn a_silent_server_is_given_up() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let error = Session::open(server.local_addr().unwrap(), "").err().unwrap();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn names_come_back_and_damage_is_at_worst_an_error(
            names in vec("[a中]{0,3}", 0..4),
            place in any::<prop::sample::Index>(),
            byte in any::<u8>(),
        ) {
            let mut frame = frame_of(0, &names);
            prop_assert_eq!(names_in(&frame).unwrap(), names);
            let place = place.index(frame.len());
            prop_assert!(names_in(&frame[..place]).is_err());
            frame[place] = byte;
            let _ = names_in(&frame);
        }
    }
}
