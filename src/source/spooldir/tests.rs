use std::io::Write;

use apache_avro::{Codec, Schema, Writer};
use flate2::write::GzEncoder;
use proptest::prelude::*;

use super::settings::check;
use crate::event::Headers;
use crate::format::records::Rest;
use crate::source::mark::Mark;
use crate::testing::{damaged, seeded, with_section};

/// The bodies, and the error that ended the file if one did.
fn read(settings: &str, content: &[u8]) -> (Vec<String>, Option<String>) {
    let plan = with_section(&format!("spoolDir=/\nbatchSize=2\n{settings}"), check).0.unwrap();
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(content).unwrap();
    let mut bodies = Vec::new();
    let mut mark = Mark::default();
    loop {
        // A new reader for each batch, as after a restart.
        let reader = plan.deserializer(&file, Headers::default(), mark, content.len() as u64, Rest::Finished);
        match reader.and_then(|mut reader| reader.next_cut()) {
            Ok(Some((cut, end))) => {
                bodies.extend(cut.batch.iter().map(|event| String::from_utf8_lossy(event.body).into_owned()));
                mark = end;
            }
            end => return (bodies, end.err().map(|error| error.to_string())),
        }
    }
}

#[test]
fn a_cr_stays_and_blank_and_unterminated_lines_count() {
    assert_eq!(read("", b"a\r\n\nb\nc").0, ["a\r", "", "b", "c"]);
    assert_eq!(read("", b""), (vec![], None));
}

#[test]
fn a_long_line_is_split_by_characters_with_no_empty_event_after_it() {
    assert_eq!(
        read("deserializer.maxLineLength=3", "abc\n中文字符号\n".as_bytes()).0,
        ["abc", "中文字", "符号"]
    );
}

#[test]
fn other_charsets_become_utf8() {
    assert_eq!(read("inputCharset=GBK", b"\xd6\xd0\n").0, ["中"]);
    // The first character holds the bytes of a line feed, across a unit boundary.
    assert_eq!(
        read("inputCharset=UTF-16", b"\xff\xfe\x01\x0a\0\x01\n\0b\0\n\0c\0").0,
        ["\u{a01}\u{100}", "b", "c"]
    );
}

#[test]
fn no_character_is_replaced_unless_that_is_asked_for() {
    let latin =
        |policy| read(&format!("deserializer.outputCharset=US-ASCII\n{policy}"), "ok\na中b\n".as_bytes());
    let (bodies, error) = latin("");
    assert!(bodies == ["ok"] && error.unwrap().contains("offset 3 has a character that US-ASCII lacks"));
    assert_eq!(latin("decodeErrorPolicy=REPLACE").0, ["ok", "a?b"]);
    assert_eq!(latin("decodeErrorPolicy=IGNORE").0, ["ok", "ab"]);
}

#[test]
fn a_byte_order_mark_is_no_part_of_a_line_and_that_of_utf_16_needs_its_setting() {
    assert_eq!(read("", "\u{feff}a\nb".as_bytes()).0, ["a", "b"]);
    for settings in ["", "inputCharset=GBK", "inputCharset=UTF-16BE", "deserializer=JSON"] {
        let error = "it is UTF-16 text; set inputCharset = UTF-16".to_owned();
        assert_eq!(read(settings, b"\xff\xfea\0\n\0"), (vec![], Some(error)), "{settings}");
    }
    assert_eq!(read("inputCharset=UTF-16LE", b"\xff\xfea\0\n\0").0, ["a"]);
    assert!(read("inputCharset=UTF-16", b"a\0b\0\n\0").1.unwrap().ends_with("inputCharset = UTF-16LE"));
}

#[test]
fn records_go_on_after_a_restart_even_in_a_packed_file() {
    let file = gzip(b"b,a\n1,\"x\ny\"\n2,z\n3,z\n4,z");
    let bodies = read("gzip=true\ndeserializer=CSV\ndeserializer.fieldnames=a,b", &file).0;
    assert_eq!(bodies, ["1,\"x\ny\"", "2,z", "3,z", "4,z"]);
}

#[test]
fn lines_before_a_bad_one_are_given_and_the_error_has_the_offset() {
    let (bodies, error) = read("inputCharset=UTF-8", b"ok\nab\xff\nlater\n");
    assert_eq!(bodies, ["ok"]);
    assert!(error.unwrap().contains("offset 5 is not valid UTF-8"));
    assert_eq!(read("decodeErrorPolicy=replace", b"ab\xff").0, ["ab\u{fffd}"]);
    assert!(read("maxLineBytes=4", b"ok\n12345\n").1.unwrap().contains("line at offset 3 is past the limit"));
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_is_unpacked_member_by_member_and_half_a_line_is_never_given() {
    let members = [gzip(b"a\nb\nc"), gzip(b"d\nlast")].concat();
    assert_eq!(read("gzip=true", &members), (["a", "b", "cd", "last"].map(String::from).into(), None));
    assert_eq!(read("gzip=true", b"plain").0, ["plain"]);
    let (bodies, error) = read("gzip=true", &members[..members.len() - 10]);
    assert_eq!(bodies, ["a", "b", "cd"]);
    assert!(error.unwrap().contains("gzip is damaged or cut off"));
    assert!(read("", &members).1.unwrap().ends_with("set gzip = true"));
}

#[test]
fn a_blob_is_cut_at_its_limit() {
    assert_eq!(read("deserializer=blob\ndeserializer.maxBlobLength=3", b"ab\ncd").0, ["ab\n", "cd"]);
}

fn container(blocks: &[&[&str]]) -> Vec<u8> {
    let mut writer = Writer::with_codec(&Schema::String, Vec::new(), Codec::Snappy).unwrap();
    for block in blocks {
        for text in block.iter() {
            _ = writer.append_value(*text).unwrap();
        }
        writer.flush().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn avro_datums_come_as_they_are_up_to_a_damaged_block() {
    let file = container(&[&["a", "b", "c"], &["dd"]]);
    assert_eq!(read("deserializer=avro", &file).0, ["\x02a", "\x02b", "\x02c", "\x04dd"]);
    let (bodies, error) = read("deserializer=avro", &file[..file.len() - 1]);
    assert!(bodies.len() == 3 && error.unwrap().contains("is cut off"));
    assert!(read("deserializer=avro", b"text").1.unwrap().contains("not an Avro container"));
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn damage_to_a_container_invents_no_datum(damage: u64) {
        let bodies = read("deserializer=avro", &damaged(&container(&[&["a", "b"], &["c"]]), damage)).0;
        prop_assert!(["\x02a", "\x02b", "\x02c"].map(String::from).starts_with(&bodies));
    }

    #[test]
    fn joined_lines_are_the_file_cut_before_each_start(lines in prop::collection::vec("(S|-)[a ]{0,3}", 1..12), is_crlf: bool) {
        let text = lines.join(if is_crlf { "\r\n" } else { "\n" });
        let expected: Vec<_> = lines.chunk_by(|_, line| !line.starts_with('S')).map(|event| event.join("\n")).collect();
        prop_assert_eq!(&read("multiline.start=^S", text.as_bytes()).0, &expected);
        prop_assert_eq!(&read("multiline.continuation=^-", text.as_bytes()).0, &expected);
    }
}
