//! The runner's way with a Java sink, which pulls events and decides for itself where a transaction ends.

mod handed;
mod serve;
mod session;
mod transactions;
mod trouble;
mod turns;

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use self::session::Session;
use self::trouble::Trouble;
use super::{RunnerCommand, SinkRunner};
use crate::agent::group::MemberState;
use crate::jvm::JavaClass;
use crate::sink::java::JavaSink;
use crate::status::Phase;

impl SinkRunner {
    /// Runs one instance after another, until a stop.
    pub(super) async fn run_pulling(&mut self, class: &JavaClass, abandon: &CancellationToken) {
        let mut trouble = Trouble::new(self.group_member.backoff());
        while abandon.run_until_cancelled(self.wait_to_run(&mut trouble)).await == Some(true) {
            // Not `Connecting`, in which the seconds that a JVM needs would count as a peer's silence.
            self.probe.enter(Phase::Starting);
            let created = tokio::select! {
                created = JavaSink::create(class, &self.probe, &self.channel) => created,
                () = self.commands.wait_for(|command| *command != RunnerCommand::Run).map(drop) => continue,
            };
            match created {
                Ok(sink) => self.run_instance(&sink, &mut trouble, abandon).await,
                Err(fault) => trouble.fail_to_start(self, fault),
            }
        }
    }

    /// Waits out a pause and a back-off. Returns false at a stop.
    async fn wait_to_run(&mut self, trouble: &mut Trouble) -> bool {
        loop {
            let retry_at = trouble.retry_at.take();
            let command = *self.commands.borrow_and_update();
            let delay = match (command, retry_at) {
                (RunnerCommand::Stop, _) => return false,
                (RunnerCommand::Run, None) => return true,
                (RunnerCommand::Run, Some(retry_at)) => retry_at.duration_since(Instant::now()),
                (RunnerCommand::Pause, _) => {
                    self.group_member.set_state(MemberState::Out);
                    self.probe.enter(Phase::Paused);
                    Duration::MAX
                }
            };
            if let Ok(Err(_agent_gone)) = timeout(delay, self.commands.changed()).await {
                return false;
            }
        }
    }

    async fn run_instance(&mut self, sink: &JavaSink, trouble: &mut Trouble, abandon: &CancellationToken) {
        let recalled = self.handle.recalled();
        let mut session = Session::new(self, sink, trouble);
        let served = tokio::select! {
            biased;
            () = recalled => Ok(()),
            () = abandon.cancelled() => Ok(()),
            served = session.serve() => served,
        };
        if let Err(fault) = served {
            session.fail(fault);
        }
        session.close().await;
    }
}
