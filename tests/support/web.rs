//! Both ends of HTTP, in their plainest form.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::{connect, read_until_closed};

/// `head` is the method and the path, and then any headers on lines of their own. Gives the status and the body.
pub fn http_request(port: u16, head: &str, body: impl AsRef<[u8]>) -> (u16, String) {
    let (line, headers) =
        head.split_once('\n').map_or((head, String::new()), |(line, rest)| (line, format!("{rest}\r\n")));
    let (mut socket, body) = (connect(port), body.as_ref());
    let head = format!(
        "{line} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}Content-Length: {}\r\n\r\n",
        body.len()
    );
    socket.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let reply = read_until_closed(socket);
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub struct WebServer {
    pub port: u16,
    /// The head, in lower case, and the body of each request so far.
    pub requests: Arc<Mutex<Vec<(String, String)>>>,
}

impl WebServer {
    /// `answer` is given a request's head and body, and gives a status and a body.
    pub fn start(answer: impl Fn(&str, &str) -> (u16, String) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, answer) = (server.requests.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let requests = requests.clone();
                let answer = answer.clone();
                let mut socket = BufReader::new(socket);
                std::thread::spawn(move || {
                    while let Some((head, body)) = read_request(&mut socket) {
                        let (status, text) = answer(&head, &body);
                        requests.lock().unwrap().push((head, body));
                        let reply =
                            format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{text}", text.len());
                        let _ = socket.get_mut().write_all(reply.as_bytes());
                    }
                });
            }
        });
        server
    }

    pub fn bodies(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }
}

fn read_request(socket: &mut BufReader<TcpStream>) -> Option<(String, String)> {
    let lines = socket.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = Some(lines.collect::<Vec<_>>().join("\n").to_lowercase()).filter(|head| !head.is_empty())?;
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    socket.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
    Some((head, body))
}
