//! Secrets show nowhere, not even to the agent's owner.

use super::{
    Configuration, View, expect_nowhere, printed, public_views, sightings, wait_for_every_component,
};
use crate::support::*;

/// Every planted secret begins with it.
const SECRET: &str = "hunter2";
/// The body of the event that every sink is given.
const MARKER: &str = "card4111";
const FILTER: &str = "a1.configfilters=f\na1.configfilters.f.type=env\n";
/// Members of `kafka.consumer.*` and `kafka.producer.*`.
const KAFKA_SECRETS: [&str; 5] = [
    "sasl.jaas.config",
    "ssl.key.password",
    "ssl.keystore.key",
    "ssl.keystore.password",
    "ssl.truststore.password",
];

/// Longer than what a message quotes, and than a host's name can be, so that no resolver is asked for it.
fn secret(name: &str) -> String {
    format!("{SECRET}{name}{}", "z".repeat(125))
}

/// A table of the reference page, which is drawn from the declarations of the settings.
struct Table {
    /// Such as `avro source`, or `Sinks` for the keys that every sink has.
    title: String,
    settings: Vec<Setting>,
}

struct Setting {
    key: String,
    /// Whether it is declared as a secret, or is named like one.
    is_secret: bool,
}

fn tables() -> Vec<Table> {
    let mut tables = Vec::new();
    for line in Scratch::new().run("reference").1.lines() {
        if let Some(title) = line.strip_prefix("### ").or(line.strip_prefix("## ")) {
            tables.push(Table { title: title.to_owned(), settings: Vec::new() });
        }
        let Some(names) = line.strip_prefix("| `").and_then(|row| row.split("` |").next()) else { continue };
        let settings = &mut tables.last_mut().unwrap().settings;
        for name in names.split("`, `") {
            let is_named_so = ["password", "secret", "token", "accesskey"]
                .iter()
                .any(|end| name.to_lowercase().ends_with(end));
            let is_secret = is_named_so || line.contains("never shown.");
            settings.push(Setting { key: name.replace('*', "x"), is_secret });
            if ["kafka.consumer.*", "kafka.producer.*"].contains(&name) {
                settings.extend(
                    KAFKA_SECRETS.map(|rest| Setting { key: name.replace('*', rest), is_secret: true }),
                );
            }
        }
    }
    tables.retain(|table| !table.settings.is_empty());
    tables
}

/// Settings with which a type runs. Its peers are down, so that it has faults to report.
fn working_settings(title: &str, closed_port: u16) -> String {
    let peer = format!("127.0.0.1:{closed_port}");
    let datahub = format!(
        "datahub.endPoint=http://{peer};datahub.accessId=id;datahub.accessKey=key;datahub.project=lab;datahub.topic=rows"
    );
    let kafka = format!("kafka.bootstrap.servers={peer}");
    match title {
        "avro source" | "thrift source" | "http source" | "netcat source" | "netcatudp source" => {
            format!("bind=127.0.0.1;port={}", free_port())
        }
        "syslogtcp source" | "syslogudp source" => format!("host=127.0.0.1;port={}", free_port()),
        "multiport_syslogtcp source" => format!("host=127.0.0.1;ports={}", free_port()),
        "datahub source" => format!("{datahub};datahub.subId=lab;serializer=BLOB"),
        "exec source" => "command=false".into(),
        "kafka source" => format!("{kafka};kafka.topics=logs"),
        "seq source" => "totalEvents=1".into(),
        "spooldir source" => "spoolDir=NAME".into(),
        "stress source" => "maxTotalEvents=1".into(),
        "TAILDIR source" => "filegroups=x;filegroups.x=NAME/log;positionFile=NAME.json".into(),
        "trail source" => "trail=NAME/tr".into(),
        "search_replace interceptor" => "searchPattern=a".into(),
        "regex_extractor interceptor" => "regex=(a);serializers=s;serializers.s.name=h".into(),
        "json_extractor interceptor" => "headers.h=a".into(),
        "remove_header interceptor" => "withName=h".into(),
        "file channel" | "SPILLABLEMEMORY channel" => {
            "checkpointDir=NAME/checkpoint;dataDirs=NAME/data".into()
        }
        "kafka channel" | "kafka sink" => kafka,
        "avro sink" | "thrift sink" => format!("hostname=127.0.0.1;port={closed_port}"),
        "datahub sink" => format!("{datahub};serializer=BLOB"),
        "file_roll sink" => format!("sink.directory=NAME;sink.serializer={AVRO_BODIES}"),
        "hdfs sink" => format!("hdfs.path=NAME;hdfs.fileType=DataStream;serializer={AVRO_BODIES}"),
        "http sink" => format!("endpoint=http://{peer}/"),
        "oceanbase sink" => format!("hostname={peer};databaseName=d;tableName=t;user=u"),
        "external filter" => "command=false".into(),
        _ => String::new(),
    }
}

const AVRO_BODIES: &str = "org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";

/// An agent with one component of the table's type for each of `plantings`, which are settings.
fn agent_of(table: &Table, plantings: &[String]) -> String {
    let closed_port = free_port();
    let mut agent = Configuration::default();
    let (_, drained) = agent.add_sink("type=null");
    let mut fed = vec![drained.clone()];
    let source = format!("type=seq;totalEvents=1;channels={drained}");
    let (type_name, kind) = table.title.split_once(' ').unwrap_or(("", &table.title));
    agent.add("configfilters", "type=env");
    for planting in plantings {
        let own = format!("type={type_name};{};{planting}", working_settings(&table.title, closed_port));
        match kind {
            "Sources" => drop(agent.add("sources", &format!("{source};{planting}"))),
            "source" => drop(agent.add("sources", &format!("channels={drained};{own}"))),
            "interceptor" => {
                let chain = own.replace(";;", ";").trim_end_matches(';').replace(';', ";interceptors.i.");
                agent.add("sources", &format!("{source};interceptors=i;interceptors.i.{chain}"));
            }
            "channel" => drop(agent.add("channels", &own)),
            "Sinks" => fed.push(agent.add_sink(&format!("type=null;{planting}")).1),
            "sink" => fed.push(agent.add_sink(&own).1),
            "groups" => {
                let (sink, channel) = agent.add_sink("type=null");
                agent.add("sinkgroups", &format!("sinks={sink};processor.type=failover;{planting}"));
                fed.push(channel);
            }
            "filter" => {
                let filter = agent.add("configfilters", &own);
                agent.add("sources", &format!("{source};batchSize=${{{filter}['KEY']}}"));
            }
            _ => panic!("where does a component go that has the settings of `{}`?", table.title),
        }
    }
    agent.add("sources", &format!("{TAIL};channels={}", fed.join(" ")));
    agent.text()
}

/// Each setting gets a secret from a config filter, and one inside a URL. Those that are for secrets get a bare one.
/// Replacing `OLD` changes them all.
fn plantings(table: &Table) -> Vec<String> {
    let has_tls = table.settings.iter().any(|setting| setting.key == "ssl");
    let mut plantings = Vec::new();
    for Setting { key, is_secret } in &table.settings {
        // After an error in a filter, nothing runs.
        if table.title.ends_with(" filter") && !is_secret {
            continue;
        }
        // Components cannot share a directory, so no two values are alike.
        let number = plantings.len();
        let mut values = vec![
            format!("${{configfilters0['OLD']}}{number}"),
            format!("s3n://KEY:{}/+@bucket{number}", secret("OLDurl")),
        ];
        if *is_secret {
            let program = if key == "command" { "cat " } else { "" };
            values.push(format!("{program}{}", secret(&format!("OLDbare{number}"))));
        }
        let context = if has_tls && key.contains("store") { "ssl=true;keystore=absent.p12;" } else { "" };
        plantings.extend(values.iter().map(|value| format!("{context}{key}={value}")));
    }
    plantings
}

fn all_views(scratch: &Scratch, agent: &Process) -> Vec<View> {
    let mut views = public_views(scratch, agent);
    views.extend(printed(scratch, &["check -f a.conf", "ctl status --json", "ctl log", "ctl dirty"]));
    views
}

/// Runs and reloads an agent with secrets in all the settings of one table, and gives the places where any shows.
fn search(table: &Table) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("in/a.log", format!("{MARKER}\n"));
    scratch.write("a.conf", agent_of(table, &[String::new()]));
    let (status, report) = scratch.run("check -f a.conf");
    assert_eq!(status, 0, "`working_settings` lacks something for the {}: {report}", table.title);

    let mut command = scratch.command(FLUMEN);
    command.env("OLD", secret("old")).env("NEW", secret("new"));
    let configuration = agent_of(table, &plantings(table));
    let agent = scratch.agent_through(command, "a", &configuration, WITH_METRICS);
    wait_for_every_component(&scratch, &agent);
    let mut views = public_views(&scratch, &agent);
    let mut found = if table.title == "logger sink" { Vec::new() } else { sightings(&views, MARKER) };
    views.extend(printed(&scratch, &["check -f a.conf", "ctl status --json", "ctl dirty"]));
    scratch.write("a.conf", configuration.replace("OLD", "NEW"));
    views.extend(printed(
        &scratch,
        &["ctl reload --preview --json", "ctl reload --json", "ctl status --json", "ctl log"],
    ));
    found.extend(sightings(&views, SECRET));
    found.iter().map(|sighting| format!("{}, in {sighting}", table.title)).collect()
}

#[test]
fn a_secret_in_any_setting_of_any_component_shows_nowhere() {
    let tables = tables();
    assert!(tables.iter().map(|table| table.settings.len()).sum::<usize>() > 500);
    let mut found = Vec::new();
    for some in tables.chunks(4) {
        std::thread::scope(|scope| {
            for searching in Vec::from_iter(some.iter().map(|table| scope.spawn(|| search(table)))) {
                found.extend(searching.join().unwrap());
            }
        });
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn secrets_that_a_peer_or_a_shell_echoes_show_nowhere() {
    let scratch = Scratch::new();
    let server = WebServer::start(|head, _| (500, format!("cannot serve {}", head.lines().next().unwrap())));
    let peer = format!("127.0.0.1:{}", server.port);
    let mut agent = Configuration::default();
    let channels = [
        format!("type=http;endpoint=http://{peer}/in/${{f['PART']}}"),
        "type=http;endpoint=${f['WHOLE']}".to_owned(),
        format!("type=http;endpoint=http://me:{SECRET}a@{peer}/in?t={SECRET}b"),
        format!("type=http;endpoint=http://127.0.0.1:{}/hooks/{SECRET}i", free_port()),
        format!("type=hdfs;hdfs.path=hdfs://me:{SECRET}c@127.0.0.1:{}/in", free_port()),
    ]
    .map(|sink| agent.add_sink(&sink).1);
    agent.add("sources", &format!("{TAIL};channels={}", channels.join(" ")));
    for command in [format!("db -p{SECRET}d ("), format!("cat --key={SECRET}e"), format!("cat {SECRET}f")] {
        let settings =
            format!("type=exec;shell=bash -c;logStdErr=true;command={command};channels={}", channels[0]);
        agent.add("sources", &settings);
    }
    scratch.write("in/a.log", "one\n");
    let mut command = scratch.command(FLUMEN);
    command.env("PART", format!("{SECRET}g")).env("WHOLE", format!("http://{peer}/in/{SECRET}h"));
    let agent = scratch.agent_through(command, "a", &(agent.text() + FILTER), WITH_METRICS);

    agent.expect_log("sources1 standard error: bash: -c: line 1: `********'");
    agent.expect_log("sources2 cannot run cat");
    agent.expect_log("sources3 standard error: cat: ********: No such file");
    wait_for_every_component(&scratch, &agent);
    let mut terminal = Terminal::open_with(&scratch, "attach", (250, 60), &[]);
    terminal.press("v");
    let mut views = all_views(&scratch, &agent);
    views.push(View { name: "the console", text: terminal.expect("cannot serve post /in/******** http") });
    expect_nowhere(&views, SECRET);
}

#[test]
fn a_file_group_that_is_named_like_a_secret_is_none() {
    let scratch = Scratch::new();
    let source = "type=TAILDIR;positionFile=positions.json;filegroups=token;filegroups.token=in/issued.log";
    scratch.write("in/issued.log", "");
    scratch.agent("a", &flow(source, MEMORY, ROLL)).expect_log("in/issued.log");
}

#[test]
fn a_url_on_the_command_line_loses_its_password_on_standard_error() {
    let url = format!("s3n://KEY:{SECRET}@bucket/a.conf");
    for command in [
        format!("agent -n a1 -f {url}"),
        format!("check -f {url} --json"),
        format!("channel dump {url}"),
        format!("check {url}"),
    ] {
        let (status, text) = Scratch::new().run(&command);
        assert!(
            status == 1 && text.contains("s3n://********@bucket") && !text.contains(SECRET),
            "{command}: {text}"
        );
    }
}
