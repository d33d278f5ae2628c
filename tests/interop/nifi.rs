//! The example of NiFi's guide to ExecuteFlumeSink, fed by NiFi's own FlowFile packager.

use crate::hdfs::{PLAIN, client_of};
use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/conf/nifi-hdfs.properties");

/// `hadoop/core-site.xml` names the cluster, since the example's path has no scheme.
#[test]
fn the_guides_example_runs() {
    let cluster = &PLAIN.get().cluster;
    let scratch = &client_of(cluster);
    std::fs::copy(EXAMPLE, scratch.path("guide.properties")).unwrap();
    let sink = "--sink-type HDFS --agent-name a1 --sink-name k1 --flume-configuration guide.properties \
        --conf hadoop -Duser.timezone=UTC --timeout 90";
    // An attribute of this length needs the long form of a length.
    let long = format!("note={}", "é".repeat(40_000));
    cluster.ask(&["pack", &scratch.absolute("flowfiles"), "数", "timestamp=1709615229123", &long]);
    cluster.ask(&["pack", &scratch.absolute("flowfiles"), "", "timestamp=1709615829123", "filename=empty"]);
    let stream = std::fs::read(scratch.path("flowfiles")).unwrap();

    assert_eq!(scratch.exec_sink(sink, &stream).0, 0);
    let port = free_port();
    let listener = scratch.listening_sink(port, sink);
    assert_eq!(invoke_http(port, "Content-Type: application/flowfile-v3\r\n", &stream).0, 200);
    listener.stop();

    let head = "org.apache.hadoop.io.LongWritable org.apache.hadoop.io.BytesWritable NONE \n";
    let first = ("24-03-05/0500/00/events-.".to_owned(), format!("{head}1709615229123\te6 95 b0\n"));
    let second = ("24-03-05/0510/00/events-.".to_owned(), format!("{head}1709615829123\t\n"));
    let unnumbered =
        |(path, text): (String, String)| (path.trim_end_matches(char::is_numeric).to_owned(), text);
    let found: Vec<_> = cluster.read("/flume/events").into_iter().map(unnumbered).collect();
    assert_eq!(found, [first.clone(), first, second.clone(), second]);

    let (status, said) = scratch.exec_sink(sink, "a FlowFile has no timestamp unless it is given one");
    assert!(status == 0 && said.contains("by the agent's clock"), "{said}");
    assert_eq!(cluster.list("/flume/events").len(), 5);
}
