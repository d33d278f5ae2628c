//! TAILDIR behind the programs that really rotate, copy and map logs.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const SMALL: &str = "type=memory;capacity=1000;transactionCapacity=100";

fn run(scratch: &Scratch, program: &str, arguments: &str) {
    let output = scratch.command(program).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
}

fn logrotate(scratch: &Scratch, directives: &str) {
    let log = scratch.path("in/app.log");
    scratch.write(
        "rotate.conf",
        format!("{} {{\nrotate 9\n{}\n}}\n", log.display(), directives.replace(';', "\n")),
    );
    run(scratch, "/usr/sbin/logrotate", "--force --state rotate.state rotate.conf");
}

#[test]
fn every_line_arrives_once_whatever_logrotate_is_told() {
    let schemes = [
        "copytruncate",
        "copytruncate;compress",
        "copytruncate;compress;delaycompress",
        "copytruncate;compress;compresscmd /usr/bin/xz;compressext .xz",
        "create;compress",
        "create;compress;delaycompress",
        "create;compress;compresscmd /usr/bin/zstd;compressext .zst",
        "nocreate;compress;compresscmd /usr/bin/bzip2;compressext .bz2",
    ];
    for scheme in schemes {
        for pattern in ["app.log", "app.log.*"] {
            println!("{scheme} under {pattern}");
            let scratch = Scratch::new();
            let start = |sink: &str| {
                let source = format!("{TAIL};filegroups.g=in/{pattern}");
                scratch.agent_with(
                    "a",
                    &flow(&source, SMALL, sink),
                    &format!("{WITH_METRICS} --drain-timeout 0"),
                )
            };
            // With the sink down, with the agent down, and with both up.
            scratch.append("in/app.log", numbered(0..5000));
            let agent = start(&dead_sink());
            agent.expect_metric("CHANNEL.c1", "ChannelSize", 1000);
            logrotate(&scratch, scheme);
            scratch.append("in/app.log", numbered(5000..6000));
            agent.stop();
            for from in [6000, 7000] {
                logrotate(&scratch, scheme);
                scratch.append("in/app.log", numbered(from..from + 1000));
            }
            let agent = start(ROLL);
            for from in [8000, 9000, 10_000] {
                scratch.expect_every_line(&["out"], &numbered(0..from));
                logrotate(&scratch, scheme);
                scratch.append("in/app.log", numbered(from..from + 1000));
            }
            scratch.expect_every_line(&["out"], &numbered(0..11_000));
            assert!(!agent.stop().contains("cannot"));
            scratch.append("in/app.log", numbered(11_000..11_001));
            let _agent = start(ROLL);
            assert_eq!(scratch.expect_every_line(&["out"], &numbered(0..11_001)).len(), 11_001);
        }
    }
}

#[test]
fn a_log_that_rsync_keeps_up_to_date_gives_only_its_new_lines() {
    for options in ["-a", "-a --inplace --whole-file", "-a --append"] {
        let scratch = Scratch::new();
        let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
        for end in [3, 100, 5000, 5001] {
            scratch.write("remote.log", numbered(0..end));
            run(&scratch, "rsync", &format!("{options} remote.log in/app.log"));
            scratch.expect_output(numbered(0..end));
        }
    }
}

#[test]
fn lines_that_are_written_through_mmap_arrive() {
    const WRITER: &str = "
import mmap, sys
with open('in/app.log', 'w+b') as file:
    file.truncate(32 << 20)
    mapped = mmap.mmap(file.fileno(), 0)
    for line in sys.stdin.buffer:
        mapped.write(line)
    file.truncate(mapped.tell())
";
    let scratch = Scratch::new();
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    let mut writer = scratch.command("python3").args(["-c", WRITER]).stdin(Stdio::piped()).spawn().unwrap();
    let mut input = writer.stdin.take().unwrap();
    // The second lands on a page that is dirty already, and so changes nothing that a listing shows.
    for numbers in [0..2, 2..4, 4..50_000] {
        input.write_all(numbered(numbers.clone()).as_bytes()).unwrap();
        scratch.expect_output(numbered(0..numbers.end));
    }
    drop(input);
    assert!(writer.wait().unwrap().success());
    scratch.append("in/app.log", numbered(50_000..50_001));
    scratch.expect_output(numbered(0..50_001));
}

/// strace stands in for an NFS server that has lost the file.
#[test]
fn a_stale_handle_is_closed_and_is_the_end_of_its_file() {
    let scratch = Scratch::new();
    scratch.write("in/app.log", "1\nunended");
    let mut strace = scratch.command("strace");
    strace.args(["-f", "-o", "/dev/null", "-e", "trace=pread64", "-e", "inject=pread64:error=ESTALE", "-P"]);
    strace.arg(scratch.path("lost.log")).args(["-D", FLUMEN]);
    let agent = scratch.agent_through(strace, "a", &flow(TAIL, MEMORY, ROLL), "");
    scratch.expect_output("1\n");
    scratch.rename("in/app.log", "lost.log");
    scratch.write("in/app.log", "2\n");
    assert_eq!(scratch.expect_every_line(&["out"], "1\n2\nunended").len(), 3);
    assert!(!agent.open_files().iter().any(|path| path.ends_with("lost.log")));
    assert!(!agent.stop().contains("cannot"));
}
