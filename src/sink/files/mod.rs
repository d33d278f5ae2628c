//! The one writer of output files, in HDFS or on the local disk. `file_roll` and `hdfs` are plans for it.
//!
//! The `sink` hands batches to the `writer` thread, which has them split by path in `partition`, and keeps
//! one `bucket` for each path in use. The `syncer` thread makes local files durable. A file that is open
//! under a temporary name has an entry in the `journal`, from which the `recovery` thread finishes those
//! that a fault or a kill left behind. The `serializers` make the bytes, and a `java` one may keep some
//! to itself, for which there are `holds`.

mod bucket;
mod file_system;
mod format;
mod holds;
mod java;
mod journal;
mod open_file;
mod partition;
mod path_pattern;
mod plan;
mod predict;
mod recovery;
mod schema;
mod serializers;
mod series;
mod sink;
mod syncer;
mod writer;

#[cfg(test)]
mod tests;

pub use file_system::{Scheme, directory_of};
pub use format::Format;
pub use path_pattern::PathPattern;
pub use plan::{FilePlan, Limits, MAX_WINDOW, Naming};
pub use series::Series;
