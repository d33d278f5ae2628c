//! Bytes pass unchanged unless a charset is set, and nothing replaces them unless it was asked to.

use std::io::Write;

use crate::support::*;

/// `A1,绿茶,北京`
const GBK_ROW: &[u8] = b"A1,\xc2\xcc\xb2\xe8,\xb1\xb1\xbe\xa9\n";
const WITH_HEADERS: &str = "sink.serializer=header_and_text";

/// Runs `cat` on these bytes, with more settings for the source.
fn cat(scratch: &Scratch, bytes: &[u8], settings: &str, sink: &str) -> Process {
    scratch.write("input", bytes);
    scratch.agent("a", &flow(&format!("type=exec;command=cat input;{settings}"), MEMORY, sink))
}

fn interceptor(settings: &str) -> String {
    let keys: String = settings.split(';').map(|setting| format!(";interceptors.i.{setting}")).collect();
    format!("interceptors=i{keys}")
}

#[track_caller]
fn expect_dirty(scratch: &Scratch, cause: &str) {
    wait_for(|| {
        let dirty = std::fs::read_to_string(scratch.path("a.state/dirty.jsonl")).unwrap_or_default();
        if dirty.contains(cause) { Ok(()) } else { Err(dirty) }
    });
}

#[test]
fn gbk_through_exec_reaches_datahub() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", "--columns sku:STRING,name:STRING,city:STRING");
    let rows = "serializer=DELIMITED;serializer.fieldnames=sku,name,city;serializer.charset=GBK;datahub.batchTimeout=0";
    let _agent = cat(&scratch, GBK_ROW, "", &hub.component(rows));
    assert_eq!(hub.expect_records(1), [r#"["A1","绿茶","北京"]"#]);
}

#[test]
fn exec_changes_bytes_only_by_a_policy() {
    for (settings, expected) in [
        ("", &b"a\xffb\nend\n"[..]),
        ("charset=GBK", b"a\xffb\nend\n"),
        ("decodeErrorPolicy=REPLACE", "a\u{fffd}b\nend\n".as_bytes()),
        ("decodeErrorPolicy=IGNORE", b"ab\nend\n"),
        ("decodeErrorPolicy=FAIL", b"end\n"),
    ] {
        let scratch = Scratch::new();
        let _agent = cat(&scratch, b"a\xffb\nend\n", settings, ROLL);
        scratch.expect_output(expected);
        if settings.ends_with("FAIL") {
            expect_dirty(&scratch, "byte 1 of a line from cat is not valid UTF-8");
        }
    }
}

#[test]
fn listeners_pass_any_bytes() {
    for (source, head) in [
        ("type=netcat;bind=127.0.0.1;port=", ""),
        ("type=syslogtcp;host=127.0.0.1;port=", "<13>Mar  5 05:07:09 web1 "),
        ("type=multiport_syslogtcp;host=127.0.0.1;ports=", "<13>Mar  5 05:07:09 web1 "),
    ] {
        let (scratch, port) = (Scratch::new(), free_port());
        let _agent = scratch.agent("a", &flow(&format!("{source}{port}"), MEMORY, ROLL));
        let mut sender = connect(port);
        sender.write_all(&[head.as_bytes(), GBK_ROW].concat()).unwrap();
        scratch.expect_output(GBK_ROW);
    }
}

#[test]
fn search_replace_changes_only_its_matches() {
    let replaced = [b"B", &GBK_ROW[1..], b"end\n"].concat();
    for (settings, expected, cause) in [
        ("replaceString=B", &replaced[..], ""),
        ("replaceString=B;charset=GBK", &replaced, ""),
        ("replaceString=B;charset=UTF-8", b"end\n", "of the body is not valid UTF-8"),
        ("replaceString=😀;charset=GBK", b"end\n", "a character that GBK lacks"),
        ("replaceString=B;charset=US-ASCII;decodeErrorPolicy=REPLACE", b"B1,????,????\nend\n", ""),
    ] {
        let scratch = Scratch::new();
        let source = interceptor(&format!("type=search_replace;searchPattern=^A;{settings}"));
        let _agent = cat(&scratch, &[GBK_ROW, b"end\n"].concat(), &source, ROLL);
        scratch.expect_output(expected);
        expect_dirty(&scratch, cause);
    }
}

#[test]
fn regex_extractor_puts_no_replacement_in_a_header() {
    let with_header = |header: &str| [header.as_bytes(), GBK_ROW, b"{} end\n"].concat();
    for (settings, expected, cause) in [
        ("regex=(A.),", with_header("{h=A1} "), ""),
        ("regex=,(.*),;charset=GBK", with_header("{h=绿茶} "), ""),
        ("regex=,(.*),", b"{} end\n".to_vec(), "bytes that are not UTF-8; set its `charset`"),
        ("regex=,(.);decodeErrorPolicy=REPLACE", with_header("{h=\u{fffd}} "), ""),
    ] {
        let scratch = Scratch::new();
        let source =
            interceptor(&format!("type=regex_extractor;serializers=s;serializers.s.name=h;{settings}"));
        let _agent = cat(&scratch, &[GBK_ROW, b"end\n"].concat(), &source, &format!("{ROLL};{WITH_HEADERS}"));
        scratch.expect_output(expected);
        expect_dirty(&scratch, cause);
    }
}

#[test]
fn the_http_source_reads_utf_8_unless_it_is_told_otherwise() {
    const FORM: &str = "POST /\nContent-Type: application/x-www-form-urlencoded";
    let start = |settings: &str| {
        let (scratch, port) = (Scratch::new(), free_port());
        let source = format!("type=http;bind=127.0.0.1;port={port};{settings}");
        (scratch.agent("a", &flow(&source, MEMORY, ROLL)), scratch, port)
    };
    let (_agent, scratch, port) = start("");
    let gbk = b"[{\"body\":\"\xb1\xb1\xbe\xa9\"}]";
    let (status, cause) = http_request(port, FORM, gbk);
    assert!(
        status == 400 && cause.contains("byte 10 of the body is not valid UTF-8; name its charset"),
        "{cause}"
    );
    assert_eq!(http_request(port, FORM, r#"[{"body":"订单"}]"#).0, 200);
    assert_eq!(http_request(port, &format!("{FORM}; charset=GBK"), gbk).0, 200);
    scratch.expect_output("订单\n北京\n");

    let (_agent, scratch, port) = start("handler.defaultCharset=ISO-8859-1");
    assert_eq!(http_request(port, FORM, b"[{\"body\":\"\xe9\"}]").0, 200);
    scratch.expect_output("é\n");

    let (_agent, _scratch, port) = start("handler=BlobHandler");
    assert_eq!(
        http_request(port, "POST /?city=%B1%B1", "x"),
        (400, "a parameter of the query is not UTF-8\n".into())
    );
}

#[test]
fn avro_client_and_the_http_sink_pass_any_bytes() {
    let (scratch, avro_port, http_port) = (Scratch::new(), free_port(), free_port());
    let blobs = format!("type=http;bind=127.0.0.1;port={http_port};handler=BlobHandler");
    let _collector = scratch.agent("b", &flow(&blobs, MEMORY, ROLL));
    let sink = format!("type=http;endpoint=http://127.0.0.1:{http_port}");
    let _relay = scratch.agent("a", &flow(&rpc_source("avro", avro_port), MEMORY, &sink));
    scratch.write("input", GBK_ROW);
    connect(avro_port);
    assert_eq!(scratch.run(&format!("avro-client -H 127.0.0.1 -p {avro_port} -F input")).0, 0);
    scratch.expect_output(GBK_ROW);
}
