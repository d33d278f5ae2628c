//! The tarball and the Debian package, as tar, dpkg, systemd, man and bash read them.

use crate::support::*;

#[track_caller]
fn shell(scratch: &Scratch, line: &str) -> String {
    let output = scratch.command("bash").args(["-ec", line]).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

#[test]
fn both_hold_a_working_agent_with_its_unit_and_manuals() {
    let scratch = Scratch::new();
    let run = |line: &str| shell(&scratch, line);
    run(&format!("{}/packaging/build --flume-ng --binary {FLUMEN} made", env!("CARGO_MANIFEST_DIR")));
    run("dpkg-deb -x made/*.deb root; mkdir local; tar -xf made/*.tar.gz -C local --strip-components=1");
    let depends = run("dpkg-deb -f made/*.deb Depends");
    assert!(depends.contains("libc6 (>="));
    for package in ["libsasl2-2", "libsasl2-modules-gssapi-mit"] {
        assert_eq!(depends.contains(package), cfg!(feature = "gssapi"), "{depends}");
    }
    assert!(run("local/bin/flume-ng version").starts_with("flumen "));
    assert!(run("man -M root/usr/share/man flumen-agent").contains("--state-dir"));
    let completed =
        "source local/share/bash-completion/completions/flumen; COMP_WORDS=(flumen repl) COMP_CWORD=1
                     _flumen flumen repl flumen; echo $COMPREPLY";
    assert_eq!(run(completed), "replicat\n");

    // The unit's own command lines, with its directories moved into ours.
    let here = scratch.root().display();
    let unit = (scratch.read("root/usr/lib/systemd/system/flumen@.service"))
        .replace("=flumen agent", &format!("={here}/root/usr/bin/flumen agent"))
        .replace("=flumen ctl", &format!("={here}/root/usr/bin/flumen ctl"));
    scratch.write("flumen@a1.service", &unit);
    assert_eq!(run("systemd-analyze verify --man=no ./flumen@a1.service"), "");
    run("systemd-analyze security --offline=true --threshold=20 ./flumen@a1.service");
    let has = |line| unit.lines().any(|other| other == line);
    // What a JVM needs to start, to outlast the drain, and to be replaced if the kernel kills it.
    assert!(has("MemoryDenyWriteExecute=no") && has("KillMode=mixed") && has("OOMPolicy=continue"));
    let command = |key: &str| {
        let line = unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        line.replace("%i", "a1").replace("/etc/", "etc/").replace("/var/lib/", "lib/")
    };
    scratch.write("etc/flumen/a1.conf", flow(TAIL, MEMORY, ROLL));
    scratch.write("in/a.log", numbered(0..10));
    let mut start = scratch.command("bash");
    start.args(["-c", &format!("exec {}", command("ExecStart="))]);
    let agent = Process::spawn("unit", start);
    scratch.expect_output(numbered(0..10));
    run(&command("ExecReload="));
    agent.stop();
}
