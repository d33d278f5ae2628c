//! A stand-in for DataHub on loopback, in bounded memory, with faults on demand.
//!
//! `server` speaks HTTP and checks signatures, `routes` has the calls, and `service` and the
//! modules below it keep the state. It follows what the official SDKs expect of the service.
//! `remote` is the other side: it acts on a running emulator.

mod group;
mod remote;
mod resource;
mod routes;
mod server;
mod service;
mod shard;
mod store;
mod subscription;
mod topic;

#[cfg(test)]
mod testing;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

pub use remote::Remote;
pub use service::{InjectedFault, Options};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::service::Service;
use crate::wire::datahub::{Refusal, Schema};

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
        let service = Arc::new(Service::new(options));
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

    pub fn inject(&self, fault: InjectedFault) {
        self.service.inject(fault);
    }

    /// Ends every fault. A sealed shard stays sealed, and its children go on.
    pub fn heal(&self) {
        self.service.heal();
    }
}
