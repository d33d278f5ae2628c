//! Cuts a file into CSV or JSON records, for the sources that read files.
//!
//! A [`RecordReader`] is given the file piece by piece, and the file may still grow. It can begin again wherever a
//! cut has ended. Bodies are the file's own bytes, unless a charset is set. What a sink must know of a CSV file
//! travels in the headers `csv.separator` and `csv.columns`.

mod coding;
mod csv;
mod head;
mod header;
mod json;
mod quoting;
mod reader;
mod settings;
mod stray;
mod text;
mod totals;

#[cfg(test)]
mod tests;

pub use coding::Coding;
pub use reader::{BadRecord, Cut, RecordReader};
pub use settings::{RecordFormat, RecordSettings, Records, Separator};
pub use text::Rest;
