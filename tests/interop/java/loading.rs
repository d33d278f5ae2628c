//! `check --load` configures each kind of class, and starts none.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use super::*;
use crate::support::*;

#[test]
fn a_class_that_cannot_be_configured_is_an_error_at_its_type_and_nothing_starts() {
    const NO_CONTRACT: &str = "org.apache.flume.event.SimpleEvent";
    let installation = Installation::new().plugin_built_on("old", FLUME_1_7);
    let scratch = installation.scratch();
    let configuration = [
        flow("type=exec;runtime=java;command=touch started", MEMORY, &format!("{ROLL};runtime=java")),
        keys(
            "sources.r2",
            "type=avro;runtime=java;channels=c1;interceptors=i;interceptors.i.type=old.Stamp$Builder",
        ),
        keys(
            "sources.r3",
            &format!("type=http;port=1;channels=c1;handler={NO_CONTRACT};selector.type={NO_CONTRACT}"),
        ),
        keys("sinks.k2", &format!("{ROLL};channel=c1;sink.serializer={NO_CONTRACT}")),
        keys(
            "sinks.k3",
            "type=avro;runtime=java;channel=c1;hostname=127.0.0.1;port=hush-hush;password=hush-hush",
        ),
        "a1.sources=r1 r2 r3\na1.sinks=k1 k2 k3\n".into(),
    ]
    .concat();
    scratch.write("a.conf", &configuration);
    assert_eq!(installation.run(&scratch, "check -f a.conf").0, 0);

    let (status, printed) = installation.run(&scratch, "check --load --json -c conf -f a.conf");
    let report: Value = serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{printed}"));
    let errors = report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] == "error");
    let expected = [
        ("sources.r2.type", "org.apache.flume.source.AvroSource"),
        ("sources.r2.interceptors.i.type", "NoSuchMethodError"),
        ("sources.r3.handler", "does not implement"),
        ("sources.r3.selector.type", "does not implement"),
        ("sinks.k2.sink.serializer", "does not implement"),
        ("sinks.k3.type", "For input string: \"********\""),
    ];
    assert_eq!((status, errors.clone().count()), (1, expected.len()), "{printed}");
    for (error, (key, cause)) in errors.zip(expected) {
        let line = configuration.lines().nth(error["line"].as_u64().unwrap() as usize - 1).unwrap();
        assert!(line.starts_with(&format!("a1.{key}=")), "{line}: {error}");
        assert!(
            error["code"] == "class-failed" && error["message"].as_str().unwrap().contains(cause),
            "{error}"
        );
    }
    assert!(!scratch.path("started").exists());
}

#[test]
fn the_script_finds_its_home_and_keeps_out_of_the_input_and_the_result_of_a_command() {
    let installation = Installation::new().plugin("interceptors");
    let scratch = installation.scratch();
    fs::create_dir(scratch.path("flume/bin")).unwrap();
    symlink(FLUMEN, scratch.path("flume/bin/flume-ng")).unwrap();
    scratch.write("conf/flume-env.sh", "echo notice; read -r _; FLUME_HOME=$(dirname \"$0\")/..\n");
    let interceptor =
        "interceptors=i;interceptors.i.type=interceptors.Habits$Maker;interceptors.i.habit=removes";
    scratch.write("a.conf", flow(&format!("{TAIL};{interceptor}"), MEMORY, ROLL));
    let run = |line| installation.command(&scratch, "bash").args(["-c", line]).output().unwrap();

    let tried = run("echo one | flume/bin/flume-ng try --json -c conf -f a.conf");
    let journey: Value = serde_json::from_slice(&tried.stdout).unwrap_or_else(|_| panic!("{tried:?}"));
    assert_eq!(journey["body"], "one!");

    let piped = run("flume/bin/flume-ng try -c conf -f <(cat a.conf)");
    assert!(String::from_utf8_lossy(&piped.stderr).contains("save it as a file"), "{piped:?}");
}
