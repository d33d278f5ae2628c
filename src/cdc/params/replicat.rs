//! A Replicat's parameters: which operations are delivered, under which names, and in which groups.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::pattern::{Pattern, Target};
use super::syntax::{self, Statement, unsupported_option};
use crate::cdc::table::split_name;
use crate::cdc::trail::SourceDefinitions;
use crate::cdc::{Kind, Table, TableName, defgen};
use crate::config::{self, Findings, Origin};
use crate::java::{self, Charset};

const KEYWORDS: &str = "REPLICAT TARGETDB MAP MAPEXCLUDE GROUPTRANSOPS MAXTRANSOPS REPORTCOUNT SOURCEDEFS \
    SOURCECATALOG SOURCECHARSET GETTRUNCATES GETUPDATEBEFORES IGNOREINSERTS IGNOREUPDATES IGNOREDELETES OBEY \
    REPERROR";

#[derive(Clone, Debug, Default)]
pub struct Replicat {
    /// In upper case.
    pub group: String,
    /// The handlers' file, and the statement that names it.
    pub properties: Option<(PathBuf, Origin)>,
    pub maps: Vec<Map>,
    excluded: Vec<Pattern>,
    pub group_operations: u64,
    pub max_operations: Option<u64>,
    pub report: Option<Report>,
    /// An operation that the target refuses goes to the dirty log, and does not stall the rest.
    pub discards_refused: bool,
    pub definitions: Arc<SourceDefinitions>,
    pub charset: Option<Charset>,
    pub zone: Option<TimeZone>,
    /// Of all that was read.
    pub checksum: u32,
}

#[derive(Clone, Debug)]
pub struct Map {
    /// For people: the source as it is written, and where.
    pub label: String,
    source: Pattern,
    target: Target,
    keys: Option<Vec<String>>,
    pub operations: Operations,
}

/// As the statements before a `MAP` have left them.
#[derive(Clone, Copy, Debug)]
pub struct Operations {
    /// By [`Kind`].
    wanted: [bool; 4],
    pub update_befores: bool,
    updates_become: Kind,
    deletes_become: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    Records(u64),
    Interval(Duration),
}

/// What holds for the statements that follow.
struct Scope {
    operations: Operations,
    catalog: Option<String>,
}

impl Operations {
    const DEFAULT: Self = Self {
        wanted: [true, true, true, false],
        update_befores: false,
        updates_become: Kind::Update,
        deletes_become: Kind::Delete,
    };

    /// What an operation is delivered as, if at all.
    pub fn apply(&self, kind: Kind) -> Option<Kind> {
        self.wanted[kind as usize].then_some(match kind {
            Kind::Update => self.updates_become,
            Kind::Delete => self.deletes_become,
            other => other,
        })
    }

    /// Returns `None` if the keyword is no filter.
    fn set(&mut self, keyword: &str) -> Option<()> {
        let getting = keyword.strip_prefix("GET").map(|what| (what, true));
        match getting.or(keyword.strip_prefix("IGNORE").map(|what| (what, false))) {
            Some(("UPDATEBEFORES", is_on)) => self.update_befores = is_on,
            Some(("UPDATEAFTERS", true)) => {}
            Some((what, is_on)) => {
                let kinds = ["INSERTS", "UPDATES", "DELETES", "TRUNCATES"];
                self.wanted[kinds.iter().position(|kind| *kind == what)?] = is_on;
            }
            None => match keyword {
                "INSERTUPDATES" => self.updates_become = Kind::Insert,
                "NOINSERTUPDATES" => self.updates_become = Kind::Update,
                "INSERTDELETES" => self.deletes_become = Kind::Insert,
                "UPDATEDELETES" => self.deletes_become = Kind::Update,
                "NOINSERTDELETES" | "NOUPDATEDELETES" => self.deletes_become = Kind::Delete,
                _ => return None,
            },
        }
        Some(())
    }
}

impl Map {
    /// The table as it is delivered.
    pub fn target(&self, source: &Table) -> Result<Table, String> {
        let mut table = Table { name: self.target.of(&source.name), ..source.clone() };
        if let Some(keys) = &self.keys {
            table.set_keys(keys)?;
        }
        Ok(table)
    }
}

impl Table {
    /// Carries out `KEYCOLS`.
    pub(super) fn set_keys(&mut self, keys: &[String]) -> Result<(), String> {
        for column in self.columns.iter_mut() {
            column.is_key = false;
        }
        for key in keys {
            let index = self
                .column(key)
                .ok_or_else(|| format!("KEYCOLS names {key}, which is no column of {}", self.name))?;
            self.columns[index].is_key = true;
        }
        Ok(())
    }
}

impl Replicat {
    /// Delivers every operation of every table.
    pub fn everything(group: &str) -> Self {
        let text = "GETTRUNCATES\nGETUPDATEBEFORES\nMAP *.*.*, TARGET *.*.*;";
        let findings = &mut Findings::default();
        let statements = syntax::parse("default", text.as_bytes(), findings);
        Self { group: group.to_uppercase(), ..Self::of(statements, findings) }
    }

    pub fn read(path: &Path, findings: &mut Findings) -> Self {
        let replicat = Self::of(syntax::read(path, findings), findings);
        syntax::require(!replicat.group.is_empty(), "`REPLICAT`", path, findings);
        syntax::require(!replicat.maps.is_empty(), "`MAP`", path, findings);
        replicat
    }

    pub(super) fn of(statements: Vec<Statement>, findings: &mut Findings) -> Self {
        let mut replicat = Self { group_operations: 1000, ..Self::default() };
        let mut scope = Scope { operations: Operations::DEFAULT, catalog: None };
        for mut statement in statements {
            replicat.checksum = statement.checksum(replicat.checksum);
            if let Err(cause) = replicat.take(&mut statement, &mut scope, findings) {
                statement.error(findings, cause);
            }
        }
        replicat
    }

    /// The indexes of the maps that deliver a table.
    pub fn maps_of(&self, name: &TableName) -> Vec<usize> {
        let is_excluded = self.excluded.iter().any(|pattern| pattern.matches(name));
        (0..self.maps.len()).filter(|&index| !is_excluded && self.maps[index].source.matches(name)).collect()
    }

    fn take(
        &mut self,
        statement: &mut Statement,
        scope: &mut Scope,
        findings: &mut Findings,
    ) -> Result<(), String> {
        match statement.keyword.clone().as_str() {
            "REPLICAT" => self.group = statement.text("a name")?.to_uppercase(),
            "TARGETDB" => {
                if !statement.accept("LIBFILE") || !statement.text("a library")?.contains("ggjava") {
                    return Err(
                        "must be `TARGETDB LIBFILE libggjava.so`; only the Java handlers are replaced".into(),
                    );
                }
                if statement.accept("SET") && statement.accept("property") {
                    self.properties = Some((statement.text("a file")?.into(), statement.origin.clone()));
                }
            }
            "MAP" => self.maps.push(map(statement, scope)?),
            "MAPEXCLUDE" => self.excluded.push(scope.pattern(&statement.word("a table")?)?),
            "GROUPTRANSOPS" => self.group_operations = statement.count()?,
            "MAXTRANSOPS" => self.max_operations = Some(statement.count()?),
            "REPORTCOUNT" => self.report = Some(report(statement)?),
            "REPERROR" => {
                match discards_by_default(statement) {
                    Some(discards) => self.discards_refused = discards,
                    None => statement
                        .warn(findings, "has no effect, except with `DEFAULT` and `DISCARD` or `ABEND`"),
                }
                return Ok(());
            }
            "SOURCEDEFS" => self.read_definitions(statement, findings)?,
            "SOURCECATALOG" => scope.catalog = Some(statement.word("a name")?),
            "SOURCECHARSET" => {
                statement.accept("OVERRIDE");
                statement.accept("JAVA");
                let name = statement.text("a character set")?;
                let unknown = || format!("names {name}; write a Java name, such as GBK or windows-1252");
                self.charset = Some(Charset::named(&name).ok_or_else(unknown)?);
            }
            "SETENV" if statement.accept("(") && statement.accept("TZ") => {
                let name = statement.text("a time zone")?;
                let unknown = || format!("names {name}, which is not a time zone");
                self.zone = Some(java::time_zone(&name).ok_or_else(unknown)?);
                statement.accept(")");
            }
            "SPECIALRUN" | "EXTFILE" | "EXTTRAIL" | "END" => {
                return Err(
                    "is not supported; give `--exttrail PREFIX --until-end` on the command line".into()
                );
            }
            "EXTRACT" | "SOURCEISTABLE" => {
                return Err("begins an Extract's file, which is for `flumen extract`".into());
            }
            "DECRYPTTRAIL" => return Err("is not supported; an encrypted trail cannot be read".into()),
            keyword if scope.operations.set(keyword).is_some() => {}
            _ => return statement.warn_or_refuse(KEYWORDS, findings),
        }
        statement.end()
    }

    fn read_definitions(&mut self, statement: &mut Statement, findings: &mut Findings) -> Result<(), String> {
        let file = statement.text("a file")?;
        let overrides = statement.accept("OVERRIDE");
        if !overrides && !Path::new(&file).exists() {
            statement.warn(
                findings,
                format!("names {file}, which is not there; the trail's own definitions are used"),
            );
        } else if let Some(bytes) = config::read_file(file.as_ref(), findings) {
            self.checksum = crc32c::crc32c_append(self.checksum, &bytes);
            let definitions = Arc::make_mut(&mut self.definitions);
            for table in defgen::parse(&file, &bytes, findings) {
                definitions.add(table, overrides);
            }
        }
        Ok(())
    }
}

impl Scope {
    fn pattern(&self, text: &str) -> Result<Pattern, String> {
        match &self.catalog {
            Some(catalog) if split_name(text).count() == 2 => Pattern::parse(&format!("{catalog}.{text}")),
            _ => Pattern::parse(text),
        }
    }
}

fn map(statement: &mut Statement, scope: &Scope) -> Result<Map, String> {
    let written = statement.word("a table")?;
    let source = scope.pattern(&written)?;
    if !statement.accept("TARGET") {
        return Err("lacks `TARGET` after its table".into());
    }
    let target = Target::parse(&statement.word("a target")?)?;
    let mut keys = None;
    while let Some(option) = statement.next() {
        match option.to_uppercase().as_str() {
            "KEYCOLS" => keys = Some(statement.list()?),
            "COLMAP" if statement.accept("(") && statement.accept("USEDEFAULTS") && statement.accept(")") => {
            }
            _ => return Err(unsupported_option(&option)),
        }
    }
    let label = format!("MAP {written} at {}", statement.origin);
    Ok(Map { label, source, target, keys, operations: scope.operations })
}

/// Reads `REPERROR`. Other errors than `DEFAULT` are a database's, which no handler meets.
fn discards_by_default(statement: &mut Statement) -> Option<bool> {
    statement.accept("(");
    if !statement.accept("DEFAULT") {
        return None;
    }
    let discards = statement.accept("DISCARD");
    (discards || statement.accept("ABEND")).then_some(discards)
}

fn report(statement: &mut Statement) -> Result<Report, String> {
    statement.accept("EVERY");
    let count = statement.count()?;
    let unit = statement.word("a unit")?.to_uppercase();
    // The rate is always given.
    statement.accept("RATE");
    let seconds = match unit.trim_end_matches('S') {
        "RECORD" => return Ok(Report::Records(count)),
        "SECOND" => 1,
        "MINUTE" => 60,
        "HOUR" => 3600,
        _ => return Err("must count RECORDS, SECONDS, MINUTES or HOURS".into()),
    };
    Ok(Report::Interval(Duration::from_secs(count * seconds)))
}
