//! An object of a user's class, in the JVM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};

use super::class::JavaClass;
use super::link::{CallError, Link, Request};
use super::message::{Decoder, Encoder};
use crate::fault::Fault;
use crate::status::Probe;

const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// It lasts no longer than one run of the JVM. Dropping it stops the object, without waiting for that.
pub struct Instance {
    class: JavaClass,
    link: Arc<Link>,
    id: u32,
    requests: Mutex<mpsc::Receiver<Request>>,
    is_stopped: AtomicBool,
}

impl Instance {
    /// Makes and configures an object, in a JVM that is started if need be. `extra` goes to the constructor of the
    /// extension point's `Component`. The probe is that of the source or sink which the object is or serves.
    pub async fn create(class: &JavaClass, _probe: &Arc<Probe>, extra: Encoder) -> Result<Self, Fault> {
        let link = class.supervisor.link(&class.installation).await?;
        let (id, requests) = link.register();
        let instance =
            Self { class: class.clone(), link, id, requests: requests.into(), is_stopped: false.into() };
        let definition = Encoder::default().text(class.extension_point.word()).text(&class.component);
        let arguments = definition.text(&class.name).pairs(class.settings.iter()).append(extra);
        let created = instance.call("create", arguments).await;
        created.map_err(|error| Fault::new("configure", &class.name, error.with_messages()))?;
        Ok(instance)
    }

    /// An object that makes requests as it starts needs [`Self::next_request`] to be served meanwhile.
    pub async fn start(&self) -> Result<(), Fault> {
        let started = self.call("start", Encoder::default()).await;
        started.map(drop).map_err(|error| Fault::new("start", &self.class.name, error.with_messages()))
    }

    /// Calls `Component.handle`. The call is sent at once, and goes on in the JVM if the future is dropped.
    pub fn call(
        &self,
        method: &str,
        arguments: Encoder,
    ) -> impl Future<Output = Result<Decoder, CallError>> + use<> {
        self.link.call(self.id, method, arguments)
    }

    /// The object's next call to the agent. It fails once the JVM has ended. Cancelling it takes nothing.
    pub async fn next_request(&self) -> Result<Request, Fault> {
        match self.requests.lock().await.recv().await {
            Some(request) => Ok(request),
            None => Err(Fault::new("run", &self.class.name, self.link.ended().await)),
        }
    }

    /// Whether its JVM has ended.
    pub fn is_gone(&self) -> bool {
        self.link.has_ended()
    }

    /// A failure of a call that was given events, as a fault.
    pub fn fault(&self, operation: &str, error: impl Into<CallError>) -> Fault {
        Fault::because(operation, &self.class.name, error.into().reason())
    }

    /// Waits for the object to stop, up to a deadline. Its requests can still be served meanwhile.
    pub async fn stop(&self) {
        if !self.is_stopped.swap(true, Ordering::Relaxed) {
            let _ = tokio::time::timeout(STOP_TIMEOUT, self.call("stop", Encoder::default())).await;
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.link.unregister(self.id);
        if !*self.is_stopped.get_mut() {
            drop(self.call("stop", Encoder::default()));
        }
    }
}

/// A started instance that is made anew when its JVM has ended, for objects that the agent only calls.
pub struct Renewed {
    class: JavaClass,
    probe: Arc<Probe>,
    extra: Box<dyn Fn() -> Encoder + Send + Sync>,
    current: Mutex<Option<Arc<Instance>>>,
}

impl Renewed {
    /// Starts nothing. `extra` is as for [`Instance::create`].
    pub fn new(
        class: &JavaClass,
        probe: &Arc<Probe>,
        extra: impl Fn() -> Encoder + Send + Sync + 'static,
    ) -> Self {
        Self { class: class.clone(), probe: probe.clone(), extra: Box::new(extra), current: Mutex::default() }
    }

    pub async fn get(&self) -> Result<Arc<Instance>, Fault> {
        let mut current = self.current.lock().await;
        if let Some(instance) = current.as_ref().filter(|instance| !instance.is_gone()) {
            return Ok(instance.clone());
        }
        let instance = Instance::create(&self.class, &self.probe, (self.extra)()).await?;
        instance.start().await?;
        Ok(current.insert(Arc::new(instance)).clone())
    }

    /// The next [`Self::get`] makes a new one.
    pub async fn stop(&self) {
        if let Some(instance) = self.current.lock().await.take() {
            instance.stop().await;
        }
    }
}
