//! A client that forgets each line once the gateway has acknowledged it, and tries again until then.

use std::collections::VecDeque;
use std::io;
use std::net::TcpStream;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::support::*;

const PIECES_IN_A_CALL: usize = 20;
const PAUSE: Duration = Duration::from_millis(20);
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

type Unacknowledged = Mutex<VecDeque<String>>;

/// Sends until its last clone is dropped.
#[derive(Clone)]
pub struct Sender(Arc<Unacknowledged>);

impl Sender {
    pub fn start(port: u16) -> Self {
        let sender = Self(Arc::default());
        let pieces = Arc::downgrade(&sender.0);
        std::thread::spawn(move || {
            while send_on_one_connection(port, &pieces).is_err() && pieces.strong_count() > 0 {
                std::thread::sleep(PAUSE);
            }
        });
        sender
    }

    pub fn send(&self, lines: String) {
        self.0.lock().unwrap().push_back(lines);
    }

    pub fn wait_until_acknowledged(&self) {
        wait_until("the gateway has acknowledged every line", || self.0.lock().unwrap().is_empty());
    }
}

fn send_on_one_connection(port: u16, pieces: &Weak<Unacknowledged>) -> io::Result<()> {
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
    let mut client = AvroClient::new(socket);
    while let Some(pieces) = pieces.upgrade() {
        let call = Vec::from_iter(pieces.lock().unwrap().iter().take(PIECES_IN_A_CALL).cloned());
        if !call.is_empty() && client.append(&call.concat())? {
            pieces.lock().unwrap().drain(..call.len());
        } else {
            std::thread::sleep(PAUSE);
        }
    }
    Ok(())
}
