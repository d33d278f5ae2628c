use super::*;
use crate::config::{Properties, SystemProperties};
use crate::status::Change;
use crate::{channel, sink, source};

const FLOW: &str = "\
a1.sources = r1
a1.channels = c1
a1.sinks = k1
a1.sources.r1.type = seq
a1.sources.r1.channels = c1
a1.channels.c1.type = memory
a1.sinks.k1.type = null
a1.sinks.k1.channel = c1
";

/// The plan for `FLOW` with a second file on top.
fn plan_with(more: &str) -> Plan {
    let system = SystemProperties::default();
    let mut findings = Findings::default();
    let files = [("flow", FLOW.as_bytes()), ("f", more.as_bytes())];
    let properties = Properties::parse(files, &system, &mut findings);
    Plan::check("a1", &properties, &system, findings)
}

fn findings_of(more: &str) -> String {
    plan_with(more).findings.iter().map(|finding| format!("{finding}\n")).collect()
}

#[test]
fn a_right_file_has_no_findings() {
    assert_eq!(findings_of(""), "");
    assert_eq!(findings_of("size = 500\na1.channels.c1.capacity = ${size}"), "");
}

#[test]
fn each_mistake_is_named_with_its_line() {
    let cases = [
        (
            "a1.sinks.k1.batchsize=5",
            "f:1: warning: `a1.sinks.k1.batchsize` is not a setting and is ignored; did you mean `batchSize`?",
        ),
        ("\nb2.sinks.k1.batchSize=5", "f:2: warning: `b2.sinks.k1.batchSize` is under another agent's name"),
        ("a1.sinks.k2.type=null", "f:1: warning: `a1.sinks` does not list `k2`"),
        ("a1.sink.k1.batchSize=5", "did you mean `a1.sinks.k1.batchSize`?"),
        (
            "a1.sinks.k1.batchSize=500",
            "`a1.sinks.k1.batchSize` is 500, but `a1.channels.c1.transactionCapacity` is 100",
        ),
        (
            "a1.sinks.k1.batchSize=5 # few",
            "f:1: error: `a1.sinks.k1.batchSize` is `5 # few`, which is not a whole number (a comment",
        ),
        ("a1.sinks.k1.runtime=jvm", "f:1: error: `a1.sinks.k1.runtime` is `jvm`"),
        ("a1.sinks.k1.type=null # bin", "f:1: warning: `a1.sinks.k1.type` has a comment"),
        ("a1.sinks.k1.type=fileroll", "not a sink type; the nearest built-in is `file_roll`"),
        ("a1.sinks.k1.type=com.acme.MyAvroSink", "The nearest built-in is `avro`"),
        ("a1.channels.c1.type=JDBC", "a channel cannot run in Java; the built-in channel types are memory"),
        (
            "a1.sinkgroups=g\na1.sinkgroups.g.sinks=k1\na1.sinkgroups.g.processor.type=com.acme.Sticky",
            "a sink processor cannot run in Java",
        ),
        (
            "a1.sinks.k1.channel=\na1.sinks.k1.channels=c1",
            "f:2: error: `a1.sinks.k1.channels` should be `channel`",
        ),
        (
            "a1.sinks.k1.type=avro\na1.sinks.k1.port=1\nb2.sinks.k1.hostname=h",
            "is required; f:3 sets it under another agent",
        ),
        (
            "a1.sinks.k1.type=avro\na1.sinks.k1.port=1\na1.sinks.k1.hostname=$host",
            "f:3: warning: `a1.sinks.k1.hostname` is `$host`, which looks like a placeholder",
        ),
        ("a1.sinks=K1", "names are case-sensitive"),
        ("a1.sinks='k1'", "quotes are part of a value"),
        ("a1.sinks=k1,k2", "separated by blanks, not by commas"),
        ("a1.channels.c1.capacity=lots", "which is not a whole number; 100 is used"),
        (
            "a1.sources.r1.type=exec\na1.sources.r1.command=tail -F *.log",
            "holds `*`, which means nothing without a shell",
        ),
        (
            "a1.sources.r1.type=spooldir\na1.sources.r1.spoolDir=/s\na1.sources.r1.includePattern=\\d+",
            r"f:3: warning: `a1.sources.r1.includePattern` loses the backslash of `\d`",
        ),
        ("a1.sources.r1.maxBackoffSleep=1", "has no effect"),
        (
            "a1.sources.r1.selector.type=multiplexing\na1.sources.r1.selector.mapping.x=c9",
            "error: `a1.sources.r1.selector.mapping.x` names `c9`",
        ),
    ];
    for (mistake, expected) in cases {
        let findings = findings_of(mistake);
        assert!(findings.contains(expected), "{mistake}\n{findings}");
    }
}

#[test]
fn a_source_does_not_fill_memory_that_has_lost_its_sink() {
    assert!(plan_with("a1.sinks.k1.type=nonesuch").has_nothing_to_run());
    assert_eq!(plan_with("a1.sinks=").sources.len(), 1, "a channel that never had a sink runs, as in Flume");
    let plan = plan_with("a1.sinks=k1 k2\na1.sinks.k2.type=nonesuch\na1.sinks.k2.channel=c1");
    assert_eq!((plan.sources.len(), plan.groups.len(), plan.findings.errors().count()), (1, 1, 1));
}

#[test]
fn an_rpc_client_with_several_hosts_becomes_a_group() {
    let client = "type=avro client.type=default_failover hosts.x=x:1 hosts.y=[::1]:2 hosts=y\\ x";
    let more: String =
        client.replace("\\ ", "\t").split(' ').map(|line| format!("a1.sinks.k1.{line}\n")).collect();
    let plan = plan_with(&more);
    let members: Vec<_> =
        plan.members().map(|m| (m.component.name.as_str(), m.component.plan.target(), m.priority)).collect();
    assert_eq!(members, [("k1.y", "[::1]:2".into(), Some(2)), ("k1.x", "x:1".into(), Some(1))]);
}

#[test]
fn every_default_parses_and_every_setting_is_described() {
    let declarations = (source::TYPES.iter().map(|row| row.settings))
        .chain(channel::TYPES.iter().map(|row| row.settings))
        .chain(sink::TYPES.iter().map(|row| row.settings));
    for spec in declarations.flat_map(crate::config::Spec::flatten) {
        assert!(spec.about.ends_with('.'), "{} has no sentence", spec.name);
    }
    let kinds = [
        ("sources.r1", source::TYPES.iter().map(|row| row.name).collect::<Vec<_>>()),
        ("channels.c1", channel::TYPES.iter().map(|row| row.name).collect()),
        ("sinks.k1", sink::TYPES.iter().map(|row| row.name).collect()),
    ];
    for (component, names) in kinds {
        for name in names {
            for error in plan_with(&format!("a1.{component}.type={name}")).findings.errors() {
                assert!(
                    ["is required", "has an error"].iter().any(|end| error.message.ends_with(end)),
                    "{error}"
                );
            }
        }
    }
}

/// What a reload from one second file to the other would do, as its preview says.
fn reload(from: &str, to: &str) -> String {
    let [old, new] = [from, to].map(|more| {
        let plan = plan_with(
            &more.replace(';', "\n").replace("r1.", "a1.sources.r1.").replace("k1.", "a1.sinks.k1."),
        );
        assert_eq!(plan.findings.errors().next(), None);
        plan
    });
    let changes = crate::agent::preview::preview(&old, &new, &Default::default()).changes;
    let describe =
        |change: &Change| format!("{} {:?}: {}", change.name, change.effect, change.reasons.join(", "));
    Vec::from_iter(changes.iter().map(describe)).join("; ")
}

#[test]
fn another_spelling_is_no_change() {
    let exec = "r1.type=exec;r1.command=date";
    let stamp = "r1.interceptors=i j;r1.interceptors.i.type=timestamp;r1.interceptors.j.type=host";
    let kafka = "k1.type=kafka;k1.kafka.bootstrap.servers=b:1";
    let cases = [
        ("", "k1.type=org.apache.flume.sink.NullSink;r1.type=SEQ"),
        ("", "k1.batchSize=0100;a1.channels.c1.capacity=lots"),
        ("", "k1.nonesuch=1;r1.maxBackoffSleep=1"),
        ("", "r1.selector.type=org.apache.flume.channel.ReplicatingChannelSelector"),
        ("k1.batchSize=500", "k1.batchSize=600"),
        (&format!("{exec};r1.restart=true"), &format!("{exec};r1.restart=TRUE;r1.charset=utf8")),
        (stamp, &format!("{stamp};r1.interceptors=i   j;r1.interceptors.j.useIP=True")),
        (&format!("{kafka};k1.topic=t"), &format!("{kafka};k1.kafka.topic=t")),
    ];
    for (from, to) in cases {
        assert_eq!(reload(from, to), "", "{to}");
    }
}

#[test]
fn a_change_restarts_what_it_bears_on_and_shows_no_secret() {
    let stamp = "r1.interceptors=i;r1.interceptors.i.type=static";
    let kafka = "k1.type=kafka;k1.kafka.bootstrap.servers=b:1;k1.kafka.producer.client.id";
    let cases = [
        (
            "k1.batchSize=500;a1.channels.c1.capacity=900",
            "k1.batchSize=500;a1.channels.c1.capacity=900;a1.channels.c1.transactionCapacity=300",
            "c1 ChangesInPlace: transactionCapacity: 100 -> 300; k1 Restarts: batchSize: 100 -> 300",
        ),
        (
            stamp,
            &format!("{stamp};r1.interceptors.i.value=x"),
            "r1 Restarts: interceptors.i.value: value -> x",
        ),
        (stamp, &format!("{stamp};r1.interceptors=i i"), "r1 Restarts: interceptors: i -> i i"),
        ("", "r1.selector.optional=c1", "r1 Restarts: selector.optional: (not set) -> c1"),
        (
            "r1.type=exec;r1.command=a",
            "r1.type=exec;r1.command=b",
            "r1 Restarts: command: ******** -> ********",
        ),
        (
            &format!("{kafka}=a"),
            &format!("{kafka}=b"),
            "k1 Restarts: kafka.producer.client.id: ******** -> ********",
        ),
    ];
    for (from, to, expected) in cases {
        assert_eq!(reload(from, to), expected);
    }
}

#[test]
fn a_channel_whose_log_moves_or_begins_is_replaced() {
    let channel = |settings: &str| {
        settings.split(' ').map(|line| format!("a1.channels.c1.{line};")).collect::<String>()
    };
    let cases = [
        ("type=file dataDirs=/a,/b", "dataDirs=/a/,/b capacity=50000", "c1 ChangesInPlace"),
        ("type=file dataDirs=/a,/b", "dataDirs=/a", "c1 Restarts"),
        (
            "type=file dataDirs=/a,/b",
            "useDualCheckpoints=true backupCheckpointDir=/a dataDirs=/b",
            "c1 Restarts",
        ),
        ("type=SPILLABLEMEMORY overflowCapacity=0", "overflowCapacity=9", "c1 Restarts"),
        ("type=SPILLABLEMEMORY overflowCapacity=0", "dataDirs=/unused", "c1 ChangesInPlace"),
    ];
    for (from, edit, expected) in cases {
        let changes = reload(&channel(from), &(channel(from) + &channel(edit)));
        assert!(changes.starts_with(expected), "{edit}: {changes}");
    }
}

/// A spooldir source in front of a sink that cuts rows.
const ROWS: &str = "r1.type=spooldir;r1.spoolDir=in;k1.type=oceanbase;k1.hostname=h:1;k1.databaseName=d;\
                    k1.tableName=t;k1.user=u;k1.serializer=delimited;k1.serializer.fieldnames=a,b";

#[test]
fn records_are_the_default_only_where_the_lines_are_the_sinks_rows() {
    let interceptor = |settings| format!("r1.interceptors=i;r1.interceptors.i.type={settings}");
    let kafka = "a1.channels.c1.type=org.apache.flume.channel.kafka.KafkaChannel;\
                 a1.channels.c1.kafka.bootstrap.servers=b:1;a1.channels.c1.parseAsFlumeEvent";
    let cases = [
        ("", "CSV"),
        ("k1.serializer=JSON", "JSON"),
        (r"k1.serializer.delimiter=\\t;k1.serializer.quoted=false", "CSV"),
        (&interceptor("timestamp"), "CSV"),
        (&format!("{kafka}=true"), "CSV"),
        ("r1.deserializer=line", "LINE"),
        ("k1.serializer.delimiter=||", "LINE"),
        ("k1.serializer=REGEX;k1.serializer.regex=(.)(.)", "LINE"),
        ("r1.multiline.start=^a", "LINE"),
        (&interceptor("regex_filter"), "LINE"),
        (&interceptor("remove_header;r1.interceptors.i.matching=.*"), "LINE"),
        (&format!("{kafka}=false"), "LINE"),
        ("a1.sinks=k1 k2;a1.sinks.k2.type=null;a1.sinks.k2.channel=c1", "LINE"),
        ("a1.channels=c1 c2;a1.channels.c2.type=memory;r1.channels=c1 c2", "LINE"),
    ];
    for (more, expected) in cases {
        let text = format!("{ROWS};{more}").replace(';', "\n");
        let plan = plan_with(&text.replace("r1.", "a1.sources.r1.").replace("k1.", "a1.sinks.k1."));
        assert_eq!(plan.findings.errors().next(), None);
        assert_eq!(plan.sources[0].component.resolved.get("deserializer"), Some(expected), "{more}");
    }
}

#[test]
fn a_source_of_records_restarts_with_the_fields_of_its_sink() {
    let restarts_source = |from: &str| {
        reload(from, &format!("{from};k1.serializer.fieldnames=b,a"))
            .contains("r1 Restarts: deserializer.fieldnames: a,b -> b,a")
    };
    assert!(restarts_source(ROWS));
    assert!(!restarts_source(&format!("{ROWS};r1.deserializer=LINE")));
    assert!(!restarts_source(&format!("{ROWS};r1.type=seq")));
}
