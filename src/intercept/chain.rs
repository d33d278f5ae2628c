//! A source's interceptors, in order.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::maybe_done;
use tokio::sync::OnceCell;

use super::hang_timeout::HangTimeout;
use super::transform::{NamedTransform, Transform, Transforms};
use super::{
    Arrival, Intercepted, Interceptor, InterceptorPlan, java, json, origin_id, pattern, remove_header, stamp,
};
use crate::config::{Checked, Section, Type};
use crate::dirty::DirtyEvent;
use crate::event::Batch;
use crate::fault::{Fault, Reason};
use crate::jvm::{ExtensionPoint, JavaClass};
use crate::retry::Backoff;
use crate::status::{FaultHandle, Probe};

pub const TYPES: &[Type<dyn Transform>] = &[
    stamp::TIMESTAMP,
    stamp::HOST,
    stamp::STATIC,
    stamp::UUID,
    origin_id::TYPE,
    remove_header::TYPE,
    pattern::SEARCH_REPLACE,
    pattern::FILTER,
    pattern::EXTRACTOR,
    json::FILTER,
    json::EXTRACTOR,
];

#[derive(Clone, Default)]
pub struct Chain(pub Vec<Arc<dyn InterceptorPlan>>);

enum Listed {
    BuiltIn(NamedTransform),
    Java(java::Plan),
}

impl Chain {
    pub fn check(source: &mut Section) -> Checked<Self> {
        let listed = source.parts("interceptors", |section| {
            Ok(match JavaClass::named_in(section, ExtensionPoint::Interceptor, TYPES) {
                Some(class) => Listed::Java(java::Plan::check(section, TYPES, class)?),
                None => Listed::BuiltIn((
                    section.name().into(),
                    Type::check_any(TYPES, "interceptor", section)?.1,
                )),
            })
        })?;
        let mut chain = Self::default();
        let mut neighbours = Vec::new();
        for interceptor in listed {
            match interceptor {
                Listed::BuiltIn(transform) => neighbours.push(transform),
                Listed::Java(plan) => {
                    chain.push_transforms(std::mem::take(&mut neighbours));
                    chain.0.push(Arc::new(plan));
                }
            }
        }
        chain.push_transforms(neighbours);
        Ok(chain)
    }

    fn push_transforms(&mut self, transforms: Vec<NamedTransform>) {
        if !transforms.is_empty() {
            self.0.push(Arc::new(Transforms(transforms.into())));
        }
    }

    pub fn has_filter(&self) -> bool {
        self.0.iter().any(|plan| plan.has_filter())
    }

    pub fn has_java(&self) -> bool {
        self.0.iter().any(|plan| plan.is_java())
    }
}

/// The instances of a chain. Each is started by [`Self::start`], or else by its first batch.
pub struct RunningChain {
    steps: Vec<Step>,
    probe: Arc<Probe>,
}

struct Step {
    plan: Arc<dyn InterceptorPlan>,
    instance: Arc<OnceCell<Box<dyn Interceptor>>>,
    fault: FaultHandle,
    hang_timeout: HangTimeout,
}

impl RunningChain {
    pub fn new(chain: Chain, probe: Arc<Probe>) -> Self {
        let step = |plan| Step {
            plan,
            instance: Arc::default(),
            fault: probe.fault_handle(),
            hang_timeout: HangTimeout::of_stop(),
        };
        Self { steps: chain.0.into_iter().map(step).collect(), probe }
    }

    pub fn for_dry_run(chain: Chain, probe: Arc<Probe>) -> Self {
        Self::new(chain, probe).after(&[])
    }

    /// For a replay, in which the interceptors that an event has passed must not change it again. It shares the other
    /// instances, since a Java class may not bear a second one, and has faults of its own.
    pub fn after(&self, passed: &[String]) -> Self {
        let step = |step: &Step| {
            let (plan, instance) = match step.plan.after(passed) {
                Some(plan) => (plan, Arc::default()),
                None => (step.plan.clone(), step.instance.clone()),
            };
            Step { plan, instance, fault: self.probe.fault_handle(), hang_timeout: HangTimeout::of_command() }
        };
        Self { steps: self.steps.iter().map(step).collect(), probe: self.probe.clone() }
    }

    /// Tries until every instance has started.
    pub async fn start(&self) {
        for step in &self.steps {
            let mut backoff = Backoff::default();
            while step.fault.set(self.instance(step).await).is_none() {
                tokio::time::sleep(backoff.next_delay()).await;
            }
        }
    }

    /// Tries an interceptor that fails until it works. Once `give_up` resolves, it rejects the batch instead.
    pub async fn apply(
        &self,
        batch: Batch,
        arrival: Arrival,
        give_up: impl Future<Output = ()>,
    ) -> Intercepted {
        // It is awaited again after it has resolved.
        let mut give_up = pin!(maybe_done(give_up));
        let mut result = Intercepted { passed: batch, rejected: Vec::new(), filtered: Vec::new() };
        for (place, step) in self.steps.iter().enumerate() {
            let rejected_earlier = result.rejected.len();
            let mut backoff = Backoff::default();
            while !result.passed.is_empty() {
                let attempt = async {
                    self.instance(step).await?.intercept(&result.passed, arrival, &self.probe).await
                };
                let attempted = tokio::select! {
                    biased;
                    attempted = attempt => attempted,
                    () = step.hang_timeout.after(&mut give_up) => {
                        Err(Fault::new("intercept with", step.plan.names().join(", "), "it does not answer"))
                    }
                };
                let fault = match attempted {
                    Ok(Intercepted { passed, rejected, filtered }) => {
                        step.fault.clear();
                        result.passed = passed;
                        result.rejected.extend(rejected);
                        result.filtered.extend(filtered);
                        break;
                    }
                    Err(fault) => fault,
                };
                let reason = Reason::with_detail(fault.to_string(), fault.in_detail())
                    .map(|fault| format!("an interceptor failed: {fault}"));
                step.fault.raise(fault);
                if tokio::time::timeout(backoff.next_delay(), &mut give_up).await.is_ok() {
                    for event in std::mem::take(&mut result.passed).iter() {
                        result.rejected.push(DirtyEvent::new(&self.probe, event, reason.clone()));
                    }
                }
            }
            self.note_passed(place, &mut result.rejected[rejected_earlier..]);
        }
        result
    }

    /// What the interceptors still hold back after the source's last put.
    pub fn take_held(&self) -> Vec<DirtyEvent> {
        let mut all = Vec::new();
        for (place, step) in self.steps.iter().enumerate() {
            if let Some(instance) = step.instance.get() {
                let mut held = instance.take_held(&self.probe);
                self.note_passed(place, &mut held);
                all.append(&mut held);
            }
        }
        all
    }

    /// Notes that these events have passed the steps before `place`.
    fn note_passed(&self, place: usize, events: &mut [DirtyEvent]) {
        for event in events {
            event.prepend_passed(self.steps[..place].iter().flat_map(|earlier| earlier.plan.names()));
        }
    }

    /// Of the configuration's interceptors, in order.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.steps.iter().flat_map(|step| step.plan.names())
    }

    pub async fn close(&self) {
        for instance in self.steps.iter().filter_map(|step| step.instance.get()) {
            instance.close().await;
        }
    }

    async fn instance<'a>(&self, step: &'a Step) -> Result<&'a dyn Interceptor, Fault> {
        Ok(&**step.instance.get_or_try_init(|| step.plan.start(&self.probe)).await?)
    }
}
