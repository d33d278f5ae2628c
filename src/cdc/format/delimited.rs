//! `delimitedtext`. As in the original, nothing is escaped, so some text cannot be written.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::formatter::{Formatter, Operation, TableFormat};
use super::meta::MetaColumn;
use super::settings::{AmbiguousText, Common};
use super::style::Verbatim;
use crate::cdc::{Cell, Table};
use crate::config::{key, settings};

settings! {
    pub struct Settings {
        /// For `delimitedtext`, as are the next twelve: between fields. The default is the byte 1.
        delimiter: Option<Verbatim> = key("format.fieldDelimiter"),
        /// Each column is two fields, its name and its value.
        column_names: bool = key("format.includeColumnNames").default("false"),
        /// So is each metadata field.
        meta_names: bool = key("format.includeMetaColumnNames").default("false"),
        /// Stands for NULL.
        null: Verbatim = key("format.nullValueRepresentation").default("NULL"),
        /// Stands for a column that was not captured.
        missing: Verbatim = key("format.missingValueRepresentation").default("CDATA[]"),
        /// Between a token's name and its value.
        within_token: Verbatim = key("format.keyValueDelimiter").default("="),
        /// Between tokens.
        between_tokens: Verbatim = key("format.keyValuePairDelimiter").default(","),
        /// Puts double quotes around text and dates.
        quotes: bool = key("format.wrapStringsInQuotes").default("false"),
        /// Has the operation's key.
        op_type: bool = key("format.includeOpType").default("true"),
        /// Has the table's name.
        table: bool = key("format.includeTableName").default("true"),
        /// Has the operation's time.
        op_time: bool = key("format.includeOpTimestamp").default("true"),
        /// Has the time of formatting.
        current_time: bool = key("format.includeCurrentTimestamp").default("true"),
        /// Has the position in the trail.
        position: bool = key("format.includePosition").default("true"),
    }
}

pub struct Delimited {
    settings: Settings,
    meta: Vec<MetaColumn>,
    line_end: String,
    ambiguous_text: Option<AmbiguousText>,
}

impl Delimited {
    pub fn new(settings: Settings, common: &Common) -> Self {
        let Settings { op_type, table, op_time, current_time, position, .. } = settings;
        let meta = common.meta_columns(|columns| {
            columns.swap(0, 1);
            let mut are_wanted = [op_type, table, op_time, current_time, position].into_iter();
            columns.retain(|_| are_wanted.next() == Some(true));
        });
        Self { settings, meta, line_end: common.line_end("\n"), ambiguous_text: common.ambiguous_text }
    }

    fn delimiter(&self) -> &str {
        self.settings.delimiter.as_ref().map_or("\u{1}", |text| &text.0)
    }

    /// Within quotes, a delimiter ends the field only if a quote comes before it.
    fn is_ended_by(&self, text: &str, end: &str) -> bool {
        !end.is_empty() && text.contains(end) && (!self.settings.quotes || text.contains(&format!("\"{end}")))
    }

    /// Fails for text that a reader would take for something else.
    fn check(&self, operation: &Operation, has_warned: &AtomicBool) -> Result<(), String> {
        let Settings { quotes, null, delimiter, .. } = &self.settings;
        operation.check_text(operation.row(), |text| {
            if operation.shares_message && self.is_ended_by(text, &self.line_end) {
                Some("holds the line delimiter")
            } else {
                (!quotes && !text.is_empty() && text == null.0)
                    .then_some("holds the text that stands for NULL")
            }
        })?;
        let flaw =
            |text: &str| self.is_ended_by(text, self.delimiter()).then_some("holds the field delimiter");
        match operation.check_text(operation.row(), flaw) {
            // Whoever chose a comma has readers that live with it, as Oracle's own guide does.
            Err(cause) if delimiter.is_some() && self.ambiguous_text.is_none() => {
                if !has_warned.swap(true, Ordering::Relaxed) {
                    tracing::warn!("text is written unescaped, though {cause}");
                }
                Ok(())
            }
            checked => checked,
        }
    }

    fn write(&self, operation: &Operation, out: &mut Vec<u8>) {
        let settings = &self.settings;
        let delimiter = self.delimiter();
        let mut separator = "";
        let mut field = |quote: &str, text: &str| {
            out.extend([separator, quote, text, quote].into_iter().flat_map(str::bytes));
            separator = delimiter;
        };
        for column in &self.meta {
            if settings.meta_names {
                field("", &column.name);
            }
            let value = column.keyword.value(operation);
            field("", &value.into_text(&settings.within_token.0, &settings.between_tokens.0));
        }
        for (index, column) in operation.table.columns.iter().enumerate() {
            if settings.column_names {
                field("", &column.name);
            }
            let cell = operation.row().map_or(&Cell::Missing, |row| &row[index]);
            match operation.style.text(cell) {
                Some(text) if settings.quotes && !matches!(cell, Cell::Number(_)) => field("\"", &text),
                Some(text) => field("", &text),
                None => field("", if *cell == Cell::Null { &settings.null.0 } else { &settings.missing.0 }),
            }
        }
        out.extend_from_slice(self.line_end.as_bytes());
    }
}

impl Formatter for Delimited {
    fn layout(self: Arc<Self>, _: &Table) -> Result<TableFormat, String> {
        let has_warned = AtomicBool::new(false);
        Ok(TableFormat::new(move |operation, out| {
            if self.ambiguous_text != Some(AmbiguousText::Write) {
                self.check(operation, &has_warned)?;
            }
            self.write(operation, out);
            Ok(())
        }))
    }

    fn field_names(&self, table: &Table) -> Vec<String> {
        let meta = self.meta.iter().filter(|_| self.settings.meta_names).map(|column| &column.name);
        let columns = table.columns.iter().filter(|_| self.settings.column_names).map(|column| &column.name);
        meta.chain(columns).cloned().collect()
    }
}
