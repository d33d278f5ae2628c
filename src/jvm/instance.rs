//! An object of a user's class, in the JVM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, mpsc};

use super::class::JavaClass;
use super::hangs::STOP_TIMEOUT;
use super::link::{CallError, Request};
use super::message::{Decoder, Encoder};
use super::run::Jvm;
use super::supervisor::User;
use crate::fault::Fault;
use crate::status::Probe;
use crate::text;

const OLD_JARS: &str =
    "the jars have changed since the JVM started, and other components run in it; restart the agent";

/// It lasts no longer than one run of the JVM. Dropping it stops the object, without waiting for that.
pub struct Instance {
    class: JavaClass,
    probe: Arc<Probe>,
    jvm: Arc<Jvm>,
    id: u32,
    requests: Mutex<mpsc::Receiver<Request>>,
    unanswered: Mutex<Option<BoxFuture<'static, Result<Decoder, CallError>>>>,
    is_stopped: AtomicBool,
}

impl Instance {
    /// Makes and configures an object, in a JVM that is started if need be. `extra` goes to the constructor of the
    /// extension point's `Component`. The probe is that of the source or sink which the object is or serves.
    pub async fn create(class: &JavaClass, probe: &Arc<Probe>, extra: Encoder) -> Result<Self, Fault> {
        class.supervisor.note(User {
            probe: Arc::downgrade(probe),
            class: class.name.clone(),
            component: class.component.clone(),
            settings: Arc::downgrade(&class.settings),
        });
        let jvm = class.supervisor.jvm(&class.installation).await?;
        let (id, requests) = jvm.link.register();
        jvm.members.add(id, probe, &class.name);
        let instance = Self {
            class: class.clone(),
            probe: probe.clone(),
            jvm,
            id,
            requests: requests.into(),
            unanswered: Mutex::default(),
            is_stopped: false.into(),
        };
        let definition = Encoder::default().text(&instance.label());
        let definition = definition.text(class.extension_point.word()).text(&class.component);
        let arguments = definition.text(&class.name).pairs(class.settings.iter()).append(extra);
        let created = instance.call("create", arguments).await;
        let has_old_jars = instance.jvm.has_old_jars.load(Ordering::Relaxed);
        if let Err(error) = created {
            let advice = if has_old_jars { format!("; {OLD_JARS}") } else { String::new() };
            return Err(Fault::new("configure", &class.name, error.with_messages() + &advice));
        }
        if has_old_jars {
            probe.warn(&format!("runs {} as it was, for {OLD_JARS}", class.name));
        }
        Ok(instance)
    }

    /// An object that makes requests as it starts needs [`Self::next_request`] to be served meanwhile.
    pub async fn start(&self) -> Result<(), Fault> {
        let started = self.call("start", Encoder::default()).await;
        started.map(drop).map_err(|error| Fault::new("start", &self.class.name, error.with_messages()))
    }

    /// Calls `Component.handle`. The call is sent at once, and goes on in the JVM if the future is dropped. If it
    /// lasts too long, the probe shows that, and in the end it is interrupted.
    pub fn call(
        &self,
        method: &str,
        arguments: Encoder,
    ) -> impl Future<Output = Result<Decoder, CallError>> + use<> {
        self.jvm.link.call(self.id, method, arguments)
    }

    /// As [`Self::call`], but only once the last such call is answered, even if its caller has given up. Otherwise
    /// each sender that tries again would leave a thread and a batch behind a call that hangs.
    pub async fn call_in_turn(&self, method: &str, arguments: Encoder) -> Result<Decoder, CallError> {
        let mut unanswered = self.unanswered.lock().await;
        if let Some(earlier) = &mut *unanswered {
            let _ = earlier.await;
        }
        let answer = unanswered.insert(self.call(method, arguments).boxed()).await;
        *unanswered = None;
        answer
    }

    /// The object's next call to the agent. It fails once the JVM has ended. Cancelling it takes nothing.
    pub async fn next_request(&self) -> Result<Request, Fault> {
        match self.requests.lock().await.recv().await {
            Some(request) => Ok(request),
            None => Err(self.ended().await),
        }
    }

    /// Resolves once its JVM has ended, with the cause.
    pub async fn ended(&self) -> Fault {
        Fault::new("run", &self.class.name, self.jvm.link.ended().await)
    }

    /// Whether its JVM has ended.
    pub fn is_gone(&self) -> bool {
        self.jvm.link.has_ended()
    }

    /// A failure of a call that was given events, as a fault.
    pub fn fault(&self, operation: &str, error: impl Into<CallError>) -> Fault {
        Fault::because(operation, &self.class.name, error.into().reason())
    }

    /// Waits for the object to stop, up to a deadline. Its requests can still be served meanwhile. One
    /// that misses the deadline is interrupted, and if that does not help, the JVM is killed.
    pub async fn stop(&self) {
        // It has been logged.
        let _ = self.stop_within(STOP_TIMEOUT).await;
    }

    /// Fails unless the object's own stop has returned.
    pub async fn stop_within(&self, limit: Duration) -> Result<(), CallError> {
        if self.is_stopped.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let Ok(stopped) = tokio::time::timeout(limit, self.call_stop(limit)).await else {
            let late = format!("has not stopped within {}", text::duration(limit));
            self.probe.warn(&format!("goes on without {}, which {late}", self.class.name));
            return Err(CallError::Failed(format!("it {late}")));
        };
        stopped.map(drop)
    }

    fn call_stop(&self, limit: Duration) -> impl Future<Output = Result<Decoder, CallError>> + use<> {
        self.call("stop", Encoder::default().number(limit.as_secs() as usize))
    }

    /// Its name in the log.
    fn label(&self) -> String {
        let JavaClass { extension_point, component, .. } = &self.class;
        match component == self.probe.name() {
            true => self.probe.to_string(),
            false => format!("{} ({} {component})", self.probe, extension_point.word()),
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.jvm.link.unregister(self.id);
        self.jvm.members.remove(self.id);
        if !*self.is_stopped.get_mut() {
            drop(self.call_stop(STOP_TIMEOUT));
        }
    }
}
