//! A selector that is a Java class. An event on which it throws is rejected, unless it throws on all.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::targets::{Sorter, Targets};
use crate::channel::Channel;
use crate::dirty::DirtyEvent;
use crate::event::Batch;
use crate::fault::{Fault, Reason};
use crate::jvm::{CallError, Decoder, Encoder, Evidence, Instance, JavaClass, Malformed, Renewed, Thrown};
use crate::source::{Route, Shares};
use crate::status::Probe;

/// What the class says of one event.
pub enum Choice {
    Send(Targets),
    /// With the reason.
    LeaveOut(String),
    Reject(Reason),
}

pub struct JavaSelector {
    class_name: String,
    channel_count: usize,
    instance: Renewed,
    /// Held during a call, since the host takes one at a time.
    evidence: Mutex<Evidence>,
}

struct Answer {
    /// The class may have changed them.
    events: Batch,
    /// One for each event.
    targets: Vec<Result<Targets, Thrown>>,
}

impl JavaSelector {
    /// Starts nothing.
    pub fn new(class: &JavaClass, channels: &[String], source: &Arc<Probe>) -> Self {
        let names = channels.join(" ");
        Self {
            class_name: class.name().to_owned(),
            channel_count: channels.len(),
            instance: Renewed::new(class, source, move || Encoder::default().text(&names)),
            evidence: Mutex::default(),
        }
    }

    /// The events as the class has left them, and a choice for each.
    pub async fn select(&self, batch: &Batch) -> Result<(Batch, Vec<Choice>), Fault> {
        let mut evidence = self.evidence.lock().await;
        let instance = self.instance.get().await?;
        let fault = |error| instance.fault("select with", error);
        let Answer { events, targets } = self.ask(&instance, batch).await.map_err(fault)?;
        let good = batch.iter().zip(&targets).filter(|(_, targets)| targets.is_ok()).last();
        if let Some((event, _)) = good {
            evidence.remember(event);
        } else if let Some(good_event) = evidence.good_event() {
            if let Some(Err(thrown)) = self.ask(&instance, &good_event).await.map_err(fault)?.targets.pop() {
                return Err(fault(CallError::Threw(thrown)));
            }
        } else if let Some(Err(thrown)) = targets.first().filter(|_| !evidence.gives_up_on(batch)) {
            return Err(fault(CallError::Threw(thrown.clone())));
        }
        let choice = |targets: Result<Targets, Thrown>| match targets {
            Ok(targets) if targets.is_empty() => {
                Choice::LeaveOut(format!("{} names no channel", self.class_name))
            }
            Ok(targets) => Choice::Send(targets),
            Err(thrown) => {
                Choice::Reject(thrown.reason().map(|exception| format!("the selector threw {exception}")))
            }
        };
        Ok((events, targets.into_iter().map(choice).collect()))
    }

    async fn ask(&self, instance: &Instance, batch: &Batch) -> Result<Answer, CallError> {
        let mut reply = instance.call_in_turn("select", Encoder::default().events(batch.iter())).await?;
        let mut targets = Vec::with_capacity(batch.len());
        for _ in 0..batch.len() {
            targets.push(match reply.flag()? {
                true => {
                    Ok(Targets { required: self.places(&mut reply)?, optional: self.places(&mut reply)? })
                }
                false => Err(Thrown::decode(&mut reply)?),
            });
        }
        let events = Some(reply.events()?).filter(|events| events.len() == batch.len()).ok_or(Malformed)?;
        Ok(Answer { events, targets })
    }

    fn places(&self, reply: &mut Decoder) -> Result<Vec<usize>, Malformed> {
        let is_known = |place: &usize| *place < self.channel_count;
        (0..reply.number()?).map(|_| reply.number().ok().filter(is_known).ok_or(Malformed)).collect()
    }
}

pub struct JavaRouter {
    selector: JavaSelector,
    channels: Vec<Arc<Channel>>,
    source: Arc<Probe>,
}

impl JavaRouter {
    pub fn new(class: &JavaClass, channels: Vec<Arc<Channel>>, source: &Arc<Probe>) -> Self {
        let names = Vec::from_iter(channels.iter().map(|channel| channel.name().to_owned()));
        Self { selector: JavaSelector::new(class, &names, source), channels, source: source.clone() }
    }
}

#[async_trait]
impl Route for JavaRouter {
    async fn start(&self) -> Result<(), Fault> {
        self.selector.instance.get().await.map(drop)
    }

    async fn split(&self, batch: &Batch) -> Result<Shares, Fault> {
        let (events, choices) = self.selector.select(batch).await?;
        let mut sorter = Sorter::new(&self.channels);
        let mut rejected = Vec::new();
        let originals = batch.iter().zip(batch.origins());
        for (((original, origin), event), choice) in originals.zip(events.iter()).zip(choices) {
            match choice {
                Choice::Send(targets) => sorter.send(event, origin, &targets),
                Choice::LeaveOut(why) => sorter.leave_out(|| why),
                Choice::Reject(reason) => rejected.push(DirtyEvent::new(&self.source, original, reason)),
            }
        }
        Ok(Shares { rejected, ..sorter.finish() })
    }

    fn header(&self) -> Option<&str> {
        Some("")
    }
}
