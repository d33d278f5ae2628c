//! The metadata fields that come before an operation's columns.

use std::borrow::Cow;

use super::formatter::Operation;
use crate::config::{Value, nearest};
use crate::text::excerpt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keyword {
    FullName,
    /// Counted from the end.
    NamePart(usize),
    OpKey,
    Time,
    /// With what stands between the date and the time.
    Now(char),
    TimeMicros,
    NowMicros,
    Position,
    PrimaryKeys,
    Tokens,
    /// Avro has the field even when tokens are off.
    NoTokens,
    CommitNumber,
    TransactionId,
    PlaceInTransaction,
    Index,
    FileNumber,
    Offset,
    Group,
    DefinitionChanged,
    Token(String),
    Fixed(String),
}

const KEYWORDS: &[(&str, Keyword)] = &[
    ("objectname", Keyword::FullName),
    ("catalog", Keyword::NamePart(2)),
    ("schema", Keyword::NamePart(1)),
    ("table", Keyword::NamePart(0)),
    ("optype", Keyword::OpKey),
    ("timestamp", Keyword::Time),
    ("currenttimestamp", Keyword::Now(' ')),
    ("currenttimestampiso8601", Keyword::Now('T')),
    ("timestampmicro", Keyword::TimeMicros),
    ("currenttimestampmicro", Keyword::NowMicros),
    ("position", Keyword::Position),
    ("primarykeycolumns", Keyword::PrimaryKeys),
    ("alltokens", Keyword::Tokens),
    ("csn", Keyword::CommitNumber),
    ("xid", Keyword::TransactionId),
    ("txind", Keyword::PlaceInTransaction),
    ("opseqno", Keyword::Index),
    ("seqno", Keyword::FileNumber),
    ("rba", Keyword::Offset),
    ("groupname", Keyword::Group),
    ("metadatachanged", Keyword::DefinitionChanged),
];

#[derive(Clone, Debug)]
pub struct MetaColumn {
    pub name: String,
    pub keyword: Keyword,
}

pub enum MetaValue<'a> {
    Text(Cow<'a, str>),
    Number(i64),
    Flag(bool),
    Names(Vec<&'a str>),
    Tokens(Vec<(Cow<'a, str>, Cow<'a, str>)>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MetaType {
    Text,
    Number,
    Flag,
    Names,
    Tokens,
}

impl<'a> MetaValue<'a> {
    pub fn into_text(self, within_pair: &str, between_pairs: &str) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.to_string().into(),
            Self::Flag(flag) => flag.to_string().into(),
            Self::Names(names) => names.join(between_pairs).into(),
            Self::Tokens(tokens) => {
                let pairs = tokens.iter().map(|(name, value)| [name, within_pair, value].concat());
                pairs.collect::<Vec<_>>().join(between_pairs).into()
            }
        }
    }
}

impl Keyword {
    pub fn value_type(&self) -> MetaType {
        use Keyword::*;
        match self {
            TimeMicros | NowMicros | Index | FileNumber | Offset => MetaType::Number,
            DefinitionChanged => MetaType::Flag,
            PrimaryKeys => MetaType::Names,
            Tokens | NoTokens => MetaType::Tokens,
            _ => MetaType::Text,
        }
    }

    pub fn value<'a>(&'a self, operation: &Operation<'a>) -> MetaValue<'a> {
        let Operation { change, style, table, .. } = operation;
        let place = operation.place();
        MetaValue::Text(match self {
            Self::FullName => operation.name.into(),
            Self::NamePart(index) => table.name.part_from_end(*index).into(),
            Self::OpKey => style.operation_keys[operation.kind as usize].as_str().into(),
            Self::Time => style.operation_time(change.time).into(),
            Self::Now(separator) => style.local_time(operation.now, *separator).into(),
            Self::Position => place.digits().into(),
            Self::CommitNumber => change.transaction.commit_number.as_str().into(),
            Self::TransactionId => change.transaction.id.as_str().into(),
            Self::PlaceInTransaction => match (change.index, change.is_last) {
                (0, true) => "WHOLE".into(),
                (0, false) => "BEGIN".into(),
                (_, false) => "MIDDLE".into(),
                (_, true) => "END".into(),
            },
            Self::Group => style.group.as_str().into(),
            Self::Token(name) => {
                let found = change.record.tokens().into_iter().find(|(own, _)| own == name);
                found.unwrap_or_default().1
            }
            Self::Fixed(text) => text.into(),
            Self::TimeMicros => return MetaValue::Number(change.time.as_microsecond()),
            Self::NowMicros => return MetaValue::Number(operation.now.as_microsecond()),
            Self::Index => return MetaValue::Number(change.index as i64 + 1),
            Self::FileNumber => return MetaValue::Number(place.file.into()),
            Self::Offset => return MetaValue::Number(place.offset as i64),
            Self::DefinitionChanged => return MetaValue::Flag(operation.follows_new_definition),
            Self::PrimaryKeys => return MetaValue::Names(table.keys().collect()),
            Self::Tokens => return MetaValue::Tokens(change.record.tokens()),
            Self::NoTokens => return MetaValue::Tokens(Vec::new()),
        })
    }
}

impl MetaColumn {
    pub fn new(name: &str, keyword: Keyword) -> Self {
        Self { name: name.to_owned(), keyword }
    }

    /// From `${keyword}`, `${keyword[name]}` or `${keyword[name].argument}`.
    fn parse(item: &str) -> Result<Self, String> {
        let malformed =
            || format!("has `{}` where `${{keyword}}` or `${{keyword[name]}}` belongs", excerpt(item));
        let inner = item.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).ok_or_else(malformed)?;
        let (word, rest) = inner.split_at(inner.find(['[', '.']).unwrap_or(inner.len()));
        let (name, rest) = match rest.strip_prefix('[') {
            Some(rest) => {
                rest.split_once(']').map(|(name, rest)| (Some(name), rest)).ok_or_else(malformed)?
            }
            None => (None, rest),
        };
        let word = word.to_ascii_lowercase();
        let argument = rest.strip_prefix('.');
        let keyword = match (word.as_str(), argument, KEYWORDS.iter().find(|(known, _)| *known == word)) {
            ("token", Some(token), _) => Keyword::Token(token.to_owned()),
            ("static", Some(text), _) => Keyword::Fixed(text.to_owned()),
            ("sys" | "env", Some(variable), _) => Keyword::Fixed(
                std::env::var(variable)
                    .map_err(|_| format!("names {variable}, which is not in the environment"))?,
            ),
            (_, _, Some((_, keyword))) if rest.is_empty() => keyword.clone(),
            (_, _, Some(_)) => return Err(malformed()),
            _ => {
                let meant = nearest(&word, KEYWORDS.iter().map(|(known, _)| *known));
                let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
                return Err(format!("has `{}`, which is not supported{hint}", excerpt(item)));
            }
        };
        Ok(Self::new(name.or(argument).unwrap_or(&word), keyword))
    }
}

#[derive(Clone, Debug, Default)]
pub struct MetaColumns(pub Vec<MetaColumn>);

impl Value for MetaColumns {
    const TEMPLATE: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        let items = arguments(text).into_iter().map(str::trim).filter(|item| !item.is_empty());
        items.map(MetaColumn::parse).collect::<Result<_, _>>().map(Self)
    }
}

/// The offsets at which `wanted` stands outside any brackets.
pub fn outside_brackets(text: &str, wanted: char) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    text.char_indices().filter_map(move |(offset, c)| {
        let is_found = c == wanted && depth == 0;
        depth += i32::from("[{".contains(c)) - i32::from("]}".contains(c));
        is_found.then_some(offset)
    })
}

/// Splits at the commas between arguments.
pub fn arguments(text: &str) -> Vec<&str> {
    let mut start = 0;
    outside_brackets(text, ',')
        .chain([text.len()])
        .map(|end| &text[std::mem::replace(&mut start, end + 1)..end])
        .collect()
}
