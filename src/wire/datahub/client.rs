//! The calls on one topic.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use hyper::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::records::{JsonPage, JsonRecord, Page, PutReply, PutRequest, ReadRequest, frame, unframe};
use super::transport::{Body, Transport};
use super::{
    Access, Assignment, Cursor, Error, Member, Name, Offset, Offsets, Record, Refusal, Schema, Seek, Shard,
    ShardId, code,
};
use crate::wire::malformed;

/// A shard id, and the punctuation around a record.
const RECORD_OVERHEAD: usize = 40;

pub struct Client {
    transport: Transport,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ShardList {
    pub shards: Vec<Shard>,
    /// For how many milliseconds the list may be used.
    pub interval: Option<u64>,
}

impl Client {
    /// Connects only when it is first used.
    pub fn new(access: Access) -> Self {
        Self { transport: Transport::new(access) }
    }

    pub fn access(&self) -> &Access {
        &self.transport.access
    }

    pub async fn schema(&self) -> Result<Schema, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Topic {
            record_type: String,
            record_schema: Option<String>,
        }
        let topic: Topic = parse(&self.transport.call(Method::GET, "", Body::None).await?)?;
        Ok(Schema::read(&topic.record_type, &topic.record_schema.unwrap_or_default()).map_err(malformed)?)
    }

    /// When the topic was made, in seconds, if the service tells.
    pub async fn creation_time(&self) -> Result<Option<i64>, Error> {
        let topic: Value = parse(&self.transport.call(Method::GET, "", Body::None).await?)?;
        Ok(topic["CreateTime"].as_i64())
    }

    pub async fn shards(&self) -> Result<ShardList, Error> {
        parse(&self.transport.call(Method::GET, "/shards", Body::None).await?)
    }

    /// The most bytes that a record without attributes adds to a put.
    pub fn size_in_put(&self, record: &Record, schema: &Schema) -> usize {
        let escaped = |byte: &u8| match byte {
            ..0x20 => 6,
            b'"' | b'\\' => 2,
            _ => 1,
        };
        RECORD_OVERHEAD
            + match schema {
                _ if self.access().protobuf => record.row.len(),
                Schema::Tuple(_) => record.row.iter().map(escaped).sum(),
                Schema::Blob => record.row.len().div_ceil(3) * 4,
            }
    }

    /// Gives the records that were not stored, by their places in `records`, in order.
    pub async fn put(&self, records: Vec<Record>, schema: &Schema) -> Result<Vec<(usize, Refusal)>, Error> {
        let count = records.len();
        let reply: PutReply = if self.access().protobuf {
            unframe(&self.post_frame("/shards", "pub", frame(&PutRequest { records })).await?)?
        } else {
            let records: io::Result<Vec<_>> =
                records.iter().map(|record| JsonRecord::new(record, schema)).collect();
            parse(&self.post("/shards", json!({"Action": "pub", "Records": records?})).await?)?
        };
        Ok(failures(reply, count)?)
    }

    pub async fn cursor(&self, shard: ShardId, seek: Seek) -> Result<Cursor, Error> {
        let request = match seek {
            Seek::Oldest => json!({"Action": "cursor", "Type": "OLDEST"}),
            Seek::Latest => json!({"Action": "cursor", "Type": "LATEST"}),
            Seek::Sequence(sequence) => json!({"Action": "cursor", "Type": "SEQUENCE", "Sequence": sequence}),
            Seek::Time(time) => json!({"Action": "cursor", "Type": "SYSTEM_TIME", "SystemTime": time}),
        };
        parse(&self.post(&format!("/shards/{shard}"), request).await?)
    }

    /// Every record of the page has its sequence. There is no page at the end of a closed shard.
    pub async fn read(&self, shard: ShardId, cursor: &str, limit: usize) -> Result<Option<Page>, Error> {
        let path = format!("/shards/{shard}");
        let limit = limit.min(super::MAX_READ_RECORDS) as i32;
        let reply = if self.access().protobuf {
            let request = ReadRequest { cursor: cursor.to_owned(), limit: Some(limit) };
            self.post_frame(&path, "sub", frame(&request)).await
        } else {
            self.post(&path, json!({"Action": "sub", "Cursor": cursor, "Limit": limit})).await
        };
        let mut page: Page = match reply {
            Err(error) if error.code() == code::SHARD_CLOSED => return Ok(None),
            reply if self.access().protobuf => unframe(&reply?)?,
            reply => parse::<JsonPage>(&reply?)?.into_page()?,
        };
        for (place, record) in (0..).zip(&mut page.records) {
            let counted = page.start_sequence.and_then(|start| start.checked_add(place));
            let sequence = record.sequence.or(counted).filter(|sequence| *sequence >= 0);
            record.sequence = Some(sequence.ok_or_else(|| malformed("a record has no sequence"))?);
        }
        Ok(Some(page))
    }

    /// The offset of a reader that has caught up.
    pub async fn end(&self, shard: ShardId) -> Result<Offset, Error> {
        // An empty shard gives a cursor just as one with a single record does, so only a read tells.
        let latest = self.cursor(shard, Seek::Latest).await?;
        let is_there =
            self.read(shard, &latest.cursor, 1).await?.is_some_and(|page| !page.records.is_empty());
        Ok(Offset::before(latest.sequence.max(0) as u64 + u64::from(is_there), latest.record_time.max(0)))
    }

    /// Starts a session on each shard, which ends that of any other reader.
    pub async fn open_offsets(&self, subscription: &Name, shards: &[ShardId]) -> Result<Offsets, Error> {
        self.ask_offsets(subscription, "open", shards).await
    }

    pub async fn offsets(&self, subscription: &Name, shards: &[ShardId]) -> Result<Offsets, Error> {
        self.ask_offsets(subscription, "get", shards).await
    }

    pub async fn commit_offsets(&self, subscription: &Name, offsets: &Offsets) -> Result<(), Error> {
        self.set_offsets(subscription, "commit", offsets).await
    }

    pub async fn reset_offsets(&self, subscription: &Name, offsets: &Offsets) -> Result<(), Error> {
        self.set_offsets(subscription, "reset", offsets).await
    }

    pub async fn join(&self, subscription: &Name, timeout: Duration) -> Result<Member, Error> {
        let request = json!({"Action": "joinGroup", "SessionTimeout": timeout.as_millis() as u64});
        parse(&self.post(&format!("/subscriptions/{subscription}"), request).await?)
    }

    pub async fn heartbeat(
        &self,
        subscription: &Name,
        member: &Member,
        held: &[ShardId],
        ended: &[ShardId],
    ) -> Result<Assignment, Error> {
        let request = json!({"Action": "heartbeat", "HoldShardList": held, "ReadEndShardList": ended});
        parse(&self.post_as(subscription, member, request).await?)
    }

    pub async fn sync(
        &self,
        subscription: &Name,
        member: &Member,
        released: &[ShardId],
        ended: &[ShardId],
    ) -> Result<(), Error> {
        let request = json!({"Action": "syncGroup", "ReleaseShardList": released, "ReadEndShardList": ended});
        self.post_as(subscription, member, request).await.map(drop)
    }

    pub async fn leave(&self, subscription: &Name, member: &Member) -> Result<(), Error> {
        self.post_as(subscription, member, json!({"Action": "leaveGroup"})).await.map(drop)
    }

    /// Any JSON call, on a path below the topic's.
    pub async fn post(&self, path: &str, request: Value) -> Result<Bytes, Error> {
        self.send(Method::POST, path, request).await
    }

    async fn ask_offsets(
        &self,
        subscription: &Name,
        action: &str,
        shards: &[ShardId],
    ) -> Result<Offsets, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Reply {
            offsets: Offsets,
        }
        let request = json!({"Action": action, "ShardIds": shards});
        let Reply { mut offsets } =
            parse(&self.post(&format!("/subscriptions/{subscription}/offsets"), request).await?)?;
        offsets.retain(|shard, _| shards.contains(shard));
        match shards.iter().find(|shard| !offsets.contains_key(shard)) {
            Some(shard) => Err(malformed(format!("the reply has no offset for shard {shard}")).into()),
            None => Ok(offsets),
        }
    }

    async fn set_offsets(&self, subscription: &Name, action: &str, offsets: &Offsets) -> Result<(), Error> {
        let request = json!({"Action": action, "Offsets": offsets});
        self.send(Method::PUT, &format!("/subscriptions/{subscription}/offsets"), request).await.map(drop)
    }

    async fn post_as(
        &self,
        subscription: &Name,
        member: &Member,
        mut request: Value,
    ) -> Result<Bytes, Error> {
        request["ConsumerId"] = json!(member.consumer_id);
        request["VersionId"] = json!(member.version_id);
        self.post(&format!("/subscriptions/{subscription}"), request).await
    }

    async fn post_frame(&self, path: &str, action: &'static str, frame: Bytes) -> Result<Bytes, Error> {
        self.transport.call(Method::POST, path, Body::Protobuf { action, frame }).await
    }

    async fn send(&self, method: Method, path: &str, request: Value) -> Result<Bytes, Error> {
        let body = Body::Json(serde_json::to_vec(&request).map_err(io::Error::from)?.into());
        self.transport.call(method, path, body).await
    }
}

/// Whatever is not named counts as stored, so a reply that does not add up cannot be trusted.
fn failures(reply: PutReply, sent: usize) -> io::Result<Vec<(usize, Refusal)>> {
    let stated = reply.failed_count.map_or(Ok(reply.failed.len()), usize::try_from);
    let places = reply.failed.into_iter().filter_map(|failed| {
        let index = usize::try_from(failed.index).ok().filter(|index| *index < sent)?;
        Some((index, Refusal::new(&failed.error_code, failed.error_message)))
    });
    let mut failed: Vec<_> = places.collect();
    failed.sort_by_key(|(index, _)| *index);
    failed.dedup_by_key(|(index, _)| *index);
    if stated != Ok(failed.len()) {
        return Err(malformed("the reply does not say which records failed"));
    }
    Ok(failed)
}

fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(reply).map_err(|error| {
        let reason = crate::fault::Reason::quoting("the reply is not DataHub's", &error.to_string());
        std::io::Error::new(std::io::ErrorKind::InvalidData, reason).into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_to_a_put_must_add_up() {
        let places = |count: Option<i32>, indexes: &[i32]| {
            let named = Vec::from_iter(indexes.iter().map(|index| json!({"Index": index})));
            let reply = serde_json::from_value(json!({"FailedRecordCount": count, "FailedRecords": named}));
            Some(Vec::from_iter(failures(reply.unwrap(), 3).ok()?.into_iter().map(|(place, _)| place)))
        };
        assert_eq!(places(Some(2), &[2, 0]), Some(vec![0, 2]));
        assert_eq!(places(None, &[1]), Some(vec![1]));
        assert_eq!([places(Some(2), &[1]), places(Some(1), &[-1]), places(None, &[3])], [None, None, None]);
    }
}
