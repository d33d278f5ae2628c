//! What a component's settings come to, however they were written.

use std::collections::{BTreeMap, BTreeSet};

use super::SystemProperties;
use crate::secrets::MASK;
use crate::text::excerpt;

/// All that a component's plan was made from. Components that resolve alike behave alike.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Resolved {
    /// By the name under which each is declared. It has the defaults, and no key that is without effect.
    pub settings: BTreeMap<String, EffectiveValue>,
    /// Of the further files that its settings name, as far as checking reads them.
    pub files_checksum: u32,
    pub system: SystemProperties,
}

#[derive(Clone, PartialEq, Eq)]
pub struct EffectiveValue {
    text: String,
    is_secret: bool,
}

impl Resolved {
    pub fn set(&mut self, key: &str, text: String, is_secret: bool) {
        self.settings.insert(key.to_owned(), EffectiveValue { text, is_secret });
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(|value| value.text.as_str())
    }

    /// The same in every run for the same files and settings, but for those that are left out. It shows no secret.
    pub fn digest(&self, left_out: &[&str]) -> [u8; 32] {
        let mut hash = openssl::sha::Sha256::new();
        hash.update(&self.files_checksum.to_le_bytes());
        for (key, value) in self.settings.iter().filter(|(key, _)| !left_out.contains(&key.as_str())) {
            for text in [key, &value.text] {
                hash.update(&(text.len() as u64).to_le_bytes());
                hash.update(text.as_bytes());
            }
        }
        hash.finish()
    }

    /// A line for each setting that differs, with secrets masked.
    pub fn differences(&self, new: &Self) -> Vec<String> {
        let show = |value: Option<&EffectiveValue>| match value {
            None => "(not set)".into(),
            Some(value) if value.is_secret => MASK.into(),
            Some(value) => excerpt(&value.text),
        };
        let mut lines = Vec::new();
        for key in self.settings.keys().chain(new.settings.keys()).collect::<BTreeSet<_>>() {
            let before = self.settings.get(key);
            let after = new.settings.get(key);
            if before != after {
                lines.push(format!("{key}: {} -> {}", show(before), show(after)));
            }
        }
        if self.files_checksum != new.files_checksum {
            lines.push("a file that it names has changed".into());
        }
        lines
    }
}
