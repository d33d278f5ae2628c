//! The share of the process's file handles that the connections of all ports may use together. The
//! rest is for files, sinks and the control socket, which must work however many peers connect.

use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};
use tokio::sync::watch;

/// A quarter of the handles are kept back, but no more than this.
const MAX_KEPT_BACK: usize = 8192;
/// The last eighth of the share is for ports with fewer connections than this, so that a crowd on
/// one port cannot shut out the others.
const FEW_CONNECTIONS: usize = 8;

static IN_USE: LazyLock<watch::Sender<usize>> = LazyLock::new(watch::Sender::default);

/// One connection's part of the share.
pub struct Handle(());

impl Handle {
    pub fn take() -> Self {
        IN_USE.send_modify(|in_use| *in_use += 1);
        Self(())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        IN_USE.send_modify(|in_use| *in_use -= 1);
    }
}

pub fn process_limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// Whether a port that has `open` connections may take another.
pub fn has_room(open: usize) -> bool {
    *IN_USE.borrow() < share(open)
}

pub async fn room(open: usize) {
    let share = share(open);
    // The sender is static, so this cannot fail.
    let _ = IN_USE.subscribe().wait_for(|&in_use| in_use < share).await;
}

fn share(open: usize) -> usize {
    let limit = process_limit();
    let share = limit - (limit / 4).min(MAX_KEPT_BACK);
    if open < FEW_CONNECTIONS { share } else { share - share / 8 }
}
