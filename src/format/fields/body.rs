//! From the bytes of an event to the text of a row.

use std::borrow::Cow;

use crate::java::{Charset, OnBadBytes};

/// The text of a body, without a byte order mark, and without the line end that a FlowFile or Windows leaves.
pub fn row_text(body: &[u8], charset: Charset) -> Result<Cow<'_, str>, String> {
    fn trim(text: &str) -> &str {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = text.strip_suffix('\n').unwrap_or(text);
        text.strip_suffix('\r').unwrap_or(text)
    }
    match charset.decode(body, OnBadBytes::Fail) {
        Ok(Cow::Borrowed(text)) => Ok(trim(text).into()),
        Ok(Cow::Owned(text)) => Ok(trim(&text).to_owned().into()),
        Err(offset) => Err(format!("byte {} of the row is not {}", offset + 1, charset.name())),
    }
}
