//! Acts on a topic of a running emulator, for people who have no SDK.

use std::io;

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};

use super::InjectedFault;
use super::routes::LAB_PATH;
use crate::event::Headers;
use crate::format::fields::{Delimited, Delimiter, Field, FieldParser, row_text};
use crate::java::Charset;
use crate::text::printable;
use crate::wire::datahub::{
    Access, Client, MAX_READ_RECORDS, MAX_REQUEST_BYTES, Record, Schema, Seek, ShardId,
};

pub struct Remote(Client);

impl Remote {
    pub fn new(access: Access) -> Self {
        Self(Client::new(access))
    }

    /// Gives `show` a line for each record that was there at the start.
    pub async fn read(&self, mut show: impl FnMut(&str) -> io::Result<()>) -> anyhow::Result<()> {
        let schema = self.0.schema().await?;
        for shard in self.0.shards().await?.shards {
            let end = self.0.end(shard.id).await?.sequence;
            let mut cursor = self.0.cursor(shard.id, Seek::Oldest).await?.cursor;
            while let Some(page) = self.0.read(shard.id, &cursor, MAX_READ_RECORDS).await? {
                page.records.iter().try_for_each(|record| show(&line_of(record, &schema)?))?;
                if page.records.last().is_none_or(|last| last.sequence >= Some(end)) {
                    break;
                }
                cursor = page.next_cursor;
            }
        }
        Ok(())
    }

    /// `written` lines came before these. Without a shard, the active ones take turns.
    pub async fn write(
        &self,
        lines: &[Vec<u8>],
        written: usize,
        shard: Option<ShardId>,
    ) -> anyhow::Result<()> {
        let schema = self.0.schema().await?;
        let listed = self.0.shards().await?.shards;
        let active = || listed.iter().filter(|shard| shard.takes_writes()).map(|shard| shard.id).collect();
        let shards: Vec<_> = shard.map_or_else(active, |shard| vec![shard]);
        let mut numbered = (written + 1..).zip(lines).peekable();
        while let Some(&(first, _)) = numbered.peek() {
            let mut records = Vec::new();
            let mut bytes = 0;
            while let Some((number, line)) =
                numbered.next_if(|(_, line)| bytes == 0 || bytes + line.len() < MAX_REQUEST_BYTES / 2)
            {
                let record = record_of(line, &schema).with_context(|| format!("line {number}"))?;
                bytes += self.0.size_in_put(&record, &schema);
                let shard = shards.get((number - 1) % shards.len().max(1));
                records.push(Record { shard_id: shard.map(ShardId::to_string), ..record });
            }
            if let Some((place, refusal)) = self.0.put(records, &schema).await?.first() {
                bail!("line {} is the first that was refused: {refusal}", first + place);
            }
        }
        Ok(())
    }

    pub async fn split(&self, shard: ShardId) -> anyhow::Result<()> {
        self.post("/shards", json!({"Action": "split", "ShardId": shard})).await
    }

    pub async fn merge(&self, shard: ShardId, adjacent: ShardId) -> anyhow::Result<()> {
        self.post("/shards", json!({"Action": "merge", "ShardId": shard, "AdjacentShardId": adjacent})).await
    }

    /// Without a fault, it heals all.
    pub async fn set_fault(&self, fault: Option<InjectedFault>) -> anyhow::Result<()> {
        self.post(LAB_PATH, json!({"Fault": fault})).await
    }

    async fn post(&self, path: &str, request: Value) -> anyhow::Result<()> {
        Ok(self.0.post(path, request).await.map(drop)?)
    }
}

fn line_of(record: &Record, schema: &Schema) -> io::Result<String> {
    let values = record.values()?;
    let texts: Vec<_> = values.iter().map(|value| value.as_deref().map(String::from_utf8_lossy)).collect();
    Ok(match (schema, &texts[..]) {
        (Schema::Blob, [Some(blob)]) => printable(blob).into_owned(),
        _ => printable(&json!(texts).to_string()).into_owned(),
    })
}

fn record_of(line: &[u8], schema: &Schema) -> anyhow::Result<Record> {
    if *schema == Schema::Blob {
        return Ok(Record::of_values([Some(line)]));
    }
    let text = &*row_text(line, Charset::UTF_8).map_err(anyhow::Error::msg)?;
    if text.starts_with('[') {
        let values: Vec<Option<String>> =
            serde_json::from_str(text).context("it is not an array of strings and nulls")?;
        return Ok(Record::of_values(values));
    }
    let csv = FieldParser::Delimited(Delimited::new(
        Delimiter::Text(",".into()),
        vec![String::new(); schema.width()],
    ));
    let value = |field| match field {
        Field::Bare(text) if !text.eq_ignore_ascii_case("null") => Some(String::from(text)),
        Field::Quoted(text) => Some(text.into()),
        _ => None,
    };
    Ok(Record::of_values(
        csv.parse(text, &Headers::default()).map_err(|cause| anyhow!(cause))?.into_iter().map(value),
    ))
}
