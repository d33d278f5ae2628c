//! A topic: its columns, its shards through split and merge, and where a record goes.

use std::collections::{BTreeMap, BTreeSet};

use openssl::hash::{MessageDigest, hash};
use serde_json::{Value, json};

use super::resource::{About, add, checked_name, denied, invalid};
use super::shard::Shard;
use super::subscription::Subscription;
use crate::wire::datahub::{Column, ColumnType, Record, Refusal, Schema, ShardId, code};

const MAX_ACTIVE_SHARDS: u32 = 256;
const MAX_SHARDS: usize = 512;
const MAX_COLUMNS: usize = 1024;
const MAX_SUBSCRIPTIONS: usize = 1000;
const NO_NEIGHBOUR: ShardId = ShardId(u32::MAX);
/// For how many milliseconds a client may keep the list of shards. Short, so that changes show soon.
const LIST_LIFETIME: u32 = 2000;

pub struct Topic {
    pub about: About,
    pub lifecycle: u32,
    pub schema: Schema,
    /// A shard's id is its place here.
    pub shards: Vec<Shard>,
    pub subscriptions: BTreeMap<String, Subscription>,
    /// Shards are added rather than split, and all have the whole range of keys.
    extends: bool,
}

impl Topic {
    pub fn new(schema: Schema, count: u32, extends: bool) -> Result<Self, Refusal> {
        if !(1..=MAX_ACTIVE_SHARDS).contains(&count) {
            return Err(invalid(format!("A topic has from 1 to {MAX_ACTIVE_SHARDS} shards.")));
        }
        check_columns(&schema)?;
        let edge = |place: u32| {
            if place == count { u128::MAX } else { u128::MAX / u128::from(count) * u128::from(place) }
        };
        let keys = |place| if extends { 0..u128::MAX } else { edge(place)..edge(place + 1) };
        let shards = (0..count).map(|place| Shard::new(ShardId(place), keys(place), Vec::new())).collect();
        Ok(Self {
            about: About::new(String::new()),
            lifecycle: 1,
            schema,
            shards,
            subscriptions: BTreeMap::new(),
            extends,
        })
    }

    pub fn describe(&self) -> Value {
        let (record_type, record_schema) = self.schema.write();
        self.about.describe(json!({
            "ShardCount": self.active().count(),
            "Lifecycle": self.lifecycle,
            "RecordType": record_type,
            "RecordSchema": record_schema,
            "ExpandMode": if self.extends { "extend" } else { "split" },
        }))
    }

    pub fn add_column(&mut self, column: Column) -> Result<(), Refusal> {
        let Schema::Tuple(columns) = &self.schema else {
            return Err(invalid("A blob topic has no columns."));
        };
        let wider = Schema::Tuple([&columns[..], &[column]].concat());
        check_columns(&wider).map(|()| self.schema = wider)
    }

    pub fn subscribe(&mut self, id: &str, comment: String) -> Result<(), Refusal> {
        add(&mut self.subscriptions, id.to_owned(), Subscription::new(comment), MAX_SUBSCRIPTIONS, "Resource")
    }

    pub fn shard(&mut self, id: &str) -> Result<&mut Shard, Refusal> {
        let ShardId(place) = id.parse().map_err(|cause| Refusal::new(code::INVALID_SHARD_ID, cause))?;
        self.shards
            .get_mut(place as usize)
            .ok_or_else(|| Refusal::new(code::NO_SUCH_SHARD, "There is no such shard."))
    }

    pub fn list_shards(&self) -> Value {
        let neighbour = |touches: &dyn Fn(&Shard) -> bool| {
            self.active().find(|other| touches(other)).map_or(NO_NEIGHBOUR, |other| other.id)
        };
        let entry = |shard: &Shard| {
            let mut entry = shard.describe();
            entry["State"] = json!(if shard.closed_at.is_some() { "CLOSED" } else { "ACTIVE" });
            entry["ParentShardIds"] = json!(shard.parents);
            entry["ClosedTime"] = json!(shard.closed_at.map_or(0, |time| time.as_second()));
            entry["LeftShardId"] = json!(neighbour(&|other| other.keys.end == shard.keys.start));
            entry["RightShardId"] = json!(neighbour(&|other| other.keys.start == shard.keys.end));
            entry
        };
        let shards = Vec::from_iter(self.shards.iter().map(entry));
        json!({"Shards": shards, "Protocol": "http1.1", "Interval": LIST_LIFETIME})
    }

    /// Without a key, in the middle.
    pub fn split(&mut self, id: ShardId, key: Option<u128>) -> Result<[Value; 2], Refusal> {
        let keys = self.divisible(id)?;
        let key = key.unwrap_or(keys.start.midpoint(keys.end));
        if key <= keys.start || key >= keys.end {
            return Err(invalid("The key is not within the shard's range."));
        }
        self.make_room(2, 1)?;
        Ok([keys.start..key, key..keys.end].map(|keys| self.add_shard(keys, vec![id])))
    }

    pub fn merge(&mut self, id: ShardId, adjacent: ShardId) -> Result<Value, Refusal> {
        let one = self.divisible(id)?;
        let other = self.divisible(adjacent)?;
        if one.end != other.start && other.end != one.start {
            return Err(invalid("The shards are not adjacent."));
        }
        self.make_room(1, 0)?;
        Ok(self.add_shard(one.start.min(other.start)..one.end.max(other.end), vec![id, adjacent]))
    }

    /// To `count` shards in all.
    pub fn extend(&mut self, count: u32) -> Result<(), Refusal> {
        let more = (count as usize).checked_sub(self.shards.len()).filter(|_| self.extends);
        let more =
            more.ok_or_else(|| denied("Only a topic in extend mode is extended, and only to more shards."))?;
        self.make_room(more, more)?;
        for _ in 0..more {
            self.add_shard(0..u128::MAX, Vec::new());
        }
        Ok(())
    }

    /// Splits the first active shard that can be.
    pub fn seal_one(&mut self) {
        let active: Vec<_> = self.active().map(|shard| shard.id).collect();
        for id in active {
            if self.split(id, None).is_ok() {
                break;
            }
        }
    }

    /// Where the records of one request go that name no shard and no key.
    pub fn any_active(&self) -> ShardId {
        fastrand::choice(Vec::from_iter(self.active())).map_or(NO_NEIGHBOUR, |shard| shard.id)
    }

    pub fn put(&mut self, record: Record, spare: ShardId) -> Result<(), Refusal> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let id = match (given(&record.shard_id), given(&record.hash_key), given(&record.partition_key)) {
            (Some(id), ..) => id,
            (_, Some(key), _) => self.owner(hash_key(&key)?)?,
            (.., Some(key)) => {
                let digest = hash(MessageDigest::md5(), key.as_bytes()).map_err(invalid)?;
                self.owner(digest.iter().fold(0, |key, byte| key << 8 | u128::from(*byte)))?
            }
            _ => spare.to_string(),
        };
        self.put_all(&id, [record])
    }

    /// Stores all of the records or none.
    pub fn put_all(&mut self, id: &str, records: impl AsRef<[Record]>) -> Result<(), Refusal> {
        let fitting = self.require_fitting(records.as_ref());
        let shard = self.shard(id)?;
        shard.require_active()?;
        fitting?;
        for record in records.as_ref() {
            shard.append(record);
        }
        Ok(())
    }

    pub fn require_fitting(&self, records: &[Record]) -> Result<(), Refusal> {
        records
            .iter()
            .try_for_each(|record| self.fit(record))
            .map_err(|cause| Refusal::new(code::MALFORMED_RECORD, cause))
    }

    fn fit(&self, record: &Record) -> Result<(), String> {
        let values = record.values().map_err(|error| error.to_string())?;
        let width = self.schema.width();
        if values.len() != width {
            return Err(format!("The record has {} values, and the topic {width}.", values.len()));
        }
        let Schema::Tuple(columns) = &self.schema else { return Ok(()) };
        columns.iter().zip(values).try_for_each(|(column, value)| {
            match value.as_deref().map(str::from_utf8) {
                None if column.required => Err("is null".into()),
                None => Ok(()),
                Some(Ok("NaN" | "Infinity" | "-Infinity")) if column.kind != ColumnType::String => {
                    Err("is not finite".into())
                }
                Some(Ok(text)) => column.kind.accept(text).map(drop),
                Some(Err(_)) => Err("is not UTF-8".into()),
            }
            .map_err(|cause| format!("The value of {} {cause}.", column.name))
        })
    }

    fn active(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().filter(|shard| shard.closed_at.is_none())
    }

    fn owner(&self, key: u128) -> Result<String, Refusal> {
        let owner = self
            .active()
            .find(|shard| shard.keys.contains(&key.min(u128::MAX - 1)))
            .filter(|_| !self.extends);
        owner
            .map(|shard| shard.id.to_string())
            .ok_or_else(|| invalid("A topic in extend mode has no routing by key."))
    }

    fn divisible(&mut self, id: ShardId) -> Result<std::ops::Range<u128>, Refusal> {
        if self.extends {
            return Err(denied("A topic in extend mode is neither split nor merged."));
        }
        let shard = self.shard(&id.to_string())?;
        shard.require_active().map(|()| shard.keys.clone())
    }

    fn make_room(&self, more: usize, more_active: usize) -> Result<(), Refusal> {
        if self.shards.len() + more > MAX_SHARDS
            || self.active().count() + more_active > MAX_ACTIVE_SHARDS as usize
        {
            return Err(Refusal::new(code::LIMIT_EXCEEDED, "The topic would have too many shards."));
        }
        Ok(())
    }

    fn add_shard(&mut self, keys: std::ops::Range<u128>, parents: Vec<ShardId>) -> Value {
        for ShardId(parent) in &parents {
            self.shards[*parent as usize].closed_at = Some(jiff::Timestamp::now());
        }
        self.shards.push_mut(Shard::new(ShardId(self.shards.len() as u32), keys, parents)).describe()
    }
}

pub fn hash_key(text: &str) -> Result<u128, Refusal> {
    u128::from_str_radix(text, 16).map_err(|_| invalid("The key is not up to 32 hexadecimal digits."))
}

fn check_columns(schema: &Schema) -> Result<(), Refusal> {
    let Schema::Tuple(columns) = schema else { return Ok(()) };
    let names: BTreeSet<_> =
        columns.iter().map(|column| checked_name(&column.name, 1..=128)).collect::<Result<_, _>>()?;
    if names.len() != columns.len() || !(1..=MAX_COLUMNS).contains(&names.len()) {
        let cause = format!("A topic has 1 to {MAX_COLUMNS} columns, each with a name of its own.");
        return Err(Refusal::new("InvalidSchema", cause));
    }
    Ok(())
}
