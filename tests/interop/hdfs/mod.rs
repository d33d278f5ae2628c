//! The HDFS sink against a real NameNode and DataNode.

mod data_nodes;
mod directories;
mod hosts;
mod load;
mod name_nodes;
mod secure;

use std::collections::{BTreeMap, HashSet};

use self::load::Load;
use crate::shared::Shared;
use crate::support::*;

const STREAM: &str = "hdfs.fileType=DataStream";
const COMPRESSED: &str = "hdfs.fileType=CompressedStream;hdfs.codeC";
const AVRO_BODIES: &str =
    "hdfs.fileType=DataStream;serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";
const EVERY_ESCAPE: &str = "%Y-%y-%m-%n-%d-%e-%j/%H-%k-%I-%l-%M-%S-%p-%z/%a-%A-%b-%B/%D/%s-%%-%q%-%{absent}-%[localhost]-%[IP]-%[fqdn]";

pub static PLAIN: Shared<Hdfs> = Shared::new(|| {
    let home = Scratch::new();
    Hdfs { cluster: home.cluster(SMALL_JVM, &[]), home }
});

/// Two NameNodes and four DataNodes.
static WIDE: Shared<Hdfs> = Shared::new(|| {
    let home = Scratch::new();
    let keys = format!("hadoop.security.key.provider.path=jceks://file{}", home.absolute("keys.jks"));
    Hdfs { cluster: home.cluster(SMALL_JVM, &["ha", "datanodes=4", &keys]), home }
});

pub struct Hdfs {
    pub cluster: Cluster,
    home: Scratch,
}

/// A directory in which `--conf hadoop` leads to the cluster.
pub fn client_of(cluster: &Cluster) -> Scratch {
    let scratch = Scratch::new();
    scratch.site("hadoop/core-site.xml", &format!("fs.defaultFS={}", cluster.url("")));
    scratch.site("hadoop/hdfs-site.xml", "dfs.blocksize=1m");
    scratch
}

/// A directory in which `--conf hadoop` makes `hdfs://lake` that cluster, with these settings too.
fn client_of_lake(cluster: &Cluster, settings: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.site("hadoop/hdfs-site.xml", &format!("{};{settings}", cluster.name_service()));
    scratch
}

/// One source whose events go to each of these sinks, by its name.
fn fan_out(source: &str, sinks: &[(String, String)]) -> String {
    let names = sinks.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ");
    let components = sinks.iter().map(|(name, settings)| {
        keys(&format!("channels.{name}"), MEMORY)
            + &keys(&format!("sinks.{name}"), &format!("channel={name};{settings}"))
    });
    let source = keys("sources.r1", &format!("channels={names};{source}"));
    format!(
        "a1.sources=r1\na1.channels={names}\na1.sinks={names}\n{source}{}",
        components.collect::<String>()
    )
}

/// Puts each file's rank among those of its prefix in place of its number, which comes from the clock.
fn by_rank(files: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let (number, mut ranks) = (regex::Regex::new(r"^(.*)\.\d{13}(\D.*|)$").unwrap(), BTreeMap::new());
    let ranked = |(path, text): (String, String)| {
        let (_, [stem, suffix]) = number.captures(&path).unwrap_or_else(|| panic!("{path}")).extract();
        let rank = ranks.entry(stem.to_owned()).and_modify(|rank| *rank += 1).or_insert(1);
        (format!("{stem}.#{rank}{suffix}"), text)
    };
    files.into_iter().map(ranked).collect()
}

#[test]
fn paths_and_contents_equal_flumes() {
    let cluster = &PLAIN.get().cluster;
    let scratch = &client_of(cluster);
    scratch.write("line.avsc", r#"{"type": "fixed", "name": "Line", "size": 14}"#);
    cluster.ask(&["put", &scratch.absolute("line.avsc"), "/line.avsc"]);
    let small = "hdfs.rollCount=10;hdfs.rollSize=1024";
    let mut sinks = vec![
        ("defaults".to_owned(), "", small.to_owned()),
        (
            "size".into(),
            "",
            format!("{STREAM};hdfs.rollSize=100;hdfs.fileSuffix=.log;serializer.appendNewline=false"),
        ),
        (
            "headers".into(),
            "",
            format!("{STREAM};serializer=HEADER_AND_TEXT;hdfs.inUsePrefix=_;hdfs.emptyInUseSuffix=true"),
        ),
        (
            "escapes".into(),
            EVERY_ESCAPE,
            format!("{STREAM};hdfs.timeZone=America/St_Johns;hdfs.filePrefix=%t-x"),
        ),
        (
            "minutes".into(),
            "%H%M/%S",
            "hdfs.round=true;hdfs.roundUnit=minute;hdfs.roundValue=25;hdfs.timeZone=Asia/Kathmandu".into(),
        ),
        (
            "hours".into(),
            "%d%H%z-%s",
            "hdfs.round=true;hdfs.roundUnit=hour;hdfs.roundValue=7;hdfs.timeZone=Europe/Berlin".into(),
        ),
        ("text".into(), "", "hdfs.writeFormat=Text;hdfs.codeC=default;hdfs.fileSuffix=.seq".into()),
        ("bodies".into(), "", format!("{AVRO_BODIES};serializer.schemaURL={}", cluster.url("/line.avsc"))),
    ];
    for codec in ["gzip", "deflate", "bzip2", "snappy", "lz4"] {
        sinks.push((codec.into(), "", format!("{COMPRESSED}={codec}")));
        sinks.push((format!("sequence-{codec}"), "", format!("hdfs.codeC={codec}")));
    }
    for codec in ["deflate", "snappy", "bzip2"] {
        sinks.push((
            format!("avro-{codec}"),
            "",
            format!("{STREAM};serializer=avro_event;serializer.compressionCodec={codec}"),
        ));
    }
    let configuration = |root: &str, port| {
        let sink = |(name, path, settings): &(String, &str, String)| {
            (name.clone(), format!("{NO_ROLLS};hdfs.path=/{root}/%{{app}}/{name}/{path};{settings}"))
        };
        fan_out(&rpc_source("avro", port), &sinks.iter().map(sink).collect::<Vec<_>>())
    };
    let ports = [free_port(), free_port()];
    scratch.write("flume.conf", configuration("theirs", ports[0]));
    let class_path =
        [scratch.path("hadoop"), peer("flume").join("*"), peer("hadoop").join("lz4-java-1.8.0.jar")];
    let mut java = scratch.java("flume", &format!("{SMALL_JVM} -Duser.language=en -Duser.country=US"));
    java.arg("-cp").arg(std::env::join_paths(class_path).unwrap());
    java.args(["org.apache.flume.node.Application", "-n", "a1", "-f", "flume.conf"]);
    let mut flume = Process::spawn("flume", java);
    let ours = scratch.agent_with("ours", &configuration("ours", ports[1]), "--conf hadoop");

    let mut clients = ports.map(|port| AvroClient::new(connect(port)));
    let mut send = |app: &str, time: &str, lines| {
        let lines = numbered(lines);
        for client in &mut clients {
            client.send(&[("app", app), ("timestamp", time)], &lines).unwrap();
            assert!(client.answer().unwrap());
        }
    };
    // The second is in the hour after Europe's clocks went forward.
    for (time, lines) in [("1709615229123", 0..7), ("1711847100000", 7..15), ("1709615229123", 15..23)] {
        send("web", time, lines);
    }
    // A sink that has begun on the second of these is done with all before the first.
    for marker in ["first", "second"] {
        send(marker, "1", 0..1);
        wait_until("Flume has the marker", || {
            cluster.list(&format!("/theirs/{marker}")).len() == sinks.len()
        });
    }
    flume.signal(Signal::TERM);
    ours.stop();
    flume.wait();

    let [expected, found] = ["/theirs/web", "/ours/web"].map(|root| by_rank(cluster.read(root)));
    assert_eq!(found.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
    for (path, text) in &expected {
        assert_eq!(&found[path], text, "{path}");
    }
    assert_eq!(found["gzip/FlumeData.#1.gz"], numbered(0..23));
    let owners = |root| {
        HashSet::<String>::from_iter(
            cluster.ask(&["list", root]).lines().map(|line| line.split_once('\t').unwrap().1.into()),
        )
    };
    assert_eq!(owners("/ours"), owners("/theirs"));
}

/// Many pieces and blocks, some of which do not shrink, and syncs at odd lengths.
#[test]
fn large_files_of_every_codec_are_read_back() {
    let cluster = &PLAIN.get().cluster;
    let scratch = &client_of(cluster);
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(150_000).collect();
    let text = format!("{}{noise}\n\n{}", numbered(0..40_000), numbered(40_000..80_000));
    let streams = ["gzip", "default", "bzip2", "snappy", "lz4", "lzo", "lzop"]
        .map(|codec| (codec.into(), format!("{COMPRESSED}={codec}")));
    let sequences = ["", "snappy"]
        .map(|codec| (format!("sequence{codec}"), format!("hdfs.writeFormat=Text;hdfs.codeC={codec}")));
    let sinks = streams.into_iter().chain(sequences).chain([("plain".into(), STREAM.into())]);
    let sinks: Vec<_> = sinks
        .map(|(name, settings): (String, String)| {
            (
                name.clone(),
                format!(
                    "{NO_ROLLS};hdfs.batchSize=1000;hdfs.path=hdfs:///large;hdfs.filePrefix={name};{settings}"
                ),
            )
        })
        .collect();
    scratch.write("in/large.log", &text);
    let agent = scratch.agent_with("large", &fan_out(TAIL, &sinks), &format!("--conf hadoop {WITH_METRICS}"));
    for (name, _) in &sinks {
        agent.expect_metric(&format!("SINK.{name}"), "EventDrainSuccessCount", 80_002);
    }
    agent.stop();

    let files = cluster.read("/large");
    assert_eq!(files.len(), sinks.len());
    for (name, decoded) in &files {
        let values = || {
            decoded.lines().skip(1).map(|line| format!("{}\n", line.split_once('\t').unwrap().1)).collect()
        };
        assert!(
            text == if name.starts_with("sequence") { values() } else { decoded.clone() },
            "{name} differs"
        );
    }
    let lzop = files.keys().find(|name| name.ends_with(".lzo")).unwrap();
    cluster.ask(&["get", &format!("/large/{lzop}"), &scratch.absolute("copy.lzo")]);
    let unpacked = scratch.command("lzop").args(["-dc", "copy.lzo"]).output().unwrap();
    assert!(unpacked.status.success() && unpacked.stdout == text.as_bytes(), "{:?}", unpacked.stderr);
}

#[test]
fn a_sender_may_name_a_schema_on_the_sinks_own_cluster_and_no_name_holds_it_up() {
    let cluster = &PLAIN.get().cluster;
    let scratch = &client_of(cluster);
    scratch.write("long.avsc", "\"long\"");
    cluster.ask(&["put", &scratch.absolute("long.avsc"), "/schemas/long.avsc"]);
    let port = free_port();
    let sink = format!("{NO_ROLLS};{AVRO_BODIES};hdfs.path={}", cluster.url("/named"));
    let configuration = flow(&rpc_source("avro", port), MEMORY, &sink);
    let agent = scratch.agent_with("named", &configuration, &format!("--conf hadoop {WITH_METRICS}"));
    let bad = [
        "/schemas",
        "/schemas/absent",
        "/schemas/long.avsc/below",
        "/schemas/a:b",
        "/schemas/../x",
        "/.reserved/x",
    ];
    let elsewhere = format!("hdfs://127.0.0.1:{}/schemas/long.avsc", free_port());
    let good = [cluster.url("/schemas/long.avsc"), "hdfs:///schemas/long.avsc".to_owned()];
    let mut client = AvroClient::new(connect(port));
    for url in bad.map(|path| cluster.url(path)).into_iter().chain([elsewhere]).chain(good) {
        client.send(&[("flume.avro.schema.url", &url)], "\x02").unwrap();
        assert!(client.answer().unwrap());
    }
    agent.expect_metric("SINK.k1", "EventDrainSuccessCount", 2);
    assert_eq!(scratch.read("named.state/dirty.jsonl").lines().count(), bad.len() + 1);
}

/// No kill can be timed to tear a write, so this sets up what one would leave.
#[test]
fn a_torn_write_is_cut_off() {
    let cluster = &PLAIN.get().cluster;
    let scratch = &client_of(cluster);
    scratch.write("torn", "whole\nto");
    for (stem, trailer) in [("a", ""), ("b", "end")] {
        let in_use = format!("/torn/{stem}.1.tmp");
        cluster.ask(&["put", &scratch.absolute("torn"), &in_use]);
        let entry = serde_json::json!({
            "version": 1, "file_system": cluster.url(""), "in_use": in_use, "stem": format!("/torn/{stem}."),
            "number": 1, "suffix": "", "trailer": trailer.as_bytes(), "synced": 6, "written": 11,
        });
        scratch.write(&format!("torn.state/open-files/k1/{stem}.json"), entry.to_string());
    }
    let agent =
        scratch.agent("torn", &flow(TAIL, MEMORY, &format!("{NO_ROLLS};hdfs.path={}", cluster.url("/torn"))));
    agent.expect_log("/torn/a.1, less 2 B");
    agent.expect_log("/torn/b.1, less 2 B");
    let expected = [("a.1", "whole\n"), ("b.1", "whole\nend")];
    assert_eq!(cluster.read("/torn"), expected.map(|(name, text)| (name.into(), text.into())).into());
}

#[test]
fn a_relative_path_starts_at_the_users_home() {
    let cluster = &PLAIN.get().cluster;
    let scratch = &client_of(cluster);
    scratch.write("in/a.log", "one\n");
    let sink = format!("{NO_ROLLS};{STREAM};hdfs.path=logs;hdfs.proxyUser=ann");
    let agent =
        scratch.agent_with("home", &flow(TAIL, MEMORY, &sink), &format!("--conf hadoop {WITH_METRICS}"));
    agent.expect_metric("SINK.k1", "EventDrainSuccessCount", 1);
    agent.stop();
    assert_eq!(Vec::from_iter(cluster.read("/user/ann/logs").into_values()), ["one\n"]);
}

/// This cluster soon gives up on a silent writer. It also encrypts without Kerberos, and without AES.
#[test]
fn an_idle_file_keeps_its_lease_and_its_encrypted_pipeline() {
    let scratch = &Scratch::new();
    let settings =
        "dfs.client.socket-timeout=5000 dfs.encrypt.data.transfer=true dfs.block.access.token.enable=true";
    let cluster = &scratch.cluster(SMALL_JVM, &Vec::from_iter(settings.split(' ')));
    cluster.ask(&["lease-limit", "5000"]);
    scratch.site("hadoop/hdfs-site.xml", "dfs.client.socket-timeout=1000");
    let mut load = Load::new(scratch, "idle");
    let agent = load.start(&format!("hdfs.path={}", cluster.url("/idle")));
    load.deliver(&agent, 10_000);
    let (file, block) = load.open_block(cluster);
    std::thread::sleep(std::time::Duration::from_secs(9));
    load.deliver(&agent, 1);
    assert_eq!(cluster.last_block(&file), block);
    assert_eq!(load.finish_exactly(agent, cluster), 1);
}

#[test]
fn kills_lose_and_repeat_nothing() {
    let cluster = &PLAIN.get().cluster;
    let scratch = &client_of(cluster);
    let mut load = Load::new(scratch, "kills");
    let start = |load: &Load, codec| {
        let sink = format!("{NO_ROLLS};{COMPRESSED}={codec};hdfs.path={}", cluster.url("/kills"));
        scratch.agent_with("kills", &load.flow(&sink), WITH_METRICS)
    };
    for codec in ["gzip", "lzop", "gzip"] {
        let agent = start(&load, codec);
        load.until_more_is_delivered(&agent);
        agent.kill();
    }
    let agent = start(&load, "gzip");
    load.until_more_is_delivered(&agent);
    agent.expect_log("(recovery)");
    load.finish(agent, cluster);
}

#[test]
fn a_restart_of_the_cluster_loses_and_repeats_nothing() {
    let cluster = &PLAIN.exclusive().cluster;
    let scratch = &client_of(cluster);
    let mut load = Load::new(scratch, "restart");
    // The restarted NameNode takes a minute to recover the lease, which the default wait allows for.
    let sink = format!("{NO_ROLLS};{STREAM};hdfs.path={}", cluster.url("/restart"));
    let agent = scratch.agent_with("restart", &load.flow(&sink), WITH_METRICS);
    load.until_more_is_delivered(&agent);
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.ask(&["down"]));
        let refusal = format!("cannot write to {}: Connection refused", cluster.url("/restart"));
        load.until("the outage is named", || agent.log().contains(&refusal));
    });
    cluster.ask(&["up"]);
    load.until_more_is_delivered(&agent);
    agent.expect_log("(recovery)");
    load.finish(agent, cluster);
}
