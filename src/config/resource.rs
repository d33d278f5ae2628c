//! What two components cannot both have.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Port {
        protocol: String,
        address: String,
    },
    /// A directory in which a channel keeps events.
    Directory(PathBuf),
    /// The file or directory in which a source saves its positions.
    Positions(PathBuf),
    /// A `transactional.id`, in the Kafka cluster that has this broker.
    TransactionalId {
        broker: String,
        id: String,
    },
}

impl Resource {
    pub fn positions(path: &Path) -> Self {
        Self::Positions(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }
}
