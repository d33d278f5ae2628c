//! `xml`: one `operation` element, with a `col` for each column.

use std::fmt::{self, Write};
use std::sync::Arc;

use super::formatter::{Formatter, Operation, TableFormat};
use super::meta::{MetaColumn, MetaType, MetaValue};
use super::settings::{AmbiguousText, Common};
use crate::cdc::{Cell, Table};
use crate::config::{key, settings};
use crate::java::Charset;

settings! {
    pub struct Settings {
        /// For `xml`, as are the next three: begins each operation with an XML declaration.
        prolog: bool = key("format.includeProlog").default("false"),
        /// Lists a column that is missing from both images.
        missing: bool = key("format.missing").default("true"),
        /// Marks a column that is missing from the before image.
        missing_before: bool = key("format.missingBefore").default("true"),
        /// Marks a column that is missing from the after image.
        missing_after: bool = key("format.missingAfter").default("true"),
    }
}

pub struct Xml {
    settings: Settings,
    encoding: Charset,
    meta: Vec<MetaColumn>,
    ambiguous_text: Option<AmbiguousText>,
}

impl Xml {
    pub fn new(settings: Settings, common: &Common) -> Self {
        let meta = common.meta_columns(|columns| {
            columns[1].name = "type".into();
            columns[2].name = "ts".into();
        });
        Self { settings, encoding: common.encoding, meta, ambiguous_text: common.ambiguous_text }
    }

    fn write(&self, operation: &Operation, text: &mut String) -> fmt::Result {
        let (settings, mut tokens) = (&self.settings, None);
        if settings.prolog {
            writeln!(text, "<?xml version='1.0' encoding='{}'?>", self.encoding.name())?;
        }
        text.push_str("<operation");
        for column in &self.meta {
            match column.keyword.value(operation) {
                MetaValue::Tokens(all) => tokens = Some(all),
                value => write!(text, " {}='{}'", column.name, attribute(&value.into_text("=", ",")))?,
            }
        }
        writeln!(text, " numCols='{}'>", operation.table.columns.len())?;
        for (index, column) in operation.table.columns.iter().enumerate() {
            let [before, after] = [operation.before, operation.after]
                .map(|image| image.map_or(&Cell::Missing, |cells| &cells[index]));
            let is_missing = *before == Cell::Missing && *after == Cell::Missing;
            if is_missing && !settings.missing {
                continue;
            }
            writeln!(text, " <col name='{}' index='{index}'>", attribute(&column.name))?;
            let images =
                [("before", before, settings.missing_before), ("after", after, settings.missing_after)];
            for (name, cell, marks_missing) in images.into_iter().filter(|_| !is_missing) {
                match operation.style.text(cell) {
                    Some(value) => writeln!(text, "   <{name}>{}</{name}>", self.cdata(&value))?,
                    None if *cell == Cell::Null => writeln!(text, "   <{name} isNull='true'/>")?,
                    None if marks_missing => writeln!(text, "   <{name} missing='true'/>")?,
                    None => {}
                }
            }
            text.push_str(if is_missing { "   <missing/>\n </col>\n" } else { " </col>\n" });
        }
        if let Some(tokens) = tokens {
            text.push_str(" <tokens>\n");
            for (name, value) in tokens {
                let name = self.cdata(&name);
                let value = self.cdata(&value);
                writeln!(
                    text,
                    "   <token>\n     <Name>{name}</Name>\n     <Value>{value}</Value>\n   </token>"
                )?;
            }
            text.push_str(" </tokens>\n");
        }
        text.write_str("</operation>\n")
    }

    fn cdata(&self, text: &str) -> String {
        let mut text = text.replace("]]>", "]]]]><![CDATA[>");
        // A parser reads CR and CRLF as LF, also in CDATA. Only a reference keeps the CR.
        if self.ambiguous_text != Some(AmbiguousText::Write) && text.contains('\r') {
            text = text.replace('\r', "]]>&#13;<![CDATA[");
        }
        format!("<![CDATA[{text}]]>")
    }
}

impl Formatter for Xml {
    fn layout(self: Arc<Self>, _: &Table) -> Result<TableFormat, String> {
        Ok(TableFormat::new(move |operation, out| {
            let mut text = String::new();
            self.write(operation, &mut text).map_err(|error| error.to_string())?;
            if self.ambiguous_text != Some(AmbiguousText::Write) && text.contains(is_forbidden) {
                let flaw =
                    |text: &str| text.contains(is_forbidden).then_some("holds a character that XML cannot");
                operation.check_text(operation.before, flaw)?;
                operation.check_text(operation.after, flaw)?;
            }
            out.extend_from_slice(text.replace(is_forbidden, "\u{fffd}").as_bytes());
            Ok(())
        }))
    }

    /// The attributes of `operation`. A column is an element, with its index.
    fn field_names(&self, _: &Table) -> Vec<String> {
        let attributes = self.meta.iter().filter(|column| column.keyword.value_type() != MetaType::Tokens);
        attributes.map(|column| column.name.clone()).chain(["numCols".into()]).collect()
    }
}

/// XML 1.0 has no way to hold these.
fn is_forbidden(c: char) -> bool {
    matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

fn attribute(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('\'', "&apos;")
}
