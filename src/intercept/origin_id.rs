//! The interceptor that shows an event's origin, for targets that remove duplicates themselves.

use std::borrow::Cow;
use std::sync::Arc;

use super::transform::{Draft, Problems, Transform};
use crate::config::{Settings, Type, key, settings};
use crate::event::{Origin, StreamId};

pub const TYPE: Type<dyn Transform> = Type {
    name: "origin",
    classes: &[],
    about: "Sets a header to [an id that a repeat of the event shares](delivery.md#an-id-for-the-target): 32 hexadecimal digits.",
    settings: OriginId::SPECS,
    check: |section| Ok(Arc::new(section.read::<OriginId>()?)),
};

settings! {
    struct OriginId {
        /// The header's name.
        header: String = key("headerName").default("origin"),
        /// Leaves the header alone if the event has it, so that the first tier's id stays.
        preserves: bool = key("preserveExisting").default("true"),
    }
}

impl Transform for OriginId {
    fn apply(&self, events: &mut Vec<Draft>, _: &mut Problems) {
        for event in events {
            if self.preserves && event.headers.get(&self.header).is_some() {
                continue;
            }
            // An event without an origin is never read again, so its repeats are copies that have this header.
            let id = event.origin.map_or_else(StreamId::random, Origin::event_id);
            event.headers = Cow::Owned(event.headers.with(&self.header, &id.to_string()));
        }
    }
}
