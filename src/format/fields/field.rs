//! One field of a row, and how its name is matched.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// The row says nothing about it: a JSON member that is not there, or a column that the file's header lacks.
    Absent,
    Null,
    /// Text that may be a word for null.
    Bare(Cow<'a, str>),
    /// Text that stood in quotes, and so means just itself.
    Quoted(Cow<'a, str>),
}

impl Field<'_> {
    /// Empty if there is none.
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Absent | Self::Null => "",
            Self::Bare(text) | Self::Quoted(text) => text,
        }
    }
}

/// Whether `name` is `wanted` in any letter case. Nothing is the empty name of a skipped field.
pub(super) fn is_named(name: &str, wanted: &str) -> bool {
    if wanted.is_ascii() {
        return !wanted.is_empty() && name.eq_ignore_ascii_case(wanted);
    }
    name.chars().flat_map(char::to_lowercase).eq(wanted.chars().flat_map(char::to_lowercase))
}
