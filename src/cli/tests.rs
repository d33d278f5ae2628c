//! What the binary's own tests cannot bring about: a component with a bug.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use clap::Parser;

use super::launch::{self, RunOptions};
use crate::agent::plan::{Configuration, Dialect, Location};
use crate::config::SystemProperties;
use crate::fault::Fault;
use crate::source::{Context, Source};
use crate::testing::terminal::Rerun;

const CONFIGURATION: &str = "a1.sources=r1\na1.channels=c1\na1.sinks=k1\na1.channels.c1.type=memory\n\
    a1.sources.r1.type=seq\na1.sources.r1.channels=c1\na1.sinks.k1.type=null\na1.sinks.k1.channel=c1";

/// Panics until there is a file called `mended`.
struct Buggy;

#[async_trait]
impl Source for Buggy {
    fn target(&self) -> String {
        "nothing".into()
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let event = String::from("content of an event");
        assert!(Path::new("mended").exists(), "cannot take {event}");
        context.probe.run_fault().clear();
        Ok(())
    }
}

fn run_buggy_agent() {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        options: RunOptions,
    }
    fs::write("a.conf", CONFIGURATION).unwrap();
    let configuration = Configuration {
        agent: "a1".into(),
        files: vec![Location::File("a.conf".into())],
        system: SystemProperties::default(),
        dialect: Dialect::Agent,
    };
    let mut plan = configuration.load();
    plan.sources[0].component.plan = Arc::new(Buggy);
    let options = Line::parse_from(["agent", "--state-dir", "state"]).options;
    launch::run_plan(plan, configuration, None, &RunOptions { ends_with_sources: true, ..options }).unwrap();
}

#[test]
fn a_panic_under_the_console_is_shown_logged_and_retried() {
    if Rerun::is_this_process() {
        return run_buggy_agent();
    }
    let home = tempfile::tempdir().unwrap();
    let rerun = Rerun::start(home.path());
    let screen = rerun.expect("the source has a bug");
    assert!(screen.contains("Flows") && !screen.contains("panicked"), "{screen}");
    fs::write(home.path().join("mended"), "").unwrap();
    rerun.expect_pass();

    let file = fs::read_dir(home.path().join("state/logs")).unwrap().next().unwrap().unwrap();
    let log = fs::read_to_string(file.path()).unwrap();
    assert_eq!(log.matches("ERROR flumen has a bug, and panicked at src/cli/tests.rs:").count(), 1, "{log}");
    assert!(!log.contains("content of an event"), "{log}");
}
