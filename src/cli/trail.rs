//! Prints a trail's records as they are, committed or not.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use base64::Engine;
use serde_json::{Value, json};

use super::logging::print_errors;
use crate::cdc::trail::{Content, Definitions, FileHeader, Record, Records, SourceDefinitions, Trail};
use crate::cdc::{Cell, Table, TrailOffset, defgen};
use crate::config::{self, Findings};
use crate::java::Charset;
use crate::text::{counted, printable, printable_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Prints every record of a trail file
    Dump(Dump),
}

#[derive(clap::Args)]
pub struct Dump {
    /// One file, or the prefix of a whole trail.
    file: PathBuf,
    /// Prints one JSON object for each record.
    #[arg(long)]
    json: bool,
    /// A DEFGEN file, for a trail without definitions.
    #[arg(long, value_name = "FILE")]
    sourcedefs: Vec<PathBuf>,
    /// The character set of the source's text [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = <Charset as config::Value>::parse)]
    charset: Option<Charset>,
}

/// A record's fields, in the order in which people read them.
type Fields = Vec<(String, Field)>;

enum Field {
    Plain(Value),
    Group(Fields),
}

fn plain(name: &str, value: impl Into<Value>) -> (String, Field) {
    (name.to_owned(), Field::Plain(value.into()))
}

impl serde::Serialize for Field {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Plain(value) => value.serialize(serializer),
            Self::Group(fields) => serializer.collect_map(fields.iter().map(|(name, field)| (name, field))),
        }
    }
}

pub fn run(Command::Dump(dump): Command) -> anyhow::Result<ExitCode> {
    let mut given = SourceDefinitions::default();
    let mut findings = Findings::default();
    for path in &dump.sourcedefs {
        let bytes = config::read_file(path, &mut findings);
        let tables = bytes.map(|bytes| defgen::parse(&path.display().to_string(), &bytes, &mut findings));
        for table in tables.into_iter().flatten() {
            given.add(table, false);
        }
    }
    print_errors(findings.iter());
    if findings.errors().next().is_some() {
        return Ok(ExitCode::FAILURE);
    }
    let trail = Trail::new(&dump.file);
    let mut records = Records::open(&trail, trail.oldest()?)?;
    let mut definitions = Definitions::new(given.into());
    let mut out = BufWriter::new(io::stdout().lock());
    let mut print = |place: TrailOffset, length: usize, fields: Fields| {
        if !dump.json {
            return writeln!(out, "{place}{}", for_people(&fields));
        }
        let position = [plain("pos", place.digits()), plain("rba", place.offset), plain("length", length)];
        writeln!(
            out,
            "{}",
            printable_json(serde_json::to_string(&Field::Group(
                position.into_iter().chain(fields).collect()
            ))?)
        )
    };
    let (mut introduced, mut first_fault) = (None, None);
    while let Some(record) = records.next()? {
        let place @ TrailOffset { file, .. } = record.position.place;
        if introduced.replace(file) != Some(file)
            && let Some(header) = Records::open(&trail, file)?.header
        {
            print(TrailOffset { file, offset: 0 }, header.length, introduce(header))?;
        }
        // What follows a record that stops a Replicat is where a reset would lead, so the dump goes on.
        let fields = describe(&record, &mut definitions, dump.charset).unwrap_or_else(|cause| {
            first_fault.get_or_insert_with(|| trail.fault(place, &cause));
            vec![plain("kind", "unreadable"), plain("cause", cause)]
        });
        print(place, record.length, fields)?;
    }
    out.flush()?;
    if let Some(fault) = first_fault {
        return Err(fault.into());
    }
    records.check_end()?;
    if records.unread() > 0 || records.position().place.offset == 0 {
        bail!(trail.fault(
            records.position().place,
            format!("the file ends with {} of a record", counted(records.unread() as u64, "byte"))
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(
    record: &Record,
    definitions: &mut Definitions,
    charset: Option<Charset>,
) -> Result<Fields, String> {
    let (kind, before, after) = match record.content()? {
        Content::Change(images) => (images.kind.word().to_lowercase(), images.before, images.after),
        Content::BeforeImage(image) => ("before_image".into(), Some(image), None),
        Content::Definition => {
            return Ok(definitions
                .learn(record)?
                .map_or_else(|| vec![plain("kind", "database")], |table| define(&table)));
        }
        Content::Ddl(text) => {
            return Ok(vec![plain("kind", "ddl"), plain("text", String::from_utf8_lossy(text))]);
        }
        Content::Restart { after_crash } => {
            return Ok(vec![plain("kind", "restart"), plain("after_crash", after_crash)]);
        }
    };
    let table = definitions.table(record)?;
    if table.columns.is_empty() {
        return Err(format!(
            "{} is not defined in the trail; give its DEFGEN file with --sourcedefs",
            table.name
        ));
    }
    let place = [["middle", "last"], ["first", "only"]][usize::from(record.begins_transaction())]
        [usize::from(record.ends_transaction())];
    let mut fields = vec![
        plain("kind", kind),
        plain("table", table.name.to_string()),
        plain("time", format!("{:.6}", record.time()?)),
        plain("in_transaction", place),
        plain("io_type", record.type_code()),
    ];
    for (name, image) in [("before", before), ("after", after)] {
        let Some(image) = image else { continue };
        let cells =
            table.columns.iter().zip(record.decode(image, table, charset)?).filter_map(|(column, cell)| {
                let value = match cell {
                    Cell::Missing => return None,
                    Cell::Null => Value::Null,
                    Cell::Text(text) | Cell::Number(text) => text.into(),
                    Cell::DateTime(text) => text.into(),
                    Cell::Bytes(bytes) => base64::engine::general_purpose::STANDARD.encode(bytes).into(),
                };
                Some(plain(&column.name, value))
            });
        fields.push((name.into(), Field::Group(cells.collect())));
    }
    let tokens = Vec::from_iter(record.tokens().into_iter().map(|(name, value)| plain(&name, value)));
    if !tokens.is_empty() {
        fields.push(("tokens".into(), Field::Group(tokens)));
    }
    Ok(fields)
}

fn introduce(header: FileHeader) -> Fields {
    vec![
        plain("kind", "file_header"),
        plain("created", header.created.map(|time| format!("{time:.6}"))),
        plain("compatibility", header.compatibility),
        plain("producer_version", header.producer),
    ]
}

fn define(table: &Table) -> Fields {
    let columns = table.columns.iter().map(|column| plain(&column.name, column.kind.to_string()));
    vec![
        plain("kind", "definition"),
        plain("table", table.name.to_string()),
        plain("keys", json!(Vec::from_iter(table.keys()))),
        ("columns".into(), Field::Group(columns.collect())),
    ]
}

/// The plain fields on one line, and then a line for each group.
fn for_people(fields: &Fields) -> String {
    let describe = |(name, field): &(String, Field)| match field {
        Field::Plain(Value::String(text)) if name != "in_transaction" => format!(" {}", printable(text)),
        Field::Plain(Value::String(place)) => format!(" ({place})"),
        Field::Plain(value) => format!(" {name}={}", printable(&value.to_string())),
        Field::Group(members) => {
            let pairs = members.iter().map(|(name, value)| format!(" {name}={}", json!(value)));
            format!("\n  {name:7}{}", printable(&pairs.collect::<String>()))
        }
    };
    fields.iter().map(describe).collect()
}
