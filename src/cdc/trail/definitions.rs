//! The tables that a trail has defined so far, and those from `SOURCEDEFS` files.

use std::collections::HashMap;
use std::sync::Arc;

use super::bytes::Cursor;
use super::{Record, number_types};
use crate::cdc::{Column, ColumnType, NumberType, Table, TableName};

/// The kinds of definition.
pub const DATABASE: u8 = 1;
pub const TABLE: u8 = 2;
const REFERENCE: u8 = 3;

#[derive(Clone, Debug, Default)]
pub struct SourceDefinitions(HashMap<String, (Arc<Table>, bool)>);

impl SourceDefinitions {
    /// With `overrides`, it wins over the trail's own definition.
    pub fn add(&mut self, table: Table, overrides: bool) {
        self.0.insert(table.name.to_string().to_uppercase(), (Arc::new(table), overrides));
    }

    fn get(&self, name: &TableName) -> Option<&(Arc<Table>, bool)> {
        self.0.get(&name.to_string().to_uppercase())
    }
}

#[derive(Default)]
pub struct Definitions {
    given: Arc<SourceDefinitions>,
    by_index: HashMap<u16, Arc<Table>>,
    by_name: HashMap<String, Arc<Table>>,
    /// A file's number, and the highest index that it has defined.
    highest: (u32, u16),
}

impl Definitions {
    pub fn new(given: Arc<SourceDefinitions>) -> Self {
        Self { given, ..Self::default() }
    }

    /// Takes in a definition record. Returns the table, if it defines one.
    pub fn learn(&mut self, record: &Record) -> Result<Option<Arc<Table>>, String> {
        let name = TableName::parse(&record.table_name());
        let mut index = record.header.at(26).u16().unwrap_or(0);
        let file = record.position.place.file;
        let highest = if self.highest.0 == file { self.highest.1 } else { 0 };
        let columns = match record.header.rest[7] {
            DATABASE => return Ok(None),
            TABLE => columns(record.data).map_err(|cause| format!("the definition of {name} {cause}"))?,
            REFERENCE => {
                let model = self
                    .by_index
                    .get(&index)
                    .ok_or_else(|| format!("{name} is defined as table {index}, which is not"))?;
                index = highest.saturating_add(1);
                model.columns.clone()
            }
            kind => return Err(format!("the record is a definition of kind {kind}, which is not known")),
        };
        let table = match self.given.get(&name) {
            Some((given, true)) => Arc::new(with_number_types(given, &columns)),
            given => Arc::new(Table { name, columns, charset: given.and_then(|(given, _)| given.charset) }),
        };
        self.highest = (file, highest.max(index));
        self.by_index.insert(index, table.clone());
        self.by_name.insert(record.table_name().into_owned(), table.clone());
        Ok(Some(table))
    }

    /// The table of a change. One that is named but nowhere defined has no columns.
    pub fn table(&mut self, record: &Record) -> Result<&Arc<Table>, String> {
        if let Some(index) = record.table_index() {
            return self
                .by_index
                .get(&index)
                .ok_or_else(|| format!("the record is of table {index}, which the file has not defined"));
        }
        Ok(self.by_name.entry(record.table_name().into_owned()).or_insert_with_key(|name| {
            let name = TableName::parse(name);
            let given = self.given.get(&name).map(|(given, _)| given.clone());
            given.unwrap_or_else(|| Arc::new(Table { name, columns: Vec::new(), charset: None }))
        }))
    }
}

/// A DEFGEN file cannot state what a load's numbers are declared as, so overriding does not take that away.
fn with_number_types(given: &Table, own: &[Column]) -> Table {
    let mut table = given.clone();
    for (column, own) in table.columns.iter_mut().zip(own) {
        if column.kind == ColumnType::Number(NumberType::Any) && matches!(own.kind, ColumnType::Number(_)) {
            column.kind = own.kind;
        }
    }
    table
}

fn columns(data: Cursor) -> Result<Vec<Column>, String> {
    const UNREADABLE: &str = "cannot be read; the trail is encrypted or damaged";
    let definition = data.find(0x30).ok_or(UNREADABLE)?;
    let mut columns = definition.find(0x03).and_then(listed_columns).ok_or(UNREADABLE)?;
    number_types::read(definition, &mut columns)?;
    Ok(columns)
}

fn listed_columns(mut list: Cursor) -> Option<Vec<Column>> {
    let count = list.u16()?;
    let column = |_| {
        let mut attributes = list.sized()?.sized()?;
        let name = String::from_utf8_lossy(attributes.sized()?.rest).into_owned();
        let code = |offset| attributes.at(offset).u16();
        let kind = ColumnType::from_codes(code(0)?, code(32)?, code(38)?);
        Some(Column { name, kind, length: attributes.at(6).u32()?, is_key: code(42)? & 1 != 0 })
    };
    (0..count).map(column).collect()
}
