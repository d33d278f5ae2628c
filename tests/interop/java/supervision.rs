//! A JVM that hangs, ends or cannot start, and what the log, `ctl` and the console say of it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::{Pid, kill_process};

use super::plugin_jars::plugin_jar;
use super::*;
use crate::support::*;

const UNRULY: &str = "interceptors=i;interceptors.i.type=unruly.Unruly$Builder";
const OWNER: &str = "source r1 (interceptor i) [java]";
/// It writes to standard output, whatever the host does.
const VERBOSE_GC: &str = "JAVA_OPTS=-verbose:gc";

fn unruly() -> Installation {
    Installation::new().plugin("unruly")
}

/// An agent that follows `in/a.log` through the interceptor, once that has started.
fn start(installation: &Installation, scratch: &Scratch) -> Process {
    scratch.write("in/a.log", "");
    let agent = installation.flumen(scratch, &flow(&format!("{TAIL};{UNRULY}"), MEMORY, ROLL));
    agent.expect_log("[java] started");
    agent
}

/// Has the interceptor do this harm once.
fn provoke(scratch: &Scratch, harm: &str) {
    scratch.write(harm, "");
    scratch.append("in/a.log", format!("{harm}\n"));
}

#[track_caller]
fn expect_status(scratch: &Scratch, text: &str) -> String {
    wait_for(|| match scratch.run("ctl status").1 {
        said if said.contains(text) => Ok(said),
        said => Err(said),
    })
}

fn reload(scratch: &Scratch, configuration: &str) {
    scratch.write("a.conf", configuration);
    scratch.ctl("reload", 0, "reloaded");
}

#[test]
fn a_call_that_hangs_is_shown_and_interrupted_and_one_that_goes_on_costs_the_jvm() {
    let installation = unruly().options("-Dflumen.java.hangLimit=8");
    let scratch = installation.scratch();
    let agent = start(&installation, &scratch);
    let first = expect_jvm(&agent);
    provoke(&scratch, "sleep");
    agent.expect_log("STALLED: r1 cannot run unruly.Unruly$Builder: intercept has hung");
    scratch.expect_output("sleep\n");
    assert_eq!(child_jvm(&agent), Some(first));

    provoke(&scratch, "spin");
    expect_status(&scratch, "  at unruly.Unruly.spin(");
    agent.expect_log("the JVM was killed, since intercept of source r1 (interceptor i) hung for over 8s");
    scratch.expect_output("sleep\nspin\n");
    assert!(!is_live_jvm(first));
}

#[test]
fn a_jvm_that_does_not_answer_is_replaced_and_so_is_one_in_which_an_instance_will_not_stop() {
    let installation = unruly().options("-Dflumen.java.hangLimit=8 --no-reload-conf");
    let scratch = installation.scratch();
    let agent = start(&installation, &scratch);
    kill_process(Pid::from_raw(expect_jvm(&agent) as i32).unwrap(), Signal::STOP).unwrap();
    agent.expect_log("STALLED: r1 cannot run unruly.Unruly$Builder: the JVM has not answered");
    agent.expect_log("the JVM was killed, since it did not answer for 8s");
    scratch.write("in/a.log", "one\n");
    scratch.expect_output("one\n");

    scratch.write("close hangs", "");
    reload(&scratch, &flow(&format!("{TAIL};{UNRULY};interceptors.i.name=new"), MEMORY, ROLL));
    agent.expect_log("has not stopped within 5s, and is interrupted: stop hangs at unruly.Unruly.spin");
    agent.expect_log("the JVM was killed, since source r1 (interceptor i) would not stop");
    scratch.append("in/a.log", "two\n");
    scratch.expect_output("one\ntwo\n");
}

#[test]
fn each_end_is_told_with_its_cause_and_loses_nothing() {
    let installation = unruly().options("-Xmx64m");
    let scratch = installation.scratch();
    scratch.write("conf/flume-env.sh", VERBOSE_GC);
    let agent = start(&installation, &scratch);
    // No event is on its way, so only the supervisor can tell.
    kill_jvm(&agent);
    agent.expect_log("source r1 cannot run unruly.Unruly$Builder: the JVM was killed by SIGKILL, perhaps");
    agent.expect_log("source r1 recovered");

    let mut expected = String::new();
    for (harm, cause) in [
        ("exit", "System.exit was called by unruly.Unruly.harm("),
        ("threads", "the JVM ran out of memory: unable to create native thread"),
        ("crash", "the JVM crashed with SIGSEGV in "),
        ("hoard", "; raise that with -Xmx"),
    ] {
        provoke(&scratch, harm);
        agent.expect_log(cause);
        expected += &format!("{harm}\n");
        scratch.expect_every_line(&["out"], &expected);
    }
    let said = expect_status(&scratch, "5 restarts; last end at ");
    assert!(said.contains("Flume 1.11.0") && said.contains("ran out of memory in its heap of 6"), "{said}");
    assert!(!scratch.files(".").iter().any(|file| file.to_string_lossy().contains("hs_err")));
    assert_eq!(scratch.read("a.state/dirty.jsonl"), "");

    let last = expect_jvm(&agent);
    agent.kill();
    wait_until("the JVM has gone with the agent", || !is_live_jvm(last));
}

#[test]
fn a_jvm_that_cannot_start_is_quoted_and_one_that_lacks_our_option_starts_without_it() {
    let configuration = flow(&format!("{TAIL};{UNRULY}"), MEMORY, ROLL);
    for (option, cause) in [
        ("-XX:+NoSuchOption", "it ended with status 1. It said: Unrecognized VM option 'NoSuchOption'"),
        ("-Dflumen.java.hangLimit=5m", "-Dflumen.java.hangLimit is `5m`, and must be a number of seconds"),
    ] {
        let installation = unruly().options(option);
        let scratch = installation.scratch();
        let _agent = installation.flumen(&scratch, &configuration);
        assert!(expect_status(&scratch, cause).contains("STALLED"));
    }

    let installation = unruly();
    let scratch = installation.scratch();
    let early_java_8 = format!(
        "#!/bin/sh\ncase \"$*\" in *ExitOnOut*) echo \"Unrecognized VM option 'ExitOnOutOfMemoryError'\"; exit 1;; esac\n\
         exec {}/bin/java \"$@\"\n",
        peer("java8").display()
    );
    scratch.write("old/bin/java", early_java_8);
    fs::set_permissions(scratch.path("old/bin/java"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = installation.command(&scratch, FLUMEN);
    command.env("JAVA_HOME", scratch.path("old"));
    let agent = installation.flumen_through(command, &scratch, &configuration, "");
    agent.expect_log("[java] started");
}

#[test]
fn a_reload_keeps_the_jvm_until_its_jars_change_or_nothing_needs_it() {
    let installation = Installation::of(FLUME_1_7).plugin("unruly").options("--no-reload-conf");
    let scratch = installation.scratch();
    let agent = start(&installation, &scratch);
    let first = expect_jvm(&agent);
    let with_unruly = flow(&format!("{TAIL};{UNRULY};interceptors.i.name=changed"), MEMORY, ROLL);
    reload(&scratch, &with_unruly);
    agent.expect_log("[java] started changed");
    assert_eq!(child_jvm(&agent), Some(first));

    fs::create_dir_all(scratch.path("flume/plugins.d/old/lib")).unwrap();
    symlink(plugin_jar("old", FLUME_1_7), scratch.path("flume/plugins.d/old/lib/old.jar")).unwrap();
    reload(&scratch, &with_unruly.replace("unruly.Unruly", "old.Stamp"));
    scratch.write("in/a.log", "one\n");
    scratch.expect_output("one\n");
    assert!(scratch.path("hook ran").exists());

    reload(&scratch, &flow(TAIL, MEMORY, ROLL));
    wait_until("no JVM is left", || child_jvm(&agent).is_none());
    assert!(scratch.status().get("jvm").is_none());
}

#[test]
fn a_new_jar_does_not_cut_off_a_component_that_runs() {
    let installation = Installation::of(FLUME_1_7).plugin("unruly").options("--no-reload-conf");
    let scratch = installation.scratch();
    let agent = start(&installation, &scratch);
    let jvm = expect_jvm(&agent);
    fs::create_dir_all(scratch.path("flume/plugins.d/old/lib")).unwrap();
    symlink(plugin_jar("old", FLUME_1_7), scratch.path("flume/plugins.d/old/lib/old.jar")).unwrap();
    let added =
        keys("sources.r2", "channels=c1;type=seq;interceptors=i;interceptors.i.type=old.Stamp$Builder");
    let both =
        flow(&format!("{TAIL};{UNRULY}"), MEMORY, ROLL).replace("sources=r1", "sources=r1 r2") + &added;
    reload(&scratch, &both);
    agent.expect_log("other components run in it; restart the agent");
    assert_eq!(child_jvm(&agent), Some(jvm));
}

#[test]
fn a_stop_has_a_deadline_for_calls_and_hooks_and_keeps_the_event_that_hangs() {
    let installation = unruly();
    let scratch = installation.scratch();
    scratch.write("spin", "");
    scratch.write("hook hangs", "");
    let source = format!("type=exec;shell=/bin/sh -c;command=echo spin && sleep 600;{UNRULY}");
    let agent = installation.flumen(&scratch, &flow(&source, MEMORY, ROLL));
    wait_until("the call is under way", || !scratch.path("spin").exists());
    let jvm = expect_jvm(&agent);
    let log = agent.stop();
    assert!(log.contains("the JVM is killed, since its shutdown hooks have not ended within 10s"), "{log}");
    assert!(scratch.path("hook ran").exists() && !is_live_jvm(jvm));
    assert!(scratch.read("a.state/dirty.jsonl").contains(r#""spin""#));
}

#[test]
fn what_plugins_print_and_log_reaches_our_log_with_its_level_and_within_a_limit() {
    let audit_1 = "log4j.logger.audit=INFO,AUDIT\nlog4j.appender.AUDIT=org.apache.log4j.FileAppender\n\
        log4j.appender.AUDIT.File=audit.txt\nlog4j.appender.AUDIT.layout=org.apache.log4j.SimpleLayout\n";
    for (release, installation) in
        [(FLUME_1_7, Installation::of(FLUME_1_7)), (FLUME_1_11, Installation::new())]
    {
        let installation = installation.plugin("unruly");
        let scratch = installation.scratch();
        scratch.write("conf/flume-env.sh", VERBOSE_GC);
        if release == FLUME_1_7 {
            scratch.append("conf/log4j.properties", audit_1);
        } else {
            let settings = (scratch.read("conf/log4j2.xml").replace(r#" createOnDemand="true""#, ""))
                .replace("</Appenders>", r#"<File name="audit" fileName="audit.txt"/></Appenders>"#)
                .replace(
                    "</Loggers>",
                    r#"<Logger name="audit"><AppenderRef ref="audit"/></Logger></Loggers>"#,
                );
            scratch.write("conf/log4j2.xml", settings);
        }
        let mut command = installation.command(&scratch, FLUMEN);
        command.env("LANG", "C").env("FLUME_SSL_TRUSTSTORE_PATH", "trusted.jks");
        let source = format!("{TAIL};{UNRULY};interceptors.i.password=open-sesame");
        let agent = installation.flumen_through(command, &scratch, &flow(&source, MEMORY, ROLL), "");
        scratch.write("in/a.log", "log\n");
        for (level, line) in [
            ("INFO ", r"printed ******** \u{1b}[2J 中"),
            ("WARN ", "no line end"),
            ("WARN ", "own: through slf4j"),
            ("WARN ", "    at unruly.Unruly.log("),
            ("ERROR", "jdk.own: through the JDK"),
            ("ERROR", "the thread helper ended with an exception"),
            ("INFO ", if release == FLUME_1_7 { "trust store null" } else { "trust store trusted.jks" }),
        ] {
            agent.expect_log(&format!("{level} {OWNER} {line}"));
        }
        agent.expect_log("System.gc()");
        assert!(scratch.read("audit.txt").contains("for its own file"));
        assert!(!scratch.path("flume.log").exists() && !scratch.path("logs/flume.log").exists());
        scratch.ctl("report report.txt", 0, "saved");
        assert!(!scratch.read("report.txt").contains("through slf4j"));

        scratch.append("in/a.log", "flood\n");
        agent.expect_log("heard above the chatter");
        agent.expect_log("messages were left out, over the limit of 10 lines a second");
        let log = agent.stop();
        assert!((900..2000).contains(&log.matches("] chatter ").count()) && !log.contains("too detailed"));
    }
}

#[test]
fn the_console_and_the_metrics_have_the_jvm_a_plugins_counters_and_a_stack() {
    let installation = unruly().options(WITH_METRICS).options("-Dflume.monitoring.bind=127.0.0.1");
    let scratch = installation.scratch();
    let agent = start(&installation, &scratch);
    scratch.write("in/a.log", "count\n");
    scratch.expect_output("count\n");
    wait_until("the plug-in's counter is there", || agent.metrics()["SOURCE.r1"]["RowsSeen"] == "77");
    assert_eq!(agent.metric("SOURCE.r1", "EventAcceptedCount"), 1);
    assert!(agent.sample("flumen_jvm_resident_memory_bytes").unwrap() > 10e6);
    assert!(agent.get("/status").contains(r#""flume_version":"1.11.0""#));

    let mut console = scratch.attached_console(&[]);
    console.press("5");
    console.expect(&format!("pid {}, Java ", expect_jvm(&agent)));
    provoke(&scratch, "sleep");
    console.press("1g\r");
    console.expect("Where it hangs");
    console.expect("java.lang.Thread.sleep");
    console.press("G");
    console.expect("RowsSeen");
}
