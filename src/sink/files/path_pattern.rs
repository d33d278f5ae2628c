//! Which file an event belongs in.

use jiff::Timestamp;

use super::file_system::{Scheme, normalized};
use crate::event::Headers;
use crate::fault::Reason;
use crate::format::{Calendar, SchemaSource, Template};
use crate::text::excerpt;

/// Of one part of a path, in HDFS and in Linux.
const MAX_NAME_BYTES: usize = 255;
/// Keeps a path within HDFS's depth of 1,000.
const MAX_PATH_BYTES: usize = 1_800;
const NUMBER_DIGITS: usize = 13;

#[derive(Clone)]
pub struct PathPattern {
    pub scheme: Scheme,
    /// The part of the path before its first escape. No file lies outside it.
    pub directory: String,
    /// Empty, or it ends in a slash.
    pub subdirectory: Template,
    pub prefix: Template,
    pub suffix: String,
    pub in_use_prefix: String,
    pub in_use_suffix: String,
    pub calendar: Calendar,
    pub use_local_time: bool,
}

/// Events with the same one go to the same files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct BucketPath {
    /// The path up to the file's number.
    pub stem: String,
    pub in_use_stem: String,
    pub schema: Option<SchemaSource>,
}

impl PathPattern {
    fn templates(&self) -> [&Template; 2] {
        [&self.subdirectory, &self.prefix]
    }

    pub fn needs_timestamp_header(&self) -> bool {
        !self.use_local_time && self.templates().into_iter().any(Template::needs_time)
    }

    fn header_names(&self) -> impl Iterator<Item = &str> {
        self.templates().into_iter().flat_map(Template::header_names)
    }

    pub fn has_headers(&self) -> bool {
        self.header_names().next().is_some()
    }

    /// Whether two events are sure to have the same path, which costs less to tell than the paths.
    pub fn are_alike(&self, one: (&Headers, Timestamp), other: (&Headers, Timestamp)) -> bool {
        let step = if self.templates().into_iter().any(Template::needs_milliseconds) { 1 } else { 1000 };
        one.1.as_millisecond().div_euclid(step) == other.1.as_millisecond().div_euclid(step)
            && self.header_names().all(|name| one.0.get(name) == other.0.get(name))
    }

    /// `root` is where `directory` turned out to be. Fails with the reason if the headers make a path
    /// that leaves it, or that no file can have.
    pub fn expand(&self, root: &Root, headers: &Headers, time: Timestamp) -> Result<BucketPath, Reason> {
        let [subdirectory, prefix] =
            self.templates().map(|template| template.expand(headers, time, &self.calendar));
        let stem = |in_use_prefix: &str| {
            // A digit stands for the number, so that the last part is never taken for `.` or `..`.
            let below = format!("{subdirectory}{in_use_prefix}{prefix}.0");
            if self.has_headers() {
                self.validate(root, headers, &below).map_err(|cause| {
                    let path = excerpt(&format!("{subdirectory}{prefix}"));
                    Reason::with_detail("a path that", format!("the path `{path}`, which"))
                        .map(|path| format!("its headers give {path} {cause}"))
                })?;
            }
            let mut path = match root.directory.as_str() {
                "" => normalized(below.trim_start_matches('/')),
                directory => normalized(&format!("{directory}/{below}")),
            };
            path.pop();
            Ok::<_, Reason>(path)
        };
        Ok(BucketPath { stem: stem("")?, in_use_stem: stem(&self.in_use_prefix)?, schema: None })
    }

    fn validate(&self, root: &Root, headers: &Headers, below: &str) -> Result<(), &'static str> {
        let values = || self.header_names().filter_map(|name| headers.get(name));
        let ending = NUMBER_DIGITS - 1 + self.suffix.len() + self.in_use_suffix.len();
        let lengths = below.rsplit('/').zip([ending].into_iter().chain(std::iter::repeat(0)));
        if below.split('/').any(|part| part == "..") {
            Err("climbs out of its directory")
        } else if values().any(|value| value.contains(char::is_control)) {
            Err("has a control character")
        } else if root.is_cluster && values().any(|value| value.contains(':')) {
            Err("has a colon, and HDFS allows none")
        } else if root.is_cluster && below.split('/').any(|part| [".snapshot", ".reserved"].contains(&part)) {
            Err("has a name that HDFS reserves")
        } else if lengths.into_iter().any(|(part, more)| part.len() + more > MAX_NAME_BYTES) {
            Err("has a part of more than 255 bytes")
        } else if below.len() > MAX_PATH_BYTES {
            Err("is longer than 1,800 bytes")
        } else {
            Ok(())
        }
    }
}

/// The fixed directory, as its file system has it.
#[derive(Default)]
pub struct Root {
    /// Empty for the user's home in a cluster.
    pub directory: String,
    pub is_cluster: bool,
}
