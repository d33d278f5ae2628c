//! The interceptors that set one header, whatever the event holds.

use std::borrow::Cow;
use std::io;
use std::sync::{Arc, OnceLock};

use super::transform::{Draft, Problems, Transform, change_headers};
use crate::config::{Settings, Type, key, settings};

pub const TIMESTAMP: Type<dyn Transform> = Type {
    name: "timestamp",
    classes: &["org.apache.flume.interceptor.TimestampInterceptor$Builder"],
    about: "Sets a header to the time, in milliseconds since 1970.",
    settings: Timestamp::SPECS,
    check: |section| Ok(Arc::new(section.read::<Timestamp>()?)),
};

pub const HOST: Type<dyn Transform> = Type {
    name: "host",
    classes: &["org.apache.flume.interceptor.HostInterceptor$Builder"],
    about: "Sets a header to this host's address or name, which is looked up once.",
    settings: Host::SPECS,
    check: |section| Ok(Arc::new(HostStamp { settings: section.read()?, value: OnceLock::new() })),
};

pub const STATIC: Type<dyn Transform> = Type {
    name: "static",
    classes: &["org.apache.flume.interceptor.StaticInterceptor$Builder"],
    about: "Sets a header to a fixed value.",
    settings: Static::SPECS,
    check: |section| Ok(Arc::new(section.read::<Static>()?)),
};

pub const UUID: Type<dyn Transform> = Type {
    name: "uuid",
    classes: &["org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder"],
    about: "Sets a header to a random UUID.",
    settings: Uuid::SPECS,
    check: |section| Ok(Arc::new(section.read::<Uuid>()?)),
};

settings! {
    struct Timestamp {
        /// The header's name.
        header: String = key("headerName").default("timestamp"),
        /// Leaves the header alone if the event has it.
        preserves: bool = key("preserveExisting").default("false"),
    }
}

settings! {
    struct Host {
        /// The header's name.
        header: String = key("hostHeader").default("host"),
        /// Uses the address that the host's name resolves to, and otherwise that address's name.
        uses_address: bool = key("useIP").default("true"),
        /// Leaves the header alone if the event has it.
        preserves: bool = key("preserveExisting").default("false"),
    }
}

settings! {
    struct Static {
        /// The header's name.
        header: String = key("key").default("key"),
        /// Its value.
        value: String = key("value").default("value"),
        /// Leaves the header alone if the event has it.
        preserves: bool = key("preserveExisting").default("true"),
    }
}

settings! {
    struct Uuid {
        /// The header's name.
        header: String = key("headerName").default("id"),
        /// Put before the UUID.
        prefix: String = key("prefix").default(""),
        /// Leaves the header alone if the event has it.
        preserves: bool = key("preserveExisting").default("true"),
    }
}

fn stamp(events: &mut [Draft], name: &str, value: &str, preserves: bool) {
    change_headers(events, |headers| match headers.get(name) {
        Some(_) if preserves => headers.clone(),
        _ => headers.with(name, value),
    });
}

impl Transform for Timestamp {
    fn apply(&self, events: &mut Vec<Draft>, _: &mut Problems) {
        stamp(events, &self.header, &jiff::Timestamp::now().as_millisecond().to_string(), self.preserves);
    }
}

impl Transform for Static {
    fn apply(&self, events: &mut Vec<Draft>, _: &mut Problems) {
        stamp(events, &self.header, &self.value, self.preserves);
    }
}

impl Transform for Uuid {
    fn apply(&self, events: &mut Vec<Draft>, _: &mut Problems) {
        for event in
            events.iter_mut().filter(|event| !self.preserves || event.headers.get(&self.header).is_none())
        {
            let id = format!("{}{}", self.prefix, uuid::Uuid::new_v4());
            event.headers = Cow::Owned(event.headers.with(&self.header, &id));
        }
    }
}

struct HostStamp {
    settings: Host,
    value: OnceLock<io::Result<String>>,
}

impl Transform for HostStamp {
    fn apply(&self, events: &mut Vec<Draft>, problems: &mut Problems) {
        let Host { header, uses_address, preserves } = &self.settings;
        let look_up = || {
            let address = crate::java::local_address()?;
            Ok(if *uses_address { address.to_string() } else { crate::java::host_name(address) })
        };
        match self.value.get_or_init(look_up) {
            Ok(value) => stamp(events, header, value, *preserves),
            Err(error) => {
                problems.warn(|| format!("sets no header, since this host's name does not resolve: {error}"))
            }
        }
    }

    fn may_block(&self) -> bool {
        self.value.get().is_none()
    }
}
