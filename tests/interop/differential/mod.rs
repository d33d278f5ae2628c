//! The same configuration and input go through real Flume and flumen, and the events are compared.

mod cases;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::UdpSocket;

use apache_avro::types::Value;

use crate::support::*;

enum Input {
    Tcp(&'static [u8]),
    Udp(&'static [&'static [u8]]),
    /// The head and the body of each request, and the status that both must answer.
    Http(Vec<(&'static str, Vec<u8>, u16)>),
    /// In the directory `DIR`.
    File(Vec<u8>),
    Nothing,
}

/// A source with its interceptors. `PORT` and `DIR` in its settings are filled in.
struct Case {
    source: String,
    input: Input,
    events: usize,
    /// Where `docs/compatibility.md` lists a difference: the events of Flume, and ours.
    differs: Option<[&'static [&'static str]; 2]>,
}

fn case(source: impl Into<String>, input: Input, events: usize) -> Case {
    Case { source: source.into(), input, events, differs: None }
}

fn differing(
    source: &str,
    input: Input,
    flume: &'static [&'static str],
    ours: &'static [&'static str],
) -> Case {
    Case { differs: Some([flume, ours]), ..case(source, input, 0) }
}

/// One agent with a flow for each case.
struct Side {
    _agent: Process,
    scratch: Scratch,
    ports: Vec<u16>,
}

const ZONE: &str = "-Duser.timezone=Asia/Shanghai -Dfile.encoding=UTF-8";

fn start(scratch: &Scratch, is_flume: bool, configuration: &str) -> Process {
    if is_flume {
        scratch.flume_with("a", configuration, &format!("{SMALL_JVM} {ZONE}"))
    } else {
        scratch.agent_with("a", configuration, ZONE)
    }
}

impl Side {
    fn start(is_flume: bool, cases: &[Case]) -> Self {
        let (scratch, ports) = (Scratch::new(), cases.iter().map(|_| free_port()).collect::<Vec<_>>());
        let list = |letter| (0..cases.len()).map(|index| format!("{letter}{index} ")).collect::<String>();
        let mut configuration =
            format!("a1.sources={}\na1.channels={}\na1.sinks={}\n", list('r'), list('c'), list('k'));
        for (index, case) in cases.iter().enumerate() {
            let source =
                case.source.replace("PORT", &ports[index].to_string()).replace("DIR", &format!("in/{index}"));
            configuration += &keys(&format!("sources.r{index}"), &format!("channels=c{index};{source}"));
            configuration += &keys(&format!("channels.c{index}"), &format!("{MEMORY};keep-alive=1"));
            let sink = format!(
                "channel=c{index};type=file_roll;sink.directory=out/{index};sink.rollInterval=0;sink.serializer=avro_event"
            );
            configuration += &keys(&format!("sinks.k{index}"), &sink);
            if let Input::File(content) = &case.input {
                scratch.write(&format!("in/{index}/file"), content);
            }
        }
        Self { _agent: start(&scratch, is_flume, &configuration), scratch, ports }
    }

    fn feed(&self, index: usize, input: &Input) {
        let port = self.ports[index];
        match input {
            Input::Tcp(bytes) => connect(port).write_all(bytes).unwrap(),
            Input::Udp(datagrams) => {
                wait_for_udp(port);
                let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
                for bytes in datagrams.iter() {
                    _ = socket.send_to(bytes, ("127.0.0.1", port)).unwrap();
                }
            }
            Input::Http(requests) => {
                for (head, body, status) in requests {
                    assert_eq!(http_request(port, head, body).0, *status, "{head} {}", body.escape_ascii());
                }
            }
            Input::File(_) | Input::Nothing => {}
        }
    }

    #[track_caller]
    fn events(&self, index: usize, count: usize) -> Vec<String> {
        wait_for(|| {
            let bytes = self.scratch.output(&format!("out/{index}"));
            let records = apache_avro::Reader::new(&bytes[..]).into_iter().flatten().map_while(Result::ok);
            let events: Vec<_> = records.map(describe).collect();
            if events.len() >= count { Ok(events) } else { Err(format!("case {index} has only {events:#?}")) }
        })
    }
}

fn wait_for_udp(port: u16) {
    let tables = || {
        ["udp", "udp6"].map(|name| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default())
    };
    wait_until("the port is bound", || tables().concat().contains(&format!(":{port:04X} ")));
}

/// A header whose name begins with `any` holds what differs from run to run, so only its shape counts.
fn describe(record: Value) -> String {
    let Value::Record(fields) = record else { panic!("not a record") };
    let [(_, Value::Map(headers)), (_, Value::Bytes(body))] = &fields[..] else { panic!("not an event") };
    let shown = |(name, value): (&String, &Value)| {
        let Value::String(value) = value else { panic!("not a header") };
        let shape = || value.replace(|c: char| c.is_ascii_hexdigit(), "#");
        (name.clone(), if name.starts_with("any") { shape() } else { value.clone() })
    };
    let headers: BTreeMap<_, _> = headers.iter().map(shown).collect();
    let headers: Vec<_> =
        headers.iter().map(|(name, value)| format!("{name}={}", value.escape_debug())).collect();
    format!("{{{}}} {}", headers.join(", "), body.escape_ascii())
}

#[test]
fn sources_and_interceptors() {
    let cases = cases::all();
    let sides = [true, false].map(|is_flume| Side::start(is_flume, &cases));
    for (index, case) in cases.iter().enumerate() {
        for side in sides.iter() {
            side.feed(index, &case.input);
        }
    }
    let mut mismatches = String::new();
    for (index, case) in cases.iter().enumerate() {
        let [flume, ours] = [0, 1].map(|side| {
            sides[side].events(index, case.differs.map_or(case.events, |listed| listed[side].len()))
        });
        let is_as_listed = case.differs.map_or(flume == ours && ours.len() == case.events, |listed| {
            flume == listed[0] && ours == listed[1]
        });
        if !is_as_listed {
            mismatches += &format!(
                "{}\nFlume:\n  {}\nflumen:\n  {}\n\n",
                case.source,
                flume.join("\n  "),
                ours.join("\n  ")
            );
        }
    }
    assert!(mismatches.is_empty(), "{mismatches}");
}

#[test]
fn selectors_serializers_and_the_http_sink() {
    let results = [true, false].map(|is_flume| {
        let (scratch, server) = (Scratch::new(), WebServer::start(|_, _| (200, "fine".into())));
        scratch.write("in/a", "red 1\nblue 2\n\ngreen 3\nred 中\n");
        let mut configuration = "a1.sources=r1\na1.channels=red other spare\na1.sinks=red other spare\n".to_owned();
        configuration += &keys(
            "sources.r1",
            r"type=spooldir;spoolDir=in;channels=red other spare;interceptors=i;interceptors.i.type=regex_extractor;
            interceptors.i.regex=^(\\w+);interceptors.i.serializers=s;interceptors.i.serializers.s.name=colour;
            selector.type=multiplexing;selector.header=colour;selector.mapping.red=red;selector.optional.red=spare;
            selector.default=other spare",
        );
        let sinks = [
            ("red", "type=file_roll;sink.directory=red;sink.rollInterval=0;sink.serializer=header_and_text".into()),
            ("other", format!("{ROLL};sink.serializer.appendNewline=false")),
            ("spare", format!("type=http;endpoint=http://127.0.0.1:{}/in?a=b;contentTypeHeader=text/x-log;rollback.2XX=false;backoff.2XX=false", server.port)),
        ];
        for (name, sink) in sinks {
            configuration += &keys(&format!("channels.{name}"), "type=memory;keep-alive=1");
            configuration += &keys(&format!("sinks.{name}"), &format!("channel={name};{sink}"));
        }
        let _agent = start(&scratch, is_flume, &configuration);
        scratch.expect_output_in("red", "{colour=red} red 1\n{colour=red} red 中\n");
        scratch.expect_output("blue 2green 3");
        wait_until("all are posted", || server.bodies().len() == 4);
        let is_compared = |line: &&str| ["post", "content-type", "accept:"].iter().any(|start| line.starts_with(start));
        let mut head: Vec<_> = server.requests.lock().unwrap()[0].0.lines().filter(is_compared).map(String::from).collect();
        let mut bodies = server.bodies();
        // Flume puts to optional channels last.
        bodies.sort();
        head.sort();
        (head, bodies)
    });
    assert_eq!(results[0], results[1]);
}
