//! What is prepared once for each definition of a table: its maps, their layouts, headers and schema events.

use std::sync::Arc;

use super::buffer::Message;
use super::settings::{HandlerPlan, HandlerType, Schemas};
use crate::cdc::Table;
use crate::cdc::format::{Operation, Schema, TableFormat};
use crate::cdc::params::Operations;
use crate::event::Headers;

/// A table of the source.
pub struct Routes {
    pub source: Arc<Table>,
    pub name: Arc<str>,
    pub routes: Vec<Route>,
}

/// A table as one `MAP` delivers it.
pub struct Route {
    pub table: Table,
    pub name: String,
    pub operations: Operations,
    pub layout: TableFormat,
    /// No operation has been formatted with this layout yet.
    pub is_new: bool,
    pub replaces_another: bool,
    /// Kept if all of the table's events have the same.
    pub headers: Option<Headers>,
}

impl HandlerPlan {
    pub(super) fn routes(
        &self,
        source: &Arc<Table>,
        maps: &[usize],
        replaces_another: bool,
    ) -> Result<Routes, String> {
        if source.columns.is_empty() && !maps.is_empty() {
            return Err(format!("{} is defined neither in the trail nor in a SOURCEDEFS file", source.name));
        }
        let route = |&index: &usize| {
            let map = &self.replicat.maps[index];
            let table = self.style.renamed(map.target(source)?)?;
            let name = table.name.to_string();
            let layout = self.format.layout(&table)?;
            let operations = map.operations;
            Ok(Route { table, name, operations, layout, is_new: true, replaces_another, headers: None })
        };
        let routes = maps.iter().map(route).collect::<Result<_, String>>()?;
        Ok(Routes { source: source.clone(), name: source.name.to_string().into(), routes })
    }

    pub(super) fn has_fixed_headers(&self) -> bool {
        self.max_group_bytes.is_none()
            && self.meta_headers.is_empty()
            && self.templates.iter().all(|(_, template)| template.is_fixed_by_table())
    }

    /// Of the event that begins with this operation.
    pub(super) fn headers(&self, operation: &Operation, schema: Option<&Schema>) -> Result<Headers, String> {
        let mut pairs = match (self.kind, self.max_group_bytes) {
            (HandlerType::Kafka, _) => Vec::new(),
            (HandlerType::Flume, None) => table_headers(Some(operation.table), schema),
            (HandlerType::Flume, Some(_)) => {
                let id = Some(operation.change.transaction.id.clone()).filter(|id| !id.is_empty());
                vec![("GG_TRANID", id.unwrap_or_else(|| operation.place().digits()))]
            }
        };
        for (name, template) in &self.templates {
            pairs.extend(template.expand(operation)?.map(|value| (name.as_str(), value)));
        }
        let meta = self.meta_headers.iter();
        let meta = meta.map(|one| (&*one.name, one.keyword.value(operation).into_text("=", ",").into()));
        Ok(meta.chain(pairs).collect())
    }

    /// `table` is absent for the generic wrapper's own schema.
    pub(super) fn schema_message(&self, table: Option<&Table>, schema: &Schema) -> Option<Message> {
        let headers = match &self.schemas {
            Schemas::Nowhere => return None,
            Schemas::FlumeEvents => {
                let mut pairs = table_headers(table, Some(schema));
                pairs.push(("SCHEMA_EVENT", "true".into()));
                pairs.push(("GENERIC_WRAPPER", table.is_none().to_string()));
                pairs
            }
            Schemas::Topic(topic) => {
                let key = table.map_or("generic_wrapper".into(), |table| table.name.to_string());
                vec![("topic", topic.clone()), ("key", key)]
            }
        };
        Some(Message { headers: headers.into_iter().collect(), body: self.format.schema_bytes(schema) })
    }
}

fn table_headers(table: Option<&Table>, schema: Option<&Schema>) -> Vec<(&'static str, String)> {
    let mut pairs = table.map_or(Vec::new(), |Table { name, .. }| {
        vec![("TABLE_NAME", name.table().to_owned()), ("SCHEMA_NAME", name.namespace())]
    });
    if let Some(hash) = schema.and_then(|schema| schema.hash) {
        pairs.push(("SCHEMA_HASH", hash.to_string()));
    }
    pairs
}
