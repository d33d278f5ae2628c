//! What projects, topics and subscriptions have in common.

use std::collections::BTreeMap;
use std::fmt::Display;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::wire::datahub::{Refusal, code};

pub struct About {
    pub comment: String,
    created: Timestamp,
}

impl About {
    pub fn new(comment: String) -> Self {
        Self { comment, created: Timestamp::now() }
    }

    /// Adds its members to a reply.
    pub fn describe(&self, mut reply: Value) -> Value {
        reply["Comment"] = json!(self.comment);
        reply["CreateTime"] = json!(self.created.as_second());
        reply["LastModifyTime"] = json!(self.created.as_second());
        reply
    }
}

pub fn invalid(cause: impl Display) -> Refusal {
    Refusal::new(code::INVALID_PARAMETER, cause)
}

pub fn denied(cause: &str) -> Refusal {
    Refusal::new("OperationDenied", cause)
}

/// In lower case.
pub fn checked_name(name: &str, lengths: std::ops::RangeInclusive<usize>) -> Result<String, Refusal> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && lengths.contains(&name.len()) {
        return Ok(name.to_ascii_lowercase());
    }
    let name = crate::text::excerpt(name);
    let least = lengths.start();
    let most = lengths.end();
    Err(invalid(format!(
        "`{name}` is not {least} to {most} letters, digits and underscores, with a letter first."
    )))
}

/// `kind` is as in the code `TopicAlreadyExist`.
pub fn add<T>(
    all: &mut BTreeMap<String, T>,
    name: String,
    new: T,
    most: usize,
    kind: &str,
) -> Result<(), Refusal> {
    if all.contains_key(&name) {
        return Err(Refusal::new(&format!("{kind}AlreadyExist"), "The name is taken."));
    }
    if all.len() >= most {
        return Err(Refusal::new("ResourceLimit", format!("There are {most} already.")));
    }
    all.insert(name, new);
    Ok(())
}
