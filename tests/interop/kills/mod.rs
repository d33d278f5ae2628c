//! Whole pipelines are killed under load, and their files must hold each line exactly once.
//!
//! The suite kills each a few times. `run`, beside this file, does so 200 times.

mod input;
mod taker;
mod trial;

use self::input::Input;
use self::trial::Trial;
use crate::support::*;
use crate::topology::{Format, Routing, SENDER, Sink, Topology, WRITER};

/// Small, so that kills also meet segments that are being begun and freed.
const LOG: &str = "type=file;minimumRequiredSpace=1048576;maxFileSize=200000;checkpointInterval=1000";
const AVRO_BODIES: &str = "org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";
const AVRO_CODECS: [&str; 4] = ["null", "deflate", "snappy", "bzip2"];

fn hdfs() -> Sink {
    Sink::hdfs(2500)
}

/// Each kind of channel into each kind of sink.
fn four_ways() -> Topology {
    Topology::new(Routing::Replicating)
        .branch(MEMORY, [Sink::file_roll()])
        .branch(MEMORY, [hdfs()])
        .branch(LOG, [Sink::file_roll()])
        .branch(LOG, [hdfs()])
}

fn two_ways(routing: Routing) -> Topology {
    Topology::new(routing).branch(MEMORY, [Sink::file_roll()]).branch(LOG, [hdfs()])
}

fn two_logs(routing: Routing) -> Topology {
    Topology::new(routing).branch(LOG, [Sink::file_roll()]).branch(LOG, [hdfs()])
}

/// A memory channel for each sink, and one for plain text, which shows how far the agent is.
fn fan_out(sinks: Vec<Sink>) -> Topology {
    let plain = Topology::new(Routing::Replicating).branch(MEMORY, [hdfs()]);
    sinks.into_iter().fold(plain, |topology, sink| topology.branch(MEMORY, [sink]))
}

fn trial<'a>(scratch: &'a Scratch, input: Input<'a>, topology: Topology) -> Trial<'a> {
    Trial { scratch, input, topology, victims: &[WRITER], lines_in_a_step: 200, hadoop: None }
}

#[test]
fn taildir() {
    let scratch = &Scratch::new();
    trial(scratch, Input::taildir(scratch), four_ways()).run();
}

#[test]
fn spooldir() {
    let scratch = &Scratch::new();
    trial(scratch, Input::spooldir(scratch), four_ways()).run();
}

#[test]
fn a_trail() {
    let scratch = &Scratch::new();
    trial(scratch, Input::trail(scratch), four_ways()).run();
}

#[test]
fn a_datahub_source() {
    let scratch = &Scratch::new();
    trial(scratch, Input::datahub(scratch), four_ways()).run();
}

#[test]
fn a_kafka_source() {
    let (broker, scratch) = (crate::kafka::BROKER.get(), &Scratch::new());
    trial(scratch, Input::kafka(scratch, &broker), four_ways()).run();
}

#[test]
fn an_avro_client_from_the_file_channel_on() {
    let scratch = &Scratch::new();
    trial(scratch, Input::avro_client(scratch), two_logs(Routing::Replicating)).run();
}

#[test]
fn identical_lines_in_identical_files() {
    let scratch = &Scratch::new();
    let mut input = Input::spooldir(scratch);
    input.is_monotonous = true;
    trial(scratch, input, two_ways(Routing::Replicating)).run();
}

#[test]
fn interceptors_and_multiplexing() {
    let scratch = &Scratch::new();
    trial(scratch, Input::taildir(scratch), two_ways(Routing::Sifting)).run();
}

#[test]
fn a_load_balancing_selector() {
    let scratch = &Scratch::new();
    trial(scratch, Input::taildir(scratch), two_ways(Routing::LoadBalancing)).run();
}

#[test]
fn two_sinks_on_a_channel() {
    let scratch = &Scratch::new();
    let both = [Sink::file_roll(), hdfs()];
    let topology = Topology::new(Routing::Replicating).branch(MEMORY, both.clone()).branch(LOG, both);
    trial(scratch, Input::taildir(scratch), topology).run();
}

#[test]
fn the_sender_of_a_hop_with_identical_lines() {
    let scratch = &Scratch::new();
    let mut input = Input::taildir(scratch);
    input.is_monotonous = true;
    Trial { victims: &[SENDER], ..trial(scratch, input, two_logs(Routing::Replicating).behind_hop(MEMORY)) }
        .run();
}

#[test]
fn either_side_of_a_hop_between_file_channels() {
    let scratch = &Scratch::new();
    let topology = two_logs(Routing::Sifting).behind_hop(LOG);
    Trial { victims: &[SENDER, WRITER], ..trial(scratch, Input::spooldir(scratch), topology) }.run();
}

/// The sink with each serializer but the default. `prefix` is the key that names one.
fn serializers(scratch: &Scratch, sink: Sink, prefix: &str) -> Vec<Sink> {
    scratch.write("line.avsc", r#"{"type": "fixed", "name": "Line", "size": 14}"#);
    let schema = format!("{prefix}.schemaURL=file://{}", scratch.absolute("line.avsc"));
    let mut sinks = vec![
        sink.clone().writing(Format::HeaderAndText, &format!("{prefix}=HEADER_AND_TEXT")),
        sink.clone().writing(Format::AvroBodies, &format!("{prefix}={AVRO_BODIES};{schema}")),
    ];
    for codec in AVRO_CODECS {
        let settings = format!("{prefix}=AVRO_EVENT;{prefix}.compressionCodec={codec}");
        sinks.push(sink.clone().writing(Format::AvroEvents, &settings));
    }
    sinks
}

fn compressed(codec: &str) -> Sink {
    hdfs().writing(Format::CompressedText, &format!("hdfs.fileType=CompressedStream;hdfs.codeC={codec}"))
}

fn sequence(codec: &str) -> Sink {
    let settings = format!("hdfs.fileType=SequenceFile;hdfs.writeFormat=Text;hdfs.codeC={codec}");
    hdfs().writing(Format::SequenceOfText, &settings)
}

/// Hadoop reads the files back.
fn in_formats(scratch: &Scratch, sinks: Vec<Sink>) {
    let peer = crate::hdfs::PLAIN.get();
    let hadoop = Some(&peer.cluster);
    Trial { hadoop, lines_in_a_step: 40, ..trial(scratch, Input::taildir(scratch), fan_out(sinks)) }.run();
}

#[test]
fn every_serializer() {
    let scratch = &Scratch::new();
    let of_file_roll = serializers(scratch, Sink::file_roll(), "sink.serializer");
    in_formats(scratch, [of_file_roll, serializers(scratch, hdfs(), "serializer")].concat());
}

#[test]
fn every_codec_and_sequence_files() {
    let mut sinks = vec![hdfs().writing(Format::SequenceOfBytes, "hdfs.fileType=SequenceFile"), sequence("")];
    sinks.extend(["gzip", "default", "deflate", "bzip2", "snappy", "lz4", "lzo", "lzop"].map(compressed));
    // The peer cannot read an LZO SequenceFile.
    sinks.extend(["gzip", "default", "deflate", "bzip2", "snappy", "lz4"].map(sequence));
    in_formats(&Scratch::new(), sinks);
}

#[test]
fn a_real_hdfs() {
    let (cluster, scratch) = (&crate::hdfs::PLAIN.get().cluster, &Scratch::new());
    let [text, lzop, sequence] =
        [hdfs(), compressed("lzop"), sequence("snappy")].map(|sink| sink.in_cluster(cluster.url("/once")));
    let topology = fan_out(vec![text, lzop]).branch(LOG, [sequence]);
    Trial { hadoop: Some(cluster), ..trial(scratch, Input::taildir(scratch), topology) }.run();
}
