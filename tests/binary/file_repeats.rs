//! Output files have each line once after kills, and lose none when their state is lost or out of date.

use std::fs;
use std::io::Read;
use std::path::Path;

use apache_avro::types::Value;

use crate::support::*;

/// Saves its position seldom, so that a kill has it read lines again.
const SLOW_TAIL: &str = "writePosInterval=600000";
const ROUND: u64 = 2000;

fn hdfs(directory: &str, settings: &str) -> String {
    format!("{NO_ROLLS};hdfs.rollCount=700;hdfs.fileType=DataStream;hdfs.path={directory};{settings}")
}

/// Each sink is its channel and its settings.
fn configuration(sinks: &[(&str, String)]) -> String {
    let mut channels = Vec::from_iter(sinks.iter().map(|(channel, _)| *channel));
    channels.dedup();
    let names = Vec::from_iter((0..sinks.len()).map(|index| format!("k{index}")));
    let mut text =
        format!("a1.sources=r1\na1.channels={}\na1.sinks={}\n", channels.join(" "), names.join(" "));
    text += &keys("sources.r1", &format!("{TAIL};{SLOW_TAIL};channels={}", channels.join(" ")));
    for channel in channels {
        text += &keys(&format!("channels.{channel}"), MEMORY);
    }
    for (name, (channel, settings)) in names.iter().zip(sinks) {
        text += &keys(&format!("sinks.{name}"), &format!("{settings};channel={channel}"));
    }
    text
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn gunzipped(path: &Path) -> String {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn avro_bodies(path: &Path) -> String {
    let line = |event: Value| {
        let Value::Record(mut fields) = event else { panic!("{event:?}") };
        let Some((_, Value::Bytes(body))) = fields.pop() else { panic!("{fields:?}") };
        String::from_utf8(body).unwrap() + "\n"
    };
    apache_avro::Reader::new(fs::File::open(path).unwrap()).unwrap().map(Result::unwrap).map(line).collect()
}

/// Each value of a SequenceFile that is not compressed lies in it as it is.
fn sequence_values(path: &Path) -> String {
    let (bytes, line) = (fs::read(path).unwrap(), regex::bytes::Regex::new("line [0-9]{9}").unwrap());
    line.find_iter(&bytes).map(|found| String::from_utf8_lossy(found.as_bytes()) + "\n").collect()
}

/// Runs the agent until it has dealt with every line, and stops it. Gives how many repeats it held back.
fn run_to_the_end(scratch: &Scratch, configuration: &str, lines: u64) -> u64 {
    let agent = scratch.agent("a", &configuration.replace(SLOW_TAIL, "writePosInterval=50"));
    scratch.append("in/a.log", numbered(lines - 1..lines));
    let end = format!("\"pos\":{},", numbered(0..lines).len());
    wait_until("all is delivered", || scratch.read("state/positions.json").contains(&end));
    let status = scratch.status();
    agent.stop();
    status["channels"].as_array().unwrap().iter().map(|one| one["books"]["repeats"].as_u64().unwrap()).sum()
}

#[test]
fn kills_repeat_nothing_in_any_format_nor_with_two_sinks_on_a_channel() {
    let scratch = Scratch::new();
    let configuration = configuration(&[
        ("text", ROLL.into()),
        (
            "avro",
            format!(
                "{ROLL};sink.directory=avro;sink.serializer=avro_event;sink.serializer.compressionCodec=snappy"
            ),
        ),
        ("gzip", hdfs("gzip", "hdfs.fileType=CompressedStream;hdfs.codeC=gzip")),
        ("sequence", hdfs("sequence", "hdfs.fileType=SequenceFile")),
        ("pair", hdfs("pair", "")),
        ("pair", hdfs("pair", "")),
        ("pair", format!("{ROLL};sink.directory=pair")),
    ]);
    let rounds = 4;
    for round in 1..=rounds {
        let agent = scratch.agent("a", &configuration);
        scratch.append("in/a.log", numbered((round - 1) * ROUND..round * ROUND));
        let most = numbered(0..round * ROUND - ROUND / 2).len();
        wait_until("the round is under way", || scratch.output("out").len() >= most);
        assert!(!agent.log().contains("ERROR"), "a kill is not damage");
        agent.kill();
    }
    let lines = rounds * ROUND + 1;
    assert!(run_to_the_end(&scratch, &configuration, lines) > 0);
    type ReadBodies = fn(&Path) -> String;
    let readers: [(&str, ReadBodies); 5] = [
        ("out", text),
        ("avro", avro_bodies),
        ("gzip", gunzipped),
        ("sequence", sequence_values),
        ("pair", text),
    ];
    for (directory, read) in readers {
        let files = scratch.files(directory);
        assert!(files.iter().all(|path| path.extension().is_none_or(|ending| ending != "tmp")), "{files:?}");
        let tally =
            Tally::of(&numbered(0..lines), "", &String::from_iter(files.iter().map(|path| read(path))));
        assert!(tally.is_exact(), "{directory}: {tally}");
    }
}

#[test]
fn a_state_directory_that_is_lost_or_from_a_backup_has_nothing_cut_and_nothing_lost() {
    for is_restored in [false, true] {
        let scratch = Scratch::new();
        let sinks = [("roll", ROLL.into()), ("hdfs", hdfs("hdfs", "hdfs.rollCount=0"))];
        let configuration = configuration(&sinks).replace(SLOW_TAIL, "writePosInterval=50");
        let agent = scratch.agent("a", &configuration);
        for round in 1..=2 {
            scratch.append("in/a.log", numbered((round - 1) * 100..round * 100));
            let end = format!("\"pos\":{},", numbered(0..round * 100).len());
            wait_until("the round is delivered", || scratch.read("state/positions.json").contains(&end));
            if round == 1 {
                let copy = scratch.command("cp").args(["-a", "a.state/open-files", "backup"]).status();
                assert!(copy.unwrap().success());
            }
        }
        agent.kill();
        fs::remove_dir_all(scratch.path("a.state")).unwrap();
        if is_restored {
            fs::create_dir(scratch.path("a.state")).unwrap();
            scratch.rename("backup", "a.state/open-files");
        }
        run_to_the_end(&scratch, &configuration, 201);
        for directory in ["out", "hdfs"] {
            assert_eq!(text(&scratch.files(directory)[0]), numbered(0..200));
            scratch.expect_every_line(&[directory], &numbered(0..201));
        }
    }
}
