use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{anyhow, bail};

use super::launch::{self, RunOptions};
use super::{check, print_error};
use crate::agent::plan::{Configuration, Dialect, Location};
use crate::config::SystemProperties;

const FILE_POLL_INTERVAL: Duration = Duration::from_secs(1);
const WEB_POLL_INTERVAL: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Arguments {
    /// The agent's name, with which its keys begin.
    #[arg(short, long)]
    name: String,
    /// A configuration file. Later ones override earlier ones, key by key.
    #[arg(short = 'f', long = "conf-file", value_name = "FILE", required_unless_present_any = ["uris", "unsupported"])]
    files: Vec<PathBuf>,
    /// A configuration at a file:, http: or https: URI. With one, every -f is ignored.
    #[arg(short = 'u', long = "conf-uri", value_name = "URI")]
    uris: Vec<String>,
    /// The user for those URIs.
    #[arg(long = "conf-user", alias = "user", requires = "password")]
    user: Option<String>,
    /// That user's password.
    #[arg(long = "conf-password", alias = "pwd", requires = "user")]
    password: Option<String>,
    /// Does not look for changes in the files. SIGHUP and the console still reload.
    #[arg(long)]
    no_reload_conf: bool,
    /// Seconds between looks at the files [default: 1, or 300 over HTTP]
    #[arg(short = 'i', long, value_name = "SECONDS")]
    poll_interval: Option<u32>,
    /// Only checks the configuration.
    #[arg(short, long)]
    pub dryrun: bool,
    #[command(flatten)]
    options: RunOptions,

    #[arg(short = 'z', short_aliases = ['p', 'a'], long = "zkConnString", hide = true)]
    #[arg(aliases = ["zkBasePath", "conf-provider", "prov", "auth-provider"])]
    unsupported: Vec<String>,
    #[arg(short, long, hide = true)]
    backup_directory: Option<PathBuf>,
}

impl Arguments {
    fn locations(&self) -> anyhow::Result<Vec<Location>> {
        if self.uris.is_empty() {
            return Ok(self.files.iter().cloned().map(Location::File).collect());
        }
        if !self.files.is_empty() {
            print_error("warning: --conf-file has no effect beside --conf-uri, as in Flume");
        }
        let location =
            |uri: &String| match (Location::of_uri(uri), self.user.as_ref().zip(self.password.as_ref())) {
                (Ok(Location::Web(url)), Some((user, password))) => {
                    Ok(Location::Web(url.with_user(user.as_bytes(), password.as_bytes())))
                }
                (location, _) => location.map_err(|cause| anyhow!("--conf-uri {cause}")),
            };
        self.uris.iter().map(location).collect()
    }
}

pub fn run(arguments: Arguments, system: SystemProperties) -> anyhow::Result<ExitCode> {
    if !arguments.unsupported.is_empty() {
        let advice = "save it as a file, and give that with -f";
        bail!("a configuration from ZooKeeper or a provider class is not supported; {advice}");
    }
    let files = arguments.locations()?;
    let name = arguments.name;
    let is_remote = files.iter().any(|file| matches!(file, Location::Web(_)));
    if arguments.dryrun {
        let path = |file| match file {
            Location::File(path) => Ok(path),
            Location::Web(url) => {
                bail!("a check fetches nothing; save {url} as a file, and give that with -f")
            }
        };
        let files = files.into_iter().map(path).collect::<Result<_, _>>()?;
        return check::run(&check::Arguments { files, name: Some(name), json: false, load: false }, &system);
    }
    if arguments.backup_directory.is_some() {
        print_error("warning: --backup-directory has no effect");
    }
    let interval = arguments
        .poll_interval
        .filter(|&seconds| seconds > 0)
        .map(|seconds| Duration::from_secs(seconds.into()));
    let poll_interval = (!arguments.no_reload_conf)
        .then(|| interval.unwrap_or(if is_remote { WEB_POLL_INTERVAL } else { FILE_POLL_INTERVAL }));
    launch::run(
        Configuration { agent: name, files, system, dialect: Dialect::Agent },
        poll_interval,
        &arguments.options,
    )
}
