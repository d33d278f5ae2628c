//! Charsets under Java's names. `encoding_rs` follows the web, where "ISO-8859-1" and "US-ASCII"
//! mean windows-1252 and nothing is ever written as UTF-16, so those are handled here.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_16BE, UTF_16LE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Ascii,
    Latin1,
    /// Big-endian unless a byte order mark says otherwise; written with one.
    Utf16,
    Other(&'static Encoding),
}

/// What decoding does with bytes that the charset does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnBadBytes {
    Fail,
    Replace,
    Ignore,
}

impl Charset {
    pub const UTF_8: Self = Self::Other(encoding_rs::UTF_8);

    pub fn named(name: &str) -> Option<Self> {
        let bare = name.to_ascii_lowercase().replace(['-', '_'], "");
        let label = match bare.as_str() {
            "usascii" | "ascii" => return Some(Self::Ascii),
            "iso88591" | "latin1" | "88591" | "l1" => return Some(Self::Latin1),
            "utf16" | "unicode" => return Some(Self::Utf16),
            "utf8" => "utf-8",
            "ms936" | "cp936" => "gbk",
            "ms932" | "cp932" => "shift_jis",
            "ms949" | "cp949" => "euc-kr",
            "ms950" | "cp950" => "big5",
            _ => name,
        };
        // A newline can only be found in bytes where no escape sequence changes their meaning.
        Encoding::for_label_no_replacement(label.as_bytes())
            .filter(|encoding| *encoding != encoding_rs::ISO_2022_JP)
            .map(Self::Other)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ascii => "US-ASCII",
            Self::Latin1 => "ISO-8859-1",
            Self::Utf16 => "UTF-16",
            Self::Other(encoding) => encoding.name(),
        }
    }

    /// Fixes the byte order from the start of a stream. Also returns the length of a mark to skip.
    pub fn at_start_of(self, stream: &[u8]) -> (Self, usize) {
        match (self, stream) {
            (Self::Utf16, [0xff, 0xfe, ..]) => (Self::Other(UTF_16LE), 2),
            (Self::Utf16, [0xfe, 0xff, ..]) => (Self::Other(UTF_16BE), 2),
            (Self::Utf16, _) => (Self::Other(UTF_16BE), 0),
            _ => (self, 0),
        }
    }

    /// The bytes of a line feed. Their length is that of the charset's code unit.
    pub fn newline(self) -> &'static [u8] {
        match self {
            Self::Other(encoding) if encoding == UTF_16LE => b"\n\0",
            Self::Other(encoding) if encoding == UTF_16BE => b"\0\n",
            Self::Utf16 => b"\0\n",
            _ => b"\n",
        }
    }

    /// Under [`OnBadBytes::Fail`] the error is the offset of the first bad byte.
    pub fn decode(self, bytes: &[u8], policy: OnBadBytes) -> Result<Cow<'_, str>, usize> {
        let mut text = String::new();
        let bad_bytes = |text: &mut String, offset: usize| {
            match policy {
                OnBadBytes::Fail => return Err(offset),
                OnBadBytes::Replace => text.push(char::REPLACEMENT_CHARACTER),
                OnBadBytes::Ignore => {}
            }
            Ok(())
        };
        let (charset, mut offset) = self.at_start_of(bytes);
        let Self::Other(encoding) = charset else {
            for (offset, &byte) in bytes.iter().enumerate() {
                if self == Self::Ascii && !byte.is_ascii() {
                    bad_bytes(&mut text, offset)?;
                } else {
                    text.push(byte.into());
                }
            }
            return Ok(text.into());
        };
        if let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(&bytes[offset..]) {
            return Ok(text);
        }
        let mut decoder = encoding.new_decoder_without_bom_handling();
        loop {
            let mut piece = String::with_capacity(256);
            let (result, read) =
                decoder.decode_to_string_without_replacement(&bytes[offset..], &mut piece, true);
            offset += read;
            text += &piece;
            match result {
                DecoderResult::InputEmpty => return Ok(text.into()),
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(bad, after) => {
                    bad_bytes(&mut text, offset.saturating_sub(usize::from(bad + after)))?;
                }
            }
        }
    }

    /// Bad bytes become U+FFFD, as they do in Java's `new String`.
    pub fn decode_lossy(self, bytes: &[u8]) -> Cow<'_, str> {
        self.decode(bytes, OnBadBytes::Replace).unwrap_or_default()
    }

    pub fn can_encode(self, character: char) -> bool {
        self.encode_exactly(character.encode_utf8(&mut [0; 4])).is_ok()
    }

    /// The error is the first character that the charset lacks.
    pub fn encode_exactly(self, text: &str) -> Result<Cow<'_, [u8]>, char> {
        let lacking = match self {
            Self::Ascii => text.chars().find(|c| !c.is_ascii()),
            Self::Latin1 => text.chars().find(|c| u32::from(*c) > 0xff),
            Self::Other(encoding) if self.newline().len() == 1 => match encoding.encode(text) {
                (bytes, _, false) => return Ok(bytes),
                _ => text.chars().find(|c| encoding.encode(c.encode_utf8(&mut [0; 4])).2),
            },
            _ => None,
        };
        lacking.map_or_else(|| Ok(self.encode(text)), Err)
    }

    /// A character that the charset lacks becomes `?`, as in Java.
    pub fn encode(self, text: &str) -> Cow<'_, [u8]> {
        let below = |limit: u32| text.chars().map(move |c| if u32::from(c) < limit { c as u8 } else { b'?' });
        let units = text.encode_utf16();
        match self {
            Self::Ascii => below(0x80).collect(),
            Self::Latin1 => below(0x100).collect(),
            Self::Utf16 => [0xfeff].into_iter().chain(units).flat_map(u16::to_be_bytes).collect(),
            Self::Other(encoding) if encoding == UTF_16BE => units.flat_map(u16::to_be_bytes).collect(),
            Self::Other(encoding) if encoding == UTF_16LE => units.flat_map(u16::to_le_bytes).collect(),
            Self::Other(encoding) => match encoding.encode(text) {
                (bytes, _, false) => bytes,
                _ => text
                    .chars()
                    .flat_map(|c| match encoding.encode(c.encode_utf8(&mut [0; 4])) {
                        (bytes, _, false) => bytes.into_owned(),
                        _ => vec![b'?'],
                    })
                    .collect(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn charset(name: &str) -> Charset {
        Charset::named(name).unwrap()
    }

    #[test]
    fn names_mean_what_they_mean_in_java() {
        let decode = |name, bytes| charset(name).decode(bytes, OnBadBytes::Fail).map(String::from);
        assert_eq!(decode("ISO-8859-1", b"\x80\xe9").unwrap(), "\u{80}é");
        assert_eq!(decode("MS936", b"\xd6\xd0").unwrap(), "中");
        assert_eq!(decode("UTF-16", b"\0a").unwrap(), "a");
        assert_eq!(decode("UTF-16", b"\xff\xfea\0").unwrap(), "a");
        assert_eq!(decode("US-ASCII", b"ab\xe9"), Err(2));
        assert_eq!(&*charset("UTF-16").encode("a"), b"\xfe\xff\0a");
        assert_eq!(&*charset("GBK").encode("中😀"), b"\xd6\xd0?");
        assert_eq!(Charset::named("klingon"), None);
    }

    #[test]
    fn bad_bytes_follow_the_policy() {
        let decode = |policy| charset("UTF-8").decode(b"ab\xffc", policy).map(String::from);
        assert_eq!(decode(OnBadBytes::Fail), Err(2));
        assert_eq!(decode(OnBadBytes::Replace).unwrap(), "ab\u{fffd}c");
        assert_eq!(decode(OnBadBytes::Ignore).unwrap(), "abc");
    }
}
