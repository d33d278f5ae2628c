//! Headers are text, but a peer can send any bytes for one, and Kafka's keys often are binary.
//!
//! Such a value travels as base64, under its name with `_base64` at the end. So it is neither changed nor
//! taken for text, and does not hold up its event.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::event::Headers;

const SUFFIX: &str = "_base64";

/// The name and the value of the header for these bytes. A name that is not UTF-8 is escaped, as in `\xd6`.
pub fn to_text<'a>(name: &'a [u8], value: &'a [u8]) -> (Cow<'a, str>, Cow<'a, str>) {
    let name = str::from_utf8(name).map_or_else(|_| name.escape_ascii().to_string().into(), Cow::from);
    match str::from_utf8(value) {
        Ok(text) => (name, text.into()),
        Err(_) => (name + SUFFIX, BASE64_STANDARD.encode(value).into()),
    }
}

/// The bytes of a header, under either of its names.
pub fn get<'a>(headers: &'a Headers, name: &str) -> Option<Cow<'a, [u8]>> {
    if let Some(text) = headers.get(name) {
        return Some(text.as_bytes().into());
    }
    let (_, encoded) = headers.iter().find(|(other, _)| other.strip_suffix(SUFFIX) == Some(name))?;
    BASE64_STANDARD.decode(encoded).ok().map(Cow::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_comes_back() {
        let sent: [(&[u8], &[u8]); 3] = [(b"a", "中".as_bytes()), (b"key", b"\0\xff"), (b"\xd6\xd0", b"x")];
        let headers = Headers::from_iter(sent.map(|(name, value)| to_text(name, value)));
        assert_eq!(headers.to_string(), r"{\xd6\xd0=x, a=中, key_base64=AP8=}");
        assert_eq!(get(&headers, "key").unwrap(), sent[1].1);
        assert_eq!(get(&headers, "a").unwrap(), sent[0].1);
        assert_eq!(get(&headers, "b"), None);
    }
}
