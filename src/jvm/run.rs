//! One run of the JVM, from its first answer to its end.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::hangs::Limits;
use super::installation::Installation;
use super::jars::Jars;
use super::link::{Link, THE_HOST};
use super::members::Members;
use super::message::{Decoder, Encoder};
use super::process::Process;
use super::watch::Watch;
use crate::fault::Fault;
use crate::status::{JvmEnd, JvmProcess, JvmStatus};
use crate::text::excerpt;

/// What instances know of the JVM that they are in.
pub struct Jvm {
    pub link: Arc<Link>,
    pub members: Members,
    pub jars: Jars,
    pub has_old_jars: AtomicBool,
}

impl Jvm {
    /// Has the host stop its instances and run the shutdown hooks. Their calls fail at once, with the cause.
    pub fn exit(&self, cause: &str) {
        drop(self.link.call(THE_HOST, "exit", Encoder::default()));
        self.link.end(cause.to_owned());
    }
}

pub struct Run<'a> {
    pub jvm: Arc<Jvm>,
    process: Process,
    limits: Limits,
    status: &'a Mutex<JvmStatus>,
}

struct Hello {
    java_version: String,
    flume_version: String,
    limits: Limits,
}

impl<'a> Run<'a> {
    pub async fn start(
        installation: &Arc<Installation>,
        status: &'a Mutex<JvmStatus>,
    ) -> Result<Self, Fault> {
        let jars = Jars::of(installation).await;
        let (process, hello) = Process::start(installation).await?;
        let Hello { java_version, flume_version, limits } = match Hello::decode(hello) {
            Ok(hello) => hello,
            Err(cause) => {
                process.kill().await;
                return Err(Fault::new("start", "the JVM", cause));
            }
        };
        let pid = process.id();
        tracing::info!("the JVM has started: pid {pid}, Java {java_version}, Flume {flume_version}");
        let shown = &mut *status.lock();
        shown.restarts += u64::from(!shown.java_version.is_empty());
        shown.java_version = java_version;
        shown.flume_version = flume_version;
        shown.hang_limit_seconds = limits.interrupt.as_secs();
        shown.process = Some(JvmProcess { pid, started_at: Timestamp::now(), ..JvmProcess::default() });
        let jvm = Arc::new(Jvm {
            link: process.link.clone(),
            members: Members::new(),
            jars,
            has_old_jars: false.into(),
        });
        Ok(Self { jvm, process, limits, status })
    }

    /// Resolves once the process is gone. Tells whether it has moved any events.
    pub async fn watch(self, stop: &CancellationToken) -> bool {
        let Self { jvm, mut process, limits, status } = self;
        let watch = Watch { link: &jvm.link, members: &jvm.members, status, limits };
        let mut is_exiting = false;
        let cause = tokio::select! {
            biased;
            () = stop.cancelled() => {
                is_exiting = true;
                jvm.exit("no component needs the JVM any more");
                jvm.link.ended().await
            }
            cause = jvm.link.ended() => {
                is_exiting = true;
                cause
            }
            ending = process.ended() => {
                let heap_limit = status.lock().process.and_then(|process| process.heap_limit_bytes);
                ending.map_or_else(|cause| cause, |ending| ending.cause(heap_limit))
            }
            cause = watch.until_hopeless() => cause,
        };
        let has_worked = jvm.members.have_worked();
        jvm.members.clear();
        jvm.link.end(cause);
        record_end(status, jvm.link.ended().await);
        if is_exiting {
            process.await_exit().await;
        }
        process.kill().await;
        has_worked
    }
}

pub fn record_end(status: &Mutex<JvmStatus>, cause: String) {
    let status = &mut *status.lock();
    status.process = None;
    status.beans = Arc::default();
    status.last_end = Some(JvmEnd { at: Timestamp::now(), cause: crate::secrets::mask(&cause).into_owned() });
}

impl Hello {
    fn decode(mut hello: Decoder) -> Result<Self, String> {
        let mut next = || hello.text().map_err(|error| error.to_string());
        Ok(Self {
            java_version: excerpt(&next()?),
            flume_version: excerpt(&next()?),
            limits: Limits::from_setting(&next()?)?,
        })
    }
}
