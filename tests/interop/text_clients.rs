//! Text from the clients that people try first.

use crate::support::*;

#[test]
fn curl_posts_utf_8_without_saying_so() {
    let (scratch, port) = (Scratch::new(), free_port());
    let agent = scratch.agent("a", &flow(&format!("type=http;bind=127.0.0.1;port={port}"), MEMORY, ROLL));
    agent.expect_log("listening on");
    let mut curl = scratch.command("curl");
    curl.args(["-sf", "--noproxy", "*", "-d", r#"[{"body":"订单"}]"#, &format!("http://127.0.0.1:{port}")]);
    assert!(curl.status().unwrap().success());
    scratch.expect_output("订单\n");
}
