//! Serves TCP senders of lines, who take a line for delivered once they have written it.
//!
//! So nothing that has reached this host may be thrown away. A connection past a limit waits. A reload
//! hands the port and its connections to the next source. A stop reads them to their end first, those
//! in the backlog too, and what cannot be kept even so is counted as lost.

mod connection;
mod port;

pub use connection::Connection;
pub use port::{LineReader, Port, run};
