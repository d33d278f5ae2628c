//! Java handlers in our HTTP source.

use std::io::Write;

use super::*;
use crate::support::*;

fn configuration(port: u16, more: &str) -> String {
    let source =
        format!("type=http;bind=127.0.0.1;port={port};handler=requests.Echo;handler.site=north;{more}");
    flow(&source, MEMORY, &format!("{ROLL};sink.serializer=header_and_text"))
}

fn expect_last_line(scratch: &Scratch, port: u16) -> String {
    assert_eq!(http_request(port, "POST /lines", "last").0, 200);
    scratch.expect_every_line(&["out"], "{site=north} last").join("\n")
}

#[test]
fn a_handler_sees_what_it_sees_in_flume() {
    let form = "Content-Type: application/x-www-form-urlencoded";
    let requests: [(&str, &[u8], u16); 12] = [
        (
            "GET /a%20b/c+d?a=1&a=%E4%B8%AD+x&empty&b=\nappId: 7\r\nuser-agent: Test\r\nx-tag: 1\r\nx-tag: 2\r\n\
             Cookie: id=5; name=\"two\"\r\nRetries: 3\r\nAccept-Language: en;q=0.5, de-DE\r\n\
             If-Modified-Since: Sun, 06 Nov 1994 08:49:37 GMT",
            b"",
            200,
        ),
        (&format!("POST /form?a=0\n{form}"), b"a=1&c=%C3%A9+e", 200),
        (&format!("POST /form\n{form}; charset=GBK"), b"a=%D6%D0", 200),
        ("POST /json\nContent-Type: application/json", b"{}", 200),
        ("POST /bytes\nContent-Type: application/octet-stream", b"a=\0\xff", 200),
        ("POST /lines\nContent-Type: text/plain; charset=GBK", b"\xd6\xd0\ntwo", 200),
        ("POST /lines", b"\xe9", 200),
        ("POST /lines", b"", 200),
        ("POST /bad", b"x", 400),
        ("POST /throw", b"x", 500),
        ("POST /null", b"x", 500),
        ("PUT /lines", b"x", 405),
    ];
    let port = free_port();
    // To this handler the key means nothing, and to a built-in one it would be an error.
    let configuration = configuration(port, "handler.maxBlobLength=none");
    let output = Installation::new().plugin("requests").same_on_both(&configuration, |scratch, _| {
        for (head, body, status) in requests {
            assert_eq!(http_request(port, head, body).0, status, "{head}");
        }
        // None of them returns until all three are in the same handler.
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert_eq!(http_request(port, "GET /meet", "").0, 200));
            }
        });
        expect_last_line(scratch, port)
    });
    for part in
        ["header appId: [7]", "parameter a: [1, 中 x]", "parameter a: [中]", "cookie name: two", "} é\n"]
    {
        assert!(output.contains(part), "{part} is not in\n{output}");
    }
}

#[test]
fn failures_are_answered_and_shown_on_the_oldest_servlet_api() {
    let (installation, port) = (Installation::of(FLUME_1_6).plugin("requests"), free_port());
    let scratch = installation.scratch();
    scratch.write("broken", "");
    let agent = installation.flumen(&scratch, &configuration(port, "maxRequestBytes=100"));
    agent
        .expect_log("cannot configure requests.Echo: java.lang.IllegalStateException: the handler is broken");
    scratch.rename("broken", "mended");

    let expect = |head: &str, body: &str, status: u16, text: &str| {
        let answer = http_request(port, head, body);
        assert!(answer.0 == status && answer.1.contains(text), "{head}: {answer:?}");
        answer.1
    };
    expect("POST /describe?a=1", "x", 200, "");
    expect("POST /describe?a=%FF", "", 400, "not valid UTF-8");
    expect("POST /describe?a=%F", "", 400, "two hexadecimal digits");
    expect("POST /bad", "private", 400, "cannot read private");
    assert!(!expect("POST /throw", "private", 500, "IllegalStateException").contains("private"));
    expect("POST /session", "", 500, "calls HttpServletRequest.getSession, which flumen does not have");
    expect("POST /lines", &"x".repeat(101), 413, "limit");

    let mut waiting = connect(port);
    waiting.write_all(b"GET /hang HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    wait_until("the handler has the request", || scratch.path("hung").exists());
    scratch.write("broken", "");
    kill_jvm(&agent);
    assert!(read_until_closed(waiting).starts_with("HTTP/1.1 503"));
    agent.expect_log("cannot run requests.Echo");
    expect("POST /lines", "refused", 503, "the handler is not running; nothing was stored");

    scratch.rename("broken", "mended");
    wait_until("the handler runs again", || http_request(port, "POST /lines", "").0 == 200);
    assert!(!expect_last_line(&scratch, port).contains("refused"));
    assert!(!agent.stop().contains("private"));
}
