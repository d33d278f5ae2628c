//! What a server's error says about whose fault it is.

use std::fmt::Display;

use mysql_async::{DriverError, Error, IoError, ServerError};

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

/// The server's reason, if it refused a statement for what one of its rows holds.
pub fn blames_a_row(error: &Error) -> Option<&ServerError> {
    /// Too large for a page, truncated, not a time, not a string, a wrong value, bad geometry, no partition
    /// for the value, a trigger's refusal, a failed check, not in the column's charset.
    const CODES: &[u16] = &[1118, 1265, 1292, 1300, 1366, 1411, 1416, 1526, 1644, 3819, 3854];
    let Error::Server(refusal) = error else { return None };
    // The standard's classes for bad data and for a broken constraint.
    let is_about_data = ["22", "23"].iter().any(|class| refusal.state.starts_with(class));
    let is_the_rows = (is_about_data && refusal.code != OUT_OF_IDS) || CODES.contains(&refusal.code);
    is_the_rows.then_some(refusal)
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
            (1406, "22001", true),
            (1062, "23000", true),
            (1118, "42000", true),
            (OUT_OF_IDS, "22003", false),
            (1364, "HY000", false),
            (1213, "40001", false),
        ];
        for (code, state, is_blamed) in cases {
            let error = Error::Server(ServerError { code, message: String::new(), state: state.into() });
            assert_eq!(blames_a_row(&error).is_some(), is_blamed, "error {code}");
        }
    }
}
