//! One agent of a pipeline.

use serde_json::Value;

use crate::support::*;

pub struct Tier<'a> {
    scratch: &'a Scratch,
    /// Its directory.
    pub name: &'static str,
    /// Where it listens for the tier before it.
    port: Option<u16>,
}

impl<'a> Tier<'a> {
    pub(super) fn new(
        scratch: &'a Scratch,
        name: &'static str,
        configuration: String,
        port: Option<u16>,
    ) -> Self {
        scratch.write(&format!("{name}/a.conf"), configuration);
        Self { scratch, name, port }
    }

    /// The command line, after the program.
    pub fn arguments(&self) -> String {
        format!(
            "agent -n a1 -f {0}/a.conf --state-dir {0}/a.state -Dflume.root.logger=INFO,console",
            self.name
        )
    }

    pub fn start(&self) -> Process {
        let mut command = self.scratch.command(FLUMEN);
        command.args(self.arguments().split(' '));
        Process::spawn(self.name, command)
    }

    /// So that a sender that starts next has no pause after a refusal to wait out.
    pub fn wait_until_listening(&self) {
        if let Some(port) = self.port {
            connect(port);
        }
    }

    pub fn ctl(&self, command: &str) -> (i32, String) {
        self.scratch.run(&format!("ctl {command} --state-dir {}/a.state", self.name))
    }

    /// The books of its channels, in the first snapshot from now on in which all of them pass the test.
    #[track_caller]
    pub fn books_when(&self, test: impl Fn(&Value) -> bool) -> Vec<Value> {
        let since = jiff::Timestamp::now();
        wait_for(|| {
            let status = serde_json::from_str::<Value>(&self.ctl("status --json").1).unwrap_or_default();
            let taken_at = status["taken_at"].as_str().map(|time| time.parse::<jiff::Timestamp>().unwrap());
            let channels = status["channels"].as_array().into_iter().flatten();
            let books = Vec::from_iter(channels.map(|channel| channel["books"].clone()));
            if taken_at > Some(since) && !books.is_empty() && books.iter().all(&test) {
                Ok(books)
            } else {
                Err(format!(
                    "{} has the books {}, and says {}",
                    self.name,
                    Value::from(books),
                    status["verdict"]
                ))
            }
        })
    }

    /// Waits until all that its channels hold is durable at their targets.
    #[track_caller]
    pub fn wait_until_drained(&self) -> Vec<Value> {
        self.books_when(|books| books["queued"] == 0 && books["in_flight"] == 0)
    }
}
