//! Passes open sockets from a source that a reload stops to the one that it starts on the same port.
//! Senders notice nothing, and what they send meanwhile waits in the kernel.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::Resource;

/// A port, and the type of the source that listens on it. Another type could not go on with its connections.
#[derive(Clone, PartialEq)]
pub struct PortClaim {
    pub type_name: &'static str,
    pub port: Resource,
}

struct Kept {
    claim: PortClaim,
    socket: Box<dyn Any + Send>,
}

impl Kept {
    fn is<T: Any>(&self, port: &Resource) -> bool {
        self.claim.port == *port && self.socket.is::<T>()
    }
}

/// An agent has one. It holds sockets only while a reload is under way.
#[derive(Default)]
pub struct Handover(Mutex<State>);

#[derive(Default)]
struct State {
    wanted: Vec<PortClaim>,
    left: Vec<Kept>,
}

impl Handover {
    /// From here on, a source that stops leaves the sockets of these ports open.
    pub fn begin(&self, wanted: Vec<PortClaim>) {
        self.0.lock().wanted = wanted;
    }

    /// The sockets for a source that is about to start.
    pub fn inherit(self: &Arc<Self>, type_name: &'static str, resources: &[Resource]) -> Arc<Sockets> {
        let is_its_own = |kept: &mut Kept| resources.contains(&kept.claim.port);
        let inherited = self.0.lock().left.extract_if(.., is_its_own).collect();
        Arc::new(Sockets { handover: self.clone(), type_name, inherited: Mutex::new(inherited) })
    }

    /// Closes whatever no source has inherited.
    pub fn end(&self) {
        let state = std::mem::take(&mut *self.0.lock());
        drop(state);
    }

    fn leave(&self, kept: Kept) {
        let mut state = self.0.lock();
        if state.wanted.contains(&kept.claim) {
            state.left.push(kept);
        }
    }
}

/// One source's end of the handover. A socket can be of any type, with whatever state belongs to it.
#[derive(Default)]
pub struct Sockets {
    handover: Arc<Handover>,
    type_name: &'static str,
    inherited: Mutex<Vec<Kept>>,
}

impl Sockets {
    /// Whether there are inherited sockets that the source has not taken yet.
    pub fn are_waiting(&self) -> bool {
        !self.inherited.lock().is_empty()
    }

    pub fn has<T: Any>(&self, port: &Resource) -> bool {
        self.inherited.lock().iter().any(|kept| kept.is::<T>(port))
    }

    pub fn take<T: Any>(&self, port: &Resource) -> Vec<T> {
        let mut inherited = self.inherited.lock();
        let taken = inherited.extract_if(.., |kept| kept.is::<T>(port));
        taken.filter_map(|kept| Some(*kept.socket.downcast().ok()?)).collect()
    }

    /// Whether another source will go on with this port once this one has stopped.
    pub fn has_successor(&self, port: &Resource) -> bool {
        self.handover.0.lock().wanted.contains(&self.claim(port))
    }

    /// Without a successor, the socket is dropped.
    pub fn leave(&self, port: &Resource, socket: impl Any + Send) {
        self.handover.leave(Kept { claim: self.claim(port), socket: Box::new(socket) });
    }

    fn claim(&self, port: &Resource) -> PortClaim {
        PortClaim { type_name: self.type_name, port: port.clone() }
    }
}

impl Drop for Sockets {
    /// A source that never got to run passes on what it inherited.
    fn drop(&mut self) {
        for kept in self.inherited.get_mut().drain(..) {
            self.handover.leave(kept);
        }
    }
}
