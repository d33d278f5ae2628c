use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::classic::Classic;
use super::message::{KeepFields, Parser, Piece};
use super::multiport::Multiport;
use crate::config::Value;
use crate::event::Headers;
use crate::testing::{damaged, seeded, with_section};

fn parsers(keep: &str) -> [Box<dyn Parser>; 2] {
    let keep = KeepFields::parse(keep).unwrap();
    let classic = with_section("", |section| Classic::check(section.read()?, keep, section)).0.unwrap();
    [Box::new(classic), Box::new(Multiport { keep, charset: None, zone: TimeZone::UTC })]
}

fn parse(parser: &dyn Parser, bytes: &[u8]) -> (Headers, String) {
    let message = parser.parse(Piece::whole(bytes), "2024-01-10T00:00:00Z".parse().unwrap());
    (message.headers.into_iter().collect(), String::from_utf8_lossy(&message.body).into())
}

#[test]
fn each_parser_has_its_own_header_names() {
    let line = b"<165>1 2024-01-02T03:04:05.5+08:00 web1 app 7 - - hello\r";
    let [classic, multiport] = parsers("priority hostname").map(|parser| parse(&*parser, line));
    assert_eq!(
        classic.0.to_string(),
        "{Facility=20, Severity=5, host=web1, priority=165, timestamp=1704135845500, version=1}"
    );
    assert_eq!(
        multiport.0.to_string(),
        "{Facility=20, Priority=165, Severity=5, Version=1, host=web1, timestamp=1704135845500}"
    );
    assert_eq!([classic.1, multiport.1], ["<165>web1 app 7 - - hello\r"; 2]);
}

#[test]
fn a_time_without_a_year_is_in_the_last_eleven_months_or_the_next() {
    let [_, parser] = parsers("none");
    let time = |text: &str| {
        let millis = parse(&*parser, format!("<1>{text} h m").as_bytes()).0.get("timestamp").unwrap().parse();
        jiff::Timestamp::from_millisecond(millis.unwrap()).unwrap().to_string()
    };
    assert_eq!(time("Dec 31 23:59:59"), "2023-12-31T23:59:59Z");
    assert_eq!(time("Feb  1 00:00:00"), "2024-02-01T00:00:00Z");
    assert_eq!(time("Jul  4 12:00:00"), "2023-07-04T12:00:00Z");
}

#[test]
fn a_tag_is_no_host() {
    let [_, parser] = parsers("none");
    let (headers, body) = parse(&*parser, b"<13>Dec 29 10:00:00 sshd[1]: hi");
    assert_eq!((headers.get("host"), &*body), (None, "sshd[1]: hi"));
    assert_eq!(parse(&*parser, b"<13>Dec 29 10:00:00 fe80:: hi").0.get("host"), Some("fe80::"));
}

#[test]
fn a_body_may_hold_line_feeds_and_any_bytes() {
    let settings = r"format.regex=<(\\d+)>(\\d?)(\\S+) (\\S+) (.*)";
    let keep = KeepFields::parse("none").unwrap();
    let custom = with_section(settings, |section| Classic::check(section.read()?, keep, section)).0.unwrap();
    let [classic, multiport] = parsers("none");
    for (parser, time) in [(&*classic, "1 -"), (&*multiport, "1 -"), (&custom, "noon")] {
        for body in [&b"failed\r\n\tat a\n\tat b"[..], b"tea \xc2\xcc\xb2\xe8", b"\xc2\xcc\nb"] {
            let line = [format!("<11>{time} web1 ").as_bytes(), body].concat();
            let message = parser.parse(Piece::whole(&line), jiff::Timestamp::UNIX_EPOCH);
            assert_eq!(&*message.body, body, "{time}");
            assert!(message.headers.contains(&("host", "web1".into())), "{time}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_damaged_line_is_still_an_event_with_its_end(damage: u64, is_old: bool) {
        let head = if is_old { "<34>Oct 11 22:14:15 host " } else { "<34>1 2003-10-11T22:14:15.003Z host " };
        let line = [&damaged(head.as_bytes(), damage)[..], b"x the end"].concat();
        for parser in parsers("none") {
            prop_assert!(parse(&*parser, &line).1.ends_with("end"));
        }
    }
}
