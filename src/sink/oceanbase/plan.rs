//! The sink's settings: the guide's keys, and ours for columns, TLS and several hosts.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::mapping::{ColumnMapping, Origin};
use crate::config::{
    BatchSize, Checked, Family, Secret, Section, Settings, StrictBool, Type, Value, key, nested, settings,
};
use crate::format::fields::{FieldSettings, RowFormat, unquote_setting};
use crate::sink::{Policy, SinkPlan, Sinks};
use crate::wire::mysql::{SecuritySettings, Server, TableName};
use crate::wire::stream::Endpoint;

pub const TYPE: Type<Sinks> = Type {
    name: "oceanbase",
    classes: &["mysql", "org.example.OceanBaseSink"],
    about: "Inserts rows into OceanBase, MySQL or MariaDB. See [OceanBase](oceanbase.md).",
    settings: OceanBase::SPECS,
    check,
};

settings! {
    struct OceanBase {
        /// A host, or several separated by commas, of which the first that works is used. Each may have `:port`.
        hosts: String = key("hostname"),
        /// The port of each host that has none. OceanBase uses 2881, its proxy 2883, and MySQL 3306.
        port: Option<u16> = key("port"),
        /// The database.
        database: String = key("databaseName"),
        /// The table, or `database.table`.
        table: TableName = key("tableName"),
        /// A table, or `database.table`, that keeps the rows' origins, so that each is stored [exactly once](oceanbase.md#exactly-once). It is made if it is absent.
        checkpoint_table: Option<TableName> = key("checkpointTable"),
        /// `user`, `user@tenant`, or through the proxy `user@tenant#cluster` or `cluster:tenant:user`.
        user: String = key("user"),
        /// The user's password.
        password: Option<Secret> = key("password"),
        /// Most rows in one transaction.
        batch_size: BatchSize = key("batchSize").default("100"),
        /// The column for the whole body. Without a `serializer` it is `message`; `""` is none.
        body_column: Option<String> = key("bodyColumn"),
        /// The column for the agent's local time. Without a `serializer` it is `createTime`; `""` is none.
        time_column: Option<String> = key("timeColumn"),
        /// `header.NAME = COLUMN` fills a column from a header. Where an event lacks it, the value is absent.
        headers: Family<String> = key("header.*"),
        /// Cuts the body into fields: `DELIMITED`, `REGEX` or `JSON`.
        format: Option<RowFormat> = key("serializer"),
        fields: FieldSettings = nested(),
        /// The word for null in a field, in any letter case. `""` makes an empty field null in a text column too.
        null_value: String = key("nullValue").default("null"),
        /// Whether a row replaces the columns of one with the same primary or unique key.
        upsert: bool = key("upsert").default("false"),
        /// Whether a row is dirty if a column cannot hold its value exactly. Otherwise the server converts and rounds.
        exact_values: StrictBool = key("exactValues").default("true"),
        /// Whether a member, column or header that an event lacks is null. Otherwise a new row gets the default, and an old one keeps its value.
        absent_is_null: bool = key("absentIsNull").default("false"),
        tls: SecuritySettings = nested(),
    }
}

#[derive(Clone)]
pub struct Plan {
    pub server: Server,
    /// The server and the sink's other hosts, which lead to one database. They are sorted.
    pub all_hosts: String,
    pub table: TableName,
    pub checkpoint_table: Option<TableName>,
    pub mapping: ColumnMapping,
    pub upsert: bool,
    pub batch_size: usize,
}

impl Plan {
    /// With the default database, if the name has none.
    pub fn in_database(&self, name: &TableName) -> TableName {
        let database = name.database.clone().or_else(|| self.server.database.clone());
        TableName { database, table: name.table.clone() }
    }

    /// For the screen and for faults.
    pub fn address_of(&self, name: &TableName) -> String {
        let TableName { database, table } = self.in_database(name);
        format!("{}/{}.{table}", self.server.endpoint, database.unwrap_or_default())
    }
}

fn check(section: &mut Section) -> Checked<Arc<Sinks>> {
    let settings: OceanBase = section.read()?;
    let endpoints = endpoints(section, &settings);
    let mapping = mapping(section, &settings)?;
    let tls = settings.tls.check(section);
    let full_name =
        |name: &TableName| (name.database.clone().unwrap_or(settings.database.clone()), name.table.clone());
    if settings.checkpoint_table.as_ref().map(full_name) == Some(full_name(&settings.table)) {
        return Err(section.error("checkpointTable", "must be another table than `tableName`"));
    }
    let endpoints = endpoints?;
    let all_hosts = BTreeSet::from_iter(endpoints.iter().map(Endpoint::to_string));
    let all_hosts = Vec::from_iter(all_hosts).join(", ");
    let plan = |endpoint| -> Arc<dyn SinkPlan> {
        let user = settings.user.clone();
        let password = settings.password.clone();
        let database = Some(settings.database.clone());
        Arc::new(Plan {
            server: Server { endpoint, user, password, database, tls: tls.clone() },
            all_hosts: all_hosts.clone(),
            table: settings.table.clone(),
            checkpoint_table: settings.checkpoint_table.clone(),
            mapping: mapping.clone(),
            upsert: settings.upsert,
            batch_size: settings.batch_size.0,
        })
    };
    let mut hosts: Vec<_> =
        (1..).zip(endpoints).map(|(rank, endpoint)| (format!("h{rank}"), plan(endpoint))).collect();
    let policy = Policy::Failover { max_penalty: Policy::max_penalty(Duration::ZERO) };
    Ok(Arc::new(if hosts.len() == 1 {
        Sinks::Single(hosts.remove(0).1)
    } else {
        Sinks::Group { policy, hosts }
    }))
}

/// Never empty.
fn endpoints(section: &mut Section, settings: &OceanBase) -> Checked<Vec<Endpoint>> {
    let hosts: Vec<_> = settings.hosts.split([',', ' ']).filter(|host| !host.is_empty()).collect();
    if hosts.is_empty() {
        return Err(section.error("hostname", "names no host"));
    }
    let endpoint = |host: &str| match host.matches(':').count() == 1 || host.contains("]:") {
        true => Endpoint::parse(host)
            .map_err(|cause| section.error("hostname", format!("has `{host}`, which {cause}"))),
        false => settings.port.map(|port| Endpoint::new(host, port)).ok_or_else(|| section.missing("port")),
    };
    hosts.into_iter().map(endpoint).collect()
}

fn mapping(section: &mut Section, settings: &OceanBase) -> Checked<ColumnMapping> {
    let (parser, names) = settings.fields.check(section, settings.format, &["nullValue"])?;
    let own = |written: &Option<String>, default: &str| match written {
        Some(name) => unquote_setting(name).to_owned(),
        None if parser.is_none() => default.to_owned(),
        None => String::new(),
    };
    let fields = names
        .into_iter()
        .enumerate()
        .map(|(place, name)| ("serializer.fieldnames".to_owned(), name, Origin::Field(place)));
    let whole = [
        ("bodyColumn".to_owned(), own(&settings.body_column, "message"), Origin::Body),
        ("timeColumn".to_owned(), own(&settings.time_column, "createTime"), Origin::Clock),
    ];
    let headers = (settings.headers.0.iter())
        .map(|(name, column)| (format!("header.{name}"), column.clone(), Origin::Header(name.clone())));
    let mut columns = Vec::new();
    let mut seen = HashSet::new();
    for (key, name, origin) in fields.chain(whole).chain(headers).filter(|(_, name, _)| !name.is_empty()) {
        if !seen.insert(name.to_lowercase()) {
            return Err(section.error(&key, format!("names the column `{name}`, which is filled already")));
        }
        columns.push((name, origin));
    }
    if columns.is_empty() {
        return Err(section.error("bodyColumn", "is none, and no other column is filled"));
    }
    let null_word = unquote_setting(&settings.null_value).to_owned();
    Ok(ColumnMapping {
        columns,
        parser,
        charset: settings.fields.charset,
        null_word,
        is_exact: settings.exact_values.0,
        is_absent_null: settings.absent_is_null,
        zone: section.system().time_zone(),
    })
}
