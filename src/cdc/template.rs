//! Text with `${keyword}` and `${keyword[argument]}`, which gives an operation its topic, key or header.

use std::borrow::Cow;

use jiff::Timestamp;

use super::format::{Operation, is_date_pattern, replace_all};
use crate::config::{Value, nearest};
use crate::java::{Regex, Replacement, format_date};
use crate::text::excerpt;

const MAX_DEPTH: usize = 16;
const KEYWORDS: &str = "fullyQualifiedTableName catalogName schemaName tableName opType primaryKeys columnValue \
    staticMap token position opTimestamp xid currentTimestamp groupName emptyString null toLowerCase toUpperCase \
    substring regex uuid";

#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Literal(String),
    FullName,
    /// Counted from the end.
    NamePart(usize),
    OpType,
    /// With their separator.
    PrimaryKeys(String),
    ColumnValue(ByTable),
    StaticMap(ByTable),
    Token(String),
    Position,
    OpTimestamp,
    Xid,
    Now(String),
    Group,
    Null,
    Uuid,
    Lower(Template),
    Upper(Template),
    Substring(Template, usize, Option<usize>),
    Replace(Template, Box<Replacement>),
}

/// `a`, or `S.T1=a,S.T2=b`.
#[derive(Clone, Debug)]
struct ByTable(Vec<(Option<String>, String)>);

impl ByTable {
    fn parse(text: &str) -> Self {
        let entry = |entry: &str| match entry.split_once('=') {
            Some((table, value)) => (Some(table.trim().to_owned()), value.trim().to_owned()),
            None => (None, entry.trim().to_owned()),
        };
        Self(text.split(',').map(entry).collect())
    }

    fn get(&self, table: &str) -> Result<&str, String> {
        let found =
            self.0.iter().find(|(name, _)| name.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(table)));
        found.map(|(_, value)| value.as_str()).ok_or_else(|| format!("a template has no entry for {table}"))
    }
}

impl Value for Template {
    const TEMPLATE: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        Self::nested(text, 0)
    }
}

impl Template {
    fn nested(mut text: &str, depth: usize) -> Result<Self, String> {
        if depth > MAX_DEPTH {
            return Err(format!("nests more than {MAX_DEPTH} keywords"));
        }
        let mut pieces = Vec::new();
        while let Some((literal, rest)) = text.split_once("${") {
            let end = outside_brackets(rest, '}').next().ok_or("has a `${` or a `[` that is not closed")?;
            let (keyword, argument) = match rest[..end].split_once('[') {
                Some((keyword, rest)) => {
                    (keyword, Some(rest.trim_end().strip_suffix(']').ok_or("has text after a `]`")?))
                }
                None => (&rest[..end], None),
            };
            if !literal.is_empty() {
                pieces.push(Piece::Literal(literal.to_owned()));
            }
            pieces.push(Piece::parse(keyword.trim(), argument, depth)?);
            text = &rest[end + 1..];
        }
        if !text.is_empty() {
            pieces.push(Piece::Literal(text.to_owned()));
        }
        Ok(Self(pieces))
    }

    /// Whether it can stand for a whole transaction.
    pub fn suits_transactions(&self) -> bool {
        use Piece::*;
        self.0.iter().all(|piece| match piece {
            Lower(inner) | Upper(inner) | Substring(inner, ..) | Replace(inner, ..) => {
                inner.suits_transactions()
            }
            _ => matches!(piece, Literal(_) | Position | OpTimestamp | Xid | Now(_) | Group | Null | Uuid),
        })
    }

    /// Whether all operations of a table get the same text.
    pub fn is_fixed_by_table(&self) -> bool {
        use Piece::*;
        self.0.iter().all(|piece| match piece {
            Lower(inner) | Upper(inner) | Substring(inner, ..) | Replace(inner, ..) => {
                inner.is_fixed_by_table()
            }
            _ => matches!(piece, Literal(_) | FullName | NamePart(_) | StaticMap(_) | Group | Null),
        })
    }

    /// Returns `None` for `${null}`.
    pub fn expand(&self, operation: &Operation) -> Result<Option<String>, String> {
        if let [Piece::Null] = self.0[..] { Ok(None) } else { self.text(operation).map(Some) }
    }

    fn text(&self, operation: &Operation) -> Result<String, String> {
        self.0.iter().map(|piece| piece.text(operation)).collect()
    }
}

impl Piece {
    fn parse(keyword: &str, argument: Option<&str>, depth: usize) -> Result<Self, String> {
        let inner = |text| Template::nested(text, depth + 1);
        let index = |text: &str| {
            text.trim().parse().map_err(|_| format!("has `{}` where an index belongs", excerpt(text)))
        };
        let wrong = || format!("gives `{keyword}` the wrong arguments");
        Ok(match (keyword.to_ascii_lowercase().as_str(), argument) {
            ("fullyqualifiedtablename", None) => Self::FullName,
            ("catalogname", None) => Self::NamePart(2),
            ("schemaname", None) => Self::NamePart(1),
            ("tablename", None) => Self::NamePart(0),
            ("optype", None) => Self::OpType,
            ("primarykeys", separator) => Self::PrimaryKeys(separator.unwrap_or("_").to_owned()),
            ("columnvalue", Some(columns)) => Self::ColumnValue(ByTable::parse(columns)),
            ("staticmap", Some(values)) => Self::StaticMap(ByTable::parse(values)),
            ("token", Some(name)) => Self::Token(name.to_owned()),
            ("position", None) => Self::Position,
            ("optimestamp", None) => Self::OpTimestamp,
            ("xid", None) => Self::Xid,
            ("currenttimestamp", pattern) if pattern.is_none_or(is_date_pattern) => {
                Self::Now(pattern.unwrap_or("yyyy-MM-dd_HH-mm-ss.SSS").to_owned())
            }
            ("groupname", None) => Self::Group,
            ("emptystring", None) => Self::Literal(String::new()),
            ("null", None) => Self::Null,
            ("uuid", None) => Self::Uuid,
            ("tolowercase", Some(text)) => Self::Lower(inner(text)?),
            ("touppercase", Some(text)) => Self::Upper(inner(text)?),
            ("substring", Some(text)) => match arguments(text)[..] {
                [text, start] => Self::Substring(inner(text)?, index(start)?, None),
                [text, start, end] => Self::Substring(inner(text)?, index(start)?, Some(index(end)?)),
                _ => return Err(wrong()),
            },
            ("regex", Some(text)) => match arguments(text)[..] {
                [text, pattern, with] => {
                    let replacement = Regex::new(pattern).and_then(|regex| Replacement::new(regex, with));
                    Self::Replace(
                        inner(text)?,
                        replacement
                            .map_err(|cause| format!("has a `regex` that is not valid: {cause}"))?
                            .into(),
                    )
                }
                _ => return Err(wrong()),
            },
            ("custom", _) => return Err("calls a Java class, which flumen cannot run".into()),
            _ => {
                return Err(match nearest(keyword, KEYWORDS.split(' ')) {
                    Some(meant) if meant.eq_ignore_ascii_case(keyword) => wrong(),
                    Some(meant) => {
                        format!("has the unknown keyword `{}`; did you mean `{meant}`?", excerpt(keyword))
                    }
                    None => format!("has the unknown keyword `{}`", excerpt(keyword)),
                });
            }
        })
    }

    fn text<'a>(&'a self, operation: &'a Operation) -> Result<Cow<'a, str>, String> {
        let (table, style) = (operation.table, operation.style);
        let value =
            |index: usize| operation.row().and_then(|row| style.text(&row[index])).unwrap_or_default();
        Ok(match self {
            Self::Literal(text) => text.into(),
            Self::FullName => operation.name.into(),
            Self::NamePart(index) => table.name.part_from_end(*index).into(),
            Self::OpType => operation.kind.word().into(),
            Self::PrimaryKeys(separator) => {
                let keys = (0..table.columns.len()).filter(|&index| table.columns[index].is_key);
                keys.map(value).collect::<Vec<_>>().join(separator).into()
            }
            Self::ColumnValue(columns) => {
                let name = columns.get(operation.name)?;
                value(table.column(name).ok_or_else(|| {
                    format!("a template names {name}, which is no column of {}", table.name)
                })?)
            }
            Self::StaticMap(values) => values.get(operation.name)?.into(),
            Self::Token(name) => operation.token(name).unwrap_or_default(),
            Self::Position => operation.place().digits().into(),
            Self::OpTimestamp => style.operation_time(operation.change.time).into(),
            Self::Xid => operation.change.transaction.id.as_str().into(),
            Self::Now(pattern) => {
                format_date(pattern, &Timestamp::now().to_zoned_datetime(style.local_zone.clone()))
                    .unwrap_or_default()
                    .into()
            }
            Self::Group => style.group.as_str().into(),
            Self::Null => "".into(),
            Self::Uuid => uuid::Uuid::new_v4().to_string().into(),
            Self::Lower(inner) => inner.text(operation)?.to_lowercase().into(),
            Self::Upper(inner) => inner.text(operation)?.to_uppercase().into(),
            Self::Substring(inner, start, end) => {
                inner.text(operation)?.chars().take(end.unwrap_or(usize::MAX)).skip(*start).collect()
            }
            Self::Replace(inner, replacement) => replace_all(replacement, inner.text(operation)?.into())?,
        })
    }
}

/// The offsets at which `wanted` stands outside any brackets.
fn outside_brackets(text: &str, wanted: char) -> impl Iterator<Item = usize> {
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
