//! What a formatter is given, and what it must provide.

use std::sync::Arc;

use jiff::Timestamp;

use super::style::Style;
use crate::cdc::{Cell, Change, Kind, Table, TrailOffset};

/// A change as one `MAP` delivers it.
pub struct Operation<'a> {
    pub change: &'a Change<'a>,
    pub table: &'a Table,
    /// The table's full name.
    pub name: &'a str,
    pub kind: Kind,
    pub before: Option<&'a [Cell<'a>]>,
    pub after: Option<&'a [Cell<'a>]>,
    /// Never the same for two operations.
    pub now: Timestamp,
    /// The first since the table's definition changed.
    pub follows_new_definition: bool,
    /// Its message may hold other operations too.
    pub shares_message: bool,
    pub style: &'a Style,
}

impl<'a> Operation<'a> {
    /// The one image of a row format.
    pub fn row(&self) -> Option<&'a [Cell<'a>]> {
        if self.kind == Kind::Delete { self.before } else { self.after }
    }

    /// Fails at the first text in `image` for which `flaw` names one.
    pub(super) fn check_text(
        &self,
        image: Option<&[Cell]>,
        flaw: impl Fn(&str) -> Option<&'static str>,
    ) -> Result<(), String> {
        for (cell, column) in image.into_iter().flatten().zip(&self.table.columns) {
            if let Cell::Text(text) = cell
                && let Some(flaw) = flaw(text)
            {
                return Err(format!(
                    "the column {} of {} {flaw}; replace that with `gg.contentreplaceregex`, choose another `format`, \
                     or set `format.ambiguousTextHandling` to `write`",
                    column.name, self.name
                ));
            }
        }
        Ok(())
    }

    pub fn place(&self) -> TrailOffset {
        self.change.record.position.place
    }
}

/// A format with its settings.
pub trait Formatter: Send + Sync {
    fn layout(self: Arc<Self>, table: &Table) -> Result<TableFormat, String>;

    /// Names that a message gives to fields side by side, so that a reader needs them to differ.
    fn field_names(&self, table: &Table) -> Vec<String>;
}

type Write = Box<dyn Fn(&Operation, &mut Vec<u8>) -> Result<(), String> + Send>;

/// How one table is written.
pub struct TableFormat {
    pub(super) write: Write,
    pub schema: Option<Schema>,
    pub warnings: Vec<String>,
}

impl TableFormat {
    pub(super) fn new(
        write: impl Fn(&Operation, &mut Vec<u8>) -> Result<(), String> + Send + 'static,
    ) -> Self {
        Self { write: Box::new(write), schema: None, warnings: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub struct Schema {
    pub text: String,
    /// Of its file.
    pub extension: &'static str,
    /// Java's hash code of the text, for Avro.
    pub hash: Option<i32>,
}
