//! The emulator as the unit tests of the sink and the source use it.

use super::{Emulator, Options};
use crate::wire::datahub::{Access, Client, Schema, Seek};

impl Emulator {
    /// With the topic `lab/rows` and its subscription `lab`. Without columns it holds blobs.
    pub fn for_tests(columns: &str, shards: u32) -> Self {
        let emulator = Self::start(Options::new("id", "key")).unwrap();
        emulator.create_topic("lab", "rows", columns.parse().unwrap_or(Schema::Blob), shards).unwrap();
        emulator.create_subscription("lab", "rows", "lab").unwrap();
        emulator
    }

    /// The lines that reach that topic.
    pub fn settings(&self) -> String {
        let keys = [
            "accessId=id",
            "accessKey=key",
            "project=lab",
            "topic=rows",
            &format!("endPoint={}", self.url()),
        ];
        keys.map(|key| format!("datahub.{key}\n")).concat()
    }

    /// Puts the topic in extend mode.
    pub fn make_extensible(&self) {
        let store = &mut self.service.store.lock();
        let topic = store.topic("lab", "rows").unwrap();
        *topic = super::topic::Topic::new(topic.schema.clone(), 1, true).unwrap();
    }

    /// Lets the first shard's oldest records expire.
    pub fn expire(&self, count: usize) {
        let store = &mut self.service.store.lock();
        for _ in 0..count {
            store.topic("lab", "rows").unwrap().shards[0].drop_oldest();
        }
    }

    pub fn client(&self) -> Client {
        Client::new(
            crate::testing::with_section(&self.settings(), |section| section.read::<Access>()).0.unwrap(),
        )
    }

    /// For each shard, its records' values joined by `|`, with `-` for null.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let store = &mut self.service.store.lock();
        let rows_of = |shard: &super::shard::Shard| {
            let mut rows = Vec::new();
            let mut cursor = shard.cursor(Seek::Oldest).unwrap()["Cursor"].as_str().unwrap().to_owned();
            while let Some(page) = shard.read(&cursor, 1000).ok().filter(|page| page.record_count > 0) {
                for record in page.records {
                    let text = |value: Option<_>| {
                        value.map_or("-".into(), |bytes: bytes::Bytes| {
                            String::from_utf8_lossy(&bytes).into_owned()
                        })
                    };
                    rows.push(Vec::from_iter(record.values().unwrap().into_iter().map(text)).join("|"));
                }
                cursor = page.next_cursor;
            }
            rows
        };
        store.topic("lab", "rows").unwrap().shards.iter().map(rows_of).collect()
    }
}
