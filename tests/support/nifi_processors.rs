//! NiFi's real processors, as `NifiPeer.java` runs them.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::Shutdown;

use super::{Process, SMALL_JVM, Scratch, connect, interop_file, read_until_closed};

pub struct Nifi {
    port: u16,
    _process: Process,
    _home: Scratch,
}

#[derive(Clone, Debug, Default)]
pub struct FlowFile {
    pub content: Vec<u8>,
    pub attributes: BTreeMap<String, String>,
}

impl FlowFile {
    pub fn new(content: impl Into<Vec<u8>>, attributes: &[(&str, &str)]) -> Self {
        let attributes = attributes.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self { content: content.into(), attributes }
    }
}

/// What a processor has given out, by relationship.
pub type Routed = BTreeMap<String, Vec<FlowFile>>;

impl Nifi {
    pub fn start() -> Self {
        let home = Scratch::new();
        let mut java =
            home.java("nifi", &format!("{SMALL_JVM} -Dorg.slf4j.simpleLogger.defaultLogLevel=warn"));
        // Java passes a command its arguments in the locale's character set.
        java.env("LC_ALL", "C.UTF-8").arg(interop_file("peers/NifiPeer.java"));
        let process = Process::spawn("nifi", java);
        let port = process.expect_log("READY").rsplit(' ').next().unwrap().parse().unwrap();
        Self { port, _process: process, _home: home }
    }

    /// Queues the FlowFiles, and triggers the processor once. Properties go by the names in NiFi's dialog.
    #[track_caller]
    pub fn run(&self, processor: &str, properties: &[(&str, &str)], flowfiles: &[FlowFile]) -> Routed {
        let mut order = format!("processor {}\n", hex(processor));
        for (name, value) in properties {
            order += &format!("property {} {}\n", hex(name), hex(value));
        }
        for FlowFile { content, attributes } in flowfiles {
            order += &format!("flowfile {}\n", hex(content));
            for (name, value) in attributes {
                order += &format!("attribute {} {}\n", hex(name), hex(value));
            }
        }
        let mut socket = connect(self.port);
        socket.write_all(order.as_bytes()).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();

        let mut routed = Routed::new();
        let mut relationship = String::new();
        for line in read_until_closed(socket).lines() {
            match Vec::from_iter(line.split(' '))[..] {
                ["flowfile", content, name] => {
                    relationship = text(name);
                    routed.entry(relationship.clone()).or_default().push(FlowFile::new(bytes(content), &[]));
                }
                ["attribute", name, value] => {
                    let flowfile = routed.get_mut(&relationship).unwrap().last_mut().unwrap();
                    flowfile.attributes.insert(text(name), text(value));
                }
                ["error", error] => panic!("{processor} failed: {}", text(error)),
                _ => panic!("NiFi answered {line}"),
            }
        }
        routed
    }
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    let digits = bytes.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from_digit(digit.into(), 16).unwrap()).collect()
}

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn text(hex: &str) -> String {
    String::from_utf8(bytes(hex)).unwrap()
}
