//! The DataHub source, with replies that are too large for it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::*;

const TOO_LARGE: usize = (32 << 20) + 1;
/// A reply with more than this, before compression, is replaced.
const LARGEST_PASSED: usize = 20_000;

/// How a reply tells its size.
#[derive(Clone, Copy, Debug)]
enum Framing {
    Length,
    Chunks,
    Closing,
    /// It is small, and announces what it unpacks to.
    RawSize,
}

impl Framing {
    fn write_too_large(self, socket: &mut TcpStream) -> io::Result<()> {
        let (headers, length) = match self {
            Self::Length => (format!("Content-Length: {TOO_LARGE}\r\n\r\n"), TOO_LARGE),
            Self::Chunks => (format!("Transfer-Encoding: chunked\r\n\r\n{TOO_LARGE:x}\r\n"), TOO_LARGE),
            Self::Closing => ("\r\n".into(), TOO_LARGE),
            Self::RawSize => {
                let raw_size = format!("x-datahub-content-raw-size: {TOO_LARGE}");
                (format!("Content-Encoding: lz4\r\n{raw_size}\r\nContent-Length: 9\r\n\r\n"), 9)
            }
        };
        write!(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\n{headers}")?;
        socket.write_all(&vec![b' '; length])
    }
}

/// Gives a request or a reply, and the size of its body before compression.
fn read_message(socket: &mut BufReader<TcpStream>) -> io::Result<(Vec<u8>, usize)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if socket.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let number = |name| head.to_lowercase().lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    let mut body = vec![0; number("content-length: ").unwrap_or(0)];
    socket.read_exact(&mut body)?;
    Ok(([head.as_bytes(), &body].concat(), number("x-datahub-content-raw-size: ").unwrap_or(body.len())))
}

/// The emulator keeps its pages small, so this stands before it and swells the larger ones. Gives its port.
fn swelling_relay(hub: u16, framing: Framing) -> u16 {
    let relay = move |client| -> io::Result<()> {
        let (mut client, mut hub) = (BufReader::new(client), BufReader::new(connect(hub)));
        loop {
            hub.get_mut().write_all(&read_message(&mut client)?.0)?;
            let (reply, size) = read_message(&mut hub)?;
            if size > LARGEST_PASSED {
                return framing.write_too_large(client.get_mut());
            }
            client.get_mut().write_all(&reply)?;
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            std::thread::spawn(move || relay(client));
        }
    });
    port
}

#[test]
fn the_source_asks_for_fewer_records_however_a_reply_is_too_large() {
    let lines = format!("{}\n", "x".repeat(1000)).repeat(30);
    let cases = [
        (Framing::RawSize, "LZ4"),
        (Framing::Length, "none"),
        (Framing::Chunks, "none"),
        (Framing::Closing, "none"),
        (Framing::Length, "DEFLATE"),
    ];
    for (framing, compression) in cases {
        let scratch = Scratch::new();
        let hub = scratch.hub("lab/blobs", "");
        hub.run_on("write", &lines);
        let source = hub.source(&format!(
            "datahub.endPoint=http://127.0.0.1:{};datahub.compressType={compression};datahub.batchSize=40",
            swelling_relay(hub.port, framing)
        ));
        let agent = scratch.agent("a", &flow(&source, MEMORY, ROLL));
        wait_until("all is read", || {
            assert!(!agent.log().contains("cannot read"), "{framing:?}, {compression}");
            scratch.output("out") == lines.as_bytes()
        });
    }
}
