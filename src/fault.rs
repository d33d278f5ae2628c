//! A failure as a value. The probe that records one adds the component and the time.
//!
//! Faults and reasons print as sentences that anyone may read. What quotes an event is kept beside
//! that as their detail, which only the owner's console, `ctl` and the dirty log show.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

use crate::secrets;
use crate::text::excerpt;

/// What went wrong, as far as the verdict needs to tell causes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    Refused,
    NoReply,
    /// The peer answered that it has no room.
    PeerFull,
    DiskFull,
    /// The event at the head of the channel is itself at fault, and may not be passed.
    Rejected,
    Other,
}

/// Why an event is rejected, or an operation on one failed. It can travel inside an [`io::Error`].
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{public}")]
pub struct Reason {
    public: String,
    /// The same again, in words that quote the event.
    detail: Option<String>,
}

impl Reason {
    pub fn with_detail(public: impl Into<String>, detail: String) -> Self {
        Self { public: public.into(), detail: Some(detail) }
    }

    /// A sentence, and after it some outside text that may hold part of an event, such as a peer's answer.
    pub fn quoting(public: impl Into<String>, outside_text: &str) -> Self {
        let public = public.into();
        let quote = excerpt(outside_text.trim());
        Self { detail: (!quote.is_empty()).then(|| format!("{public}: {quote}")), public }
    }

    /// For text in which part of an event can only come after one of `marks`.
    pub fn public_until(text: String, marks: &[char]) -> Self {
        match text.find(marks) {
            Some(start) => Self::with_detail(format!("{}...", &text[..start]), text),
            None => text.into(),
        }
    }

    /// Puts more words around it.
    pub fn map(self, reword: impl Fn(&str) -> String) -> Self {
        Self { public: reword(&self.public), detail: self.detail.as_deref().map(reword) }
    }

    /// The public sentence.
    pub fn as_str(&self) -> &str {
        &self.public
    }

    pub fn has_detail(&self) -> bool {
        self.detail.is_some()
    }

    pub fn in_detail(&self) -> &str {
        self.detail.as_ref().unwrap_or(&self.public)
    }
}

impl From<String> for Reason {
    fn from(public: String) -> Self {
        Self { public, detail: None }
    }
}

impl From<&str> for Reason {
    fn from(public: &str) -> Self {
        public.to_owned().into()
    }
}

impl From<&io::Error> for Reason {
    fn from(error: &io::Error) -> Self {
        if let Some(reason) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return reason.clone();
        }
        // The number after the system's reason says nothing more, and screens are narrow.
        let text = error.to_string();
        text.split_once(" (os error ").map_or(&*text, |(reason, _)| reason).into()
    }
}

/// Reads as "cannot `operation` `target`: `cause`".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot {operation} {target}: {cause}")]
pub struct Fault {
    pub kind: FaultKind,
    pub operation: String,
    pub target: String,
    pub cause: String,
    /// The cause again, in words that quote an event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Fault {
    pub fn new(operation: &str, target: impl Display, cause: impl Display) -> Self {
        Self {
            kind: FaultKind::Other,
            operation: operation.to_owned(),
            target: target.to_string(),
            cause: cause.to_string(),
            detail: None,
        }
    }

    /// As [`Self::new`], for a cause that may quote an event.
    pub fn because(operation: &str, target: impl Display, Reason { public, detail }: Reason) -> Self {
        Self { detail, ..Self::new(operation, target, public) }
    }

    pub fn io(operation: &str, target: impl Display, error: &io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::ConnectionRefused => FaultKind::Refused,
            io::ErrorKind::TimedOut => FaultKind::NoReply,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => FaultKind::DiskFull,
            _ => FaultKind::Other,
        };
        Self::because(operation, target, error.into()).of_kind(kind)
    }

    pub fn of_kind(self, kind: FaultKind) -> Self {
        Self { kind, ..self }
    }

    pub fn map_cause(self, change: impl FnOnce(Reason) -> Reason) -> Self {
        let Reason { public, detail } = change(Reason { public: self.cause, detail: self.detail });
        Self { cause: public, detail, ..self }
    }

    pub fn masked(mut self) -> Self {
        for text in self.detail.iter_mut().chain([&mut self.target, &mut self.cause]) {
            secrets::mask_in_place(text);
        }
        self
    }

    /// The cause for the agent's owner.
    pub fn cause_in_detail(&self) -> &str {
        self.detail.as_ref().unwrap_or(&self.cause)
    }

    /// The whole sentence for the agent's owner.
    pub fn in_detail(&self) -> String {
        format!("cannot {} {}: {}", self.operation, self.target, self.cause_in_detail())
    }
}

/// Turns an I/O error into a fault by naming what was being done, and to what.
pub trait FaultContext<T> {
    fn context(self, operation: &str, target: impl Display) -> Result<T, Fault>;
}

impl<T, E: Into<io::Error>> FaultContext<T> for Result<T, E> {
    fn context(self, operation: &str, target: impl Display) -> Result<T, Fault> {
        self.map_err(|error| Fault::io(operation, target, &error.into()))
    }
}
