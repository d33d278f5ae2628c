//! Finds the running agent that `attach` or `ctl` means.

use std::path::PathBuf;

use anyhow::bail;
use futures_util::future::join_all;

use super::state_dir;
use crate::control::client::Remote;

#[derive(clap::Args)]
pub struct AgentSelection {
    /// The agent's state directory. Without it, this user's running agents are looked through.
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Picks one of those by its name.
    #[arg(short, long, global = true)]
    name: Option<String>,
}

impl AgentSelection {
    pub async fn locate(&self) -> anyhow::Result<Remote> {
        let mut running = Vec::new();
        match &self.state_dir {
            Some(directory) => running.push(Remote(directory.clone())),
            None => {
                for remote in state_dir::known()?.into_iter().map(Remote) {
                    if remote.is_running().await {
                        running.push(remote);
                    }
                }
            }
        }
        match (running.as_slice(), &self.name) {
            ([], _) => bail!("no agent of this user is running; for another user's, give --state-dir"),
            ([only], None) => return Ok(only.clone()),
            _ => {}
        }
        let snapshots = join_all(running.iter().map(Remote::snapshot)).await;
        let names: Vec<_> = snapshots.into_iter().map(|snapshot| snapshot.map(|one| one.agent)).collect();
        let agents = || running.iter().zip(&names);
        let mut named =
            agents().filter(|(_, name)| self.name.is_none() || name.as_ref().ok() == self.name.as_ref());
        let problem = match (named.next(), named.next()) {
            (Some((remote, _)), None) => return Ok(remote.clone()),
            (Some(_), Some(_)) => "several agents are running; pick one with -n or --state-dir",
            (None, _) => "no running agent has that name",
        };
        let listed = agents().map(|(remote, name)| match name {
            Ok(name) => format!("{name} in {}", remote.0.display()),
            Err(fault) => fault.to_string(),
        });
        bail!("{problem}: {}", listed.collect::<Vec<_>>().join("; "))
    }
}

/// One thread would do, but then a frozen terminal would look like a silent agent.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}
