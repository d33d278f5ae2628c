//! From the bytes of a text file to those of a body. They pass unchanged unless a charset is set.

use std::borrow::Cow;
use std::io;

use crate::java::{Charset, OnBadBytes};

#[derive(Clone, Copy, Debug)]
pub struct Coding {
    pub input: Option<Charset>,
    /// Once either charset is set, the other is UTF-8 unless it is set too.
    pub output: Option<Charset>,
    pub on_bad_bytes: OnBadBytes,
}

impl Coding {
    /// How much of a file [`Self::at_start_of`] looks at.
    pub const HEAD_BYTES: usize = 16;

    /// The coding of the file that begins with `head`, and the length of a byte order mark to skip. Fails for a file
    /// in which a search for line feeds would find only nonsense.
    pub fn at_start_of(self, head: &[u8]) -> io::Result<(Self, usize)> {
        if head.starts_with(b"\x1f\x8b\x08") {
            return Err(io::Error::other(
                "it is not text but gzip; unpack it, or in spooldir set gzip = true",
            ));
        }
        let mut coding = self;
        coding.input = self.input.map(|charset| charset.at_start_of(head).0);
        if let Some(name) = utf_16_name(head) {
            let is_meant = |charset: Charset| match name {
                "UTF-16" => charset.newline().len() == 2 && head.starts_with(coding.byte_order_mark()),
                _ => charset.name() == name,
            };
            match coding.input {
                // It has a character for every byte, and so is the way to take any file as it is.
                Some(Charset::Latin1) => {}
                Some(charset) if is_meant(charset) => {}
                // Without a mark, characters beyond Latin-1 can look like text in the other byte order.
                Some(charset)
                    if charset.newline().len() == 2 && name != "UTF-16" && self.input == coding.input => {}
                _ => return Err(io::Error::other(format!("it is {name} text; set inputCharset = {name}"))),
            }
        }
        let mark = coding.byte_order_mark();
        Ok((coding, if head.starts_with(mark) { mark.len() } else { 0 }))
    }

    /// The bytes of a line feed in the file.
    pub fn newline(self) -> &'static [u8] {
        self.input.map_or(b"\n", Charset::newline)
    }

    /// Empty for a charset that has none.
    pub(super) fn byte_order_mark(self) -> &'static [u8] {
        match self.newline() {
            b"\n\0" => b"\xff\xfe",
            b"\0\n" => b"\xfe\xff",
            _ if self.input.is_none_or(|charset| charset == Charset::UTF_8) => b"\xef\xbb\xbf",
            _ => b"",
        }
    }

    pub fn changes_nothing(self) -> bool {
        self.input.is_none() && self.output.is_none()
    }

    /// The body for the bytes that are at `offset` in their file.
    pub fn convert(self, bytes: &[u8], offset: u64) -> Result<Cow<'_, [u8]>, String> {
        if self.changes_nothing() {
            return Ok(bytes.into());
        }
        match self.decode(bytes, offset)? {
            Cow::Borrowed(text) => self.encode(text, offset),
            Cow::Owned(text) => Ok(self.encode(&text, offset)?.into_owned().into()),
        }
    }

    pub fn decode(self, bytes: &[u8], offset: u64) -> Result<Cow<'_, str>, String> {
        let charset = self.input.unwrap_or(Charset::UTF_8);
        charset.decode(bytes, self.on_bad_bytes).map_err(|bad| {
            let offset = offset + bad as u64;
            format!("the byte at offset {offset} is not valid {}; see inputCharset", charset.name())
        })
    }

    pub fn encode(self, text: &str, offset: u64) -> Result<Cow<'_, [u8]>, String> {
        let charset = self.output.unwrap_or(Charset::UTF_8);
        match (charset.encode_exactly(text), self.on_bad_bytes) {
            (Ok(bytes), _) => Ok(bytes),
            (Err(_), OnBadBytes::Replace) => Ok(charset.encode(text)),
            (Err(_), OnBadBytes::Ignore) => {
                let kept: String = text.chars().filter(|c| charset.can_encode(*c)).collect();
                Ok(charset.encode(&kept).into_owned().into())
            }
            (Err(_), OnBadBytes::Fail) => Err(format!(
                "the text at offset {offset} has a character that {} lacks; see deserializer.outputCharset",
                charset.name()
            )),
        }
    }
}

/// By a byte order mark, or by a NUL beside each of the first characters.
fn utf_16_name(head: &[u8]) -> Option<&'static str> {
    let (units, _) = head[..head.len().min(Coding::HEAD_BYTES)].as_chunks::<2>();
    let is_text = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    match units {
        [[0xff, 0xfe] | [0xfe, 0xff], ..] => Some("UTF-16"),
        _ if units.len() < 3 => None,
        _ if units.iter().all(|&[low, high]| is_text(low) && high == 0) => Some("UTF-16LE"),
        _ if units.iter().all(|&[high, low]| is_text(low) && high == 0) => Some("UTF-16BE"),
        _ => None,
    }
}
