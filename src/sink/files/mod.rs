//! The one writer of output files, in HDFS or on the local disk. `file_roll` and `hdfs` are plans for it.
//!
//! The `sink` hands batches to the `writer` thread, which has them split by path in `partition`, and keeps
//! one `bucket` for each path in use. The `syncer` thread makes local files durable. The `serializers` make the
//! bytes, and a `java` one may keep some to itself, for which there are `holds`.
//!
//! Each open file has an `entry` in the `journal`, with `notes` on its pieces and their origins. Durable ones join the
//! `stored_origins`, by which repeats are held back. The `recovery` thread finishes the files that a fault or a kill
//! left behind, each `leftover` as an `inspection` decides. Until then their events are among the `doubts`.

mod bucket;
mod doubts;
mod entry;
mod file_system;
mod format;
mod holds;
mod inspection;
mod java;
mod journal;
mod leftover;
mod notes;
mod open_entry;
mod open_file;
mod partition;
mod path_pattern;
mod plan;
mod predict;
mod records;
mod recovery;
mod schema;
mod serializers;
mod series;
mod shared_file;
mod sink;
mod stored_origins;
mod sync_steps;
mod syncer;
mod writer;

#[cfg(test)]
mod tests;

pub use file_system::{Scheme, directory_of};
pub use format::Format;
pub use path_pattern::PathPattern;
pub use plan::{FilePlan, Limits, MAX_WINDOW, Naming};
pub use series::Series;
