//! The kinds of finding, for programs. A message may be reworded, and a code stays.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    UnreadableFile,
    MissingSetting,
    /// Neither a built-in type nor one that can run in Java.
    UnknownType,
    /// The class is in no jar, or there is no Flume to run it on.
    ClassNotFound,
    /// The class could not be made or configured.
    ClassFailed,
    /// Any other error.
    #[default]
    Invalid,
    /// A key that nothing reads.
    UnknownSetting,
    /// Any other warning.
    Advice,
}
