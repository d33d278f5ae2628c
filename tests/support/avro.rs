//! The least that speaks Flume's Avro RPC, written from its bytes and sharing no code with flumen.

use std::io::{self, Read, Write};
use std::net::TcpStream;

const FLUME_HASH: [u8; 16] = 0x86aa_dae2_c454_74c0_fe93_ffd0_f235_0a65_u128.to_be_bytes();

pub struct AvroClient {
    pub socket: TcpStream,
    calls: u32,
}

impl AvroClient {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, calls: 0 }
    }

    /// Sends each line as an event, and tells whether the answer is OK.
    pub fn append(&mut self, lines: &str) -> io::Result<bool> {
        self.send(&[], lines)?;
        self.answer()
    }

    pub fn send(&mut self, headers: &[(&str, &str)], lines: &str) -> io::Result<()> {
        let mut call =
            if self.calls == 0 { [&FLUME_HASH[..], &[0], &FLUME_HASH, &[0]].concat() } else { Vec::new() };
        call.push(0);
        put_text(&mut call, "appendBatch");
        for line in lines.lines() {
            call.push(2);
            for (name, value) in headers {
                call.push(2);
                for text in &[name, value] {
                    put_text(&mut call, text);
                }
            }
            call.push(0);
            put_text(&mut call, line);
        }
        call.push(0);
        self.calls += 1;
        self.socket.write_all(
            &[&[self.calls, 1, call.len() as u32].map(u32::to_be_bytes).concat(), &call[..]].concat(),
        )
    }

    pub fn answer(&mut self) -> io::Result<bool> {
        let _serial = self.read_u32()?;
        let buffers = self.read_u32()?;
        let mut reply = Vec::new();
        for _ in 0..buffers {
            let length = self.read_u32()?;
            (&self.socket).take(length.into()).read_to_end(&mut reply)?;
        }
        Ok(reply.ends_with(&[0, 0, 0]))
    }

    fn read_u32(&mut self) -> io::Result<u32> {
        let mut bytes = [0; 4];
        self.socket.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
    }
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    let mut zigzag = text.len() * 2;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
    out.extend(text.as_bytes());
}
