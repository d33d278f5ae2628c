//! Reads nodes from ZooKeeper, through whichever of its servers answers. Every call blocks.

mod session;

use std::fmt;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

pub use self::session::Session;
use super::stream::Endpoint;
use crate::fault::{Fault, Reason};
use crate::text::excerpt;

const DEFAULT_PORT: u16 = 2181;

/// Servers that have the same nodes, and the node under which all paths lie.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ensemble {
    servers: Vec<Endpoint>,
    /// Empty, or a path without a slash at its end.
    chroot: String,
}

impl Ensemble {
    /// Reads `host:port,host:port/chroot`. An error continues a sentence about the text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (list, chroot) = text.split_at(text.find('/').unwrap_or(text.len()));
        let chroot = chroot.trim_end_matches(['/', ' ']);
        if chroot.contains(',') && chroot.contains(':') {
            return Err("has a path before its last server; write it once, at the end".into());
        }
        let is_invalid = |name: &str| ["", ".", ".."].contains(&name) || name.contains(char::is_control);
        if chroot.split('/').skip(1).any(is_invalid) {
            return Err(format!("has `{}` in place of a path", excerpt(chroot)));
        }
        let servers = list.split(',').map(str::trim).filter(|server| !server.is_empty()).map(parse_server);
        let servers = servers.collect::<Result<Vec<_>, _>>()?;
        if servers.is_empty() {
            return Err("names no server".into());
        }
        Ok(Self { servers, chroot: chroot.to_owned() })
    }

    /// Runs `read` in a session with one server after another, until it succeeds.
    pub fn read<T>(&self, read: impl Fn(&mut Session) -> io::Result<T>) -> Result<T, Fault> {
        // In a random order, so that a server which is down does not delay every reader.
        let mut order = Vec::from_iter(&self.servers);
        fastrand::shuffle(&mut order);
        let mut failures = Vec::new();
        for server in order {
            match self.read_from(server, &read) {
                Ok(found) => return Ok(found),
                Err(error) => failures.push((address(server), error)),
            }
        }
        // In a fixed order, so that the same outage is the same fault.
        failures.sort_by(|one, other| one.0.cmp(&other.0));
        let first = Fault::io("ask", format_args!("ZooKeeper at {self}"), &failures[0].1);
        if failures.iter().all(|(_, error)| Reason::from(error).as_str() == first.cause) {
            return Err(first);
        }
        let causes = failures.iter().map(|(server, error)| format!("{server}: {}", Reason::from(error)));
        Err(Fault { cause: Vec::from_iter(causes).join("; "), ..first })
    }

    /// One name may stand for the whole ensemble, so each of its addresses is tried.
    fn read_from<T>(&self, server: &Endpoint, read: impl Fn(&mut Session) -> io::Result<T>) -> io::Result<T> {
        let mut addresses = Vec::from_iter((server.host.as_str(), server.port).to_socket_addrs()?);
        addresses.sort_by_key(SocketAddr::is_ipv6);
        let mut first_error = None;
        for address in addresses {
            match Session::open(address, &self.chroot).and_then(|mut session| read(&mut session)) {
                Ok(found) => return Ok(found),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into()))
    }
}

impl fmt::Display for Ensemble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Vec::from_iter(self.servers.iter().map(address)).join(","), self.chroot)
    }
}

fn parse_server(text: &str) -> Result<Endpoint, String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(DEFAULT_PORT)),
    };
    let server = port.map(|port| Endpoint::new(host, port));
    server
        .filter(|server| !server.host.is_empty() && !host.contains(|c: char| c == ' ' || c.is_control()))
        .ok_or_else(|| format!("has `{}` in place of a host and a port", excerpt(text)))
}

fn address(Endpoint { host, port }: &Endpoint) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_list_of_servers_may_end_in_a_path() {
        let cases = [
            ("a", Ok("a:2181")),
            ("a:1, b,/", Ok("a:1,b:2181")),
            ("[::1],[::2]:7/kafka/old/", Ok("[::1]:2181,[::2]:7/kafka/old")),
            ("/kafka", Err("names no server")),
            ("a:port", Err("has `a:port` in place of a host and a port")),
            ("a:1 b:1", Err("has `a:1 b:1` in place of a host and a port")),
            ("a:1//kafka", Err("has `//kafka` in place of a path")),
            ("a:1/kafka,b:1/kafka", Err("has a path before its last server; write it once, at the end")),
        ];
        for (text, expected) in cases {
            let parsed = Ensemble::parse(text).map(|ensemble| ensemble.to_string());
            assert_eq!(parsed.as_deref().map_err(String::as_str), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn what_is_accepted_reads_back_as_it_is_shown(text in r"[a1:,/. \[\]é]{0,12}") {
            if let Ok(ensemble) = Ensemble::parse(&text) {
                prop_assert_eq!(Ensemble::parse(&ensemble.to_string()), Ok(ensemble));
            }
        }
    }
}
