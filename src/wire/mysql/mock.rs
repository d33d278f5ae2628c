//! A server that agrees to everything and remembers what it was sent. The interop suite has real ones.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

pub const PACKET_BYTES: usize = 4096;
const OK: &[u8] = b"\0\0\0\x02\0\0\0";
const LOCK_TIMEOUT: &[u8] = b"\xff\xb5\x04#HY000Lock wait timeout exceeded";
/// Inserts that have these words fail with errors that quote them: one that blames a row, and one that does not.
const QUOTING_ERRORS: [(&str, &[u8]); 2] = [
    ("taken", b"\xff\x26\x04#23000Duplicate entry 'taken' for key 'PRIMARY'"),
    ("frozen", b"\xff\x0a\x05#HY000Read-only at 'frozen'"),
];
const END: &[u8] = b"\xfe\0\0\x02\0";

#[derive(Default)]
struct Received {
    handshake: Vec<u8>,
    inserts: Vec<String>,
    /// The next insert that has this text times out on a lock.
    locked: Option<String>,
}

pub struct MockMysql {
    port: u16,
    received: Arc<Mutex<Received>>,
}

impl MockMysql {
    /// Nothing listens before [`Self::start`].
    pub fn stopped() -> Self {
        Self {
            port: TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
            received: Arc::default(),
        }
    }

    pub fn started() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), received: Arc::default() };
        server.accept(listener);
        server
    }

    pub fn start(&self) {
        self.accept(TcpListener::bind(("127.0.0.1", self.port)).unwrap());
    }

    fn accept(&self, listener: TcpListener) {
        let received = self.received.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let received = received.clone();
                std::thread::spawn(move || serve(socket, &received));
            }
        });
    }

    pub fn settings(&self) -> String {
        format!("hostname=127.0.0.1\nport={}\ndatabaseName=d\ntableName=t\nuser=u\n", self.port)
    }

    pub fn fail_once_at(&self, text: &str) {
        self.received.lock().locked = Some(text.to_owned());
    }

    pub fn last_handshake(&self) -> Vec<u8> {
        self.received.lock().handshake.clone()
    }

    pub fn inserts(&self) -> Vec<String> {
        self.received.lock().inserts.clone()
    }

    pub fn take_inserts(&self) -> Vec<String> {
        std::mem::take(&mut self.received.lock().inserts)
    }
}

fn serve(mut socket: TcpStream, received: &Mutex<Received>) -> io::Result<()> {
    // Protocol 4.1 with secure and pluggable logins, and a salt of 20 bytes in two parts.
    let greeting = b"\x0a5.7.25\0\x01\0\0\0saltsalt\0\x0d\xa2\x2d\x02\0\x08\0\x15\0\0\0\0\0\0\0\0\0\0saltsaltsalt\0mysql_native_password\0";
    send(&mut socket, 0, &[greeting])?;
    received.lock().handshake = receive(&mut socket)?;
    send(&mut socket, 2, &[OK])?;
    loop {
        let query = String::from_utf8_lossy(&receive(&mut socket)?[1..]).into_owned();
        if query.starts_with("SELECT @@") {
            let column: &[u8] = b"\x03def\0\0\0\x01c\0\x0c\x2d\0\xff\0\0\0\xfd\0\0\0\0\0";
            let row = format!("\x04{PACKET_BYTES}\0\x09OceanBase\x03UTC\x03UTC");
            send(
                &mut socket,
                1,
                &[b"\x05", column, column, column, column, column, END, row.as_bytes(), END],
            )?;
        } else if received.lock().locked.take_if(|text| query.contains(text.as_str())).is_some() {
            send(&mut socket, 1, &[LOCK_TIMEOUT])?;
        } else if let Some((_, error)) = QUOTING_ERRORS.iter().find(|(word, _)| query.contains(word)) {
            send(&mut socket, 1, &[error])?;
        } else {
            if query.contains(") VALUES (") {
                received.lock().inserts.push(query);
            }
            send(&mut socket, 1, &[OK])?;
        }
    }
}

fn send(socket: &mut TcpStream, first: u32, packets: &[&[u8]]) -> io::Result<()> {
    let framed = (first..)
        .zip(packets)
        .map(|(number, packet)| [&(packet.len() as u32 | number << 24).to_le_bytes(), *packet].concat());
    socket.write_all(&Vec::from_iter(framed).concat())
}

fn receive(socket: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut header = [0; 4];
    socket.read_exact(&mut header)?;
    let mut packet = vec![0; u32::from_le_bytes(header) as usize & 0xff_ffff];
    socket.read_exact(&mut packet).map(|()| packet)
}
