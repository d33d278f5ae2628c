//! Asks the host each second how it is, and acts on what hangs. `Figures.java` and `Work.java` answer.

use std::collections::{BTreeMap, HashSet};
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::hangs::{Limits, LongWork, Measure};
use super::link::{CallError, Link, THE_HOST};
use super::members::{Members, Trouble};
use super::message::{Decoder, Encoder, Malformed};
use crate::config::conceal_if_secret;
use crate::secrets;
use crate::status::{Beans, JvmProcess, JvmStatus};
use crate::text::{self, excerpt};

const INTERVAL: Duration = Duration::from_secs(1);
const MAX_BEANS: usize = 1000;
const MAX_ATTRIBUTES: usize = 200;

pub struct Watch<'a> {
    pub link: &'a Link,
    pub members: &'a Members,
    pub status: &'a Mutex<JvmStatus>,
    pub limits: Limits,
}

impl Watch<'_> {
    /// Resolves once the JVM has to be killed, with the cause.
    pub async fn until_hopeless(&self) -> String {
        tokio::select! {
            cause = self.follow_work() => cause,
            never = self.follow_beans() => never,
        }
    }

    async fn follow_work(&self) -> String {
        let mut interrupted = HashSet::new();
        loop {
            let Some(report) = self.ask_for_report().await else {
                return format!(
                    "the JVM was killed, since it did not answer for {}",
                    text::duration(self.limits.kill)
                );
            };
            // A call that fails means that the JVM is ending, and there is a better cause for that.
            if let Ok(Ok(work)) = report.map(|mut report| self.read(&mut report)) {
                if let Some(hopeless) = work.iter().find(|one| one.measure(self.limits) == Measure::Kill) {
                    return hopeless.describe(self.limits);
                }
                self.show(&work);
                interrupted = self.interrupt(&work, &interrupted);
            }
            sleep(INTERVAL).await;
        }
    }

    async fn ask_for_report(&self) -> Option<Result<Decoder, CallError>> {
        let arguments = Encoder::default().number(self.limits.show.as_millis() as usize);
        let mut report = pin!(self.link.call(THE_HOST, "report", arguments));
        // Counted in steps, so that a time in which the agent itself stood still is not held against the JVM.
        let mut waited = Duration::ZERO;
        while waited < self.limits.kill {
            if let Ok(report) = timeout(INTERVAL, &mut report).await {
                return Some(report);
            }
            waited += INTERVAL;
            if waited >= self.limits.show {
                let cause = format!("the JVM has not answered for over {}", text::duration(self.limits.show));
                self.members.show(|_| {
                    Some(Trouble { is_interrupted: false, cause: cause.clone(), stack: Vec::new() })
                });
            }
        }
        None
    }

    /// Gives the work with the longest first.
    fn read(&self, report: &mut Decoder) -> Result<Vec<LongWork>, Malformed> {
        let mut bytes =
            || report.number().map(|kibibytes| Some(kibibytes as u64 * 1024).filter(|bytes| *bytes > 0));
        let (heap_bytes, heap_limit_bytes, resident_bytes) = (bytes()?, bytes()?, bytes()?);
        if let Some(process) = &mut self.status.lock().process {
            *process = JvmProcess { heap_bytes, heap_limit_bytes, resident_bytes, ..*process };
        }
        let mut work = LongWork::decode_all(report)?;
        work.sort_by_key(|one| std::cmp::Reverse(one.lasted));
        Ok(work)
    }

    /// An instance's further calls mostly wait for its longest.
    fn show(&self, work: &[LongWork]) {
        let longest = |instance| work.iter().find(|one| one.instance == instance && !one.is_stopped);
        let raised = self.members.show(|instance| {
            longest(instance).map(|work| Trouble {
                is_interrupted: work.measure(self.limits) == Measure::Interrupt,
                cause: work.describe(self.limits),
                stack: work.stack.clone(),
            })
        });
        for work in raised.into_iter().filter_map(longest) {
            log_stack(work);
        }
    }

    /// Gives all that have been interrupted by now.
    fn interrupt(&self, work: &[LongWork], earlier: &HashSet<usize>) -> HashSet<usize> {
        let due = || work.iter().filter(|one| one.measure(self.limits) == Measure::Interrupt);
        for work in due().filter(|one| !earlier.contains(&one.id)) {
            drop(self.link.call(THE_HOST, "interrupt", Encoder::default().number(work.id)));
            // It may have no component any more on which to show.
            if work.is_stopped {
                tracing::warn!("{} {}", work.label, work.describe(self.limits));
                log_stack(work);
            }
        }
        due().map(|one| one.id).collect()
    }

    /// Apart from the report, since reading a bean runs a plug-in's code, which may hang.
    async fn follow_beans(&self) -> String {
        loop {
            if let Ok(mut answer) = self.link.call(THE_HOST, "beans", Encoder::default()).await {
                let beans = decode_beans(&mut answer).unwrap_or_default();
                self.status.lock().beans = beans.into();
            }
            sleep(INTERVAL).await;
        }
    }
}

fn log_stack(work: &LongWork) {
    for frame in &work.stack {
        tracing::warn!("{}     at {frame}", work.label);
    }
}

fn decode_beans(answer: &mut Decoder) -> Result<Beans, Malformed> {
    let mut beans = Beans::new();
    while beans.len() < MAX_BEANS && answer.flag()? {
        let name = excerpt(&answer.text()?);
        let mut attributes = BTreeMap::new();
        for (key, value) in answer.pairs::<Vec<_>>()?.iter().take(MAX_ATTRIBUTES) {
            let is_secret = value.parse::<f64>().is_err() && conceal_if_secret(key, value);
            attributes
                .insert(excerpt(key), if is_secret { secrets::MASK.to_owned() } else { excerpt(value) });
        }
        beans.insert(name, attributes);
    }
    Ok(beans)
}
