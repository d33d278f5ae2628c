//! After a kill, a file's events are held back if the output has them, and in any doubt they are not.

use std::fs;

use apache_avro::{Codec, DeflateSettings, Schema, Writer};

use crate::support::*;

pub const SPOOL: &str = "type=spooldir;spoolDir=in;settleTime=0;pollDelay=20";
pub const POSITIONS: &str = "state/positions.json";

/// No position moves in its runs, so each reads everything again.
struct Rig {
    scratch: Scratch,
    source: String,
    output: Vec<u8>,
    runs: usize,
}

impl Rig {
    fn new(source: &str) -> Self {
        Self { scratch: Scratch::new(), source: source.into(), output: Vec::new(), runs: 0 }
    }

    /// After a run that has sent these lines of `a.log`.
    fn tailing(lines: &str) -> Self {
        let mut rig = Self::new(TAIL);
        rig.scratch.write("in/a.log", lines);
        rig.run(lines).kill();
        rig
    }

    /// Starts the agent with another batch size each time, and waits for the output to grow by just this.
    #[track_caller]
    fn run(&mut self, added: impl AsRef<[u8]>) -> Process {
        self.runs += 1;
        let source = format!("{};batchSize={}", self.source, 1 + self.runs * 2);
        let agent = self.scratch.agent("a", &never_safe(&source));
        self.expect(added);
        agent
    }

    #[track_caller]
    fn expect(&mut self, added: impl AsRef<[u8]>) {
        self.output.extend(added.as_ref());
        self.scratch.expect_output(&self.output);
    }

    fn copy(&self, from: &str, to: &str) {
        assert!(self.scratch.command("cp").args(["-a", from, to]).status().unwrap().success());
    }

    fn remove(&self, directory: &str) {
        fs::remove_dir_all(self.scratch.path(directory)).unwrap();
    }
}

/// Settings, and the first and the last part of an input, each with the output that it gives.
type Form = (&'static str, [(Vec<u8>, String); 2]);

fn text_forms() -> Vec<Form> {
    let form = |settings, parts: [(&[u8], &str); 2]| (settings, parts.map(|(a, b)| (a.into(), b.into())));
    vec![
        form("", [(b"\xef\xbb\xbfa\n\na\na\na\nb\n", "a\n\na\na\na\nb\n"), (b"a\n", "a\n")]),
        form(
            "inputCharset=UTF-16LE",
            [(b"a\0\n\0a\0\n\0a\0\n\0a\0\n\0", "a\na\na\na\n"), (b"z\0\n\0", "z\n")],
        ),
        form(
            "multiline.start=^S;multiline.timeout=50",
            [(b"S\n-\nS\nS\n-\n-\nS\nS\n", "S\n-\nS\nS\n-\n-\nS\nS\n"), (b"Sz\n", "Sz\n")],
        ),
        form(
            "deserializer=CSV",
            [
                (b"1,2\r\n\r\n3,\"4\n5\"\r\n1,2\r\n1,2\r\n", "1,2\n3,\"4\n5\"\n1,2\n1,2\n"),
                (b"8,9\r\n", "8,9\n"),
            ],
        ),
        form(
            "deserializer=JSON",
            [(b"[\n{},\n{}, {},{}\n]\n", "{}\n{}\n{}\n{}\n"), (b"{\"z\":1}\n", "{\"z\":1}\n")],
        ),
    ]
}

#[test]
fn taildir_repeats_no_event_of_any_form() {
    for (settings, parts) in text_forms() {
        let mut rig = Rig::new(&format!("{TAIL};{settings}"));
        for (input, output) in parts {
            rig.scratch.append("in/a.log", input);
            rig.run(output).kill();
        }
    }
}

#[test]
fn spooldir_repeats_no_event_of_any_form() {
    let container = |datums: usize| {
        let codec = Codec::Deflate(DeflateSettings::default());
        let mut writer = Writer::with_codec(&Schema::String, Vec::new(), codec).unwrap();
        for _ in 0..2 {
            writer.extend_from_slice(&vec!["a".into(); datums]).unwrap();
        }
        (writer.into_inner().unwrap(), "\x02a\n".repeat(2 * datums))
    };
    let part = |input: &str, output: &str| (input.into(), output.into());
    let mut forms = text_forms();
    forms.extend([
        ("gzip=true", [(gzip(numbered(0..9)), numbered(0..9)), (gzip("z\n"), "z\n".into())]),
        (
            "deserializer.maxLineLength=2",
            [part("aaaaa\n中中中\n", "aa\naa\na\n中中\n中\n"), part("z\n", "z\n")],
        ),
        ("deserializer=BLOB;deserializer.maxBlobLength=2", [part("aaaaa", "aa\naa\na\n"), part("z", "z\n")]),
        // The datums outnumber the bytes of their block.
        ("deserializer=AVRO", [container(300), container(1)]),
    ]);
    for (settings, parts) in forms {
        let mut rig = Rig::new(&format!("{SPOOL};{}", settings.replace(";multiline.timeout=50", "")));
        for (number, (input, output)) in parts.into_iter().enumerate() {
            rig.scratch.write(&format!("in/{number}"), input);
            rig.run(output).kill();
        }
    }
}

#[test]
fn a_compressed_log_repeats_nothing() {
    let mut rig = Rig::new(TAIL);
    for (name, lines) in [("in/a.log", numbered(0..900)), ("in/b.log", numbered(900..910))] {
        rig.scratch.write(name, gzip(&lines));
        rig.run(lines).kill();
    }
}

#[test]
fn a_log_keeps_its_origins_through_a_rename_a_copy_and_compression() {
    let rotations: [fn(&Scratch); 3] = [
        |scratch| scratch.rename("in/a.log", "in/a.log.1"),
        |scratch| scratch.write("in/a.log.1", scratch.read("in/a.log")),
        |scratch| scratch.write("in/a.log.1.gz", gzip(scratch.read("in/a.log"))),
    ];
    for rotate in rotations {
        let mut rig = Rig::tailing(&numbered(0..100));
        rig.scratch.append("in/a.log", numbered(100..110));
        rotate(&rig.scratch);
        rig.scratch.write("in/a.log", "");
        let agent = rig.run(numbered(100..110));
        rig.scratch.append("in/a.log", numbered(110..120));
        rig.expect(numbered(110..120));
        agent.kill();
        rig.scratch.append("in/a.log", numbered(120..130));
        let _agent = rig.run(numbered(120..130));
        // The rotated file has had its turn by now.
        rig.scratch.append("in/a.log", "last\n");
        rig.expect("last\n");
    }
}

#[test]
fn a_log_that_the_position_file_never_had_repeats_nothing() {
    let mut rig = Rig::new(TAIL);
    for blocked in [".tmp", ".flumen.tmp"] {
        fs::create_dir_all(rig.scratch.path(&format!("{POSITIONS}{blocked}"))).unwrap();
    }
    for lines in [numbered(0..10), numbered(10..20)] {
        rig.scratch.append("in/a.log", &lines);
        rig.run(lines).kill();
    }
    assert!(!rig.scratch.path(POSITIONS).exists());
}

#[test]
fn a_journal_that_cannot_be_written_is_a_fault_that_holds_up_no_line() {
    let mut rig = Rig::tailing(&numbered(0..10));
    let journal = rig.scratch.files("a.state/checkpoints").remove(0);
    fs::create_dir(journal.with_extension("journal.tmp")).unwrap();
    rig.run(numbered(0..10))
        .expect_log(&format!("{}: Is a directory", journal.file_name().unwrap().display()));
}

#[test]
fn a_lost_journal_or_state_directory_repeats() {
    for lost in ["a.state/checkpoints", "a.state"] {
        let mut rig = Rig::tailing(&numbered(0..10));
        rig.remove(lost);
        rig.scratch.append("in/a.log", numbered(10..20));
        rig.run(numbered(0..20));
    }
}

#[test]
fn a_restored_backup_whose_log_grows_differently_loses_nothing() {
    let mut rig = Rig::tailing(&numbered(0..10));
    let backed_up = ["a.state/checkpoints", "state"];
    for (number, directory) in backed_up.iter().enumerate() {
        rig.copy(directory, &format!("backup{number}"));
    }
    rig.scratch.append("in/a.log", numbered(10..20));
    rig.run(numbered(10..20)).kill();
    for (number, directory) in backed_up.iter().enumerate() {
        rig.remove(directory);
        rig.copy(&format!("backup{number}"), directory);
    }
    // In place, so that it is the same file, as in a restored image.
    rig.scratch.write("in/a.log", numbered(0..10) + &numbered(50..60));
    rig.run(numbered(50..60));
}

#[test]
fn two_clones_that_diverge_lose_nothing_at_their_collector() {
    let (rig, port) = (Rig::new(TAIL), free_port());
    let scratch = &rig.scratch;
    let _collector = scratch.agent("collector", &flow(&rpc_source("avro", port), FILE, ROLL));
    let sender = never_safe(TAIL) + &keys("sinks.k1", &rpc_sink("avro", port));
    scratch.write("in/a.log", numbered(0..10));
    let original = scratch.agent("a", &sender);
    scratch.expect_output(numbered(0..10));
    // The image is taken while the original runs on. The clone then runs in its place, on the same inode.
    rig.copy("a.state/checkpoints", "image0");
    rig.copy("state", "image1");
    scratch.append("in/a.log", numbered(10..20));
    scratch.expect_output(numbered(0..20));
    original.kill();
    for (image, directory) in [("image0", "a.state/checkpoints"), ("image1", "state")] {
        rig.remove(directory);
        rig.copy(image, directory);
    }
    scratch.write("in/a.log", numbered(0..10) + &numbered(50..60));
    let _clone = scratch.agent("a", &sender);
    scratch.expect_output(numbered(0..20) + &numbered(50..60));
}

#[test]
fn a_new_log_under_an_old_inode_loses_nothing() {
    let mut rig = Rig::tailing(&numbered(0..10));
    // Neither its inode nor its time of birth tells it from the old one, as where the file system keeps no such time.
    rig.scratch.write("in/a.log", numbered(50..60));
    rig.run(numbered(50..60)).kill();
    fs::remove_file(rig.scratch.path("in/a.log")).unwrap();
    rig.scratch.write("in/a.log", numbered(70..80));
    rig.run(numbered(70..80));
}

#[test]
fn a_log_that_is_truncated_and_regrown_with_the_same_first_lines_loses_nothing() {
    // They are all that the position file knows of the log, and longer than the head of a mark.
    let first = numbered(0..100);
    let mut rig = Rig::new(TAIL);
    rig.scratch.write("in/a.log", &first);
    let agent = rig.run(&first);
    rig.scratch.append("in/a.log", numbered(100..110));
    rig.expect(numbered(100..110));
    agent.kill();

    let regrown = |last| first.clone() + &numbered(last);
    rig.scratch.write("in/a.log", regrown(200..210));
    let agent = rig.run(regrown(200..210));
    rig.scratch.write("in/a.log", regrown(300..310));
    rig.expect(regrown(300..310));
    agent.kill();
    rig.scratch.append("in/a.log", "last\n");
    rig.run("last\n");
}

#[test]
fn lines_that_change_before_a_restarted_reader_has_come_to_them_are_not_held_back() {
    let mut rig = Rig::tailing(&numbered(0..100));
    rig.scratch.append("in/a.log", numbered(100..200));
    rig.run(numbered(100..200)).kill();
    let narrow = never_safe(&format!("{TAIL};batchSize=10"))
        + &keys("channels.c2", "capacity=10;transactionCapacity=10");
    let agent = rig.scratch.agent_with("a", &narrow, WITH_METRICS);
    agent.expect_metric("CHANNEL.c2", "ChannelSize", 10);
    let log = fs::File::options().write(true).open(rig.scratch.path("in/a.log")).unwrap();
    std::os::unix::fs::FileExt::write_all_at(
        &log,
        numbered(500..600).as_bytes(),
        numbered(0..100).len() as u64,
    )
    .unwrap();
    rig.scratch.write("a.conf", narrow + &keys("channels.c2", "capacity=1000"));
    rig.scratch.ctl("reload", 0, "");
    rig.scratch.expect_every_line(&["out"], &numbered(500..600));
}

#[test]
fn an_edited_or_deleted_position_file_and_a_reset_repeat() {
    let scratch = Scratch::new();
    let configuration = flow(TAIL, MEMORY, ROLL);
    let mut output = String::new();
    let mut expect = |lines| {
        output += &numbered(lines);
        scratch.expect_output(&output);
    };
    scratch.write("in/a.log", numbered(0..10));
    let agent = scratch.agent("a", &configuration);
    expect(0..10);
    agent.stop();
    scratch.write(POSITIONS, scratch.read(POSITIONS).replace(r#""pos":150"#, r#""pos":60"#));
    let agent = scratch.agent("a", &configuration);
    expect(4..10);
    agent.stop();
    fs::remove_file(scratch.path(POSITIONS)).unwrap();
    let _agent = scratch.agent("a", &configuration);
    expect(0..10);
    scratch.ctl("reset r1 --to oldest --confirm r1", 0, "");
    expect(0..10);
}

#[test]
fn a_reset_repeats_lines_that_were_never_safe_and_a_kill_after_it_does_not() {
    let mut rig = Rig::new(TAIL);
    rig.scratch.write("in/a.log", numbered(0..10));
    let agent = rig.run(numbered(0..10));
    rig.scratch.ctl("reset r1 --to oldest --confirm r1", 0, "");
    rig.expect(numbered(0..10));
    agent.kill();
    rig.scratch.append("in/a.log", "last\n");
    rig.run("last\n");
}

#[test]
fn a_spool_file_with_the_name_and_the_content_of_an_earlier_one_is_new() {
    let mut rig = Rig::new(&format!("{SPOOL};deletePolicy=immediate"));
    let drop_file = |scratch: &Scratch| {
        scratch.write("in/.new", numbered(0..10));
        scratch.rename("in/.new", "in/a");
    };
    drop_file(&rig.scratch);
    rig.run(numbered(0..10)).kill();
    drop_file(&rig.scratch);
    let _agent = rig.scratch.agent("a", &flow(&rig.source, MEMORY, ROLL));
    for _ in 0..2 {
        rig.expect(numbered(0..10));
        wait_until("it is deleted", || !rig.scratch.path("in/a").exists());
        drop_file(&rig.scratch);
    }
}
