//! The life of one instance of a Java source. `SourceReports.java` tells how it is doing.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;

use super::put::Puts;
use crate::event::Batch;
use crate::fault::Fault;
use crate::intercept::Arrival;
use crate::jvm::{CallError, Encoder, Instance, Malformed, Request, Thrown, decode_stack, own_frame};
use crate::source::Context;
use crate::status::{FaultHandle, Phase};
use crate::text;

/// A start that has neither returned nor put anything by then is a fault. It is left to go on, since it may be waiting
/// for input.
const SLOW_START: Duration = Duration::from_secs(30);

/// Longer than `HostedSource.java` waits for a poll, and shorter than the default drain.
const STOP_TIMEOUT: Duration = Duration::from_secs(9);

enum Report {
    Put(Batch, Arrival),
    Started,
    Works,
    PollFailed { thrown: Thrown, pause: Duration },
    ThreadFailed(Thrown),
    Failed(Thrown),
}

/// Starts the instance, and serves it until it has stopped and all that it has put is in the channels.
pub async fn run(instance: &Instance, class: &str, context: &Context) -> Result<(), Fault> {
    let puts = Puts::new(context, class);
    let mut storing = FuturesUnordered::new();
    let mut state = State::new(instance, class, context);
    instance.start().await?;

    let mut slow_start = pin!(where_start_waits(instance).fuse());
    let mut told_to_stop = pin!(context.stop.cancelled());
    let mut stopping = pin!(Fuse::terminated());
    loop {
        let must_stop = state.failure.is_some() || context.stop.is_cancelled();
        if must_stop && stopping.is_terminated() {
            stopping.set(instance.stop_within(STOP_TIMEOUT).map(drop).fuse());
        }
        tokio::select! {
            biased;
            Some(()) = storing.next() => {}
            () = &mut stopping => break,
            request = instance.next_request() => match request {
                Ok(mut request) => match state.take(&mut request) {
                    Some((batch, arrival)) => storing.push(puts.store(batch, arrival, request)),
                    None => request.reply(Encoder::default()),
                },
                Err(fault) => {
                    state.failure.get_or_insert(fault);
                    break;
                }
            },
            () = &mut told_to_stop, if !must_stop => {}
            Ok(place) = &mut slow_start, if !state.has_started => state.start_waits_at(&place),
        }
    }

    puts.unheard.cancel();
    // A full channel can keep these waiting for long, and the agent only shows the failure after that.
    if let Some(failure) = state.failure.as_ref().filter(|_| !storing.is_empty()) {
        state.fault.raise(failure.clone());
    }
    storing.collect::<()>().await;
    state.failure.map_or(Ok(()), Err)
}

async fn where_start_waits(instance: &Instance) -> Result<String, CallError> {
    tokio::time::sleep(SLOW_START).await;
    let stack = decode_stack(&mut instance.call("where", Encoder::default()).await?)?;
    Ok(own_frame(&stack).map(|frame| format!(", at {frame}")).unwrap_or_default())
}

/// What the probe shows of the instance.
struct State<'a> {
    instance: &'a Instance,
    class: &'a str,
    context: &'a Context,
    /// Some sources never return from their start, so a put counts too.
    has_started: bool,
    /// One that the instance may get over.
    fault: FaultHandle,
    /// Why a new instance is needed.
    failure: Option<Fault>,
}

impl<'a> State<'a> {
    fn new(instance: &'a Instance, class: &'a str, context: &'a Context) -> Self {
        let fault = context.probe.fault_handle();
        Self { instance, class, context, has_started: false, fault, failure: None }
    }

    /// Returns the events of a put.
    fn take(&mut self, request: &mut Request) -> Option<(Batch, Arrival)> {
        match Report::decode(request) {
            Ok(Report::Put(batch, arrival)) => {
                self.works();
                return Some((batch, arrival));
            }
            Ok(Report::Started) => self.started(),
            Ok(Report::Works) => self.works(),
            // Many throw when they are interrupted, or have their input closed.
            Ok(_) if self.context.stop.is_cancelled() || self.failure.is_some() => {}
            Ok(Report::PollFailed { thrown, pause }) => {
                self.fault.raise(self.instance.fault("poll", CallError::Threw(thrown)));
                self.context.probe.enter(Phase::BackingOff { until: Timestamp::now() + pause });
            }
            Ok(Report::ThreadFailed(thrown)) => {
                let reason =
                    thrown.reason().map(|exception| format!("one of its threads ended with {exception}"));
                self.fault.raise(Fault::because("run", self.class, reason));
            }
            Ok(Report::Failed(thrown)) if self.has_started => {
                self.failure = Some(self.instance.fault("run", CallError::Threw(thrown)));
            }
            Ok(Report::Failed(thrown)) => {
                self.failure = Some(Fault::new("start", self.class, thrown.with_messages()));
            }
            Err(malformed) => self.failure = Some(self.instance.fault("run", malformed)),
        }
        None
    }

    fn started(&mut self) {
        if !self.has_started {
            self.has_started = true;
            self.context.started(format_args!("running {}", self.class));
        }
    }

    fn works(&mut self) {
        self.started();
        if self.fault.is_raised() {
            self.fault.clear();
            self.context.probe.enter(Phase::Running);
        }
    }

    fn start_waits_at(&self, place: &str) {
        let cause =
            format!("it has neither returned nor put an event in {}{place}", text::duration(SLOW_START));
        self.context.probe.run_fault().raise(Fault::new("start", self.class, cause));
    }
}

impl Report {
    fn decode(Request { method, arguments, .. }: &mut Request) -> Result<Self, Malformed> {
        Ok(match method.as_str() {
            "put" => {
                let arrival = if arguments.flag()? { Arrival::AsList } else { Arrival::OneByOne };
                Self::Put(arguments.events()?, arrival)
            }
            "started" => Self::Started,
            "works" => Self::Works,
            "poll failed" => Self::PollFailed {
                thrown: Thrown::decode(arguments)?,
                pause: Duration::from_millis(arguments.number()? as u64),
            },
            "thread failed" => Self::ThreadFailed(Thrown::decode(arguments)?),
            "failed" => Self::Failed(Thrown::decode(arguments)?),
            _ => return Err(Malformed),
        })
    }
}
