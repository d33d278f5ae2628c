//! Signals, terminals that go away, and outputs that are closed or blocked.

use std::fs;
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::process::{Child, Stdio};

use rustix::fs::{CWD, Mode, OFlags, fcntl_setfl, mkfifoat};
use rustix::process::{Pid, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

use crate::support::*;

const AGENT: &str = "agent -n a1 -f a.conf --state-dir state";
const COUNTING: &str = "type=seq;totalEvents=5000";

fn counted(count: u64) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

fn log(scratch: &Scratch) -> String {
    String::from_utf8(scratch.output("state/logs")).unwrap()
}

#[track_caller]
fn expect_in_log(scratch: &Scratch, text: &str) {
    wait_for(|| if log(scratch).contains(text) { Ok(()) } else { Err(format!("{text}:\n{}", log(scratch))) });
}

/// The log's file, also if midnight comes during the test.
fn log_names() -> [String; 2] {
    let today = jiff::Timestamp::now().in_tz("UTC").unwrap().date();
    [today, today.tomorrow().unwrap()].map(|day| format!("state/logs/flumen.log.{day}"))
}

/// flumen with its output where the test wants it. Killed when it is dropped.
struct Headless(Child);

impl Headless {
    fn start(scratch: &Scratch, arguments: &str, stderr: impl Into<Stdio>) -> Self {
        let mut command = scratch.command(FLUMEN);
        command.args(arguments.split_whitespace()).env("TMPDIR", scratch.root());
        Self(command.stdout(Stdio::null()).stderr(stderr).spawn().unwrap())
    }

    #[track_caller]
    fn wait(&mut self) -> Option<i32> {
        wait_for(|| self.0.try_wait().unwrap().ok_or_else(|| "it still runs".to_owned())).code()
    }

    #[track_caller]
    fn stop(mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        assert_eq!(self.wait(), Some(0));
    }
}

impl Drop for Headless {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    fcntl_setfl(&writer, OFlags::NONBLOCK).unwrap();
    while writer.write(&[b'\n'; 4096]).is_ok() {}
    fcntl_setfl(&writer, OFlags::empty()).unwrap();
    (reader, writer)
}

/// Waits for `ctl status` to say `text`.
#[track_caller]
fn expect_status(scratch: &Scratch, text: &str) {
    wait_for(|| match scratch.run("ctl status --state-dir state").1 {
        said if said.contains(text) => Ok(()),
        said => Err(format!("{text}:\n{said}")),
    });
}

#[test]
fn closing_the_terminal_is_an_ordinary_stop_with_or_without_a_signal() {
    // A shell that ignores the hang-up passes none on.
    for line in ["exec \"$0\" ARGUMENTS", "trap '' HUP; \"$0\" ARGUMENTS; exit $?"] {
        let (scratch, port) = (Scratch::new(), free_port());
        scratch.write("a.conf", flow(COUNTING, MEMORY, &rpc_sink("avro", port)));
        let mut window =
            Window::open(&scratch, &line.replace("ARGUMENTS", &format!("{AGENT} --drain-timeout 80")));
        expect_in_log(&scratch, "source r1 finished");
        window.close();
        expect_in_log(&scratch, "a1 is stopping");
        let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), MEMORY, ROLL));
        window.expect_success();
        scratch.expect_output(counted(5000));
        assert!(log(&scratch).contains("a1 stopped with 0 events left") && !log(&scratch).contains("bug"));
    }
}

#[test]
fn every_console_ends_well_when_its_terminal_closes() {
    let scratch = Scratch::new();
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    agent.expect_log("flumen attach");
    let listening = format!("exec-sink --sink-type null --listen 127.0.0.1:{}", free_port());
    for arguments in ["demo", &listening, "attach --state-dir a.state"] {
        let mut window = Window::open(&scratch, &format!("exec \"$0\" {arguments}"));
        window.close();
        window.expect_success();
    }
    agent.stop();
}

#[test]
fn a_terminal_that_takes_no_output_holds_up_no_stop() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(COUNTING, MEMORY, ROLL));
    let windows = [AGENT, "attach --state-dir state"]
        .map(|line| Window::open(&scratch, &format!("exec \"$0\" {line}")));
    scratch.expect_output(counted(5000));
    for mut window in windows.into_iter().rev() {
        let terminal = window.stop_output();
        window.signal(Signal::TERM);
        window.expect_success();
        assert!(tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ICANON));
    }
    assert!(log(&scratch).contains("a1 stopped with 0 events left"));
}

#[test]
fn a_standard_error_that_is_blocked_or_closed_from_the_start_holds_up_nothing() {
    for options in ["", "-Dflume.root.logger=DEBUG,console"] {
        for is_closed in [false, true] {
            let scratch = Scratch::new();
            scratch.write("a.conf", flow(COUNTING, MEMORY, &format!("{ROLL};unknown=1")));
            let (reader, writer) = full_pipe();
            let _reader = (!is_closed).then_some(reader);
            let agent =
                Headless::start(&scratch, &format!("{AGENT} -Xmx1g -Dflume.idle=1 {options}"), writer);
            scratch.expect_output(counted(5000));
            agent.stop();
        }
    }
}

#[test]
fn a_blocked_standard_error_holds_up_neither_a_failed_start_nor_a_single_run() {
    let scratch = Scratch::new();
    let (_reader, writer) = full_pipe();
    scratch.write("a.conf", "a1.sinks=k1");
    for (arguments, status) in [
        (AGENT, 1),
        ("replicat missing.prm --exttrail tr", 1),
        ("exec-sink --sink-type null -Dflume.root.logger=INFO a.conf", 0),
        ("exec-sink --sink-type logger --timeout 1 a.conf", 1),
    ] {
        let mut run = Headless::start(&scratch, arguments, writer.try_clone().unwrap());
        assert_eq!(run.wait(), Some(status), "{arguments}");
    }
}

#[test]
fn a_log_file_that_blocks_holds_up_nothing() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(COUNTING, MEMORY, ROLL));
    fs::create_dir_all(scratch.path("state/logs")).unwrap();
    for name in log_names() {
        mkfifoat(CWD, scratch.path(&name), Mode::RWXU).unwrap();
    }
    let agent = Headless::start(&scratch, AGENT, Stdio::null());
    scratch.expect_output(counted(5000));
    agent.stop();
}

#[test]
fn a_logger_sink_that_fills_its_pipe_is_stalled_and_holds_up_no_stop() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow("type=seq;totalEvents=50000", MEMORY, "type=logger"));
    let (mut reader, writer) = std::io::pipe().unwrap();
    let arguments = format!("{AGENT} --drain-timeout 0 -Dflume.root.logger=INFO,console");
    let agent = Headless::start(&scratch, &arguments, writer);
    expect_status(&scratch, "k1 has had no reply from the log");
    let delivered = scratch.status()["sinks"][0]["counters"]["delivered"].as_u64().unwrap();
    agent.stop();
    let mut printed = String::new();
    reader.read_to_string(&mut printed).unwrap();
    assert!(printed.matches(" }\n").count() as u64 >= delivered && delivered > 0);
}

#[test]
fn a_logger_sink_on_a_full_disk_is_a_fault_until_there_is_room() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(COUNTING, MEMORY, "type=logger"));
    fs::create_dir_all(scratch.path("state/logs")).unwrap();
    let names = log_names();
    for name in &names {
        std::os::unix::fs::symlink("/dev/full", scratch.path(name)).unwrap();
    }
    // The level is for the agent's own lines.
    let agent = Headless::start(&scratch, &format!("{AGENT} -Dflume.root.logger=WARN"), Stdio::null());
    expect_status(&scratch, "k1 is out of disk: cannot write to the log in state/logs");
    assert_eq!(scratch.status()["sinks"][0]["counters"]["delivered"], 0);
    for name in &names {
        fs::remove_file(scratch.path(name)).unwrap();
    }
    wait_until("all are delivered", || scratch.status()["sinks"][0]["counters"]["delivered"] == 5000);
    agent.stop();
    assert_eq!(log(&scratch).matches("INFO  Event: {").count(), 5000);
}

#[test]
fn a_logger_sink_whose_reader_has_gone_is_a_fault() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(COUNTING, MEMORY, "type=logger"));
    let (_, writer) = std::io::pipe().unwrap();
    let _agent = Headless::start(&scratch, &format!("{AGENT} -Dflume.root.logger=INFO,console"), writer);
    expect_status(&scratch, "k1 cannot write to standard error: Broken pipe");
    assert_eq!(scratch.status()["sinks"][0]["counters"]["delivered"], 0);
}

#[test]
fn sigquit_logs_the_state_and_no_stray_signal_ends_the_agent() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    let agent = scratch.agent_with("a", &flow(TAIL, MEMORY, ROLL), "-Dflume.root.logger=WARN,console");
    scratch.expect_output(numbered(0..10));
    agent.signal(Signal::QUIT);
    agent.expect_log("for SIGQUIT:");
    agent.expect_log("sink    k1 file_roll");

    let stray = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF, libc::SIGIO];
    for number in stray.into_iter().chain([libc::SIGSTKFLT, libc::SIGRTMIN(), libc::SIGRTMAX()]) {
        let line = format!("kill -{number} {}", agent.pid());
        let send = || assert!(scratch.command("/bin/sh").args(["-c", &line]).status().unwrap().success());
        send();
        agent.expect_log(&format!("signal {number} is ignored"));
        send();
    }
    scratch.append("in/a.log", numbered(10..20));
    scratch.expect_output(numbered(0..20));
    agent.stop();
}

#[test]
fn a_warning_of_a_kill_or_a_power_cut_is_a_stop() {
    for signal in [Signal::XCPU, Signal::POWER] {
        let scratch = Scratch::new();
        let mut agent = scratch.agent("a", &flow(COUNTING, MEMORY, ROLL));
        agent.expect_log("source r1 finished");
        agent.signal(signal);
        assert!(agent.wait().success() && agent.log().contains("a1 stopped with 0 events left"));
    }
}
