//! Flume's own classes that need no server.

use super::*;
use crate::support::*;

/// Morphlines finds none of its commands on a later Java.
#[test]
fn the_morphline_interceptor_runs_on_java_8() {
    let source = format!(
        "{TAIL};interceptors=m;interceptors.m.morphlineFile={};
        interceptors.m.type=org.apache.flume.sink.solr.morphline.MorphlineInterceptor$Builder",
        interop_file("java/conf/morphline.conf").display()
    );
    let configuration = flow(&source, MEMORY, &format!("{ROLL};sink.serializer=header_and_text"));
    Installation::new().on_java_8().jars("morphlines").same_on_both(&configuration, |scratch, _| {
        let lines = [("info", "one"), ("debug", "two"), ("warn", "三")]
            .map(|(level, text)| format!("{{\"level\": \"{level}\", \"text\": \"{text}\"}}\n"));
        scratch.write("in/a.log", lines.concat());
        scratch.expect_output("{level=info} one\n{level=warn} 三\n");
    });
}

#[test]
fn flumes_hdfs_sink_runs_in_place_of_ours() {
    let sink = "type=hdfs;runtime=java;hdfs.path=out;hdfs.fileType=DataStream;
        hdfs.rollCount=50;hdfs.rollSize=0;hdfs.rollInterval=0";
    let configuration = flow(TAIL, MEMORY, sink);
    let files = Installation::new().jars("hadoop").same_on_both(&configuration, |scratch, _| {
        // The last event closes the second file.
        scratch.write("in/a.log", numbered(0..101));
        wait_for(|| {
            let files = scratch.tree("out");
            // Only Hadoop's own client puts a checksum beside a local file.
            let is_closed =
                |name: &str| !name.ends_with(".tmp") && files.contains_key(&format!(".{name}.crc"));
            let closed = files.iter().filter(|(name, _)| is_closed(name));
            let texts: Vec<_> = closed.map(|(_, text)| text.clone()).collect();
            if texts.len() == 2 { Ok(texts) } else { Err(format!("out has {:?}", files.keys())) }
        })
    });
    assert_eq!(files, [numbered(0..50), numbered(50..100)]);
}
