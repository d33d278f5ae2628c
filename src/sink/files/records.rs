//! The layout that the journal's entries and the ledger's file share: a head, and then records with checksums.
//! `docs/formats.md` has the bytes.

use std::io::{self, ErrorKind};

use bytes::{Buf, BufMut};

use crate::files::newer_version;

const HEAD_BYTES: usize = 16;

/// One kind of file.
pub struct Layout {
    pub magic: [u8; 8],
    pub version: u32,
}

impl Layout {
    pub fn head(&self) -> Vec<u8> {
        let mut head = self.magic.to_vec();
        head.put_u32_le(self.version);
        head.put_u32_le(crc32c::crc32c(&head));
        head
    }

    /// The error is `Unsupported` for a newer version, and `InvalidData` for damage.
    pub fn read<'a>(&self, bytes: &'a [u8]) -> io::Result<Records<'a>> {
        let (head, rest) = bytes.split_at_checked(HEAD_BYTES).ok_or_else(damaged)?;
        let version = (&head[self.magic.len()..]).get_u32_le();
        if head != (Self { version, ..*self }).head() || version < self.version {
            return Err(damaged());
        }
        if version > self.version {
            return Err(newer_version(version));
        }
        Ok(Records { rest })
    }
}

pub fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it is damaged")
}

pub fn put_record(out: &mut Vec<u8>, payload: &[u8]) {
    out.put_u32_le(payload.len() as u32);
    out.put_u32_le(checksum(payload));
    out.put_slice(payload);
}

/// It covers the length, so that zeros are no record.
fn checksum(payload: &[u8]) -> u32 {
    crc32c::crc32c_append(crc32c::crc32c(&(payload.len() as u32).to_le_bytes()), payload)
}

/// Gives the payloads, up to the first record that is torn or damaged.
pub struct Records<'a> {
    pub rest: &'a [u8],
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let mut bytes = self.rest;
        let length = bytes.try_get_u32_le().ok()?;
        let expected = bytes.try_get_u32_le().ok()?;
        let (payload, rest) = bytes.split_at_checked(length as usize)?;
        (checksum(payload) == expected).then(|| {
            self.rest = rest;
            payload
        })
    }
}
