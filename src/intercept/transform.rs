//! Simple interceptors, which neither wait nor fail. An event that one cannot make sense of goes on
//! unchanged, with a warning, so that no single event can stop a source.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Intercepted, Interceptor, InterceptorPlan};
use crate::event::{Batch, Event, Headers};
use crate::fault::Fault;
use crate::status::Probe;
use crate::task::blocking;

/// A simple interceptor's checked settings, which are all that it needs to run.
pub trait Transform: Send + Sync {
    /// Changes or removes events of one batch. `first_error` takes what it could not do for an event,
    /// in words that continue "the interceptor ...".
    fn apply(&self, events: &mut Vec<Draft>, first_error: &mut FirstError);

    /// Whether the next call may take too long for an async thread.
    fn may_block(&self) -> bool {
        false
    }
}

/// An event on its way through the interceptors.
pub struct Draft<'a> {
    pub headers: Cow<'a, Headers>,
    pub body: Cow<'a, [u8]>,
}

/// The first thing that went wrong in a batch.
#[derive(Default)]
pub struct FirstError(Option<String>);

impl FirstError {
    pub fn note(&mut self, cause: impl FnOnce() -> String) {
        self.0.get_or_insert_with(cause);
    }
}

/// Simple interceptors by name and in order. They run as one, so that a batch is rebuilt only once.
#[derive(Clone)]
pub struct Transforms(pub Arc<[(String, Arc<dyn Transform>)]>);

#[async_trait]
impl InterceptorPlan for Transforms {
    async fn start(&self, _: &Arc<Probe>) -> Result<Box<dyn Interceptor>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Interceptor for Transforms {
    async fn intercept(&self, batch: &Batch, probe: &Arc<Probe>) -> Result<Intercepted, Fault> {
        let passed = if self.0.iter().any(|(_, transform)| transform.may_block()) {
            let transforms = self.clone();
            let batch = batch.clone();
            let probe = probe.clone();
            blocking(move || transforms.apply(&batch, &probe)).await
        } else {
            self.apply(batch, probe)
        };
        Ok(Intercepted { passed, rejected: Vec::new() })
    }
}

impl Transforms {
    fn apply(&self, batch: &Batch, probe: &Probe) -> Batch {
        let mut events = Vec::with_capacity(batch.len());
        for Event { headers, body } in batch.iter() {
            events.push(Draft { headers: Cow::Borrowed(headers), body: Cow::Borrowed(body) });
        }
        for (name, transform) in self.0.iter() {
            let mut first_error = FirstError::default();
            transform.apply(&mut events, &mut first_error);
            if let Some(cause) = first_error.0 {
                probe.warn(&format!("has an event for which the interceptor {name} {cause}"));
            }
        }
        Batch::of_events(events.iter().map(|draft| Event { headers: &draft.headers, body: &draft.body }))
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
