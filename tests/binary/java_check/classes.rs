//! What a check says of the classes that a configuration names, and what is shown of their settings.

use super::*;

const HOME: &str = "--flume-home flume";

#[test]
fn a_class_is_found_in_a_jar_or_a_directory_and_a_damaged_jar_is_named() {
    let scratch = with_flume();
    write_jar(&scratch, "flume/plugins.d/acme/lib/acme.JAR", &["com.acme.Stamp", STAMP]);
    scratch.write("classes/Bare.class", "");
    let check_class = |class, options: &str| {
        scratch.write("a.conf", intercepted_by(class));
        check(&scratch, &format!("{HOME} {options}"))
    };
    assert_eq!(check_class(STAMP, ""), "");
    assert_eq!(check_class("Bare", "-C classes"), "");
    assert_has(&check_class("Bare", ""), &["unknown-type"]);
    assert_has(&check_class("com.acme.Stamp", ""), &["advice", "did you mean `com.acme.Stamp$Builder`?"]);
    assert_has(
        &check_class("com.acme.Stamp.Builder", ""),
        &["class-not-found", "mean `com.acme.Stamp$Builder`?"],
    );

    scratch.write("flume/lib/torn.jar", "PK");
    assert_has(
        &check_class("com.acme.Json$Builder", "-C typo.jar"),
        &[
            "10 class-not-found `a1.sources.r1.interceptors.i.type` names the Java class `com.acme.Json$Builder`",
            "2 jars, in flume/lib/*, typo.jar (absent), the plug-ins of flume/plugins.d.",
            "It may be in flume/lib/torn.jar",
            "`json_filter`",
        ],
    );
    assert_has(&check_class(STAMP, ""), &["null advice Java will pass over this jar: it is damaged"]);
    assert!(!scratch.path("started").exists());
}

#[test]
fn a_short_name_or_a_runtime_stands_for_flumes_class_and_its_absence_is_the_only_error() {
    let scratch = with_flume();
    let classes = ["org.apache.flume.sink.hbase2.HBase2Sink", "org.apache.flume.source.jms.JMSSource"];
    write_jar(&scratch, "flume/lib/modules.jar", &classes);
    let check_flow = |source: &str, sink: &str, options| {
        scratch.write("a.conf", flow(source, MEMORY, sink));
        findings_of(&mut isolated(&scratch, FLUMEN), options)
    };
    assert_eq!(check_flow("type=Jms;providerURL=x", "type=HBASE2;table=t", HOME), [""; 0]);
    assert_eq!(check_flow(TAIL, "type=org.apache.flume.sink.NullSink", ""), [""; 0]);
    for (sink, options, parts) in [
        (
            "type=hbase2;table=t",
            "",
            ["org.apache.flume.sink.hbase2.HBase2Sink", "needs a Flume installation"],
        ),
        ("type=ElasticSearch", HOME, ["elasticsearch.ElasticSearchSink", "2 jars, in flume/lib/*"]),
        ("type=hive", HOME, ["hive.HiveSink", "built-in is `hdfs`"]),
        ("type=com.acme.MyKafkaSink;topic=t", HOME, ["`com.acme.MyKafkaSink`", "built-in is `kafka`"]),
        ("type=hdfs;runtime=java", HOME, ["hdfs.HDFSEventSink", "Without `runtime = java`"]),
    ] {
        let findings = check_flow(TAIL, sink, options);
        let [only] = &Vec::from_iter(findings.iter().filter(|one| !one.contains(" advice ")))[..] else {
            panic!("{findings:?}")
        };
        assert_has(only, &["class-not-found `a1.sinks.k1.type`", parts[0], parts[1]]);
    }
}

#[test]
fn each_finding_has_its_code_and_a_refusal_says_whether_java_gets_round_it() {
    let scratch = Scratch::new();
    assert_has(&check(&scratch, ""), &["unreadable-file"]);
    let spool = "type=spooldir;spoolDir=in;deserializer=com.acme.Pages$Builder";
    let partitioner = "kafka.bootstrap.servers=127.0.0.1:1;kafka.producer.partitioner.class=com.acme.ByUser";
    for (configuration, code, names_runtime) in [
        (flow(TAIL, MEMORY, "type=file_roll"), "missing-setting", false),
        (flow(TAIL, MEMORY, "type=null;colour=red"), "unknown-setting", false),
        (flow(TAIL, MEMORY, "type=nonesuch"), "unknown-type", false),
        (flow(TAIL, "type=com.acme.Channel", ROLL), "unknown-type", false),
        (flow(spool, MEMORY, ROLL), "invalid", true),
        (flow(TAIL, MEMORY, "type=hdfs;hdfs.path=s3a://bucket/logs"), "invalid", true),
        (flow(TAIL, MEMORY, "type=hdfs;hdfs.path=/logs;hdfs.codeC=zstandard"), "invalid", true),
        (flow(TAIL, MEMORY, &format!("type=kafka;{partitioner}")), "invalid", true),
        (flow(TAIL, &format!("type=kafka;{partitioner}"), ROLL), "invalid", false),
    ] {
        scratch.write("a.conf", configuration);
        let findings = check(&scratch, "");
        assert_has(&findings, &[&format!(" {code} ")]);
        assert_eq!(findings.contains("`runtime = java`"), names_runtime, "{findings}");
    }
}

#[test]
fn settings_that_look_like_secrets_are_masked_and_any_setting_counts_at_a_reload() {
    let scratch = with_flume();
    write_jar(&scratch, "flume/lib/acme.jar", &[STAMP]);
    write_script(
        &scratch,
        "jdk/bin/java",
        r#"echo "echo: $(grep -o 'hush-[a-z]*' a.conf | xargs) $PIN $*" >&2; exit 1"#,
    );
    let configuration = |table: &str, pass: &str| {
        let settings = format!("table={table};db.pass={pass};apiKey=hush-key;login=user=u pwd=hush-login");
        intercepted_by(STAMP)
            + &keys("sources.r1.interceptors.i", &format!("{settings};pin=${{f['PIN']}}"))
            + "a1.configfilters=f\na1.configfilters.f.type=env\n"
    };
    let mut command = isolated(&scratch, FLUMEN);
    command.env("PIN", "hush-pin");
    let options = format!("{HOME} --no-reload-conf -Ddb.secret=hush-define -javaagent:a.jar=hush-agent");
    let agent = scratch.agent_through(command, "a", &configuration("orders", "hush-old"), &options);
    agent.expect_log("echo: ******** ******** ******** ******** ");
    let status = wait_for(|| match scratch.run("ctl --state-dir a.state status --json") {
        (_, status) if status.contains("interceptors.i.table") => Ok(status),
        (_, said) => Err(said),
    });
    assert_has(&status, &["orders", "interceptors.i.db.pass"]);
    scratch.write("a.conf", configuration("sales", "hush-new"));
    let preview = scratch.run("ctl --state-dir a.state reload --preview").1;
    assert_has(
        &preview,
        &["interceptors.i.table: orders -> sales", "interceptors.i.db.pass: ******** -> ********"],
    );
    let shown = [status, preview, agent.log()].concat();
    assert!(!shown.contains("hush-"), "{shown}");
}
