//! `search_replace`, which changes no byte of a body but those that it was asked to.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::transform::{Draft, Problems, Transform};
use crate::config::{Checked, Section, key, settings};
use crate::java::{Charset, OnBadBytes, Regex, Replacement};

/// A regex searches text, so meanwhile these private characters stand for the bytes that are not UTF-8.
const STAND_INS: RangeInclusive<char> = '\u{10fe00}'..='\u{10feff}';

settings! {
    pub struct SearchReplace {
        /// The regex.
        regex: Regex = key("searchPattern"),
        /// What a match becomes. `$1` stands for a group.
        text: String = key("replaceString").default(""),
        /// The charset of the bodies. Without it they are searched as UTF-8, and other bytes stay as they are.
        charset: Option<Charset> = key("charset"),
        /// For a body with a match and with bytes that its charset does not allow. `FAIL` sends it to the dirty log, and is the default once `charset` is set. `REPLACE` replaces them as Flume does, and `IGNORE` leaves them out.
        on_bad_bytes: Option<OnBadBytes> = key("decodeErrorPolicy"),
    }
}

struct Replacer {
    replacement: Replacement,
    charset: Charset,
    /// Without one, they stay.
    on_bad_bytes: Option<OnBadBytes>,
}

pub fn check(section: &mut Section) -> Checked<Arc<dyn Transform>> {
    let SearchReplace { regex, text, charset, on_bad_bytes } = section.read()?;
    let replacement = Replacement::new(regex, &text)
        .map_err(|cause| section.error("replaceString", format!("is not a valid replacement: {cause}")))?;
    Ok(Arc::new(Replacer {
        replacement,
        charset: charset.unwrap_or(Charset::UTF_8),
        on_bad_bytes: on_bad_bytes.or(charset.map(|_| OnBadBytes::Fail)),
    }))
}

impl Transform for Replacer {
    fn apply(&self, events: &mut Vec<Draft>, problems: &mut Problems) {
        events.retain_mut(|event| {
            match self.replace(&event.body) {
                Ok(Some(body)) => event.body = body.into(),
                Ok(None) => {}
                // What it was to replace may be a secret.
                Err(cause) => {
                    problems.reject(event, format_args!("cannot replace: {cause}"));
                    return false;
                }
            }
            true
        });
    }

    fn may_block(&self) -> bool {
        self.replacement.regex.may_backtrack()
    }
}

impl Replacer {
    /// Returns `None` if there is no match.
    fn replace(&self, body: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let apply = |text: &str| self.replacement.apply(text).map_err(|error| error.to_string());
        let offset = match self.charset.decode(body, self.on_bad_bytes.unwrap_or(OnBadBytes::Fail)) {
            Ok(text) => return apply(&text)?.map(|text| self.encode(text)).transpose(),
            Err(offset) => offset,
        };
        if self.on_bad_bytes.is_none()
            && let Some(text) = with_stand_ins(body)
        {
            return Ok(apply(&text)?.map(|text| without_stand_ins(&text)));
        }
        match apply(&self.charset.decode_lossy(body))? {
            Some(_) => Err(format!("byte {offset} of the body is not valid {}", self.charset.name())),
            None => Ok(None),
        }
    }

    fn encode(&self, text: String) -> Result<Vec<u8>, String> {
        if self.charset == Charset::UTF_8 {
            return Ok(text.into_bytes());
        }
        if self.on_bad_bytes != Some(OnBadBytes::Fail) {
            return Ok(self.charset.encode(&text).into_owned());
        }
        match self.charset.encode_exactly(&text) {
            Ok(bytes) => Ok(bytes.into_owned()),
            Err(_) => Err(format!("the result has a character that {} lacks", self.charset.name())),
        }
    }
}

/// Returns `None` for a body that has one of them as a character.
fn with_stand_ins(body: &[u8]) -> Option<String> {
    let mut text = String::with_capacity(body.len() * 2);
    for chunk in body.utf8_chunks() {
        if chunk.valid().contains(|c| STAND_INS.contains(&c)) {
            return None;
        }
        text += chunk.valid();
        for &byte in chunk.invalid() {
            text.push(char::from_u32(u32::from(*STAND_INS.start()) + u32::from(byte))?);
        }
    }
    Some(text)
}

fn without_stand_ins(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        if STAND_INS.contains(&c) {
            bytes.push(c as u8);
        } else {
            bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn only_the_matches_change_whatever_the_bytes(body: Vec<u8>) {
            let replacement = Replacement::new(Regex::new("[0-9]").unwrap(), "#").unwrap();
            let replacer = Replacer { replacement, charset: Charset::UTF_8, on_bad_bytes: None };
            let expected = body.iter().map(|&byte| if byte.is_ascii_digit() { b'#' } else { byte }).collect();
            prop_assert_eq!(replacer.replace(&body).map(|new| new.unwrap_or(body)), Ok(expected));
        }
    }
}
