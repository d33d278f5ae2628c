use std::fs;
use std::path::Path;

use crate::support::*;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

const CLEAN: &str = "a1 delivers through c1 exactly once\na1: 0 errors, 0 warnings\n";

#[test]
fn a_link_named_flume_ng_takes_the_start_commands_of_the_guides() {
    let commands = [
        "agent -n a1 -c conf -f a.conf -Dflume.root.logger=INFO,console -Dflume.monitoring.type=http -Dflume.monitoring.port=0",
        "agent --conf conf --conf-file a.conf --name a1 -Dflume.root.logger=INFO,console",
        "-Xmx1g node -name a1 -conf-file=a.conf --no-reload -Dflume.root.logger=DEBUG,console",
    ];
    for arguments in commands {
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(FLUMEN, scratch.path("flume-ng")).unwrap();
        scratch.write("a.conf", flow("type=seq;totalEvents=1", "type=memory", "type=logger"));
        let mut command = scratch.command(scratch.path("flume-ng"));
        command.args(arguments.split(' '));
        let agent = Process::spawn("agent", command);
        agent.expect_log("Event: { headers:{} body: 30 ");
        agent.stop();
    }
}

#[test]
fn check_gives_file_line_and_cause_and_creates_nothing() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(TAIL, MEMORY, ROLL));
    scratch.write("b.conf", "\n\na1.sinks.k1.sink.rollIntervall = 5\n");
    scratch.write("c.conf", "a1.sinks.k1.sink.batchSize = many\n");
    assert_eq!(scratch.run("check -f a.conf"), (0, CLEAN.into()));

    let (status, printed) = scratch.run("check -f a.conf -f b.conf");
    assert!(
        status == 0 && printed.starts_with("b.conf:3: warning:") && printed.contains("`sink.rollInterval`?"),
        "{printed}"
    );

    let (status, printed) = scratch.run("check --json -n a1 -f a.conf -f c.conf");
    let report: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let error =
        report["findings"].as_array().unwrap().iter().find(|finding| finding["level"] == "error").unwrap();
    assert_eq!(
        (status, &report["ok"], &error["file"], &error["line"]),
        (1, &false.into(), &"c.conf".into(), &1.into())
    );
    assert_eq!(scratch.files(".").len(), 4);
}

#[test]
fn a_file_as_windows_saves_it_reads_the_same() {
    let scratch = Scratch::new();
    let text = flow(TAIL, MEMORY, ROLL)
        .replace("TAILDIR", "TailDir")
        .replace('=', "\t= ")
        .replace('\n', "  \r\n\r\n");
    scratch.write("a.conf", [b"\xef\xbb\xbf# C:\\users \xd6\xd0\r\n", text.as_bytes()].concat());
    assert_eq!(scratch.run("check -f a.conf"), (0, CLEAN.into()));
}

#[test]
fn an_agent_with_nothing_to_run_exits_and_names_the_agents_there_are() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(TAIL, MEMORY, ROLL));
    let (status, printed) = scratch.run("agent -n agent1 -f a.conf");
    assert!(status == 1 && printed.contains("no agent named `agent1`; the file defines: a1"), "{printed}");
    let (status, printed) = scratch.run("agent -n a1 -f absent.conf");
    assert!(
        status == 1 && printed.contains("absent.conf: error: cannot read the file: No such file"),
        "{printed}"
    );
}

#[test]
fn every_example_is_free_of_findings() {
    for example in fs::read_dir(Path::new(REPOSITORY).join("conf")).unwrap() {
        let path = example.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "conf") {
            let output = Scratch::new()
                .command(FLUMEN)
                .current_dir(REPOSITORY)
                .args(["check", "-f"])
                .arg(&path)
                .output()
                .unwrap();
            let printed = String::from_utf8_lossy(&output.stdout);
            assert!(printed.ends_with(": 0 errors, 0 warnings\n"), "{}: {printed}", path.display());
        }
    }
}

#[test]
fn the_reference_page_is_fresh() {
    let page = fs::read_to_string(Path::new(REPOSITORY).join("docs/reference.md")).unwrap();
    assert!(Scratch::new().run("reference").1 == page, "run `cargo run -- reference > docs/reference.md`");
}

#[test]
fn a_finding_leads_to_what_was_meant() {
    let check = |source: &str, more: &str| {
        let scratch = Scratch::new();
        scratch.write("a.conf", flow(source, MEMORY, "type=null") + more);
        scratch.run("check -f a.conf").1
    };
    assert!(check("type=syslogudp;port=1;bind=127.0.0.1", "").contains("did you mean `host`?"));
    assert!(check("type=avro;port=1;hostname=h", "").contains("hostname` should be `bind`"));
    assert!(check("type=avro;bind=h", "a1.sinks.r1.port=1").contains("has it as `a1.sinks.r1.port`"));
    assert!(check("type=seq;producer.type=sync", "").contains("is not a setting of this type"));

    let interceptor = |keys: &str| check(&format!("type=seq;interceptors=i;interceptors.i.{keys}"), "");
    let own_class = interceptor("type=com.example.TimestampInterceptor$Builder");
    assert!(own_class.contains("`json_extractor`") && !own_class.contains("`timestamp`"), "{own_class}");
    assert!(interceptor("type=Mine$Builder").contains("the Java class `Mine$Builder`"));
    let unfilled = interceptor("type=static;interceptors.i.value=${SITE}");
    assert!(unfilled.contains("`${env:NAME}`") && unfilled.ends_with("0 errors, 1 warning\n"), "{unfilled}");
}
