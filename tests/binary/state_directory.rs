//! The state directory goes away under a running agent.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const AGENT: &str = "agent -n a1 -f a.conf --state-dir own";

#[track_caller]
fn expect_answer(scratch: &Scratch) {
    wait_for(|| match scratch.run("ctl status") {
        (0, _) => Ok(()),
        (_, said) => Err(said),
    });
}

#[test]
fn it_is_made_again_with_its_lock_its_socket_its_log_and_its_link() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(TAIL, MEMORY, "type=logger"));
    let mut command = scratch.command(FLUMEN);
    command.args(AGENT.split(' '));
    let agent = Process::spawn("a", command);
    expect_answer(&scratch);
    let log = || String::from_utf8(scratch.output("own/logs")).unwrap();

    // In one step, since the agent may write to it meanwhile.
    scratch.rename("own", "removed");
    fs::remove_dir_all(scratch.path("removed")).unwrap();
    fs::remove_dir_all(scratch.path(".local")).unwrap();
    scratch.write("in/a.log", "after\n");
    expect_answer(&scratch);
    wait_until("the log goes on", || log().contains("is made again") && log().contains(" after }"));
    assert_eq!(fs::metadata(scratch.path("own")).unwrap().permissions().mode() & 0o777, 0o700);
    let (status, said) = scratch.run(AGENT);
    assert!(status == 1 && said.contains("in use by another process"), "{said}");

    fs::remove_file(scratch.path("own/control.sock")).unwrap();
    expect_answer(&scratch);
    agent.stop();
    assert!(!scratch.path("own/control.sock").exists());
}

#[test]
fn one_that_another_agent_has_taken_is_a_fault_until_it_is_free() {
    let scratch = Scratch::new();
    let configuration = flow("type=seq;totalEvents=1", MEMORY, "type=null");
    let first =
        scratch.agent_with("a", &configuration, &format!("{WITH_METRICS} -Dflume.monitoring.bind=127.0.0.1"));
    expect_answer(&scratch);
    first.signal(Signal::STOP);
    fs::remove_dir_all(scratch.path("a.state")).unwrap();
    let second = scratch.agent("a", &configuration);
    second.expect_log("flumen attach");
    first.signal(Signal::CONT);

    let cause = "cannot restore the state directory a.state: another process has taken it";
    first.expect_log(cause);
    wait_until("the verdict has it", || first.get("/health").contains(cause));
    assert_eq!(scratch.status()["process"]["pid"], second.pid());
    second.stop();
    wait_until("the verdict is good", || !first.get("/health").contains(cause));
    expect_answer(&scratch);
    assert_eq!(scratch.status()["process"]["pid"], first.pid());
}
