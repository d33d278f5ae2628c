//! One client of a cluster: its name, its lease, and the calls that need no DataNode.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::health::Health;
use super::name_node::NameNodes;
use super::proto::name_node::{self as calls, DefaultsReply, DoneReply, KeyReply, Permission, StatusReply};
use super::proto::{Empty, EncryptionKey, FileStatus, ServerDefaults};
use super::settings::Settings;
use crate::retry::Backoff;

/// Paths are absolute.
pub struct Client {
    /// The NameNode knows the holder of a lease by this.
    pub(super) name: String,
    pub(super) settings: Arc<Settings>,
    pub(super) health: Arc<Health>,
    pub(super) name_nodes: NameNodes,
    pub(super) open_files: AtomicUsize,
    defaults: OnceCell<ServerDefaults>,
    encryption_key: Mutex<Option<EncryptionKey>>,
}

impl Client {
    pub fn new(settings: Settings, health: Arc<Health>) -> Arc<Self> {
        let settings = Arc::new(settings);
        Arc::new(Self {
            name: format!("flumen-{}", uuid::Uuid::new_v4()),
            name_nodes: NameNodes::new(settings.clone(), health.clone()),
            settings,
            health,
            open_files: AtomicUsize::new(0),
            defaults: OnceCell::new(),
            encryption_key: Mutex::default(),
        })
    }

    /// Never ends. It must run for as long as files are written.
    pub async fn renew_lease(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.settings.heartbeat).await;
            if self.open_files.load(Ordering::Relaxed) > 0 {
                let renewal =
                    self.name_nodes.call::<Empty>("renewLease", calls::Holder { client: self.name.clone() });
                // If the lease is lost, the next commit says so.
                let _ = tokio::time::timeout(4 * self.settings.patience, renewal).await;
            }
        }
    }

    pub async fn make_directories(&self, path: &str) -> io::Result<()> {
        let request = calls::MakeDirectories {
            path: path.into(),
            masked: Permission { bits: 0o777 & !self.settings.umask },
            makes_parents: true,
            unmasked: Permission { bits: 0o777 },
        };
        self.name_nodes.call::<Empty>("mkdirs", request).await.map(drop)
    }

    /// Fails with `AlreadyExists` if the name is taken.
    pub async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let request = calls::Rename { from: from.into(), to: to.into(), overwrites: false };
        let outcome = self.name_nodes.call_with_doubt::<Empty>("rename2", request).await;
        match outcome.reply {
            Err(error) if outcome.is_in_doubt && error.kind() == io::ErrorKind::NotFound => {
                self.status(to).await.map(drop)
            }
            reply => reply.map(drop),
        }
    }

    pub async fn delete(&self, path: &str) -> io::Result<()> {
        let request = calls::Delete { path: path.into(), is_recursive: false };
        self.name_nodes.call::<Empty>("delete", request).await.map(drop)
    }

    /// Has the NameNode take a file from its writer. Tells whether it is closed already.
    pub async fn recover_lease(&self, path: &str) -> io::Result<bool> {
        let request = calls::RecoverLease { path: path.into(), client: self.name.clone() };
        Ok(self.name_nodes.call::<DoneReply>("recoverLease", request).await?.is_done)
    }

    pub async fn is_closed(&self, path: &str) -> io::Result<bool> {
        Ok(self
            .name_nodes
            .call::<DoneReply>("isFileClosed", calls::Path { path: path.into() })
            .await?
            .is_done)
    }

    /// Waits until the DataNodes have done it, which they are told at their next heartbeat.
    pub async fn truncate(&self, path: &str, length: u64) -> io::Result<()> {
        let request = calls::Truncate { path: path.into(), length, client: self.name.clone() };
        let mut is_done = self.name_nodes.call::<DoneReply>("truncate", request).await?.is_done;
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
        while !is_done {
            tokio::time::sleep(backoff.next_delay()).await;
            is_done = self.is_closed(path).await?;
        }
        Ok(())
    }

    pub async fn status(&self, path: &str) -> io::Result<FileStatus> {
        let reply: StatusReply =
            self.name_nodes.call("getFileInfo", calls::Path { path: path.into() }).await?;
        reply.status.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("there is no {path}")))
    }

    pub(super) async fn defaults(&self) -> io::Result<&ServerDefaults> {
        let fetch =
            async || Ok(self.name_nodes.call::<DefaultsReply>("getServerDefaults", Empty {}).await?.defaults);
        self.defaults.get_or_try_init(fetch).await
    }

    /// `None` unless the cluster has `dfs.encrypt.data.transfer`. Ask for it before a DataNode is timed, or
    /// that node is blamed for a slow NameNode.
    pub(super) async fn encryption_key(&self) -> io::Result<Option<EncryptionKey>> {
        if !self.defaults().await?.encrypts_transfer {
            return Ok(None);
        }
        let now = Timestamp::now().as_millisecond() as u64;
        if let Some(key) = self.encryption_key.lock().clone().filter(|key| key.expires_at > now) {
            return Ok(Some(key));
        }
        let key = self.name_nodes.call::<KeyReply>("getDataEncryptionKey", Empty {}).await?.key;
        self.encryption_key.lock().clone_from(&key);
        Ok(key)
    }

    pub(super) fn forget_encryption_key(&self) {
        self.encryption_key.lock().take();
    }
}
