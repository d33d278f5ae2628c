//! Does the work of the Flume and Kafka handlers: maps each change, formats it, and makes events of the messages.

mod buffer;
mod label;
mod routes;
mod settings;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::buffer::Output;
use self::buffer::OutputBuffer;
pub use self::label::{Content, Counts, Label};
use self::routes::{Route, Routes};
pub use self::settings::{HandlerContext, HandlerPlan, HandlerType, SPECS};
use super::format::{KeyUpdates, Operation, SchemaFile};
pub use super::format::{Style, StyleSettings};
use super::params::Map;
use super::{Change, Kind, Position, TableName};

/// What formatting a table for the first time brings about, besides events.
pub enum HandlerNotice {
    Schema(SchemaFile),
    Warning(String),
}

pub struct Handler {
    tables: HashMap<TableName, Routes>,
    /// By map.
    has_matched: Vec<bool>,
    output: Formatting,
}

struct Formatting {
    plan: Arc<HandlerPlan>,
    buffer: OutputBuffer,
    notices: Vec<HandlerNotice>,
    is_wrapper_sent: bool,
    /// In microseconds.
    last_now: i64,
}

impl Handler {
    pub fn new(plan: Arc<HandlerPlan>) -> Self {
        let buffer = OutputBuffer::new(plan.kind == HandlerType::Flume, plan.max_group_bytes.is_some());
        let has_matched = vec![false; plan.replicat.maps.len()];
        let output = Formatting { plan, buffer, notices: Vec::new(), is_wrapper_sent: false, last_now: 0 };
        Self { tables: HashMap::new(), has_matched, output }
    }

    /// After an error, only what was whole before it can still be taken.
    pub fn handle(&mut self, change: &Change) -> Result<(), String> {
        let table = match self.tables.get_mut(&change.table.name) {
            // Each file of a trail repeats the definitions, which is no change.
            Some(known) if known.source == *change.table => {
                known.source.clone_from(change.table);
                known
            }
            earlier => {
                let plan = &self.output.plan;
                let maps = plan.replicat.maps_of(&change.table.name);
                for &map in &maps {
                    self.has_matched[map] = true;
                }
                let routes = plan.routes(change.table, &maps, earlier.is_some())?;
                self.tables.entry(change.table.name.clone()).insert_entry(routes).into_mut()
            }
        };
        let mut delivered = None;
        for route in &mut table.routes {
            if let Some(kind) = route.operations.apply(change.images.kind) {
                self.output.deliver(route, change, kind)?;
                delivered = Some(change.images.kind);
            }
        }
        self.output.buffer.count(&table.name, delivered, change);
        self.output.end_piece(change)
    }

    /// The trail has no more for now, or cannot be read on. `position` is where it ends, if between transactions.
    pub fn flush(&mut self, position: Option<Position>) {
        self.output.buffer.close_group();
        if let Some(end) = position {
            self.output.buffer.end_operation(end);
        }
    }

    pub fn is_full(&self, events: usize) -> bool {
        self.output.buffer.is_full(events)
    }

    pub fn take(&mut self) -> Option<Output> {
        self.output.buffer.take()
    }

    pub fn take_notices(&mut self) -> Vec<HandlerNotice> {
        std::mem::take(&mut self.output.notices)
    }

    /// The maps that have matched none of the tables so far, once there has been one.
    pub fn idle_maps(&self) -> impl Iterator<Item = &Map> {
        let maps = self.output.plan.replicat.maps.iter().zip(&self.has_matched);
        maps.filter(|(_, has_matched)| !**has_matched && !self.tables.is_empty()).map(|(map, _)| map)
    }
}

impl Formatting {
    fn deliver(&mut self, route: &mut Route, change: &Change, kind: Kind) -> Result<(), String> {
        let (plan, images) = (&self.plan, change.images);
        let decode = |image| {
            plan.style.replace_content(change.record.decode(image, change.table, plan.replicat.charset)?)
        };
        let before = change.separate_before.filter(|_| route.operations.update_befores).or(images.before);
        let before = before.map(decode).transpose()?;
        let after = images.after.map(decode).transpose()?;
        let before = before.as_deref();
        let after = after.as_deref();
        let is_key_update = kind == Kind::Update && images.changes_key;
        let key_updates = if is_key_update { plan.format.key_updates() } else { KeyUpdates::Update };
        let messages: &[_] = match key_updates {
            KeyUpdates::Stop => {
                return Err(format!(
                    "an update changes the key of {}; set `format.pkUpdateHandling` to `update` or `delete-insert`",
                    route.name
                ));
            }
            KeyUpdates::DeleteInsert => &[(Kind::Delete, before, None), (Kind::Insert, None, after)],
            // A delete that is delivered as something else has only its before image to give.
            KeyUpdates::Update if kind != images.kind => &[(kind, None, after.or(before))],
            KeyUpdates::Update => &[(kind, before, after)],
        };
        let follows_new_definition = route.is_new && route.replaces_another;
        if follows_new_definition {
            // Else the new schema would go ahead of rows that only the old one can read.
            self.buffer.close_group();
        }
        let open = &mut self.buffer.open;
        for &(kind, before, after) in messages {
            // A millisecond clock, whose last three digits count.
            self.last_now = (Timestamp::now().as_millisecond() * 1000).max(self.last_now + 1);
            let operation = Operation {
                change,
                table: &route.table,
                name: &route.name,
                kind,
                before,
                after,
                now: Timestamp::from_microsecond(self.last_now).unwrap_or_default(),
                follows_new_definition,
                shares_message: plan.max_group_bytes.is_some(),
                style: &plan.style,
            };
            plan.format.write(&route.layout, &operation, &mut open.body)?;
            if plan.max_group_bytes.is_none() || open.events.is_empty() {
                let headers = match &route.headers {
                    Some(fixed) => fixed.clone(),
                    None => plan.headers(&operation, route.layout.schema.as_ref())?,
                };
                if route.is_new && plan.has_fixed_headers() {
                    route.headers = Some(headers.clone());
                }
                open.events.push((open.body.len(), headers));
            }
            open.messages += 1;
        }
        if std::mem::take(&mut route.is_new) {
            self.send_schemas(route);
        }
        Ok(())
    }

    fn send_schemas(&mut self, route: &mut Route) {
        let (plan, schemas) = (&self.plan, &mut self.buffer.open.schemas);
        if let Some(wrapper) = &plan.format.wrapper
            && !self.is_wrapper_sent
        {
            self.is_wrapper_sent = true;
            schemas.extend(plan.schema_message(None, wrapper));
            self.notices.push(HandlerNotice::Schema(plan.format.schema_file("generic_wrapper", wrapper)));
        }
        if let Some(schema) = &route.layout.schema {
            schemas.extend(plan.schema_message(Some(&route.table), schema));
            self.notices.push(HandlerNotice::Schema(plan.format.schema_file(&route.name, schema)));
        }
        self.notices.extend(route.layout.warnings.drain(..).map(HandlerNotice::Warning));
    }

    fn end_piece(&mut self, change: &Change) -> Result<(), String> {
        let (buffer, replicat) = (&mut self.buffer, &self.plan.replicat);
        let Some(max_bytes) = self.plan.max_group_bytes else {
            buffer.end_operation(change.next);
            return Ok(());
        };
        // One operation cannot be split; if it is too large for the sink, it goes to the dirty log.
        if buffer.open.body.len() > max_bytes && buffer.open.operations > 1 {
            return Err(format!(
                "a transaction is larger than the {max_bytes} bytes of one event after {} operations; \
                 split it with MAXTRANSOPS in the parameter file, or raise `maxEventBytes`",
                buffer.open.operations
            ));
        }
        let is_cut = replicat.max_operations.is_some_and(|most| buffer.open.operations >= most);
        if change.is_last || is_cut {
            let grouped = buffer.end_transaction(change.next, max_bytes);
            if is_cut || grouped >= replicat.group_operations {
                buffer.close_group();
            }
        }
        Ok(())
    }
}
