//! Finds file systems, and keeps one connection to each cluster.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::cluster::{Cluster, Login};
use super::local::LocalDisk;
use super::site::{NO_DEFAULT, Site};
use super::{FileSystem, Scheme};
use crate::config::SystemProperties;

pub struct FileSystems {
    system: SystemProperties,
    login: Login,
    call_timeout: Duration,
    clusters: Mutex<HashMap<String, Arc<Cluster>>>,
}

impl FileSystems {
    pub fn new(system: SystemProperties, login: Login, call_timeout: Duration) -> Self {
        Self { system, login, call_timeout, clusters: Mutex::default() }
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
        // Events can name clusters, for their schemas, and each connection has a thread.
        if clusters.len() >= 8 {
            clusters.retain(|_, cluster| Arc::strong_count(cluster) > 1);
        }
        let cluster = Cluster::new(authority, Site::load(&self.system)?, &self.login, self.call_timeout)?;
        Ok(clusters.entry(authority.clone()).or_insert(Arc::new(cluster)).clone())
    }

    /// The next use reads Hadoop's settings and connects again.
    pub fn disconnect(&self) {
        self.clusters.lock().clear();
    }
}
