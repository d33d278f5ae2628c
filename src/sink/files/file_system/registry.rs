//! Finds file systems, and keeps one connection to each cluster.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::cluster::Cluster;
use super::local::LocalDisk;
use super::site::{NO_DEFAULT, Site};
use super::{FileSystem, Scheme};
use crate::config::SystemProperties;
use crate::status::Probe;
use crate::wire::hdfs::{Health, Login, Settings};

/// Events can name clusters, for their schemas, and each connection has a thread.
const MAX_UNUSED_CLUSTERS: usize = 8;

pub struct FileSystems {
    system: SystemProperties,
    login: Login,
    call_timeout: Duration,
    probe: Arc<Probe>,
    clusters: Mutex<HashMap<String, Arc<Cluster>>>,
    /// It is kept when the connections are dropped.
    health: Mutex<HashMap<String, Arc<Health>>>,
}

impl FileSystems {
    pub fn new(system: SystemProperties, login: Login, call_timeout: Duration, probe: Arc<Probe>) -> Self {
        Self { system, login, call_timeout, probe, clusters: Mutex::default(), health: Mutex::default() }
    }

    pub fn system(&self) -> &SystemProperties {
        &self.system
    }

    pub fn get(&self, scheme: &Scheme) -> io::Result<Arc<dyn FileSystem>> {
        let default = || Site::load(&self.system)?.default_scheme();
        let authority = match scheme {
            Scheme::Local => return Ok(Arc::new(LocalDisk)),
            Scheme::Default => return self.get(&default()?),
            Scheme::Hdfs(authority) if authority.is_empty() => {
                return match default()? {
                    named @ Scheme::Hdfs(_) => self.get(&named),
                    _ => Err(io::Error::other(format!("it names no host, and {NO_DEFAULT}"))),
                };
            }
            Scheme::Hdfs(authority) => authority,
        };
        let mut clusters = self.clusters.lock();
        if let Some(cluster) = clusters.get(authority) {
            return Ok(cluster.clone());
        }
        if clusters.len() >= MAX_UNUSED_CLUSTERS {
            clusters.retain(|_, cluster| Arc::strong_count(cluster) > 1);
        }
        let values = Site::load(&self.system)?.values;
        let settings = Settings::new(authority, values, &self.login, self.call_timeout)?;
        let cluster = Cluster::new(authority, settings, self.health_of(authority), self.call_timeout)?;
        Ok(clusters.entry(authority.clone()).or_insert(Arc::new(cluster)).clone())
    }

    fn health_of(&self, authority: &str) -> Arc<Health> {
        let mut known = self.health.lock();
        if known.len() >= MAX_UNUSED_CLUSTERS {
            known.retain(|other, health| other == authority || Arc::strong_count(health) > 1);
        }
        let probe = self.probe.clone();
        let unknown = || Arc::new(Health::new(move |news| probe.warn(news)));
        known.entry(authority.to_owned()).or_insert_with(unknown).clone()
    }

    /// The next use reads Hadoop's settings and connects again.
    pub fn disconnect(&self) {
        self.clusters.lock().clear();
    }
}
