//! Interceptors change or leave out events between a source and its selector.
//!
//! None of them fails. An event that one cannot make sense of goes on unchanged, with a warning, so
//! that no single event can stop a source.

mod json;
mod pattern;
mod remove_header;
mod stamp;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;

use crate::config::{Checked, Section, Type};
use crate::event::{Batch, Event, Headers};
use crate::status::Probe;

pub const TYPES: &[Type<dyn Interceptor>] = &[
    stamp::TIMESTAMP,
    stamp::HOST,
    stamp::STATIC,
    stamp::UUID,
    remove_header::TYPE,
    pattern::SEARCH_REPLACE,
    pattern::FILTER,
    pattern::EXTRACTOR,
    json::FILTER,
    json::EXTRACTOR,
];

/// An interceptor's checked settings.
pub trait Interceptor: Send + Sync {
    /// Changes or removes events of one batch. `first_error` takes what it could not do for an event,
    /// in words that continue "the interceptor ...".
    fn intercept(&self, events: &mut Vec<Draft>, first_error: &mut FirstError);

    /// Whether the next call may take too long for an async thread.
    fn may_block(&self) -> bool {
        false
    }
}

/// An event on its way through the interceptors.
pub struct Draft<'a> {
    headers: Cow<'a, Headers>,
    body: Cow<'a, [u8]>,
}

/// The first thing that went wrong in a batch.
#[derive(Default)]
pub struct FirstError(Option<String>);

impl FirstError {
    fn note(&mut self, cause: impl FnOnce() -> String) {
        self.0.get_or_insert_with(cause);
    }
}

/// A source's interceptors, by name and in order.
#[derive(Clone, Default)]
pub struct Chain(Arc<[(String, Arc<dyn Interceptor>)]>);

impl Chain {
    pub fn check(source: &mut Section) -> Checked<Self> {
        let interceptors = source.parts("interceptors", |section| {
            Ok((section.name().to_owned(), Type::check_any(TYPES, "interceptor", section)?.1))
        });
        Ok(Self(interceptors?.into()))
    }

    pub async fn apply(&self, batch: Batch, probe: &Arc<Probe>) -> Batch {
        if self.0.is_empty() {
            return batch;
        }
        if !self.0.iter().any(|(_, interceptor)| interceptor.may_block()) {
            return self.run(&batch, probe);
        }
        let (chain, probe) = (self.clone(), probe.clone());
        match tokio::task::spawn_blocking(move || chain.run(&batch, &probe))
            .await
            .map_err(|error| error.try_into_panic())
        {
            Ok(batch) => batch,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The process is ending.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    fn run(&self, batch: &Batch, probe: &Probe) -> Batch {
        let mut events = Vec::with_capacity(batch.len());
        events.extend(
            batch
                .iter()
                .map(|event| Draft { headers: Cow::Borrowed(event.headers), body: event.body.into() }),
        );
        for (name, interceptor) in self.0.iter() {
            let mut first_error = FirstError::default();
            interceptor.intercept(&mut events, &mut first_error);
            if let Some(cause) = first_error.0 {
                probe.warn(&format!("has an event for which the interceptor {name} {cause}"));
            }
        }
        Batch::of_events(events.iter().map(|draft| Event { headers: &draft.headers, body: &draft.body }))
    }
}

/// Gives each event the headers that `change` makes of its own. Neighbours that shared a set share the new one.
fn change_headers(events: &mut [Draft], change: impl Fn(&Headers) -> Headers) {
    for run in events.chunk_by_mut(|a, b| a.headers.is_shared_with(&b.headers)) {
        let changed = change(&run[0].headers);
        for event in run.iter_mut() {
            event.headers = Cow::Owned(changed.clone());
        }
    }
}

/// Sets headers event by event. Events often repeat the values of a recent one, and then share its set.
#[derive(Default)]
struct HeaderCache {
    /// The set that all of `recent` were made from.
    base: Headers,
    recent: Vec<Headers>,
}

impl HeaderCache {
    const SIZE: usize = 8;

    /// Every call must name the same headers. One without a value keeps what it had.
    fn set<'v>(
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
