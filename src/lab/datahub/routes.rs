//! The calls: from a method, a path and an action to the state, and back.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::group::Consumer;
use super::resource::invalid;
use super::service::{InjectedFault, Service};
use super::store::Store;
use super::subscription::Subscription;
use super::topic::{Topic, hash_key};
use crate::wire::datahub::records::{
    FailedRecord, JsonPage, JsonRecord, PutReply, PutRequest, ReadRequest, frame, unframe,
};
use crate::wire::datahub::{
    Column, ColumnType, MAX_PUT_RECORDS, Offsets, Record, Refusal, Schema, Seek, ShardId, code,
};

/// Below any topic's path, the emulator's own call that injects and heals faults.
pub const LAB_PATH: &str = "/lab/fault";

pub struct Call<'a> {
    pub method: &'a str,
    pub path: &'a str,
    /// Present if the body is protobuf.
    pub protobuf_action: Option<&'a str>,
    pub body: Bytes,
}

pub enum Reply {
    Empty,
    Json(Value),
    Frame(Bytes),
}

impl From<()> for Reply {
    fn from((): ()) -> Self {
        Self::Empty
    }
}

/// The members of every JSON request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Members {
    action: String,
    comment: Option<String>,
    shard_count: u32,
    lifecycle: u32,
    record_type: String,
    record_schema: Option<String>,
    expand_mode: Option<String>,
    field_name: String,
    field_type: Option<ColumnType>,
    shard_id: Option<ShardId>,
    adjacent_shard_id: Option<ShardId>,
    split_key: Option<String>,
    shard_number: u32,
    records: Vec<JsonRecord>,
    r#type: String,
    sequence: i64,
    system_time: i64,
    cursor: String,
    limit: i32,
    page_index: usize,
    page_size: usize,
    state: Option<u8>,
    shard_ids: Option<Vec<ShardId>>,
    offsets: Offsets,
    session_timeout: u64,
    consumer_id: String,
    version_id: i64,
    hold_shard_list: Option<Vec<ShardId>>,
    release_shard_list: Option<Vec<ShardId>>,
    read_end_shard_list: Option<Vec<ShardId>>,
    fault: Option<InjectedFault>,
}

fn unknown_call() -> Refusal {
    Refusal::new("InvalidUriSpec", "The emulator has no such call.")
}

fn needed<T>(member: Option<T>, name: &str) -> Result<T, Refusal> {
    member.ok_or_else(|| invalid(format!("{name} is missing.")))
}

pub fn answer(service: &Service, call: Call) -> Result<Reply, Refusal> {
    let mut members = match call.protobuf_action {
        Some(action) => Members { action: action.to_owned(), ..Members::default() },
        None if call.body.is_empty() => Members::default(),
        None => serde_json::from_slice(&call.body).map_err(invalid)?,
    };
    members.action.make_ascii_lowercase();
    if members.comment.as_ref().is_some_and(|comment| comment.chars().count() > 1024) {
        return Err(invalid("The comment is longer than 1024 characters."));
    }
    if call.path.ends_with(LAB_PATH) && call.method == "POST" {
        match members.fault {
            Some(fault) => service.inject(fault),
            None => service.heal(),
        }
        return Ok(Reply::Empty);
    }
    if matches!(members.action.as_str(), "pub" | "sub") && service.has(InjectedFault::Throttle) {
        return Err(Refusal::new(code::LIMIT_EXCEEDED, "The request rate is past its limit."));
    }
    let store = &mut *service.store.lock();
    let parts = Vec::from_iter(call.path.split('/').skip(1));
    let ["projects", project, "topics", topic, below @ ..] = &parts[..] else {
        return of_projects(store, call.method, &parts, members);
    };
    let reply = match (call.method, below, members.action.as_str()) {
        ("POST", [], "" | "create") => {
            store.create_topic(project, topic, new_topic(members)?).map(Reply::from)
        }
        ("DELETE", [], _) => store.delete_topic(project, topic).map(Reply::from),
        ("POST", ["shards", shard @ ..], "pub") => {
            put(store.topic(project, topic)?, &call, shard, members, service)
        }
        (_, ["subscriptions", rest @ ..], _) => {
            of_subscriptions(store.topic(project, topic)?, topic, call.method, rest, members)
        }
        _ => of_topic(store.topic(project, topic)?, &call, below, members),
    };
    store.expire();
    reply
}

fn of_projects(store: &mut Store, method: &str, parts: &[&str], members: Members) -> Result<Reply, Refusal> {
    Ok(match (method, parts) {
        ("GET", ["projects"]) => Reply::Json(json!({"ProjectNames": store.project_names()})),
        ("POST", ["projects", name]) => {
            store.create_project(name, members.comment.unwrap_or_default())?.into()
        }
        ("GET", ["projects", name]) => Reply::Json(store.project(name)?.about.describe(json!({}))),
        ("DELETE", ["projects", name]) => store.delete_project(name)?.into(),
        ("GET", ["projects", name, "topics"]) => {
            Reply::Json(json!({"TopicNames": Vec::from_iter(store.project(name)?.topics.keys())}))
        }
        _ => return Err(unknown_call()),
    })
}

fn new_topic(members: Members) -> Result<Topic, Refusal> {
    let schema = Schema::read(&members.record_type, &members.record_schema.unwrap_or_default());
    let schema = schema.map_err(|cause| Refusal::new("InvalidSchema", cause))?;
    let extends = members.expand_mode.is_some_and(|mode| mode.eq_ignore_ascii_case("extend"));
    let mut topic = Topic::new(schema, members.shard_count, extends)?;
    topic.about.comment = members.comment.unwrap_or_default();
    topic.lifecycle = members.lifecycle;
    Ok(topic)
}

fn of_topic(topic: &mut Topic, call: &Call, below: &[&str], members: Members) -> Result<Reply, Refusal> {
    let shard_id = || needed(members.shard_id, "ShardId");
    Ok(match (call.method, below, members.action.as_str()) {
        ("GET", [], _) => Reply::Json(topic.describe()),
        ("POST", [], "appendfield") => {
            let kind = needed(members.field_type, "FieldType")?;
            topic.add_column(Column { kind, name: members.field_name, required: false })?;
            Reply::Empty
        }
        ("GET", ["shards"], _) => Reply::Json(topic.list_shards()),
        ("POST", ["shards"], "split") => {
            let key = members.split_key.as_deref().map(hash_key).transpose()?;
            Reply::Json(json!({"NewShards": topic.split(shard_id()?, key)?}))
        }
        ("POST", ["shards"], "merge") => {
            Reply::Json(topic.merge(shard_id()?, needed(members.adjacent_shard_id, "AdjacentShardId")?)?)
        }
        ("POST", ["shards"], "extend") => topic.extend(members.shard_number)?.into(),
        ("POST", ["shards", shard], "cursor") => {
            let seek = match members.r#type.to_ascii_uppercase().as_str() {
                "OLDEST" => Seek::Oldest,
                "LATEST" => Seek::Latest,
                "SEQUENCE" => Seek::Sequence(members.sequence.try_into().unwrap_or(u64::MAX)),
                "SYSTEM_TIME" => Seek::Time(members.system_time),
                _ => return Err(invalid("The type of cursor is unknown.")),
            };
            Reply::Json(topic.shard(shard)?.cursor(seek)?)
        }
        ("POST", ["shards", shard], "sub") if call.protobuf_action.is_some() => {
            let ReadRequest { cursor, limit } = unframe(&call.body).map_err(invalid)?;
            Reply::Frame(frame(&topic.shard(shard)?.read(&cursor, limit.unwrap_or(1))?))
        }
        ("POST", ["shards", shard], "sub") => {
            let page = topic.shard(shard)?.read(&members.cursor, members.limit)?;
            Reply::Json(json!(JsonPage::new(page, &topic.schema).map_err(invalid)?))
        }
        _ => return Err(unknown_call()),
    })
}

fn put(
    topic: &mut Topic,
    call: &Call,
    shard: &[&str],
    members: Members,
    service: &Service,
) -> Result<Reply, Refusal> {
    let records: Vec<Record> = match call.protobuf_action {
        Some(_) => unframe::<PutRequest>(&call.body).map(|request| request.records),
        None => members.records.into_iter().map(JsonRecord::into_record).collect(),
    }
    .map_err(invalid)?;
    if !(1..=MAX_PUT_RECORDS).contains(&records.len()) {
        return Err(invalid(format!("A request must have from 1 to {MAX_PUT_RECORDS} records.")));
    }
    if service.has(InjectedFault::AllOrNothing) {
        topic.require_fitting(&records)?;
    }
    let mut failed = Vec::new();
    let is_flaky = service.has(InjectedFault::PartialFailure);
    if let [shard] = shard {
        topic.put_all(shard, records)?;
    } else {
        let spare = topic.any_active();
        for (index, record) in (0..).zip(records) {
            let stored = match is_flaky && index % 2 == 1 {
                true => Err(Refusal::new("InternalServerError", "The record was not stored; try again.")),
                false => topic.put(record, spare),
            };
            if let Err(Refusal { code, message, .. }) = stored {
                failed.push(FailedRecord { index, error_code: code, error_message: message });
            }
        }
    }
    let reply = PutReply { failed_count: Some(failed.len() as i32), failed };
    Ok(if call.protobuf_action.is_some() { Reply::Frame(frame(&reply)) } else { Reply::Json(json!(reply)) })
}

fn of_subscriptions(
    topic: &mut Topic,
    name: &str,
    method: &str,
    below: &[&str],
    members: Members,
) -> Result<Reply, Refusal> {
    let (id, below) = match (method, below, members.action.as_str()) {
        ("POST", [], "create") => {
            let id = Subscription::new_id();
            topic.subscribe(&id, members.comment.unwrap_or_default())?;
            return Ok(Reply::Json(json!({"SubId": id})));
        }
        ("POST", [], "list") => {
            let before = members.page_index.saturating_sub(1).saturating_mul(members.page_size);
            let page = topic.subscriptions.iter().skip(before).take(members.page_size);
            let page: Vec<_> = page.map(|(id, one)| one.describe(id, name)).collect();
            return Ok(Reply::Json(json!({"TotalCount": topic.subscriptions.len(), "Subscriptions": page})));
        }
        (_, [id, below @ ..], _) => (*id, below),
        _ => return Err(unknown_call()),
    };
    let Topic { shards, subscriptions, .. } = topic;
    let subscription = (subscriptions.get_mut(id))
        .ok_or_else(|| Refusal::new(code::NO_SUCH_SUBSCRIPTION, "There is no such subscription."))?;
    let consumer = Consumer { id: &members.consumer_id, version: members.version_id };
    let held = members.hold_shard_list.unwrap_or_default();
    let released = members.release_shard_list.unwrap_or_default();
    let ended = members.read_end_shard_list.unwrap_or_default();
    Ok(match (method, below, members.action.as_str()) {
        ("GET", [], _) => Reply::Json(subscription.describe(id, name)),
        ("DELETE", [], _) => {
            subscriptions.remove(id);
            Reply::Empty
        }
        ("PUT", [], _) => {
            subscription.update(members.state, members.comment);
            Reply::Empty
        }
        ("POST", ["offsets"], action @ ("open" | "get")) => Reply::Json(
            json!({"Offsets": subscription.offsets(shards, members.shard_ids, action == "open")?}),
        ),
        ("PUT", ["offsets"], "commit") => subscription.commit(&members.offsets)?.into(),
        ("PUT", ["offsets"], "reset") => subscription.reset(shards, &members.offsets)?.into(),
        ("POST", [], "joingroup") => Reply::Json(subscription.group()?.join(id, members.session_timeout)?),
        ("POST", [], "heartbeat") => {
            Reply::Json(subscription.group()?.heartbeat(shards, consumer, &held, &ended)?)
        }
        ("POST", [], "syncgroup") => subscription.group()?.sync(shards, consumer, &released, &ended)?.into(),
        ("POST", [], "leavegroup") => subscription.group()?.leave(consumer.id)?.into(),
        _ => return Err(unknown_call()),
    })
}
