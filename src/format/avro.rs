//! Writing Avro: the primitives of its binary encoding, Flume's event, and container files.
//!
//! `apache-avro` writes containers only from values, and bodies here are encoded already.

use std::io;

use apache_avro::Codec;

use crate::event::Event;

pub const EVENT_SCHEMA: &str = r#"{"type":"record","name":"Event","fields":[{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}"#;

pub fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Writes an array or a map of `count` items, which `put_items` appends.
pub fn put_blocks(out: &mut Vec<u8>, count: usize, put_items: impl FnOnce(&mut Vec<u8>)) {
    if count > 0 {
        put_long(out, count as i64);
        put_items(out);
    }
    out.push(0);
}

fn put_map<'a>(out: &mut Vec<u8>, pairs: impl ExactSizeIterator<Item = (&'a str, &'a str)>) {
    put_blocks(out, pairs.len(), |out| {
        for (name, value) in pairs {
            put_bytes(out, name.as_bytes());
            put_bytes(out, value.as_bytes());
        }
    });
}

pub fn put_event(out: &mut Vec<u8>, event: Event) {
    put_map(out, event.headers.iter());
    put_bytes(out, event.body);
}

/// The encoder of one container file.
#[derive(Debug)]
pub struct Container {
    codec: Codec,
    /// A block ends once it holds this many bytes.
    block_bytes: usize,
    marker: [u8; 16],
}

impl Container {
    pub fn new(codec: Codec, block_bytes: usize) -> Self {
        Self { codec, block_bytes, marker: uuid::Uuid::new_v4().into_bytes() }
    }

    pub fn head(&self, schema: &str) -> Vec<u8> {
        let mut head = b"Obj\x01".to_vec();
        put_map(&mut head, [("avro.schema", schema), ("avro.codec", self.codec.into())].into_iter());
        head.extend(self.marker);
        head
    }

    /// Appends whole blocks that hold what `put` makes of each item.
    pub fn write<T>(
        &self,
        items: impl Iterator<Item = T>,
        put: impl Fn(&mut Vec<u8>, T),
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let mut items = items.peekable();
        let mut block = Vec::new();
        let mut count = 0;
        while let Some(item) = items.next() {
            put(&mut block, item);
            count += 1;
            if block.len() >= self.block_bytes || items.peek().is_none() {
                self.codec.compress(&mut block).map_err(io::Error::other)?;
                put_long(out, std::mem::take(&mut count));
                put_bytes(out, &block);
                out.extend(self.marker);
                block.clear();
            }
        }
        Ok(())
    }
}
