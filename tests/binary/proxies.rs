//! Java's proxy properties, against a plain web server that stands for the proxy. The interop suite has real ones.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

/// `me:hunter22`
const ENCODED_LOGIN: &str = "bWU6aHVudGVyMjI=";

/// Java never uses a proxy for loopback unless the list of exceptions is empty.
fn through(scheme: &str, port: u16) -> String {
    format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port} -Dhttp.nonProxyHosts=")
}

fn first_head(server: &WebServer) -> String {
    wait_for(|| Ok(server.requests.lock().unwrap().first().ok_or("no request")?.0.clone()))
}

#[test]
fn the_sink_posts_through_the_proxy_and_a_refused_login_costs_no_event() {
    let (scratch, target, has_refused) = (Scratch::new(), free_port(), AtomicBool::new(false));
    let proxy = WebServer::start(move |_, body| match body {
        _ if !has_refused.swap(true, Ordering::Relaxed) => (407, String::new()),
        "bad" => (403, format!("not for hunter22, or {ENCODED_LOGIN}")),
        _ => (204, String::new()),
    });
    scratch.write("in/a.log", "first\nbad\nlast\n");
    let sink = format!("type=http;endpoint=http://127.0.0.1:{target}/in?a=b;rollback.4XX=false");
    let options = through("http", proxy.port) + " -Dhttp.proxyUser=me -Dhttp.proxyPassword=hunter22";
    let agent = scratch.agent_with("a", &flow(TAIL, MEMORY, &sink), &options);
    wait_until("the last is posted", || proxy.bodies().contains(&"last".into()));
    assert_eq!(proxy.bodies(), ["first", "first", "bad", "last"]);
    let head = first_head(&proxy);
    assert!(head.starts_with(&format!("post http://127.0.0.1:{target}/in?a=b ")), "{head}");
    assert!(head.contains(&format!("proxy-authorization: basic {}", ENCODED_LOGIN.to_lowercase())), "{head}");

    let shown = [scratch.status().to_string(), agent.stop(), scratch.read("a.state/dirty.jsonl")].concat();
    assert!(shown.contains(&format!("the proxy 127.0.0.1:{}: it refuses the user", proxy.port)), "{shown}");
    assert!(shown.contains("403 Forbidden: not for ****"), "{shown}");
    assert!(!shown.contains("hunter22") && !shown.contains(ENCODED_LOGIN), "{shown}");
}

#[test]
fn loopback_is_reached_directly_and_its_server_gets_no_login() {
    let (scratch, server) = (Scratch::new(), WebServer::start(|_, _| (204, String::new())));
    scratch.write("in/a.log", "one\n");
    let sink = format!("type=http;endpoint=http://127.0.0.1:{}/in", server.port);
    let options = format!("-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={} -Dhttp.proxyUser=me", free_port());
    let _agent = scratch.agent_with("a", &flow(TAIL, MEMORY, &sink), &options);
    let head = first_head(&server);
    assert!(head.starts_with("post /in ") && !head.contains("proxy"), "{head}");
}

#[test]
fn a_fault_names_the_proxy_and_what_it_said() {
    let (target, down) = (free_port(), free_port());
    let proxy = WebServer::start(|_, _| (403, String::new()));
    for (port, cause) in
        [(proxy.port, "it answered CONNECT with 403 Forbidden"), (down, "Connection refused")]
    {
        let scratch = Scratch::new();
        scratch.write("in/a.log", "one\n");
        let sink = format!("type=http;endpoint=https://localhost:{target}/in");
        let agent = scratch.agent_with("a", &flow(TAIL, MEMORY, &sink), &through("https", port));
        agent.expect_log(&format!("through the proxy 127.0.0.1:{port}: {cause}"));
    }
    assert!(first_head(&proxy).starts_with(&format!("connect localhost:{target} ")));
}

#[test]
fn a_configuration_is_fetched_through_the_proxy() {
    let (scratch, target) = (Scratch::new(), free_port());
    let proxy = WebServer::start(|_, _| (200, flow(TAIL, MEMORY, ROLL)));
    scratch.write("in/a.log", "one\n");
    let mut agent = scratch.command(FLUMEN);
    let arguments =
        format!("agent -n a1 -u http://127.0.0.1:{target}/a.conf {}", through("http", proxy.port));
    agent.args(arguments.split(' '));
    let _agent = Process::spawn("a", agent);
    scratch.expect_output("one\n");
}

#[test]
fn check_warns_of_a_property_that_has_no_effect() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(TAIL, MEMORY, "type=http;endpoint=http://127.0.0.1:1"));
    let (status, report) = scratch.run("check -f a.conf -DsocksProxyHost=localhost -DsocksProxyVersion=4");
    assert!(status == 0 && report.contains("-DsocksProxyVersion has no effect"), "{report}");
}
