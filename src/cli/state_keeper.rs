//! Keeps the state directory, its lock and its control socket in place while the agent runs. A cleaner of
//! temporary files, or a person, may delete them at any time.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::state_dir::StateDir;
use crate::control::socket::Socket;
use crate::fault::{Fault, FaultContext};
use crate::task::blocking;

const INTERVAL: Duration = Duration::from_secs(1);

pub struct StateKeeper {
    state: StateDir,
    socket: watch::Sender<Option<Arc<Socket>>>,
    /// For the verdict.
    fault: Arc<Mutex<Option<Fault>>>,
}

impl StateKeeper {
    /// Makes the socket. Some file systems hold none, which is a fault and no reason to stop delivering.
    pub fn new(state: StateDir, fault: Arc<Mutex<Option<Fault>>>) -> Self {
        let mut keeper = Self { state, socket: watch::Sender::default(), fault };
        keeper.check();
        keeper
    }

    /// The control socket, and each that takes its place.
    pub fn sockets(&self) -> watch::Receiver<Option<Arc<Socket>>> {
        self.socket.subscribe()
    }

    /// Gives the directory back, still locked.
    pub async fn run(mut self, ended: CancellationToken) -> StateDir {
        while ended.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
            self = blocking(move || {
                self.check();
                self
            })
            .await;
        }
        self.state
    }

    fn check(&mut self) {
        let fault = self.repair().err();
        let earlier = std::mem::replace(&mut *self.fault.lock(), fault.clone());
        if let Some(fault) = fault.filter(|fault| earlier.as_ref() != Some(fault)) {
            tracing::error!("{fault}; `attach` and `ctl` cannot reach this agent");
        }
    }

    fn repair(&mut self) -> Result<(), Fault> {
        // Without the lock, a socket that is there may be another agent's.
        self.state.repair()?;
        let has_socket = self.socket.borrow().as_ref().is_some_and(|socket| socket.is_in_place());
        if !has_socket {
            let directory = self.state.path();
            let socket =
                Socket::bind(directory).context("make the control socket in", directory.display())?;
            self.socket.send_replace(Some(Arc::new(socket)));
        }
        Ok(())
    }
}
