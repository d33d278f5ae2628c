//! What a server's error says about whose fault it is.

use std::fmt::Display;

use mysql_async::{DriverError, Error, IoError, ServerError};

use super::Engine;
use crate::fault::{Fault, Reason};

/// MariaDB files it under bad data, but no row would fare better.
const OUT_OF_IDS: u16 = 167;

/// The server's own words, behind what an operator has to fix.
pub fn fault(operation: &str, target: impl Display, error: &Error) -> Fault {
    let cause = match error {
        Error::Io(IoError::Io(error)) => return Fault::io(operation, target, error),
        Error::Io(IoError::Tls(error)) if error.to_string().contains("certificate verify failed") => {
            let text = error.to_string();
            let reason = text.rsplit_once(" (").map_or(&*text, |(_, reason)| reason.trim_end_matches(')'));
            format!("the server's TLS certificate is not trusted: {reason}")
        }
        Error::Io(IoError::Tls(error)) => format!("TLS failed: {error}"),
        Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            "the server does not offer TLS, but `ssl` is on here".into()
        }
        Error::Driver(DriverError::ConnectionClosed) => "the server closed the connection".into(),
        Error::Driver(error) => error.to_string(),
        Error::Server(ServerError { code, message, .. }) => {
            let lead = match code {
                1045 | 1698 => "the user or the password is wrong: ",
                1044 | 1142 | 1143 | 1227 => "a privilege is missing: ",
                1049 => "there is no such database: ",
                1146 => "there is no such table: ",
                1054 => "there is no such column: ",
                1364 => "a required column is not filled: ",
                &OUT_OF_IDS | 1467 => "the table has run out of AUTO_INCREMENT values: ",
                // Any other may quote a statement, and so a row.
                _ => {
                    let reason = Reason::public_until(message.clone(), &['\'', '"', '`']);
                    return Fault::because(
                        operation,
                        target,
                        reason.map(|text| format!("{text} (error {code})")),
                    );
                }
            };
            format!("{lead}{message} (error {code})")
        }
        other => other.to_string(),
    };
    Fault::new(operation, target, cause)
}

/// Whose fault a failed statement is, as far as its error tells.
#[derive(Debug, PartialEq)]
pub enum Blame<'a> {
    /// One of its rows holds what the table cannot.
    Row(&'a ServerError),
    /// It is the state of the server or of the table, which may well hit some rows and not others.
    Server,
    Unknown(&'a ServerError),
}

pub fn blame(error: &Error, engine: Engine) -> Blame<'_> {
    /// Too large for a page, truncated, not a time, not a string, a wrong value, bad geometry, no partition
    /// for the value, a trigger's refusal, a failed check, not in the column's charset.
    const BAD_ROW: &[u16] = &[1118, 1265, 1292, 1300, 1366, 1411, 1416, 1526, 1644, 3819, 3854];
    let Error::Server(refusal) = error else { return Blame::Server };
    if is_connection_lost(error) || is_about_the_server(refusal, engine) {
        Blame::Server
    } else if has_class(refusal, &["22", "23"]) || BAD_ROW.contains(&refusal.code) {
        // The standard's classes for bad data and for a broken constraint.
        Blame::Row(refusal)
    } else {
        Blame::Unknown(refusal)
    }
}

fn is_about_the_server(refusal: &ServerError, engine: Engine) -> bool {
    const NO_PRIVILEGE: &[u16] = &[1044, 1045, 1142, 1143, 1227, 1370, 1449];
    const WRONG_TABLE: &[u16] = &[1049, 1054, 1146, 1356, 1364, 1412, 1467, OUT_OF_IDS];
    const READ_ONLY: &[u16] = &[1036, 1047, 1223, 1290, 1792, 1836, 1874];
    const LOCKED_OR_LATE: &[u16] = &[1020, 1180, 1205, 1213, 1317, 1969, 3024, 3100, 3101];
    const NO_ROOM: &[u16] = &[3, 1021, 1026, 1037, 1038, 1041, 1114, 1197, 1206, 1226, 1637];
    const DAMAGED: &[u16] = &[126, 144, 145, 1030, 1034, 1194, 1195, 1712];
    // Time-outs, memory, disks and a partition's leader, then transactions, elections and storage. Other
    // servers use these numbers for bad data.
    let is_oceanbases = matches!(
        refusal.code,
        4009 | 4012 | 4013 | 4019 | 4023 | 4030 | 4038 | 4121..=4124 | 4184 | 4225 | 4264 | 4500..=4999 | 6000..=9499
    );
    let kinds = [NO_PRIVILEGE, WRONG_TABLE, READ_ONLY, LOCKED_OR_LATE, NO_ROOM, DAMAGED];
    kinds.iter().any(|codes| codes.contains(&refusal.code))
        || (engine == Engine::OceanBase && is_oceanbases)
        // The standard's classes for a transaction's state, a login, a rollback and an interruption.
        || has_class(refusal, &["25", "28", "40", "70"])
}

fn has_class(refusal: &ServerError, classes: &[&str]) -> bool {
    classes.iter().any(|class| refusal.state.starts_with(class))
}

pub fn is_connection_lost(error: &Error) -> bool {
    /// Shutting down, killed, and idle for too long.
    const CODES: &[u16] = &[1053, 1927, 4031];
    match error {
        Error::Server(refusal) => CODES.contains(&refusal.code) || refusal.state.starts_with("08"),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_blamed_only_if_another_could_fare_better() {
        let cases = [
            (1406, "22001", ["row"; 2]),
            (1062, "23000", ["row"; 2]),
            (1118, "42000", ["row"; 2]),
            (OUT_OF_IDS, "22003", ["server"; 2]),
            (1364, "HY000", ["server"; 2]),
            (1213, "40001", ["server"; 2]),
            (5874, "HY000", ["unknown"; 2]),
            // Bad JSON to MariaDB, and a partition without its leader to OceanBase.
            (4038, "HY000", ["unknown", "server"]),
        ];
        for (code, state, expected) in cases {
            let error = Error::Server(ServerError { code, message: String::new(), state: state.into() });
            let blamed = [Engine::MariaDb, Engine::OceanBase].map(|engine| match blame(&error, engine) {
                Blame::Row(_) => "row",
                Blame::Server => "server",
                Blame::Unknown(_) => "unknown",
            });
            assert_eq!(blamed, expected, "error {code}");
        }
    }
}
