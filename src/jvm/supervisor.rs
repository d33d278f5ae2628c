//! Starts the JVM when an instance needs it, and again after it has ended.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::installation::Installation;
use super::jars::Jars;
use super::process::EXIT_TIMEOUT;
use super::run::{Jvm, Run, record_end};
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::{JavaReading, JvmStatus, Probe, Snapshot};

/// A JVM that has run so long was not failing as it started, even if it had nothing to do.
const STEADY: Duration = Duration::from_mins(1);
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// The plans of a reload share the JVM of those that run.
static SHARED: Mutex<Weak<Supervisor>> = Mutex::new(Weak::new());
/// Held while a JVM exists. The next one would meet its ports and its files.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// Dropping it ends the JVM.
pub struct Supervisor {
    latest: Mutex<Option<watch::Receiver<Started>>>,
    runs: Arc<Runs>,
    users: Mutex<Vec<User>>,
    _stop_on_drop: DropGuard,
}

/// Absent while the JVM is starting.
type Started = Option<Result<Arc<Jvm>, Fault>>;

/// What passes from one run to the next.
#[derive(Default)]
struct Runs {
    stop: CancellationToken,
    status: Mutex<JvmStatus>,
    backoff: Mutex<Backoff>,
    next_start: Mutex<Option<Instant>>,
}

/// A component with a Java class, whether or not that has an instance now.
pub struct User {
    pub probe: Weak<Probe>,
    pub class: String,
    /// The class's name in the configuration. For an interceptor it is not the probe's.
    pub component: String,
    /// They last as long as the plan that has the class. A probe also outlasts a change of type.
    pub settings: Weak<BTreeMap<String, String>>,
}

impl Supervisor {
    /// The one of this process. Getting it starts nothing.
    pub fn shared() -> Arc<Self> {
        let mut shared = SHARED.lock();
        let supervisor = shared.upgrade().unwrap_or_else(|| {
            let runs = Arc::new(Runs::default());
            let _stop_on_drop = runs.stop.clone().drop_guard();
            Arc::new(Self { latest: Mutex::default(), runs, users: Mutex::default(), _stop_on_drop })
        });
        *shared = Arc::downgrade(&supervisor);
        supervisor
    }

    /// A JVM's start goes on if the caller gives up. One whose jars have changed is replaced only if nothing runs in it,
    /// since a component that is cut off may lose what it holds.
    pub async fn jvm(&self, installation: &Arc<Installation>) -> Result<Arc<Jvm>, Fault> {
        let jvm = self.running_or_new(installation).await?;
        if jvm.jars == Jars::of(installation).await {
            return Ok(jvm);
        }
        if !jvm.members.is_empty() {
            jvm.has_old_jars.store(true, Ordering::Relaxed);
            return Ok(jvm);
        }
        tracing::info!("the jars have changed, so the JVM is started again");
        jvm.exit("the JVM is started again, since its jars have changed");
        self.running_or_new(installation).await
    }

    async fn running_or_new(&self, installation: &Arc<Installation>) -> Result<Arc<Jvm>, Fault> {
        let mut start = self.latest_or_new_start(installation);
        let started = start.wait_for(Option::is_some).await.ok().and_then(|started| started.clone());
        started.unwrap_or_else(|| Err(Fault::new("start", "the JVM", "the agent is stopping")))
    }

    fn latest_or_new_start(&self, installation: &Arc<Installation>) -> watch::Receiver<Started> {
        let is_of_use = |start: &&watch::Receiver<Started>| match &*start.borrow() {
            Some(started) => started.as_ref().is_ok_and(|jvm| !jvm.link.has_ended()),
            None => start.has_changed().is_ok(),
        };
        let mut latest = self.latest.lock();
        if let Some(start) = latest.as_ref().filter(is_of_use) {
            return start.clone();
        }
        let (started, start) = watch::channel(None);
        tokio::spawn(self.runs.clone().run_once(installation.clone(), started));
        latest.insert(start).clone()
    }

    pub fn note(&self, user: User) {
        let mut users = self.users.lock();
        let is_same = |known: &User| known.probe.ptr_eq(&user.probe) && known.component == user.component;
        users.retain(|known| {
            known.settings.strong_count() > 0 && known.probe.strong_count() > 0 && !is_same(known)
        });
        users.push(user);
    }

    fn add_status(&self, snapshot: &mut Snapshot) {
        let jvm = self.latest.lock().as_ref().and_then(|start| start.borrow().clone()?.ok());
        for user in self.users.lock().iter().filter(|user| user.settings.strong_count() > 0) {
            let Some(probe) = user.probe.upgrade() else { continue };
            let Some(reading) = snapshot.reading_mut(probe.kind(), probe.name()) else { continue };
            let java = reading.java.get_or_insert_with(JavaReading::default);
            java.classes.insert(user.component.clone(), user.class.clone());
            java.hang = jvm.as_ref().and_then(|jvm| jvm.members.hang_of(&probe));
            snapshot.jvm.get_or_insert_with(|| self.runs.status.lock().clone());
        }
    }
}

impl Runs {
    async fn run_once(self: Arc<Self>, installation: Arc<Installation>, started: watch::Sender<Started>) {
        let Some(_turn) = self.stop.run_until_cancelled(TURN.lock()).await else { return };
        let start = async {
            let next_start = self.next_start.lock().unwrap_or_else(Instant::now);
            sleep_until(next_start).await;
            Run::start(&installation, &self.status).await
        };
        match self.stop.run_until_cancelled(start).await {
            Some(Ok(run)) => {
                started.send_replace(Some(Ok(run.jvm.clone())));
                let began = Instant::now();
                if run.watch(&self.stop).await || began.elapsed() >= STEADY {
                    self.backoff.lock().reset();
                }
            }
            Some(Err(fault)) => {
                record_end(&self.status, fault.to_string());
                started.send_replace(Some(Err(fault)));
            }
            None => {}
        }
        *self.next_start.lock() = Some(Instant::now() + self.backoff.lock().next_delay());
    }
}

/// Adds the JVM to a snapshot, and to each of its components that has a Java class.
pub fn add_status(snapshot: &mut Snapshot) {
    let supervisor = SHARED.lock().upgrade();
    if let Some(supervisor) = supervisor {
        supervisor.add_status(snapshot);
    }
}

/// Ends the JVM, if there is one, and waits for its shutdown hooks up to a deadline.
pub async fn shut_down() {
    let supervisor = std::mem::take(&mut *SHARED.lock()).upgrade();
    if let Some(supervisor) = supervisor {
        supervisor.runs.stop.cancel();
    }
    let _ = timeout(EXIT_TIMEOUT + KILL_TIMEOUT, TURN.lock()).await;
}
