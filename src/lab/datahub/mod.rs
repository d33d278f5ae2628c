//! A stand-in for DataHub on loopback, in bounded memory, with faults on demand.
//!
//! `server` speaks HTTP and checks signatures, `routes` has the calls, and `store`, `topic`, `shard`,
//! `subscription` and `group` keep the state. It follows what the official SDKs expect of the service.
//! `remote` is the other side: it acts on a running emulator.

mod group;
mod remote;
mod routes;
mod server;
mod shard;
mod store;
mod subscription;
mod topic;
mod trouble;

#[cfg(test)]
mod testing;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use parking_lot::Mutex;
pub use remote::Remote;
use tokio_util::sync::{CancellationToken, DropGuard};
pub use trouble::InjectedFault;

use self::store::Store;
use self::trouble::InjectedFaults;
use crate::config::Secret;
use crate::wire::datahub::{Refusal, Schema};

pub struct Options {
    /// 0 picks a free one.
    pub port: u16,
    pub access_id: String,
    pub access_key: Secret,
    /// Of all records. Beyond it the oldest expire.
    pub max_bytes: usize,
    /// Whether a request's `Date` must be near the present.
    pub checks_clock: bool,
}

impl Options {
    /// On a free port, with room for 64 MiB of records.
    pub fn new(access_id: &str, access_key: &str) -> Self {
        let (access_id, access_key) = (access_id.to_owned(), access_key.to_owned().into());
        Self { port: 0, access_id, access_key, max_bytes: 64 << 20, checks_clock: true }
    }
}

struct Service {
    options: Options,
    store: Mutex<Store>,
    troubles: Mutex<InjectedFaults>,
}

/// Serves on a thread of its own until it is dropped, so it needs no runtime around it.
pub struct Emulator {
    service: Arc<Service>,
    port: u16,
    _stop: DropGuard,
}

impl Emulator {
    pub fn start(options: Options) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _within = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let store = Store::new(options.max_bytes).into();
        let service = Arc::new(Service { options, store, troubles: Mutex::default() });
        let stop = CancellationToken::new();
        let serving = stop.clone().run_until_cancelled_owned(server::serve(listener, service.clone()));
        std::thread::Builder::new().name("datahub".into()).spawn(move || runtime.block_on(serving))?;
        Ok(Self { service, port, _stop: stop.drop_guard() })
    }

    /// The value for `datahub.endPoint`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Makes the project too, if it is missing. A schema parses from `id:BIGINT,name:STRING`.
    pub fn create_topic(
        &self,
        project: &str,
        topic: &str,
        schema: Schema,
        shards: u32,
    ) -> Result<(), Refusal> {
        let store = &mut *self.service.store.lock();
        if store.project(project).is_err() {
            store.create_project(project, String::new())?;
        }
        store.create_topic(project, topic, topic::Topic::new(schema, shards, false)?)
    }

    /// The id is the caller's choice, so that a configuration can outlast the emulator.
    pub fn create_subscription(&self, project: &str, topic: &str, id: &str) -> Result<(), Refusal> {
        self.service.store.lock().topic(project, topic)?.subscribe(id, String::new())
    }

    pub fn inject(&self, trouble: InjectedFault) {
        self.service.inject(trouble);
    }

    /// Ends every trouble. A sealed shard stays sealed, and its children go on.
    pub fn heal(&self) {
        self.service.heal();
    }
}
