//! An event as JSON, with nothing lost whatever bytes its body holds.

use std::collections::BTreeMap;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::event::{Event, Headers};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonEvent {
    headers: BTreeMap<String, String>,
    #[serde(flatten)]
    body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Body {
    #[serde(rename = "body")]
    Text(String),
    #[serde(rename = "body_base64")]
    Bytes(String),
}

impl JsonEvent {
    /// Whether it can be restored.
    pub fn is_intact(&self) -> bool {
        match &self.body {
            Body::Text(_) => true,
            Body::Bytes(encoded) => BASE64_STANDARD.decode(encoded).is_ok(),
        }
    }

    /// The headers and the body as they were.
    pub fn restore(&self) -> io::Result<(Headers, Vec<u8>)> {
        let body = match &self.body {
            Body::Text(text) => text.clone().into_bytes(),
            Body::Bytes(encoded) => BASE64_STANDARD.decode(encoded).map_err(io::Error::other)?,
        };
        Ok((self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(), body))
    }
}

impl From<Event<'_>> for JsonEvent {
    fn from(event: Event) -> Self {
        Self {
            headers: event.headers.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            body: match str::from_utf8(event.body) {
                Ok(text) => Body::Text(text.to_owned()),
                Err(_) => Body::Bytes(BASE64_STANDARD.encode(event.body)),
            },
        }
    }
}
