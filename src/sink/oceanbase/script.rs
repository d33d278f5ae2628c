//! The rows of a batch, and the SQL that stores some of them in their order.
//!
//! That is one INSERT, except in an upsert whose rows lack values. An INSERT has one rule for each column
//! of the rows that are there already, so rows that need another rule begin another INSERT.

use std::ops::Range;

use super::column::ColumnType;
use super::row::{Cell, Content, RowWriter};
use super::table::{Column, DefaultValue, Table};
use crate::event::Batch;
use crate::sink::Rejection;
use crate::text;
use crate::wire::mysql::TableName;

/// For the packet's own header, whatever a proxy adds, and the words that are in a statement once.
const PACKET_MARGIN: usize = 192;
/// For the words around one column's name in a statement.
const COLUMN_MARGIN: usize = 24;

/// One request.
#[derive(Default)]
pub struct Script {
    pub sql: Vec<u8>,
    pub statements: usize,
    /// How many rows it has.
    pub rows: usize,
    pub updates: Vec<Update>,
}

impl Script {
    /// Makes it store all of its rows or none, and commit by itself.
    pub fn committed(self) -> Self {
        if self.statements == 1 {
            return self;
        }
        let mut script = self.after(&["BEGIN"]);
        script.sql.extend_from_slice(b";COMMIT");
        script.statements += 1;
        script
    }

    /// Puts other statements before its own.
    pub fn after(mut self, statements: &[&str]) -> Self {
        self.sql = [statements.join(";").as_bytes(), b";", &self.sql].concat();
        self.statements += statements.len();
        for update in &mut self.updates {
            update.statement += statements.len();
        }
        self
    }
}

/// A statement that only changes a row, and so does nothing if there is none.
pub struct Update {
    pub statement: usize,
    /// The event's place in the batch.
    pub index: usize,
    /// The column without which it cannot be a new row.
    pub lacks: String,
}

/// An event that is to be stored.
pub struct Row {
    /// Its place in the batch.
    pub index: usize,
    /// Where it is in the text of all rows.
    span: Range<usize>,
    cells: Vec<Cell>,
}

/// Where rows go, and how.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub name: &'a TableName,
    pub table: &'a Table,
    pub upsert: bool,
    pub packet_bytes: usize,
}

#[derive(Default)]
pub struct Rows {
    text: Vec<u8>,
    pub list: Vec<Row>,
    /// The events that make no row.
    pub rejected: Vec<Rejection>,
}

/// What the rows of one INSERT have in one column.
#[derive(Clone, Copy, Default)]
struct Seen {
    absent: bool,
    null: bool,
    value: bool,
}

impl Seen {
    fn and(self, content: Content) -> Self {
        match content {
            Content::Absent => Self { absent: true, ..self },
            Content::Null => Self { null: true, ..self },
            Content::Value => Self { value: true, ..self },
        }
    }
}

impl Target<'_> {
    pub fn encode(&self, batch: &Batch, writer: &RowWriter) -> Rows {
        let mut rows = Rows { text: Vec::with_capacity(batch.weight() * 2), ..Rows::default() };
        let room = self.room().saturating_sub(self.statement_bytes());
        for (index, event) in batch.iter().enumerate() {
            let start = rows.text.len();
            let mut cells = Vec::with_capacity(self.table.columns.len());
            let written = writer.put_row(&mut rows.text, &mut cells, event);
            let row = Row { index, span: start..rows.text.len(), cells };
            match written.and_then(|()| self.check(&row, room)) {
                Ok(()) => rows.list.push(row),
                Err(rejection) => {
                    rows.text.truncate(start);
                    rows.rejected.push(Rejection { index, ..rejection });
                }
            }
        }
        rows
    }

    fn check(&self, row: &Row, room: usize) -> Result<(), Rejection> {
        if row.span.len() > room {
            let size = text::bytes(row.span.len() as u64);
            let limit = text::bytes(self.packet_bytes as u64);
            let reason = format!("a row of {size} does not fit the server's max_allowed_packet of {limit}");
            return Err(Rejection::new(row.index, reason));
        }
        for (column, cell) in self.table.columns.iter().zip(&row.cells) {
            // Some servers would store the present time, where they refuse a null in any other column.
            if matches!(column.kind, ColumnType::Timestamp(_))
                && !column.is_nullable
                && (cell.content == Content::Null
                    || (is_lacking(column, cell) && self.only_update(row).is_none()))
            {
                let reason = format!("column {} ({}): it cannot be null", column.name, column.declared);
                return Err(Rejection {
                    field: Some(column.name.clone()),
                    ..Rejection::new(row.index, reason)
                });
            }
        }
        Ok(())
    }

    /// The script for as many of the rows at `places` as a packet holds, and for one at least.
    pub fn script(&self, rows: &Rows, places: Range<usize>) -> Script {
        let mut script = Script::default();
        let mut rest = &rows.list[places];
        let statement_bytes = self.statement_bytes();
        while let Some(first) = rest.first() {
            let room = self.room().saturating_sub(script.sql.len() + statement_bytes);
            if script.statements > 0 {
                if first.span.len() > room {
                    break;
                }
                script.sql.push(b';');
            }
            let count = match self.only_update(first) {
                Some((key, lacks)) => {
                    self.put_update(&mut script.sql, &rows.text, first, key);
                    let (statement, lacks) = (script.statements, lacks.name.clone());
                    script.updates.push(Update { statement, index: first.index, lacks });
                    1
                }
                None => self.put_insert(&mut script.sql, &rows.text, rest, room),
            };
            script.statements += 1;
            script.rows += count;
            rest = &rest[count..];
        }
        script
    }

    /// A statement that needs all that an insert does, and stores nothing.
    pub fn no_row(&self) -> Vec<u8> {
        let nulls = vec!["NULL"; self.table.columns.len()].join(",");
        format!("{} SELECT {nulls} FROM DUAL WHERE 1=0{}", self.head(), self.tail(&self.nothing_seen()))
            .into()
    }

    /// Inserts a row with as little in it as the table allows. It must be taken back.
    pub fn made_up_row(&self) -> Vec<u8> {
        let values = self.table.columns.iter().map(|column| match column.default {
            DefaultValue::Missing => column.kind.any_value(),
            DefaultValue::Null | DefaultValue::NextId => "NULL",
            DefaultValue::Other => "DEFAULT",
        });
        let values = Vec::from_iter(values).join(",");
        format!("{} VALUES ({values}){}", self.head(), self.tail(&self.nothing_seen())).into()
    }

    /// Appends an INSERT of the first row, and of those after it that can share it. Says how many it has.
    fn put_insert(&self, sql: &mut Vec<u8>, text: &[u8], rows: &[Row], room: usize) -> usize {
        sql.extend_from_slice(self.head().as_bytes());
        sql.extend_from_slice(b" VALUES ");
        let limit = sql.len() + room;
        let mut seen = self.nothing_seen();
        let mut count = 0;
        for row in rows {
            if count > 0 {
                if sql.len() + row.span.len() >= limit || (self.upsert && !self.can_join(row, &seen)) {
                    break;
                }
                sql.push(b',');
            }
            sql.extend_from_slice(&text[row.span.clone()]);
            for (seen, cell) in seen.iter_mut().zip(&row.cells) {
                *seen = seen.and(cell.content);
            }
            count += 1;
        }
        sql.extend_from_slice(self.tail(&seen).as_bytes());
        count
    }

    fn can_join(&self, row: &Row, seen: &[Seen]) -> bool {
        let has_one_rule = |((cell, seen), column): ((&Cell, &Seen), &Column)| match seen.and(cell.content) {
            Seen { absent: true, null: true, .. } => false,
            Seen { absent: true, value: true, .. } => shows_absence_as_null(column),
            _ => true,
        };
        row.cells.iter().zip(seen).zip(&self.table.columns).all(has_one_rule)
            && self.only_update(row).is_none()
    }

    /// A server refuses a row that lacks a required column before it looks for the key. Gives a key that
    /// such a row has all of, and that column.
    fn only_update(&self, row: &Row) -> Option<(&[usize], &Column)> {
        let (lacks, _) =
            self.table.columns.iter().zip(&row.cells).find(|(column, cell)| is_lacking(column, cell))?;
        let is_whole =
            |key: &&Vec<usize>| key.iter().all(|place| row.cells[*place].content == Content::Value);
        Some((self.table.keys.iter().find(is_whole)?, lacks))
    }

    fn put_update(&self, sql: &mut Vec<u8>, text: &[u8], row: &Row, key: &[usize]) {
        let pair = |place: usize| {
            [self.table.columns[place].quoted.as_bytes(), b"=", &text[row.cells[place].span.clone()]].concat()
        };
        let is_changed = |place: &usize| row.cells[*place].content != Content::Absent && !key.contains(place);
        let mut changes = Vec::from_iter((0..row.cells.len()).filter(is_changed).map(pair));
        if changes.is_empty() {
            changes.push(self.no_change().into());
        }
        sql.extend_from_slice(format!("UPDATE {} SET ", self.name).as_bytes());
        sql.extend_from_slice(&changes.join(&b','));
        sql.extend_from_slice(b" WHERE ");
        sql.extend_from_slice(&Vec::from_iter(key.iter().copied().map(pair)).join(&b" AND "[..]));
    }

    fn head(&self) -> String {
        let names = Vec::from_iter(self.table.columns.iter().map(|column| &*column.quoted));
        format!("INSERT INTO {} ({})", self.name, names.join(","))
    }

    fn tail(&self, seen: &[Seen]) -> String {
        if !self.upsert {
            return String::new();
        }
        let mut changes = Vec::new();
        for (Column { quoted, .. }, seen) in self.table.columns.iter().zip(seen) {
            if !seen.absent {
                changes.push(format!("{quoted}=VALUES({quoted})"));
            } else if seen.value {
                changes.push(format!("{quoted}=COALESCE(VALUES({quoted}),{quoted})"));
            }
        }
        if changes.is_empty() {
            changes.push(self.no_change());
        }
        format!(" ON DUPLICATE KEY UPDATE {}", changes.join(","))
    }

    /// For where SQL needs an assignment.
    fn no_change(&self) -> String {
        format!("{0}={0}", self.table.columns[0].quoted)
    }

    fn nothing_seen(&self) -> Vec<Seen> {
        vec![Seen::default(); self.table.columns.len()]
    }

    fn room(&self) -> usize {
        self.packet_bytes.saturating_sub(PACKET_MARGIN)
    }

    /// The most that a statement takes besides its rows.
    fn statement_bytes(&self) -> usize {
        let names = self.table.columns.iter().map(|column| column.quoted.len() * 4 + COLUMN_MARGIN);
        self.name.to_string().len() + names.sum::<usize>()
    }
}

fn shows_absence_as_null(column: &Column) -> bool {
    // `COALESCE` turns bits into digits.
    column.default == DefaultValue::Null && !column.declared.starts_with("bit")
}

fn is_lacking(column: &Column, cell: &Cell) -> bool {
    cell.content == Content::Absent && column.default == DefaultValue::Missing
}
