//! An exception, as the host reports it.

use std::fmt::Write;

use super::message::{Decoder, Malformed};
use crate::fault::Reason;

/// A message may hold a whole event, or a whole batch.
const MAX_MESSAGE_CHARS: usize = 500;
const LIBRARIES: [&str; 6] = ["java.", "javax.", "jdk.", "sun.", "com.google.common.", "flumen.host."];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thrown {
    /// From the outermost to the root cause.
    causes: Vec<Cause>,
    /// Of the root cause, from the innermost frame.
    stack: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Cause {
    class: String,
    message: String,
}

impl Thrown {
    pub fn decode(message: &mut Decoder) -> Result<Self, Malformed> {
        let mut causes = Vec::new();
        while message.flag()? {
            causes.push(Cause { class: message.text()?, message: message.text()? });
        }
        Ok(Self { causes, stack: decode_stack(message)? })
    }

    /// For a call that was given events. The messages may quote them, so they are only in the detail.
    pub fn reason(&self) -> Reason {
        Reason::with_detail(self.describe(false), self.describe(true))
    }

    /// For a call that was given no events.
    pub fn with_messages(&self) -> String {
        self.describe(true)
    }

    fn describe(&self, with_messages: bool) -> String {
        let mut text = String::new();
        let mut causes = self.causes.iter().peekable();
        while let Some(Cause { class, message }) = causes.next() {
            text.push_str(class);
            // A wrapper with no words of its own repeats its cause as its message.
            let is_repeat = causes.peek().is_some_and(|next| message.starts_with(&next.class));
            if with_messages && !message.is_empty() && !is_repeat {
                text.push_str(": ");
                text.extend(message.chars().take(MAX_MESSAGE_CHARS));
            }
            if causes.peek().is_some() {
                text.push_str(", caused by ");
            }
        }
        if let Some(frame) = own_frame(&self.stack) {
            let _ = write!(text, " at {frame}");
        }
        text
    }
}

pub fn decode_stack(message: &mut Decoder) -> Result<Vec<String>, Malformed> {
    (0..message.number()?).map(|_| message.text()).collect()
}

/// The innermost frame that is likely to be a plug-in's.
pub fn own_frame(stack: &[String]) -> Option<&String> {
    stack.iter().find(|frame| !LIBRARIES.iter().any(|prefix| frame.starts_with(prefix)))
}
