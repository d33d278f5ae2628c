//! Where settings come from besides a file: config filters, `flume-env.sh` and URIs.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use crate::support::*;

const STAMP: &str = "type=seq;totalEvents=1;interceptors=i;interceptors.i.type=static;interceptors.i.value=";

fn stamping(value: &str) -> String {
    flow(&format!("{STAMP}{value}"), MEMORY, &format!("{ROLL};sink.serializer=header_and_text"))
}

#[test]
fn the_agent_runs_config_filters_and_check_does_not() {
    let scratch = Scratch::new();
    scratch.write(
        "vault",
        "#!/bin/sh\ntouch ran\ncase $2 in size) echo 5;; *) echo \"$1-$2\"; echo more;; esac\n",
    );
    std::fs::set_permissions(scratch.path("vault"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let configuration = stamping("${x['pin']} ${e[HOME]};batchSize=${x[\"size\"]}")
        + "a1.configfilters=e x\n"
        + &keys("configfilters", "e.type=env;x.type=external;x.command=./vault hunter2");
    scratch.write("a.conf", &configuration);
    assert_eq!(scratch.run("check -f a.conf").1.lines().last(), Some("a1: 0 errors, 0 warnings"));
    assert!(!scratch.path("ran").exists());

    let agent = scratch.agent("a", &configuration);
    scratch.expect_output(format!("{{key=hunter2-pin {}}} 0\n", scratch.root().display()));
    agent.expect_log("flumen attach");
    assert!(!(scratch.status().to_string() + &agent.stop()).contains("hunter2"));
}

#[test]
fn flume_env_gives_options_and_variables_and_the_command_line_wins() {
    let scratch = Scratch::new();
    scratch.write(
        "conf/flume-env.sh",
        "touch ran\nexport SITE=lab\nJAVA_OPTS=\"-Xmx2g -Da=1\"\nJAVA_OPTS=\"$JAVA_OPTS -Db=2\"\n",
    );
    let configuration = stamping("${env:SITE} ${sys:a} ${sys:b}");
    scratch.write("a.conf", &configuration);
    assert_eq!(scratch.run("check -c conf -f a.conf").0, 0);
    assert_eq!(scratch.run("agent --dryrun -c conf -n a1 -f a.conf").0, 0);
    assert!(!scratch.path("ran").exists());

    let agent = scratch.agent_with("a", &configuration, "-c conf -Db=3");
    scratch.expect_output("{key=lab 1 3} 0\n");
    assert!(agent.stop().contains("`-Xmx2g` has no effect"));
}

#[test]
fn uris_are_merged_in_order_and_a_change_on_the_server_reloads() {
    let (scratch, value) = (Scratch::new(), Arc::new(Mutex::new("first")));
    let served = value.clone();
    let server = WebServer::start(move |head, _| match head.contains("authorization: basic bwu6chc=") {
        true => (200, format!("a1.sources.r1.interceptors.i.value={}", served.lock().unwrap())),
        false => (401, String::new()),
    });
    scratch.write("base conf", stamping("base"));
    let uris = format!(
        "-n a1 -u file://{}/base%20conf -u http://127.0.0.1:{}/a1",
        scratch.root().display(),
        server.port
    );
    let (status, said) = scratch.run(&format!("agent {uris}"));
    assert!(
        status == 1 && said.contains("/a1: error: cannot read the file: the server answered 401"),
        "{said}"
    );

    let mut command = scratch.command(FLUMEN);
    command.args(format!("agent {uris} -user me -pwd pw -i 1").split(' '));
    let _agent = Process::spawn("agent", command);
    scratch.expect_output("{key=first} 0\n");
    *value.lock().unwrap() = "second";
    scratch.expect_output("{key=first} 0\n{key=second} 0\n");
}
