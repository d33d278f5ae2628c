//! The line of totals that a spreadsheet has below its rows.

use super::quoting::Dialect;
use super::text::{Rest, outline};
use crate::java::Charset;

const WORDS: [&str; 9] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計"];

/// The words, as the outline of a file has them.
#[derive(Default)]
pub struct TotalWords(Vec<Vec<u8>>);

impl TotalWords {
    pub fn in_charset(charset: Charset) -> Self {
        let encoded = WORDS.iter().filter_map(|word| charset.encode_exactly(word).ok());
        Self(encoded.map(|word| outline(&word, charset, Rest::Finished).into_owned()).collect())
    }

    /// Its first cell is such a word, and another is empty, as that of a column of text is.
    pub fn could_begin(&self, line: &[u8], dialect: Dialect) -> bool {
        let mut cells = line.split(|byte| *byte == dialect.separator).map(bare);
        let first = cells.next().unwrap_or_default();
        let first = first.strip_suffix(b":").unwrap_or(first);
        self.0.iter().any(|word| word.eq_ignore_ascii_case(first)) && cells.any(<[u8]>::is_empty)
    }
}

fn bare(cell: &[u8]) -> &[u8] {
    let cell = cell.trim_ascii();
    cell.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(cell)
}
