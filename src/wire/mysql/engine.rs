//! The kinds of server.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    MariaDb,
    MySql,
    OceanBase,
}

impl Engine {
    /// Takes a server's `@@version`.
    pub fn of(version: &str) -> Self {
        match version {
            _ if version.contains("OceanBase") => Self::OceanBase,
            _ if version.contains("MariaDB") => Self::MariaDb,
            _ => Self::MySql,
        }
    }
}
