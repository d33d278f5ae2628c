//! Text with `${keyword}` and `${keyword[argument]}`, which gives an operation its topic, key or header.

use std::borrow::Cow;

use jiff::Timestamp;

use super::format::{Keyword, Operation, arguments, is_date_pattern, outside_brackets, replace_all};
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
    /// Plain text, or something that a metadata field can hold too.
    Meta(Keyword),
    OpType,
    /// With their separator.
    PrimaryKeys(String),
    ColumnValue(ByTable),
    StaticMap(ByTable),
    Now(String),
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
                pieces.push(Piece::Meta(Keyword::Fixed(literal.to_owned())));
            }
            pieces.push(Piece::parse(keyword.trim(), argument, depth)?);
            text = &rest[end + 1..];
        }
        if !text.is_empty() {
            pieces.push(Piece::Meta(Keyword::Fixed(text.to_owned())));
        }
        Ok(Self(pieces))
    }

    /// Whether it can stand for a whole transaction.
    pub fn suits_transactions(&self) -> bool {
        use Keyword::*;
        self.all_pieces(|piece| match piece {
            Piece::Meta(keyword) => matches!(keyword, Fixed(_) | Position | Time | TransactionId | Group),
            _ => matches!(piece, Piece::Now(_) | Piece::Null | Piece::Uuid),
        })
    }

    /// Whether all operations of a table get the same text.
    pub fn is_fixed_by_table(&self) -> bool {
        use {Keyword::*, Piece::*};
        self.all_pieces(|piece| {
            matches!(piece, Meta(Fixed(_) | FullName | NamePart(_) | Group) | StaticMap(_) | Null)
        })
    }

    /// A piece that only transforms an inner template is judged by that.
    fn all_pieces(&self, test: fn(&Piece) -> bool) -> bool {
        use Piece::*;
        self.0.iter().all(|piece| match piece {
            Lower(inner) | Upper(inner) | Substring(inner, ..) | Replace(inner, ..) => inner.all_pieces(test),
            _ => test(piece),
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
            ("fullyqualifiedtablename", None) => Self::Meta(Keyword::FullName),
            ("catalogname", None) => Self::Meta(Keyword::NamePart(2)),
            ("schemaname", None) => Self::Meta(Keyword::NamePart(1)),
            ("tablename", None) => Self::Meta(Keyword::NamePart(0)),
            ("optype", None) => Self::OpType,
            ("primarykeys", separator) => Self::PrimaryKeys(separator.unwrap_or("_").to_owned()),
            ("columnvalue", Some(columns)) => Self::ColumnValue(ByTable::parse(columns)),
            ("staticmap", Some(values)) => Self::StaticMap(ByTable::parse(values)),
            ("token", Some(name)) => Self::Meta(Keyword::Token(name.to_owned())),
            ("position", None) => Self::Meta(Keyword::Position),
            ("optimestamp", None) => Self::Meta(Keyword::Time),
            ("xid", None) => Self::Meta(Keyword::TransactionId),
            ("currenttimestamp", pattern) if pattern.is_none_or(is_date_pattern) => {
                Self::Now(pattern.unwrap_or("yyyy-MM-dd_HH-mm-ss.SSS").to_owned())
            }
            ("groupname", None) => Self::Meta(Keyword::Group),
            ("emptystring", None) => Self::Meta(Keyword::Fixed(String::new())),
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
                    let invalid = |cause| format!("has a `regex` that is not valid: {cause}");
                    Self::Replace(inner(text)?, replacement.map_err(invalid)?.into())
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

    fn text<'a>(&'a self, operation: &Operation<'a>) -> Result<Cow<'a, str>, String> {
        let (table, style) = (operation.table, operation.style);
        let value =
            |index: usize| operation.row().and_then(|row| style.text(&row[index])).unwrap_or_default();
        Ok(match self {
            Self::Meta(keyword) => keyword.value(operation).into_text("=", ","),
            Self::OpType => operation.kind.word().into(),
            Self::PrimaryKeys(separator) => {
                let keys = (0..table.columns.len()).filter(|&index| table.columns[index].is_key);
                keys.map(value).collect::<Vec<_>>().join(separator).into()
            }
            Self::ColumnValue(columns) => {
                let name = columns.get(operation.name)?;
                let unknown = || format!("a template names {name}, which is no column of {}", table.name);
                value(table.column(name).ok_or_else(unknown)?)
            }
            Self::StaticMap(values) => values.get(operation.name)?.into(),
            Self::Now(pattern) => {
                let now = Timestamp::now().to_zoned_datetime(style.local_zone.clone());
                format_date(pattern, &now).unwrap_or_default().into()
            }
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
