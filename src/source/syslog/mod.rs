//! The three syslog sources. Flume has two parsers, whose headers differ: `classic` is that of
//! syslogtcp and syslogudp, and `multiport` the other.

mod classic;
mod common;
mod framing;
mod message;
mod multiport;
mod stream;
mod tcp;
mod udp;

#[cfg(test)]
mod tests;

pub use self::tcp::{MULTIPORT, TCP};
pub use self::udp::TYPE as UDP;
