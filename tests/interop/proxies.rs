//! The HTTP clients through real proxies, each of which wants a login.

use crate::support::*;

const PASSWORD: &str = "hunter22";

struct Proxy {
    process: Process,
    /// The properties that name it. Java passes over a proxy for loopback unless the list of exceptions is empty.
    options: String,
    /// Those of its login, up to the password's value.
    login: &'static str,
    /// What its log says of each request or connection.
    mark: &'static str,
}

fn tinyproxy(scratch: &Scratch) -> Proxy {
    let port = free_port();
    scratch
        .write("tiny.conf", format!("Listen 127.0.0.1\nPort {port}\nTimeout 600\nBasicAuth me {PASSWORD}\n"));
    let mut command = scratch.command("tinyproxy");
    command.args(["-d", "-c", "tiny.conf"]);
    let process = Process::spawn("tinyproxy", command);
    connect(port);
    let named = |scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}");
    Proxy {
        process,
        options: format!("{} {} -Dhttp.nonProxyHosts=", named("http"), named("https")),
        login: "-Dhttp.proxyUser=me -Dhttp.proxyPassword=",
        mark: "Established connection to host",
    }
}

fn microsocks(scratch: &Scratch) -> Proxy {
    let port = free_port();
    let mut command = scratch.command("microsocks");
    command.args(["-i", "127.0.0.1", "-p", &port.to_string(), "-u", "me", "-P", PASSWORD]);
    let process = Process::spawn("microsocks", command);
    connect(port);
    Proxy {
        process,
        options: format!("-DsocksProxyHost=127.0.0.1 -DsocksProxyPort={port} -Dhttp.nonProxyHosts="),
        login: "-Djava.net.socks.username=me -Djava.net.socks.password=",
        mark: "connected to",
    }
}

fn post_through(start: fn(&Scratch) -> Proxy) {
    for (scheme, tls) in [("http", ""), ("https", "ssl=true;keystore=server.p12;keystore-password=testpass")]
    {
        let (scratch, port) = (Scratch::new(), free_port());
        let Proxy { process, options, login, mark } = start(&scratch);
        scratch.certificate("server", 30);
        scratch.write("in/a.log", numbered(0..200));
        let source = format!("type=http;bind=127.0.0.1;port={port};handler=BlobHandler;{tls}");
        let collector = scratch.agent("collector", &flow(&source, MEMORY, ROLL));
        collector.expect_log("listening on");
        let sender = flow(TAIL, MEMORY, &format!("type=http;endpoint={scheme}://localhost:{port}/in"));
        let run = |more: &str| {
            scratch.agent_with(
                "a",
                &sender,
                &format!("{options} -Djavax.net.ssl.trustStore=server.crt {more}"),
            )
        };
        run("").expect_log("it wants a login");
        let agent = run(&format!("{login}{PASSWORD}"));
        scratch.expect_output(numbered(0..200));
        process.expect_log(mark);
        let log = agent.stop();
        assert!(!log.contains(PASSWORD) && !log.contains("ERROR"), "{log}");
    }
}

#[test]
fn the_http_sink_through_tinyproxy() {
    post_through(tinyproxy);
}

#[test]
fn the_http_sink_through_socks() {
    post_through(microsocks);
}

#[test]
fn the_datahub_sink_through_both() {
    for start in [tinyproxy, microsocks] {
        let scratch = Scratch::new();
        let Proxy { process, options, login, mark } = start(&scratch);
        let hub = scratch.hub("lab/rows", "--columns id:BIGINT,name:STRING");
        scratch.write("in/a.log", "1,tea\n");
        let sink = hub.component("serializer=DELIMITED;serializer.fieldnames=id,name;datahub.batchTimeout=0");
        let _agent =
            scratch.agent_with("a", &flow(TAIL, MEMORY, &sink), &format!("{options} {login}{PASSWORD}"));
        assert_eq!(hub.expect_records(1), [r#"["1","tea"]"#]);
        process.expect_log(mark);
    }
}
