//! A failure as a value. The probe that records one adds the component and the time.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

/// What went wrong, as far as the verdict needs to tell causes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    Refused,
    NoReply,
    /// The peer answered that it has no room.
    PeerFull,
    DiskFull,
    Other,
}

/// Reads as "cannot `operation` `target`: `cause`".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot {operation} {target}: {cause}")]
pub struct Fault {
    pub kind: FaultKind,
    pub operation: String,
    pub target: String,
    pub cause: String,
}

impl Fault {
    pub fn new(operation: &str, target: impl Display, cause: impl Display) -> Self {
        Self {
            kind: FaultKind::Other,
            operation: operation.to_owned(),
            target: target.to_string(),
            cause: cause.to_string(),
        }
    }

    pub fn io(operation: &str, target: impl Display, error: &io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::ConnectionRefused => FaultKind::Refused,
            io::ErrorKind::TimedOut => FaultKind::NoReply,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => FaultKind::DiskFull,
            _ => FaultKind::Other,
        };
        // The number after the system's reason says nothing more, and screens are narrow.
        let text = error.to_string();
        let cause = text.split_once(" (os error ").map_or(&*text, |(reason, _)| reason);
        Self::new(operation, target, cause).of_kind(kind)
    }

    pub fn of_kind(self, kind: FaultKind) -> Self {
        Self { kind, ..self }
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
