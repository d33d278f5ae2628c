//! What the quotes of one line say about the lines around it.

use super::super::delimiter::Separator;
use super::super::field::Field;
use super::super::split::{BadQuoting, Split};

/// What a line is, if a quote is open before it.
pub enum Continuation {
    Within,
    Closes {
        opens_another: bool,
    },
    /// It has quoted fields of its own, so the open quote was a stray one.
    Impossible,
}

pub fn continuation(line: &str, separator: Separator) -> Continuation {
    if !line.contains('"') {
        return Continuation::Within;
    }
    let resumed = format!("\"{line}");
    let is_quoted = |field| !matches!(field, Ok(Field::Bare(_)));
    match Split::new(&resumed, separator, true).next() {
        Some(Err(BadQuoting::Open)) => Continuation::Within,
        Some(Ok(_)) => Continuation::Closes { opens_another: opens(&resumed, separator) },
        _ if may_close(line, separator) => Continuation::Closes { opens_another: opens(line, separator) },
        _ if Split::new(line, separator, true).any(is_quoted) => Continuation::Impossible,
        // Whoever wrote the value may have failed to double the quotes in it.
        _ => Continuation::Within,
    }
}

/// Whether the line ends within a quoted field.
pub fn opens(line: &str, separator: Separator) -> bool {
    Split::new(line, separator, true).last() == Some(Err(BadQuoting::Open))
}

/// Whether a field ends in a quote that it has not opened. The line that did may have gone to another agent.
pub fn may_close(line: &str, separator: Separator) -> bool {
    Split::new(line, separator, true).any(|field| match field {
        Ok(Field::Bare(text)) => text.trim_ascii_end().ends_with('"') && text.matches('"').count() % 2 == 1,
        _ => false,
    })
}
