//! An interceptor that is a Java class. An event on which it throws is rejected, unless it throws on all.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::held_events::HeldEvents;
use super::java_origins::OriginKeeper;
use super::transform::{Passed, Transform, Transforms};
use super::{Arrival, Filtered, Intercepted, Interceptor, InterceptorPlan};
use crate::config::{Checked, Section, Type};
use crate::dirty::DirtyEvent;
use crate::event::{Batch, Event};
use crate::fault::Fault;
use crate::jvm::{CallError, Encoder, Evidence, ExtensionPoint, Instance, JavaClass, Renewed, Thrown};
use crate::status::Probe;

pub struct Plan {
    name: Arc<str>,
    class: JavaClass,
}

impl Plan {
    pub fn check(
        section: &mut Section,
        built_in: &'static [Type<dyn Transform>],
        class: &str,
    ) -> Checked<Self> {
        let class = JavaClass::check_type(section, ExtensionPoint::Interceptor, built_in, class)?;
        Ok(Self { name: section.name().into(), class })
    }
}

#[async_trait]
impl InterceptorPlan for Plan {
    async fn start(&self, source: &Arc<Probe>) -> Result<Box<dyn Interceptor>, Fault> {
        let instance = Renewed::new(&self.class, source, Encoder::default);
        instance.get().await?;
        let name = self.name.clone();
        Ok(Box::new(JavaInterceptor {
            name,
            instance,
            evidence: Mutex::default(),
            held: Default::default(),
            origins: Default::default(),
        }))
    }

    fn names(&self) -> Vec<String> {
        vec![self.name.to_string()]
    }

    fn is_java(&self) -> bool {
        true
    }

    fn after(&self, passed: &[String]) -> Option<Arc<dyn InterceptorPlan>> {
        let is_passed = passed.iter().any(|name| *name == *self.name);
        is_passed.then(|| Arc::new(Transforms([(self.name.clone(), Arc::new(Passed) as _)].into())) as _)
    }
}

struct JavaInterceptor {
    name: Arc<str>,
    instance: Renewed,
    /// Held during a call. The host takes one at a time, and further ones would each hold a thread there.
    evidence: Mutex<Evidence>,
    held: parking_lot::Mutex<HeldEvents>,
    origins: parking_lot::Mutex<OriginKeeper>,
}

struct Answer {
    passed: Batch,
    /// In the order of the events.
    failures: Vec<Failure>,
}

struct Failure {
    index: usize,
    thrown: Thrown,
}

#[async_trait]
impl Interceptor for JavaInterceptor {
    async fn intercept(
        &self,
        batch: &Batch,
        arrival: Arrival,
        source: &Arc<Probe>,
    ) -> Result<Intercepted, Fault> {
        let mut evidence = self.evidence.lock().await;
        let instance = self.instance.get().await?;
        let fault = |error| instance.fault("intercept with", error);
        let Answer { mut passed, failures } = self.call(&instance, batch, arrival).await.map_err(fault)?;
        if let Some(first) = failures.first().filter(|_| failures.len() == batch.len()) {
            match evidence.good_event() {
                Some(good_event) => {
                    passed = self.test(&instance, &good_event, arrival).await.map_err(fault)?
                }
                None if evidence.gives_up_on(batch) => {}
                None => return Err(fault(CallError::Threw(first.thrown.clone()))),
            }
        }

        let mut failures = failures.iter().peekable();
        let mut rejected = Vec::new();
        let mut good_event = None;
        for (index, event) in batch.iter().enumerate() {
            match failures.next_if(|failure| failure.index == index) {
                Some(failure) => rejected.push(self.reject(event, &failure.thrown, source)),
                None => good_event = Some(event),
            }
        }
        if let Some(event) = good_event {
            evidence.remember(event);
        }
        let filtered = Filtered {
            interceptor: self.name.clone(),
            passed: passed.len() as u64,
            left_out: batch.len().saturating_sub(passed.len() + rejected.len()) as u64,
        };
        rejected.extend(self.held.lock().take_abandoned(&self.name, source));
        Ok(Intercepted { passed, rejected, filtered: vec![filtered] })
    }

    fn take_held(&self, source: &Probe) -> Vec<DirtyEvent> {
        let mut held = self.held.lock();
        held.abandon("the source stopped");
        held.take_abandoned(&self.name, source)
    }

    async fn close(&self) {
        self.instance.stop().await;
    }
}

impl JavaInterceptor {
    fn reject(&self, event: Event, thrown: &Thrown, source: &Probe) -> DirtyEvent {
        let reason =
            thrown.reason().map(|exception| format!("the interceptor {} threw {exception}", self.name));
        DirtyEvent::new(source, event, reason)
    }

    async fn call(
        &self,
        instance: &Arc<Instance>,
        batch: &Batch,
        arrival: Arrival,
    ) -> Result<Answer, CallError> {
        let mut reply = instance.call_in_turn("intercept", arguments(batch, arrival)).await?;
        let mut passed = reply.events()?;
        let indexes: Vec<usize> = (0..passed.len()).map(|_| reply.number()).collect::<Result<_, _>>()?;
        let mut failures = Vec::new();
        for _ in 0..reply.number()? {
            failures.push(Failure { index: reply.number()?, thrown: Thrown::decode(&mut reply)? });
        }
        self.held.lock().update(instance, reply.events()?, reply.events()?);
        self.origins.lock().carry(batch, &mut passed, &indexes, failures.iter().map(|failure| failure.index));
        Ok(Answer { passed, failures })
    }

    /// Fails if the interceptor now throws on an event that it has taken before. Returns events that it had held back.
    async fn test(
        &self,
        instance: &Arc<Instance>,
        good_event: &Batch,
        arrival: Arrival,
    ) -> Result<Batch, CallError> {
        let mut reply = instance.call_in_turn("test", arguments(good_event, arrival)).await?;
        let passed = reply.events()?;
        self.held.lock().update(instance, reply.events()?, reply.events()?);
        Ok(passed)
    }
}

fn arguments(batch: &Batch, arrival: Arrival) -> Encoder {
    Encoder::with_room_for(batch).flag(arrival == Arrival::AsList).events(batch.iter())
}
