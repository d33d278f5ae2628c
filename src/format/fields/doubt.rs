//! Why a line that may look like a row is not taken for one.
//!
//! Only the lines around it tell, and a sink's parser sees one event at a time. So the sink's copy of such a line has a
//! header that makes the parser refuse it, and the sink treats it as any other dirty row. The dirty log gets the original.

use crate::event::Headers;

pub(super) const DOUBT_HEADER: &str = "csv.doubt";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// All lines of one value have this, so they are in one group of the dirty log, and are replayed together.
    PartOfValue,
    AfterOpenQuote,
    AfterOtherHeader,
    AlmostHeader,
    Title,
}

impl Doubt {
    const ALL: [Self; 5] =
        [Self::PartOfValue, Self::AfterOpenQuote, Self::AfterOtherHeader, Self::AlmostHeader, Self::Title];

    pub fn added_to(self, headers: &Headers) -> Headers {
        headers.with(DOUBT_HEADER, &format!("{self:?}"))
    }

    /// `value` is that of [`DOUBT_HEADER`].
    pub(super) fn named(value: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|doubt| format!("{doubt:?}") == value)
    }

    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::PartOfValue => {
                "the line is part of a quoted value with a line break, or has a stray quote; deserializer = CSV at the \
                 source reads whole records, and serializer.quoted = false keeps quotes as text"
            }
            Self::AfterOpenQuote => {
                "the line follows a quote that is still open, so it may be part of a value; deserializer = CSV at the \
                 source reads whole records, and serializer.quoted = false keeps quotes as text"
            }
            Self::AfterOtherHeader => {
                "the last header does not fit serializer.fieldnames and serializer.delimiter; make them fit it before \
                 a replay, or set deserializer = CSV at the source"
            }
            Self::AlmostHeader => {
                "the line looks like a header, but some of its names are not in serializer.fieldnames; \
                 serializer.detectHeaders = false would store it"
            }
            Self::Title => {
                "the line has one value and stands above a header, as a title does; a replay would store it"
            }
        }
    }
}
