//! Hadoop's SequenceFile, version 6, with a time as each key and a body as each value.

use std::io;

use super::Codec;
use crate::config::choice;

/// The class of the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueClass {
    Bytes,
    Text,
}

choice!(ValueClass { "Writable" => Self::Bytes, "Text" => Self::Text });

const KEY_BYTES: usize = size_of::<i64>();

/// The encoder of one file.
#[derive(Debug)]
pub struct SequenceFile {
    values: ValueClass,
    /// With a codec, records are compressed in blocks.
    codec: Option<Codec>,
    marker: [u8; 16],
}

impl SequenceFile {
    pub fn new(values: ValueClass, codec: Option<Codec>) -> Self {
        Self { values, codec, marker: uuid::Uuid::new_v4().into_bytes() }
    }

    pub fn head(&self) -> Vec<u8> {
        let mut head = b"SEQ\x06".to_vec();
        put_text(&mut head, b"org.apache.hadoop.io.LongWritable");
        put_text(
            &mut head,
            match self.values {
                ValueClass::Bytes => b"org.apache.hadoop.io.BytesWritable",
                ValueClass::Text => b"org.apache.hadoop.io.Text",
            },
        );
        // Compressed, and in blocks.
        head.extend([u8::from(self.codec.is_some()); 2]);
        if let Some(codec) = &self.codec {
            put_text(&mut head, codec.class().as_bytes());
        }
        // No metadata.
        head.extend([0; 4]);
        head.extend(self.marker);
        head
    }

    /// Appends the records, which must not be none, and a marker at which a reader can split the file.
    pub fn put_records<'a>(
        &self,
        records: impl Iterator<Item = (i64, &'a [u8])>,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let Some(codec) = self.codec else {
            for (key, body) in records {
                let start = out.len();
                out.extend([0; 4]);
                out.extend((KEY_BYTES as u32).to_be_bytes());
                out.extend(key.to_be_bytes());
                let length = KEY_BYTES + self.put_value(out, body);
                out[start..start + 4].copy_from_slice(&(length as u32).to_be_bytes());
            }
            self.put_marker(out);
            return Ok(());
        };
        let [mut key_lengths, mut keys, mut value_lengths, mut values] = [const { Vec::new() }; 4];
        for (key, body) in records {
            put_count(&mut key_lengths, KEY_BYTES);
            keys.extend(key.to_be_bytes());
            put_count(&mut value_lengths, self.put_value(&mut values, body));
        }
        self.put_marker(out);
        put_count(out, keys.len() / KEY_BYTES);
        for column in [key_lengths, keys, value_lengths, values] {
            let mut packed = Vec::new();
            codec.pack(&column, &mut packed)?;
            put_text(out, &packed);
        }
        Ok(())
    }

    /// Tells how many bytes it added.
    fn put_value(&self, out: &mut Vec<u8>, body: &[u8]) -> usize {
        let start = out.len();
        match self.values {
            ValueClass::Bytes => out.extend((body.len() as u32).to_be_bytes()),
            ValueClass::Text => put_count(out, body.len()),
        }
        out.extend_from_slice(body);
        out.len() - start
    }

    fn put_marker(&self, out: &mut Vec<u8>) {
        out.extend([0xff; 4]);
        out.extend(self.marker);
    }
}

fn put_text(out: &mut Vec<u8>, bytes: &[u8]) {
    put_count(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Hadoop's variable-length integer.
fn put_count(out: &mut Vec<u8>, count: usize) {
    if count < 128 {
        return out.push(count as u8);
    }
    let count = count as u64;
    let digits = &count.to_be_bytes()[count.leading_zeros() as usize / 8..];
    out.push(0x90 - digits.len() as u8);
    out.extend_from_slice(digits);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_take_as_few_bytes_as_in_hadoop() {
        let mut out = Vec::new();
        for count in [0, 127, 128, 256, 65_536] {
            put_count(&mut out, count);
        }
        assert_eq!(out, [0, 127, 0x8f, 128, 0x8e, 1, 0, 0x8d, 1, 0, 0]);
    }

    #[test]
    fn a_record_has_its_lengths_its_key_and_its_value() {
        let file = SequenceFile::new(ValueClass::Text, None);
        let mut out = Vec::new();
        file.put_records([(258, &b"hi"[..])].into_iter(), &mut out).unwrap();
        let record = b"\0\0\0\x0b\0\0\0\x08\0\0\0\0\0\0\x01\x02\x02hi\xff\xff\xff\xff";
        assert_eq!(out, [record, &file.marker[..]].concat());
    }
}
