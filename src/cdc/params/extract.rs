//! The parameters of an Extract that makes an initial load.

use std::net::{IpAddr, UdpSocket};
use std::path::{Path, PathBuf};

use super::pattern::Pattern;
use super::syntax::{self, Statement, unsupported_option};
use crate::cdc::{Table, TableName};
use crate::config::{Findings, Origin};

const KEYWORDS: &str = "EXTRACT SOURCEISTABLE RMTHOST RMTFILE EXTFILE TABLE TABLEEXCLUDE OBEY";
const MEGABYTE: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Extract {
    pub prefix: PathBuf,
    pub max_file_bytes: u64,
    pub existing: Existing,
    pub selections: Vec<Selection>,
    excluded: Vec<Pattern>,
    /// `RMTHOST`.
    receiver: Option<(String, Origin)>,
}

/// What becomes of the files of an earlier load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    #[default]
    Refuse,
    Purge,
    Append,
}

/// A `TABLE` statement.
#[derive(Debug)]
pub struct Selection {
    pub origin: Origin,
    pub pattern: Pattern,
    /// `COLS` with true, or `COLSEXCEPT` with false.
    columns: Option<(Vec<String>, bool)>,
    keys: Option<Vec<String>>,
    /// SQL that follows the table's name, such as `WHERE id > 5`.
    pub predicate: String,
}

impl Selection {
    /// The table as it is loaded.
    pub fn apply(&self, mut table: Table) -> Result<Table, String> {
        if let Some((names, are_kept)) = &self.columns {
            let find = |name: &String| table.column(name).ok_or_else(|| format!("it has no column {name}"));
            let named = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
            let mut indexes = 0..;
            table.columns.retain(|_| indexes.next().is_some_and(|index| named.contains(&index) == *are_kept));
        }
        if let Some(keys) = &self.keys {
            table.set_keys(keys)?;
        }
        if table.columns.is_empty() { Err("no column is left of it".into()) } else { Ok(table) }
    }
}

impl Extract {
    pub fn read(path: &Path, findings: &mut Findings) -> Self {
        let mut extract = Self { max_file_bytes: 2000 * MEGABYTE, ..Self::default() };
        for mut statement in syntax::read(path, findings) {
            if let Err(cause) = extract.take(&mut statement, findings) {
                statement.error(findings, cause);
            }
        }
        syntax::require(!extract.prefix.as_os_str().is_empty(), "`EXTFILE` or `RMTFILE`", path, findings);
        syntax::require(!extract.selections.is_empty(), "`TABLE`", path, findings);
        if let Some((host, origin)) = extract.receiver.as_ref().filter(|(host, _)| !is_this_host(host)) {
            let cause = format!(
                "`RMTHOST` names {host}, which is not this host, and GoldenGate's network protocol is not public. \
                 Run this command there with `RMTHOST localhost`, or write `EXTFILE` here and copy the files"
            );
            findings.error(origin, cause);
        }
        extract
    }

    /// The first statement that selects a table.
    pub fn selection(&self, name: &TableName) -> Option<&Selection> {
        let is_excluded = self.excluded.iter().any(|pattern| pattern.matches(name));
        self.selections.iter().find(|selection| !is_excluded && selection.pattern.matches(name))
    }

    fn take(&mut self, statement: &mut Statement, findings: &mut Findings) -> Result<(), String> {
        match statement.keyword.as_str() {
            "EXTRACT" => drop(statement.word("a name")?),
            "SOURCEISTABLE" => {}
            "REPLICAT" => return Err("begins a Replicat's file, which is for `flumen replicat`".into()),
            "RMTHOST" => {
                self.receiver = Some((statement.text("a host")?, statement.origin.clone()));
                if statement.next().is_some() {
                    statement
                        .warn(findings, "has options, which have no effect: the files are written directly");
                }
                return Ok(());
            }
            "RMTFILE" | "EXTFILE" if !self.prefix.as_os_str().is_empty() => {
                return Err("names a second output; make one load for each".into());
            }
            "RMTFILE" | "EXTFILE" => self.output(statement)?,
            "RMTTRAIL" | "EXTTRAIL" => {
                return Err("is for capturing changes, which is not supported; a load has `EXTFILE`".into());
            }
            "TABLE" => self.selections.push(selection(statement)?),
            "TABLEEXCLUDE" => self.excluded.push(Pattern::parse(&statement.word("a table")?)?),
            _ => return statement.warn_or_refuse(KEYWORDS, findings),
        }
        statement.end()
    }

    fn output(&mut self, statement: &mut Statement) -> Result<(), String> {
        self.prefix = statement.text("a path")?.into();
        while let Some(option) = statement.next() {
            match option.to_uppercase().as_str() {
                "PURGE" => self.existing = Existing::Purge,
                "APPEND" => self.existing = Existing::Append,
                "MEGABYTES" => self.max_file_bytes = statement.count()? * MEGABYTE,
                "OBJECTDEFS" => {}
                _ => return Err(unsupported_option(&option)),
            }
        }
        Ok(())
    }
}

fn selection(statement: &mut Statement) -> Result<Selection, String> {
    let pattern = Pattern::parse(&statement.word("a table")?)?;
    let origin = statement.origin.clone();
    let mut selection = Selection { origin, pattern, columns: None, keys: None, predicate: String::new() };
    while let Some(option) = statement.next() {
        match option.to_uppercase().as_str() {
            "COLS" => selection.columns = Some((statement.list()?, true)),
            "COLSEXCEPT" => selection.columns = Some((statement.list()?, false)),
            "KEYCOLS" => selection.keys = Some(statement.list()?),
            "SQLPREDICATE" => selection.predicate = statement.text("a clause")?,
            _ => return Err(unsupported_option(&option)),
        }
    }
    Ok(selection)
}

/// Looks nothing up and sends nothing: an address is this host's if a socket can be bound to it.
fn is_this_host(host: &str) -> bool {
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return address.is_loopback() || UdpSocket::bind((address, 0)).is_ok();
    }
    let own = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let host = host.to_lowercase();
    let is_short_for = |short: &str, long: &str| long.split('.').next() == Some(short);
    host == own || is_short_for("localhost", &host) || is_short_for(&host, &own) || is_short_for(&own, &host)
}
