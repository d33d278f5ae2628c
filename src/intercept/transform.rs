//! Simple interceptors, which neither wait nor fail. No single event can stop a source: one that lacks
//! what an interceptor looks for goes on with a warning, and one that it cannot search is rejected.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Arrival, Filtered, Intercepted, Interceptor, InterceptorPlan};
use crate::dirty::DirtyEvent;
use crate::event::{Batch, Event, Headers, Origin};
use crate::fault::Fault;
use crate::status::Probe;
use crate::task::blocking;

/// A simple interceptor's checked settings, which are all that it needs to run.
pub trait Transform: Send + Sync {
    /// Changes or removes events of one batch.
    fn apply(&self, events: &mut Vec<Draft>, problems: &mut Problems);

    /// Whether it leaves events out on purpose.
    fn is_filter(&self) -> bool {
        false
    }

    /// Whether the next call may take too long for an async thread.
    fn may_block(&self) -> bool {
        false
    }
}

/// An event on its way through the interceptors.
pub struct Draft<'a> {
    pub headers: Cow<'a, Headers>,
    pub body: Cow<'a, [u8]>,
    pub origin: Option<Origin>,
}

/// What one interceptor could not do in a batch. Each cause continues "the interceptor ...".
pub struct Problems<'a> {
    interceptor: &'a str,
    all: &'a Transforms,
    source: &'a Probe,
    has_warned: bool,
    rejected: &'a mut Vec<DirtyEvent>,
}

impl Problems<'_> {
    /// For an event that goes on. Only the first of a batch is logged.
    pub fn warn(&mut self, cause: impl FnOnce() -> String) {
        if !std::mem::replace(&mut self.has_warned, true) {
            self.source.warn(&format!(
                "has an event for which the interceptor {} {}",
                self.interceptor,
                cause()
            ));
        }
    }

    /// For an event that goes to the dirty log. The caller removes it from the batch.
    pub fn reject(&mut self, draft: &Draft, cause: impl Display) {
        let event = Event { headers: &draft.headers, body: &draft.body };
        let reason = format!("the interceptor {} {cause}", self.interceptor);
        let mut rejected = DirtyEvent::new(self.source, event, reason);
        let earlier = self.all.0.iter().map(|(name, _)| &**name).take_while(|name| *name != self.interceptor);
        rejected.prepend_passed(earlier.map(String::from));
        self.rejected.push(rejected);
    }
}

pub type NamedTransform = (Arc<str>, Arc<dyn Transform>);

/// Simple interceptors by name and in order. They run as one, so that a batch is rebuilt only once.
#[derive(Clone)]
pub struct Transforms(pub Arc<[NamedTransform]>);

#[async_trait]
impl InterceptorPlan for Transforms {
    async fn start(&self, _: &Arc<Probe>) -> Result<Box<dyn Interceptor>, Fault> {
        Ok(Box::new(self.clone()))
    }

    fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| name.to_string()).collect()
    }

    fn has_filter(&self) -> bool {
        self.0.iter().any(|(_, transform)| transform.is_filter())
    }

    /// Their names stay, for an event that is rejected again.
    fn after(&self, passed: &[String]) -> Option<Arc<dyn InterceptorPlan>> {
        let mut steps = self.0.to_vec();
        for (_, transform) in steps.iter_mut().filter(|(name, _)| passed.iter().any(|other| *other == **name))
        {
            *transform = Arc::new(Passed);
        }
        Some(Arc::new(Self(steps.into())))
    }
}

/// Stands for an interceptor that has been applied already.
pub struct Passed;

impl Transform for Passed {
    fn apply(&self, _: &mut Vec<Draft>, _: &mut Problems) {}
}

#[async_trait]
impl Interceptor for Transforms {
    async fn intercept(&self, batch: &Batch, _: Arrival, probe: &Arc<Probe>) -> Result<Intercepted, Fault> {
        Ok(if self.0.iter().any(|(_, transform)| transform.may_block()) {
            let transforms = self.clone();
            let batch = batch.clone();
            let probe = probe.clone();
            blocking(move || transforms.apply(&batch, &probe)).await
        } else {
            self.apply(batch, probe)
        })
    }
}

impl Transforms {
    fn apply(&self, batch: &Batch, source: &Probe) -> Intercepted {
        let mut events = Vec::with_capacity(batch.len());
        for (Event { headers, body }, origin) in batch.iter().zip(batch.origins()) {
            events.push(Draft { headers: Cow::Borrowed(headers), body: Cow::Borrowed(body), origin });
        }
        let mut rejected = Vec::new();
        let mut filtered = Vec::new();
        for (interceptor, transform) in self.0.iter() {
            let before = events.len() + rejected.len();
            let mut problems =
                Problems { interceptor, all: self, source, has_warned: false, rejected: &mut rejected };
            transform.apply(&mut events, &mut problems);
            if transform.is_filter() {
                let left_out = before.saturating_sub(events.len() + rejected.len()) as u64;
                filtered.push(Filtered {
                    interceptor: interceptor.clone(),
                    passed: events.len() as u64,
                    left_out,
                });
            }
        }
        let passed = events.iter().map(|draft| Event { headers: &draft.headers, body: &draft.body });
        let mut passed = Batch::of_events(passed);
        if passed.len() == batch.len() {
            passed.copy_origins(batch);
        } else if batch.has_origins() {
            passed.set_filtered_origins(batch, events.iter().map(|draft| draft.origin));
        }
        Intercepted { passed, rejected, filtered }
    }
}

/// Gives each event the headers that `change` makes of its own. Neighbours that shared a set share the new one.
pub fn change_headers(events: &mut [Draft], change: impl Fn(&Headers) -> Headers) {
    for run in events.chunk_by_mut(|a, b| a.headers.is_shared_with(&b.headers)) {
        let changed = change(&run[0].headers);
        for event in run.iter_mut() {
            event.headers = Cow::Owned(changed.clone());
        }
    }
}

/// Sets headers event by event. Events often repeat the values of a recent one, and then share its set.
#[derive(Default)]
pub struct HeaderCache {
    /// The set that all of `recent` were made from.
    base: Headers,
    recent: Vec<Headers>,
}

impl HeaderCache {
    const SIZE: usize = 8;

    /// Every call must name the same headers. One without a value keeps what it had.
    pub fn set<'v>(
        &mut self,
        headers: &mut Cow<Headers>,
        values: impl Iterator<Item = (&'v str, Option<&'v str>)> + Clone,
    ) {
        if !self.base.is_shared_with(headers) {
            self.base = Headers::clone(headers);
            self.recent = Vec::new();
        }
        let Self { base, recent } = self;
        let fits = |known: &&Headers| {
            values.clone().all(|(name, value)| known.get(name) == value.or_else(|| base.get(name)))
        };
        let changed = recent.iter().find(fits).cloned().unwrap_or_else(|| {
            let changed = base.with_all(values.clone().filter_map(|(name, value)| Some((name, value?))));
            // A full cache keeps its earlier sets, but for the last, which follows values that come in runs.
            recent.truncate(Self::SIZE - 1);
            recent.push(changed.clone());
            changed
        });
        *headers = Cow::Owned(changed);
    }
}
