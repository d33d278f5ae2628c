//! Makes an initial load: the rows of one consistent snapshot, as a trail.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mysql_async::Opts;

use super::launch;
use super::logging::{print_error, print_errors};
use crate::cdc::capture::{self, LoadProgress};
use crate::cdc::params::Extract;
use crate::config::{Findings, SystemProperties};
use crate::fault::FaultContext;
use crate::text::{counted, printable};
use crate::wire::mysql::{Security, Server};
use crate::wire::stream::Endpoint;
use crate::wire::tls::StoreFile;

/// The second is the one that MySQL's own client reads.
const PASSWORD_VARIABLES: [&str; 2] = ["FLUMEN_SOURCE_PASSWORD", "MYSQL_PWD"];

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
    print_errors(findings.iter());
    if findings.errors().next().is_some() {
        return Ok(ExitCode::FAILURE);
    }
    let server = server(arguments, system)?;
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of about {human_len} rows, {eta} left")?;
    let bar = ProgressBar::new(0).with_finish(ProgressFinish::AndClear).with_style(style);
    let mut tables_done = 0;
    launch::runtime()?.block_on(capture::load(&server, &extract, |progress| match progress {
        LoadProgress::Checked(tables, findings) => {
            print_errors(findings.iter());
            bar.set_length(tables.iter().map(|query| query.estimate).sum());
        }
        LoadProgress::TableBegun(query) => {
            bar.set_message(printable(&query.table.name.to_string()).into_owned())
        }
        LoadProgress::Row => bar.inc(1),
        LoadProgress::TableDone(query, rows) => {
            tables_done += 1;
            bar.set_length((bar.length().unwrap_or(0) + rows).saturating_sub(query.estimate));
            bar.suspend(|| print_error(format_args!("{}: {}", query.table.name, counted(rows, "row"))));
        }
    }))?;
    let rows = counted(bar.position(), "row");
    let tables = counted(tables_done, "table");
    drop(bar);
    print_error(format_args!("loaded {rows} of {tables} into {}", extract.prefix.display()));
    Ok(ExitCode::SUCCESS)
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
            .into(),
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
