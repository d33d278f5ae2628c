//! One field of a row.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Null,
    /// Text that may be a word for null.
    Bare(Cow<'a, str>),
    /// Text that stood in quotes, and so means just itself.
    Quoted(Cow<'a, str>),
}
