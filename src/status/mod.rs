//! What watchers see and may ask for: probes, the snapshot, the verdict and commands.
//!
//! The console, `ctl`, the monitoring port and the headless log all read the same [`Snapshot`], and
//! none of them can slow delivery.

mod answer;
mod audience;
mod backlog;
mod command;
mod dirty;
mod drill;
mod event_ages;
mod event_preview;
mod folded_log;
mod history;
mod identity;
mod jvm_lines;
mod latency;
mod left;
mod link;
mod masking;
mod moment;
pub mod past;
mod peers;
mod probe;
mod recent_log;
pub mod report;
mod reset;
mod sender_lines;
mod senders;
mod snapshot;
mod state;
mod summary;
mod tap;
mod timeline;
mod topics;
mod totals;
pub mod verdict;

pub use answer::*;
pub use backlog::{BacklogPreview, BacklogSkip};
pub use command::*;
pub use dirty::{DirtyChoice, DirtySize, EventContent, FileReplay, UnreadableLines, WholeDirtyEvent};
pub use drill::Drills;
pub use event_ages::EventAges;
pub use event_preview::{EventExample, EventPreview, Tally};
pub use folded_log::set_log_zone;
pub use history::{History, Metric, Series, Span};
pub use identity::Identity;
pub use latency::Latency;
pub use left::Left;
pub use link::{Link, Request};
pub use moment::Moment;
pub use peers::{Downstream, Explanations, Peers};
pub use probe::{FaultHandle, JournalFailure, Probe};
pub use recent_log::{LogLine, LogPlace, PLUGIN_EVENTS, PLUGIN_LINES, RecentLog, Severity};
pub use reset::{InputReset, ResetPreview, ResetTarget};
pub use senders::{Contact, Origin, Standby, Traffic};
pub use snapshot::*;
pub use tap::{Matches, Sample, readable};
pub use timeline::Timeline;
pub use verdict::{Diagnosis, Grade, Health, Remedy, RootCause, Topic, Verdict};
