//! What Kafka keeps in ZooKeeper: the brokers that are running, and the offsets of old consumer groups.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::fault::Fault;
use crate::text::excerpt;
use crate::wire::malformed;
use crate::wire::zookeeper::{Ensemble, Session};

const BROKERS: &str = "/brokers/ids";
/// How long a group waits for its old offsets. An ensemble elects a leader, or a server restarts, in less.
const OFFSETS_TIMEOUT: Duration = Duration::from_secs(20);

/// Clones share what they have learnt.
#[derive(Clone)]
pub struct ZooKeeper {
    ensemble: Ensemble,
    last_brokers: Arc<Mutex<Option<String>>>,
    /// Since when each question about offsets has failed.
    failing_since: Arc<Mutex<Option<Instant>>>,
}

impl PartialEq for ZooKeeper {
    fn eq(&self, other: &Self) -> bool {
        self.ensemble == other.ensemble
    }
}

/// What ZooKeeper has for some partitions of a group.
pub enum OldOffsets {
    /// One entry for each partition that was asked about.
    Known(Vec<Option<i64>>),
    /// ZooKeeper has been away for so long that it may be gone for good.
    Unknown(Fault),
}

impl ZooKeeper {
    pub fn new(ensemble: Ensemble) -> Self {
        Self { ensemble, last_brokers: Arc::default(), failing_since: Arc::default() }
    }

    /// As `host:port`, separated by commas. Brokers go on serving without ZooKeeper, so while it is away
    /// its last answer counts. Blocks.
    pub fn brokers(&self, protocol: &str) -> Result<String, Fault> {
        let registrations = match self.ensemble.read(registrations) {
            Ok(registrations) => registrations,
            Err(fault) => return self.last_brokers.lock().clone().ok_or(fault),
        };
        let brokers = addresses(&registrations, protocol).map_err(|cause| {
            Fault::new("find brokers in", format_args!("ZooKeeper at {}", self.ensemble), cause)
        })?;
        *self.last_brokers.lock() = Some(brokers.clone());
        Ok(brokers)
    }

    /// Each partition is a topic and a number. After a fault it is worth asking again. Blocks.
    pub fn offsets(&self, group: &str, partitions: &[(&str, i32)]) -> Result<OldOffsets, Fault> {
        let asked = Instant::now();
        let offsets = self.ensemble.read(|session| {
            partitions.iter().map(|(topic, partition)| offset(session, group, topic, *partition)).collect()
        });
        let mut failing_since = self.failing_since.lock();
        match offsets {
            Ok(offsets) => {
                *failing_since = None;
                Ok(OldOffsets::Known(offsets))
            }
            Err(fault) if failing_since.get_or_insert(asked).elapsed() < OFFSETS_TIMEOUT => Err(fault),
            Err(fault) => Ok(OldOffsets::Unknown(fault)),
        }
    }
}

fn offset(session: &mut Session, group: &str, topic: &str, partition: i32) -> io::Result<Option<i64>> {
    let path = format!("/consumers/{group}/offsets/{topic}/{partition}");
    let Some(data) = session.data(&path)? else { return Ok(None) };
    match String::from_utf8_lossy(&data).trim().parse::<i64>() {
        Ok(offset) => Ok(Some(offset).filter(|offset| *offset >= 0)),
        Err(_) => Err(malformed(format!("{} holds no offset", excerpt(&path)))),
    }
}

/// What a broker says of itself.
#[derive(Deserialize)]
struct Registration {
    /// Of the plaintext listener. Kafka 0.8 has nothing else.
    host: Option<String>,
    port: Option<i32>,
    /// As `NAME://host:port`.
    endpoints: Option<Vec<String>>,
    /// Before Kafka 0.10.2, a listener's name is its protocol.
    #[serde(default, rename = "listener_security_protocol_map")]
    protocols: BTreeMap<String, String>,
}

struct Listener<'a> {
    name: &'a str,
    protocol: &'a str,
    address: String,
}

impl Registration {
    fn listeners(&self) -> Vec<Listener<'_>> {
        let mut listeners = Vec::new();
        if let Some(endpoints) = &self.endpoints {
            for (name, address) in endpoints.iter().filter_map(|endpoint| endpoint.split_once("://")) {
                let protocol = self.protocols.get(name).map_or(name, String::as_str);
                listeners.push(Listener { name, protocol, address: address.to_owned() });
            }
        } else if let (Some(host), Some(port)) = (&self.host, self.port) {
            let address =
                if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
            listeners.push(Listener { name: "PLAINTEXT", protocol: "PLAINTEXT", address });
        }
        listeners
    }
}

fn registrations(session: &mut Session) -> io::Result<Vec<Registration>> {
    let mut found = Vec::new();
    for id in session.children(BROKERS)? {
        let path = format!("{BROKERS}/{id}");
        // A broker may have stopped since the listing.
        if let Some(data) = session.data(&path)? {
            let unreadable = |_| malformed(format!("{} does not describe a broker", excerpt(&path)));
            found.push(serde_json::from_slice(&data).map_err(unreadable)?);
        }
    }
    Ok(found)
}

/// Of each broker, the listener that is named after the protocol, or else the first that speaks it.
fn addresses(registrations: &[Registration], protocol: &str) -> Result<String, String> {
    if registrations.is_empty() {
        return Err(format!("{BROKERS} lists none; they are all down, or use another path or no ZooKeeper"));
    }
    let mut addresses = Vec::new();
    let mut others = Vec::new();
    for registration in registrations {
        let (fitting, rest): (Vec<_>, Vec<_>) =
            registration.listeners().into_iter().partition(|listener| listener.protocol == protocol);
        let best = fitting.into_iter().min_by_key(|listener| listener.name != protocol);
        addresses.extend(best.map(|listener| listener.address));
        others.extend(rest.iter().map(|listener| listener.protocol));
    }
    if addresses.is_empty() {
        others.sort_unstable();
        others.dedup();
        let others = excerpt(&others.join(", "));
        return Err(format!("`security.protocol` is {protocol}, and they listen only for {others}"));
    }
    Ok(addresses.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_registration_gives_the_listener_that_fits() {
        let registrations = [
            r#"{"version":1,"host":"old","port":1,"jmx_port":-1}"#,
            r#"{"version":2,"host":null,"port":-1,"endpoints":["SSL://[::1]:2"]}"#,
            r#"{"version":5,"host":"c","port":3,"endpoints":["IN://c:3","OUT://c:4","PLAINTEXT://c:5","MORE://c:6"],
                "listener_security_protocol_map":{"IN":"PLAINTEXT","OUT":"SSL","PLAINTEXT":"PLAINTEXT","MORE":"SSL"}}"#,
        ];
        let registrations = registrations.map(|json| serde_json::from_str(json).unwrap());
        assert_eq!(addresses(&registrations, "PLAINTEXT").unwrap(), "old:1,c:5");
        assert_eq!(addresses(&registrations, "SSL").unwrap(), "[::1]:2,c:4");
        assert_eq!(
            addresses(&registrations, "SASL_SSL").unwrap_err(),
            "`security.protocol` is SASL_SSL, and they listen only for PLAINTEXT, SSL"
        );
    }
}
