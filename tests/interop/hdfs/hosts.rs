//! Stand-ins on loopback for a host that is switched off.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

/// A port whose queue of connections is full, so that the kernel drops each further SYN.
pub struct SwitchedOff {
    _listener: Socket,
    _queued: Vec<TcpStream>,
}

impl SwitchedOff {
    pub fn at(port: u16) -> Self {
        let address = SocketAddr::from(([127, 0, 0, 1], port));
        let listener = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        listener.set_reuse_address(true).unwrap();
        listener.bind(&address.into()).unwrap();
        listener.listen(0).unwrap();
        let connect = || TcpStream::connect_timeout(&address, Duration::from_millis(300)).ok();
        Self { _listener: listener, _queued: std::iter::from_fn(connect).collect() }
    }
}

/// Passes connections on until it is switched off. From then on they stay open, and carry nothing.
pub struct Relay {
    pub address: SocketAddr,
    is_off: Arc<AtomicBool>,
    connections: Arc<AtomicUsize>,
}

impl Relay {
    pub fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap(),
            is_off: Arc::default(),
            connections: Arc::default(),
        };
        let (target, is_off, connections) =
            (target.to_owned(), relay.is_off.clone(), relay.connections.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let server = TcpStream::connect(&target).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, is_off) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), is_off.clone());
                    thread::spawn(move || pass_on(from, to, &is_off));
                }
            }
        });
        relay
    }

    pub fn switch_off(&self) {
        self.is_off.store(true, Ordering::SeqCst);
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, is_off: &AtomicBool) {
    let mut buffer = [0; 8192];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if !is_off.load(Ordering::SeqCst) && to.write_all(&buffer[..count]).is_err() {
            return;
        }
    }
}
