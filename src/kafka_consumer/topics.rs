//! Which topics a component reads.

use serde::{Deserialize, Serialize};

use crate::java::Regex;

/// Java's client keeps these from every pattern.
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__share_group_state", "__transaction_state"];

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topics {
    Named(Vec<String>),
    Matching(Pattern),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    pub text: String,
    pub regex: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(Self { regex: Regex::new(&text)?, text })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl Topics {
    pub fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == topic),
            Self::Matching(pattern) => pattern.regex.matches(topic) && !INTERNAL_TOPICS.contains(&topic),
        }
    }

    /// The same for all members that were given the same topics.
    pub fn checksum(&self) -> u32 {
        let text = match self {
            Self::Named(names) => names.join(","),
            Self::Matching(pattern) => format!("/{}/", pattern.text),
        };
        crc32c::crc32c(text.as_bytes())
    }
}
