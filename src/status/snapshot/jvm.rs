//! The child JVM, and what a component has in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;

/// Plug-ins' own JMX counters, by the names that Flume's `/metrics` gives them, such as `SINK.k1`.
pub type Beans = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JvmStatus {
    /// Absent while none runs.
    pub process: Option<JvmProcess>,
    /// Both are empty until a JVM has started.
    pub java_version: String,
    pub flume_version: String,
    /// After it, a call that hangs is interrupted.
    pub hang_limit_seconds: u64,
    pub restarts: u64,
    /// The latest end, or start that failed.
    pub last_end: Option<JvmEnd>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub beans: Arc<Beans>,
}

/// A figure is absent while it is unknown.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct JvmProcess {
    pub pid: u32,
    pub started_at: Timestamp,
    pub heap_bytes: Option<u64>,
    pub heap_limit_bytes: Option<u64>,
    pub resident_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JvmEnd {
    pub at: Timestamp,
    pub cause: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JavaReading {
    /// By their names in the configuration: the component's own, or an interceptor's.
    pub classes: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hang: Option<Hang>,
}

/// A call that lasts too long, or a JVM that does not answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hang {
    /// It stands among the component's faults.
    pub fault: Fault,
    pub is_interrupted: bool,
    /// From the innermost frame. It is empty if the JVM does not answer.
    pub stack: Vec<String>,
}
