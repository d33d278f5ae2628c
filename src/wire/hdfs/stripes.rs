//! How an erasure-coded block is dealt out to its parts, one cell at a time, and how one lost part is rebuilt.

use std::io::{self, ErrorKind};

use super::proto::ErasureCoding;

/// Of Hadoop's own policies, whose ids count from 1. Each has cells of 1 MiB.
const BUILT_IN: [(&str, u32); 5] = [("rs", 6), ("rs", 3), ("rs-legacy", 6), ("xor", 2), ("rs", 10)];

pub struct Layout {
    codec: String,
    pub data_parts: usize,
    cell_bytes: usize,
}

impl Layout {
    pub fn of(policy: &ErasureCoding) -> io::Result<Self> {
        let built_in = || BUILT_IN.get((policy.id as usize).checked_sub(1)?).copied();
        let schema =
            policy.schema.as_ref().map(|schema| (&*schema.codec, schema.data_parts)).or_else(built_in);
        match (schema, policy.cell_bytes.unwrap_or(1 << 20)) {
            (Some((codec, data_parts @ 1..=255)), cell_bytes @ 1..) => Ok(Self {
                codec: codec.into(),
                data_parts: data_parts as usize,
                cell_bytes: cell_bytes as usize,
            }),
            _ => Err(io::Error::new(ErrorKind::InvalidInput, "its erasure coding policy is not known")),
        }
    }

    pub fn stripe_bytes(&self) -> usize {
        self.cell_bytes * self.data_parts
    }

    /// How much of the block's first `length` bytes a part has.
    pub fn part_bytes(&self, index: usize, length: usize) -> usize {
        let in_last_stripe = (length % self.stripe_bytes()).saturating_sub(index * self.cell_bytes);
        length / self.stripe_bytes() * self.cell_bytes + in_last_stripe.min(self.cell_bytes)
    }

    /// The block's first `count` bytes.
    pub fn join(&self, parts: &[Vec<u8>], count: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(count);
        for cell in 0..count.div_ceil(self.cell_bytes) {
            let start = cell / self.data_parts * self.cell_bytes;
            let length = self.cell_bytes.min(count - bytes.len());
            bytes.extend_from_slice(&parts[cell % self.data_parts][start..start + length]);
        }
        bytes
    }

    pub fn can_rebuild(&self) -> bool {
        ["rs", "xor"].contains(&&*self.codec)
    }

    /// The first parity part is a sum of the data parts, each divided by a number of its own.
    pub fn rebuild(&self, missing: usize, parts: &[Vec<u8>], mut parity: Vec<u8>) -> Vec<u8> {
        let divisor = |index: usize| if self.codec == "xor" { 1 } else { (self.data_parts ^ index) as u8 };
        for (index, part) in parts.iter().enumerate() {
            let factor = (1..=255).find(|factor| product(*factor, divisor(index)) == 1).unwrap_or(0);
            for (sum, byte) in parity.iter_mut().zip(part) {
                *sum ^= product(*byte, factor);
            }
        }
        let divisor = divisor(missing);
        parity.into_iter().map(|rest| product(rest, divisor)).collect()
    }
}

/// In the field of 256 elements that Hadoop's Reed-Solomon coder uses.
fn product(mut one: u8, mut other: u8) -> u8 {
    let mut sum = 0;
    while other != 0 {
        if other & 1 != 0 {
            sum ^= one;
        }
        one = (one << 1) ^ if one & 0x80 != 0 { 0x1d } else { 0 };
        other >>= 1;
    }
    sum
}
