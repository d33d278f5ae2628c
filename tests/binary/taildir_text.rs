//! What TAILDIR makes of padding, charsets and records, and of a pattern that matches nothing.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::support::*;

fn tail(scratch: &Scratch, settings: &str) -> Process {
    scratch.agent("a", &flow(&format!("{TAIL};{settings}"), MEMORY, ROLL))
}

#[test]
fn trailing_nuls_are_the_end_of_the_data_and_are_looked_at_again() {
    for (size, is_sparse) in [(4 << 20, false), (64 << 20, false), (64 << 30, true)] {
        let scratch = Scratch::new();
        let file = File::create(scratch.path("in/a.log")).unwrap();
        if is_sparse {
            file.set_len(size).unwrap();
        } else {
            file.write_all_at(&vec![0; size as usize], 0).unwrap();
        }
        let mut agent = tail(&scratch, "");
        let mut text = String::new();
        for (round, line) in
            ["first\n".to_owned(), "x".repeat(6000) + "\n", "last\n".into()].iter().enumerate()
        {
            file.write_all_at(line.as_bytes(), text.len() as u64).unwrap();
            text += line;
            scratch.expect_output(&text);
            if round == 1 {
                agent.stop();
                agent = tail(&scratch, "");
            }
        }
        // As after a crash, when the writer no longer knows where it was.
        scratch.append("in/a.log", "after the padding\n");
        scratch.expect_output(text + "after the padding\n");
        assert_eq!(scratch.read("a.state/dirty.jsonl"), "");
    }
}

fn utf_16(text: &str, is_little_endian: bool) -> Vec<u8> {
    text.encode_utf16()
        .flat_map(|unit| if is_little_endian { unit.to_le_bytes() } else { unit.to_be_bytes() })
        .collect()
}

#[test]
fn a_file_in_another_charset_is_read_with_input_charset() {
    // Both bytes of 上 and of Ċ would pass for a line feed in one of the byte orders.
    let (first, second) = ("订单 上Ċ\r\n\n", "next\n");
    for (charset, bom, is_little_endian) in
        [("UTF-16", "\u{feff}", true), ("UTF-16", "\u{feff}", false), ("UTF-16LE", "", true)]
    {
        let scratch = Scratch::new();
        scratch.write("in/a.log", utf_16(&format!("{bom}{first}"), is_little_endian));
        let agent = tail(&scratch, &format!("inputCharset={charset}"));
        scratch.expect_output("订单 上Ċ\n\n");
        agent.stop();
        scratch.append("in/a.log", utf_16(second, is_little_endian));
        let _agent = tail(&scratch, &format!("inputCharset={charset}"));
        scratch.expect_output("订单 上Ċ\n\nnext\n");
    }
}

#[test]
fn with_latin_1_on_both_sides_every_byte_passes() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", b"\xff\xfea\0\n");
    let _agent = tail(&scratch, "inputCharset=ISO-8859-1;deserializer.outputCharset=ISO-8859-1");
    scratch.expect_output(b"\xff\xfea\0\n");
}

#[test]
fn a_line_that_is_not_in_the_charset_is_dirty() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", b"\xc2\xcc\xb2\xe8\nbad \xff\nlast\n");
    let agent = tail(&scratch, "inputCharset=GBK");
    scratch.expect_output("绿茶\nlast\n");
    agent.expect_log("a.log, the byte at offset 9 is not valid GBK");
}

#[test]
fn utf_16_without_the_setting_is_a_fault_that_names_both_and_loses_nothing() {
    for (bom, name) in [("\u{feff}", "UTF-16"), ("", "UTF-16LE")] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", utf_16(&format!("{bom}first line\r\n"), true));
        let agent = tail(&scratch, "");
        agent.expect_log(&format!("a.log: it is {name} text; set inputCharset = {name}"));
        agent.stop();
        let _agent = tail(&scratch, &format!("inputCharset={name}"));
        scratch.expect_output("first line\n");
    }
}

#[test]
fn a_pattern_that_matches_nothing_names_the_nearest_file_until_one_does() {
    for (pattern, hint, matching) in [
        ("ap*", "`.*` stands for any text", "app"),
        ("app.log # the shop", "A `#` after a value", "app.log # the shop"),
    ] {
        let scratch = Scratch::new();
        scratch.write("in/app.log", "unwanted\n");
        scratch.write("in/zebra.txt", "unwanted\n");
        let agent = tail(&scratch, &format!("filegroups.g=in/{pattern}"));
        assert!(agent.expect_log("no file matches, and the nearest is `app.log`").contains(hint));
        let causes = || scratch.status()["verdict"]["diagnoses"].to_string();
        wait_until("the verdict says so", || causes().contains("the nearest is `app.log`"));
        scratch.write(&format!("in/{matching}"), "wanted\n");
        scratch.expect_output("wanted\n");
        wait_until("the verdict is clear", || causes() == "[]");
    }
}

#[test]
fn each_file_gives_its_rows_to_a_sink_that_cuts_them() {
    for input in INPUTS {
        let scratch = Scratch::new();
        println!("{}", input.name);
        let hub = scratch.hub("shop/sales", INPUT_COLUMNS);
        scratch.write("in/a.log", input.content);
        let _agent = scratch.agent("a", &flow(TAIL, MEMORY, &hub.component(&input.sink_settings())));
        assert_eq!(hub.expect_records(input.rows.len()), input.records());
        let counters = || scratch.status()["sources"][0]["counters"].clone();
        wait_until("headers and empty rows are counted", || counters()["filtered"] == input.left_out);
        assert_eq!(scratch.read("a.state/dirty.jsonl"), "");
    }
}

#[test]
fn a_header_holds_across_a_restart_and_a_copy_and_ends_with_its_file() {
    let scratch = Scratch::new();
    let hub = scratch.hub("shop/sales", INPUT_COLUMNS);
    let configuration = flow(TAIL, MEMORY, &hub.component(&INPUTS[0].sink_settings()));
    scratch.write("in/a.log", "city;sku;name\nParis;A1;Tea\n\"Le\n");
    let agent = scratch.agent("a", &configuration);
    hub.expect_records(1);
    agent.stop();
    scratch.write("in/a.log.1.gz", gzip(scratch.read("in/a.log") + "Mans\";A2;Jam\n"));
    scratch.write("in/a.log", "A3,Oil,Nice\n");
    let _agent = scratch.agent("a", &configuration);
    let rows = [r#"["A1","Tea","Paris"]"#, r#"["A2","Jam","Le\nMans"]"#, r#"["A3","Oil","Nice"]"#];
    assert_eq!(hub.expect_records(3), rows);
}
