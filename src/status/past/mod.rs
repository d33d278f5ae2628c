//! What an agent remembers of the last week: its charts, its timeline and the end of its log.
//!
//! A running agent answers from memory, which is bounded. A [`Saver`] copies that to the state directory, from where
//! the next run takes it up, and where watchers read it while the agent is down. `docs/formats.md` has the files.

mod charts;
mod last_snapshot;
mod memory;
mod run;
mod saver;
mod stored;
mod track;

#[cfg(test)]
mod tests;

pub use self::charts::Charts;
pub use self::memory::Past;
pub use self::saver::Saver;
pub use self::stored::{DIRECTORY_NAME, StoredPast};
