//! Makes an initial load: the rows of one consistent snapshot, as a trail.

mod catalog;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, Value};

use self::catalog::Load;
use super::{launch, print_error};
use crate::cdc::params::{Existing, Extract};
use crate::cdc::trail::{Row, Trail, TrailFile, Writer};
use crate::cdc::{ColumnType, defgen};
use crate::config::{Findings, SystemProperties};
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::text::counted;
use crate::wire::mysql::{self, Security, Server};
use crate::wire::stream::Endpoint;
use crate::wire::tls::StoreFile;

/// The second is the one that MySQL's own client reads.
const PASSWORD_VARIABLES: [&str; 2] = ["FLUMEN_SOURCE_PASSWORD", "MYSQL_PWD"];
/// Each server knows only some of these limits, any of which would cut a long load short.
const SESSION_TIMEOUTS: [&str; 6] = [
    "sql_select_limit = 9223372036854775807",
    "net_write_timeout = 86400",
    "max_execution_time = 0",
    "max_statement_time = 0",
    "ob_query_timeout = 3216672000000000",
    "ob_trx_timeout = 3216672000000000",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The Extract's parameter file. Relative paths in it start from the working directory.
    #[arg(value_name = "FILE.prm")]
    parameters: PathBuf,
    /// A MySQL, MariaDB or OceanBase server: mysql://USER@HOST:PORT, with ?require_ssl=true for TLS
    #[arg(long, value_name = "URL")]
    source: String,
    /// Holds the password [default: the variable FLUMEN_SOURCE_PASSWORD, or MYSQL_PWD]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, system: &SystemProperties) -> anyhow::Result<ExitCode> {
    let mut findings = Findings::default();
    let extract = Extract::read(&arguments.parameters, &mut findings);
    for finding in findings.iter() {
        print_error(finding);
    }
    if findings.errors().next().is_some() {
        return Ok(ExitCode::FAILURE);
    }
    let server = server(arguments, system)?;
    let trail = Trail::new(&extract.prefix);
    let earlier = trail.files()?;
    match (earlier.first(), extract.existing) {
        (Some(file), Existing::Refuse) => bail!(
            "{} is there already; add PURGE to the statement to replace that load, or APPEND to add to it",
            file.path.display()
        ),
        (Some(_), Existing::Append) => trail.check_finished()?,
        _ => {}
    }
    launch::runtime()?.block_on(async {
        let mut connection = server.connect().await?;
        let fault = |error| mysql::fault("read", &server.endpoint, &error);
        let time = begin_snapshot(&mut connection).await.map_err(fault)?;
        let loads = catalog::choose(&mut connection, &extract).await.map_err(fault)?;
        let Some(loads) = loads else { bail!("nothing was loaded") };

        let (mark, definitions) = (trail.unfinished_mark(), files::with_suffix(&extract.prefix, ".def"));
        files::replace(&mark, b"").context("write", mark.display())?;
        let first = make_room(&earlier, extract.existing)?;
        files::replace(&definitions, defgen::write(loads.iter().map(|load| &load.table)).as_bytes())
            .context("write", definitions.display())?;
        let mut writer = Writer::create(&trail, first, extract.max_file_bytes, time)?;
        let rows = copy_all(&mut connection, &loads, &mut writer)
            .await
            .map_err(|error| error.context("the load is incomplete"))?;
        // While the writer still holds its lock, since a reader looks for the mark once that is gone.
        fs::remove_file(&mark).context("remove", mark.display())?;
        drop(writer);

        let (rows, tables) = (counted(rows, "row"), counted(loads.len() as u64, "table"));
        print_error(format_args!("loaded {rows} of {tables} into {trail}"));
        let _ = connection.disconnect().await;
        Ok(ExitCode::SUCCESS)
    })
}

/// Gives the number of the load's first file.
fn make_room(earlier: &[TrailFile], existing: Existing) -> Result<u32, Fault> {
    if existing == Existing::Append {
        return Ok(earlier.last().map_or(0, |last| last.number + 1));
    }
    for file in earlier {
        fs::remove_file(&file.path).context("remove", file.path.display())?;
    }
    Ok(0)
}

fn server(arguments: &Arguments, system: &SystemProperties) -> anyhow::Result<Server> {
    // The parser's own message could quote a password.
    let url = Opts::from_url(&arguments.source).map_err(|_| anyhow!(
        "--source must be like mysql://USER@HOST:PORT, with `@` and `#` in the user written as %40 and %23; \
         its options are require_ssl, verify_ca and verify_identity"))?;
    if url.pass().is_some() {
        bail!(
            "--source holds a password, which every user of this host could see; give --password-file, or set {}",
            PASSWORD_VARIABLES[0]
        );
    }
    let password = match &arguments.password_file {
        Some(path) => {
            let text = fs::read_to_string(path).context("read", path.display())?;
            Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
        }
        None => PASSWORD_VARIABLES.iter().find_map(|name| std::env::var(name).ok()),
    };
    Ok(Server {
        endpoint: Endpoint::new(url.ip_or_hostname(), url.tcp_port()),
        user: url
            .user()
            .ok_or_else(|| anyhow!("--source names no user; write mysql://USER@HOST:PORT"))?
            .to_owned(),
        password: password.map(Into::into),
        database: url.db_name().map(String::from),
        tls: url.ssl_opts().map(|tls| Security {
            trust: StoreFile::trust(system, None, None),
            keys: StoreFile::keys(system, None, None),
            trusts_anyone: tls.accept_invalid_certs(),
            ignores_name: tls.accept_invalid_certs() || tls.skip_domain_validation(),
        }),
    })
}

async fn begin_snapshot(connection: &mut Conn) -> mysql_async::Result<Timestamp> {
    for setting in SESSION_TIMEOUTS {
        match connection.query_drop(format!("SET SESSION {setting}")).await {
            Err(mysql_async::Error::Server(_)) => {}
            other => other?,
        }
    }
    connection.query_drop("SET SESSION time_zone = '+00:00'").await?;
    connection.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
    connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
    Ok(Timestamp::now())
}

/// Gives the number of rows, once all are synced.
async fn copy_all(connection: &mut Conn, loads: &[Load], writer: &mut Writer) -> anyhow::Result<u64> {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of about {human_len} rows, {eta} left")?;
    let estimate = loads.iter().map(|load| load.estimate).sum();
    let bar = ProgressBar::new(estimate).with_finish(ProgressFinish::AndClear).with_style(style);
    let mut total = 0;
    for load in loads {
        let rows = copy(connection, load, writer, &bar).await?;
        bar.suspend(|| print_error(format_args!("{}: {}", load.table.name, counted(rows, "row"))));
        total += rows;
    }
    writer.sync()?;
    Ok(total)
}

/// Gives the number of rows.
async fn copy(
    connection: &mut Conn,
    load: &Load,
    writer: &mut Writer,
    bar: &ProgressBar,
) -> Result<u64, Fault> {
    let fault = |error| mysql::fault("read", &load.table.name, &error);
    bar.set_message(crate::text::printable(&load.table.name.to_string()).into_owned());
    writer.begin_table(&load.table)?;
    // A prepared statement, because as text a FLOAT is rounded to six digits.
    let mut rows = connection.exec_iter(&load.select, ()).await.map_err(fault)?;
    let mut image = Row::default();
    let mut count = 0;
    while let Some(row) = rows.next().await.map_err(fault)? {
        for (column, value) in load.table.columns.iter().zip(row.unwrap()) {
            add(&mut image, column.kind, value).ok_or_else(|| {
                Fault::new(
                    "read",
                    &load.table.name,
                    format!("{} has a value that is not of its type", column.name),
                )
            })?;
        }
        writer.insert(&mut image)?;
        count += 1;
        bar.inc(1);
    }
    bar.set_length((bar.length().unwrap_or(0) + count).saturating_sub(load.estimate));
    Ok(count)
}

fn add(image: &mut Row, kind: ColumnType, value: Value) -> Option<()> {
    match (kind, value) {
        (_, Value::NULL) => image.null(),
        (ColumnType::Integer { .. }, value) => {
            image.fixed(&mysql_async::from_value_opt::<i64>(value).ok()?.to_be_bytes())
        }
        (ColumnType::DateTime, Value::Bytes(mut text)) => {
            for byte in text.iter_mut().filter(|byte| **byte == b' ') {
                *byte = b':';
            }
            image.fixed(&text);
        }
        (_, Value::Bytes(bytes)) => image.varying(&bytes),
        (_, Value::Float(number)) => image.varying(format!("{number:?}").as_bytes()),
        (_, Value::Double(number)) => image.varying(format!("{number:?}").as_bytes()),
        _ => return None,
    }
    Some(())
}
