//! An instance that is kept running.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::class::JavaClass;
use super::instance::Instance;
use super::message::Encoder;
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::Probe;

/// A started instance that is made anew when its JVM has ended, for objects that the agent only calls. Once it has been
/// asked for, that happens whether or not anyone calls, and the probe shows the cause meanwhile.
pub struct Renewed {
    recipe: Arc<Recipe>,
    keeper: Mutex<Option<Keeper>>,
}

struct Recipe {
    class: JavaClass,
    probe: Arc<Probe>,
    extra: Box<dyn Fn() -> Encoder + Send + Sync>,
}

struct Keeper {
    latest: watch::Receiver<Latest>,
    _task: AbortOnDropHandle<()>,
}

/// Absent during a try.
type Latest = Option<Result<Arc<Instance>, Fault>>;

impl Renewed {
    /// Starts nothing. `extra` is as for [`Instance::create`].
    pub fn new(
        class: &JavaClass,
        probe: &Arc<Probe>,
        extra: impl Fn() -> Encoder + Send + Sync + 'static,
    ) -> Self {
        let recipe = Recipe { class: class.clone(), probe: probe.clone(), extra: Box::new(extra) };
        Self { recipe: Arc::new(recipe), keeper: Mutex::default() }
    }

    /// Waits for a try that is under way, which goes on if the caller gives up. Between tries it fails as the last did.
    pub async fn get(&self) -> Result<Arc<Instance>, Fault> {
        let is_settled = |latest: &Latest| match latest {
            Some(Ok(instance)) => !instance.is_gone(),
            other => other.is_some(),
        };
        let mut latest = self.keeper.lock().get_or_insert_with(|| self.start_keeper()).latest.clone();
        let settled = latest.wait_for(is_settled).await.ok().and_then(|latest| latest.clone());
        settled.unwrap_or_else(|| Err(Fault::new("start", self.recipe.class.name(), "it has been stopped")))
    }

    /// The next [`Self::get`] makes a new one.
    pub async fn stop(&self) {
        let latest = self.keeper.lock().take().and_then(|keeper| keeper.latest.borrow().clone());
        if let Some(Ok(instance)) = latest {
            instance.stop().await;
        }
    }

    fn start_keeper(&self) -> Keeper {
        let (publisher, latest) = watch::channel(None);
        Keeper { latest, _task: AbortOnDropHandle::new(tokio::spawn(self.recipe.clone().keep(publisher))) }
    }
}

impl Recipe {
    async fn keep(self: Arc<Self>, latest: watch::Sender<Latest>) {
        let shown = self.probe.fault_handle();
        let mut backoff = Backoff::default();
        loop {
            match self.start().await {
                Ok(instance) => {
                    shown.clear();
                    backoff.reset();
                    latest.send_replace(Some(Ok(instance.clone())));
                    // The supervisor has the back-off for the JVM.
                    shown.raise(instance.ended().await);
                }
                Err(fault) => {
                    // A caller that waits shows the fault itself.
                    let has_caller = latest.receiver_count() > 1;
                    if shown.is_raised() || !has_caller {
                        shown.raise(fault.clone());
                    }
                    latest.send_replace(Some(Err(fault)));
                    tokio::time::sleep(backoff.next_delay()).await;
                }
            }
            latest.send_replace(None);
        }
    }

    async fn start(&self) -> Result<Arc<Instance>, Fault> {
        let instance = Instance::create(&self.class, &self.probe, (self.extra)()).await?;
        instance.start().await?;
        Ok(Arc::new(instance))
    }
}
