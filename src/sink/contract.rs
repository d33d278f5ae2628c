//! The promises that every type of sink keeps. A new type needs a fixture here, or the tests fail.

use std::fs;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::*;
use crate::lab::datahub::{Emulator, InjectedFault};
use crate::status::Kind;
use crate::testing::{self, numbered, numbers};
use crate::wire::avro::AvroResponder;
use crate::wire::frame::{FrameLimits, FrameReader};
use crate::wire::kafka::mock::MockKafka;
use crate::wire::mysql::mock::MockMysql;
use crate::wire::rpc::{Call, Responder};
use crate::wire::thrift::{Encoding, ThriftResponder};

/// What a sink writes to. It starts out broken.
enum Fixture {
    Directory(TempDir),
    Server {
        port: u16,
        responder: fn() -> Box<dyn Responder>,
        stored: Arc<Mutex<Vec<u64>>>,
    },
    Datahub(Emulator),
    Kafka(MockKafka),
    Web {
        port: u16,
        stored: Arc<Mutex<Vec<u64>>>,
    },
    Mysql(MockMysql),
    /// The sink has no target that a test could break or read.
    Nothing,
}

impl Fixture {
    fn new(type_name: &str) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = |responder| Self::Server { port, responder, stored: Arc::default() };
        match type_name {
            "avro" => server(|| Box::new(AvroResponder::default())),
            "datahub" => {
                let emulator = Emulator::for_tests("number:BIGINT", 1);
                emulator.inject(InjectedFault::Outage);
                Self::Datahub(emulator)
            }
            "kafka" => {
                let kafka = MockKafka::new(1);
                kafka.cluster.broker_down(1).unwrap();
                Self::Kafka(kafka)
            }
            "http" => Self::Web { port, stored: Arc::default() },
            "oceanbase" => Self::Mysql(MockMysql::stopped()),
            "thrift" => server(|| Box::new(ThriftResponder(Encoding::Compact))),
            "file_roll" | "hdfs" => {
                let directory = tempfile::tempdir().unwrap();
                fs::write(directory.path().join("out"), "a file in the directory's place").unwrap();
                Self::Directory(directory)
            }
            "logger" | "null" => Self::Nothing,
            other => panic!("the sink type {other} has no fixture"),
        }
    }

    fn settings(&self) -> String {
        match self {
            Self::Directory(directory) => format!(
                "sink.directory={0}/out\nhdfs.path=file://{0}/out\nhdfs.fileType=DataStream\nhdfs.rollCount=0",
                directory.path().display()
            ),
            Self::Server { port, .. } => format!("hostname=127.0.0.1\nport={port}"),
            Self::Datahub(emulator) => {
                emulator.settings()
                    + "serializer=DELIMITED\nserializer.fieldnames=number\ndatahub.retryTimes=0"
            }
            Self::Kafka(kafka) => kafka.settings(),
            Self::Web { port, .. } => format!("endpoint=http://127.0.0.1:{port}/"),
            Self::Mysql(server) => server.settings() + "timeColumn=\"\"",
            Self::Nothing => String::new(),
        }
    }

    async fn repair(&self) {
        match self {
            Self::Directory(directory) => fs::remove_file(directory.path().join("out")).unwrap(),
            Self::Server { port, responder, stored } => {
                let listener = TcpListener::bind(("127.0.0.1", *port)).await.unwrap();
                tokio::spawn(serve(listener, *responder, stored.clone()));
            }
            Self::Web { port, stored } => {
                tokio::spawn(serve_http(
                    TcpListener::bind(("127.0.0.1", *port)).await.unwrap(),
                    stored.clone(),
                ));
            }
            Self::Datahub(emulator) => emulator.heal(),
            Self::Kafka(kafka) => kafka.cluster.broker_up(1).unwrap(),
            Self::Mysql(server) => server.start(),
            Self::Nothing => {}
        }
    }

    fn received(&self) -> Option<Vec<u64>> {
        match self {
            Self::Directory(directory) => {
                let mut paths: Vec<_> =
                    fs::read_dir(directory.path().join("out")).unwrap().map(|e| e.unwrap().path()).collect();
                paths.sort();
                let text: String = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
                Some(text.lines().map(|line| line.parse().unwrap()).collect())
            }
            Self::Server { stored, .. } | Self::Web { stored, .. } => Some(stored.lock().clone()),
            Self::Datahub(emulator) => {
                Some(emulator.rows().concat().iter().map(|row| row.parse().unwrap()).collect())
            }
            Self::Kafka(kafka) => Some(kafka.numbers()),
            Self::Mysql(server) => {
                Some(server.inserts().concat().split('\'').filter_map(|text| text.parse().ok()).collect())
            }
            Self::Nothing => None,
        }
    }
}

async fn serve(listener: TcpListener, responder: fn() -> Box<dyn Responder>, stored: Arc<Mutex<Vec<u64>>>) {
    loop {
        let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
        let mut responder = responder();
        let mut frames = FrameReader::new(reader, responder.framing(), FrameLimits::for_replies());
        while let Some(frame) = frames.next().await.unwrap() {
            let Call::Append { batch, ok, .. } = responder.decode(frame).unwrap() else {
                panic!("not a batch")
            };
            stored.lock().extend(numbers(&batch));
            writer.write_all(&ok).await.unwrap();
        }
    }
}

async fn serve_http(listener: TcpListener, stored: Arc<Mutex<Vec<u64>>>) {
    use http_body_util::BodyExt;
    let stored = &stored;
    let store = |request: hyper::Request<hyper::body::Incoming>| async move {
        let body = request.collect().await?.to_bytes();
        stored.lock().push(str::from_utf8(&body).unwrap().parse().unwrap());
        hyper::Result::Ok(hyper::Response::new(String::new()))
    };
    loop {
        let socket = hyper_util::rt::TokioIo::new(listener.accept().await.unwrap().0);
        let _ = hyper::server::conn::http1::Builder::new()
            .serve_connection(socket, hyper::service::service_fn(store))
            .await;
    }
}

#[tokio::test]
async fn every_sink_names_its_target_in_a_fault_recovers_and_delivers_in_order() {
    for row in TYPES {
        println!("type {}", row.name);
        let fixture = Fixture::new(row.name);
        let plan = testing::plan(row, &fixture.settings());
        let state = tempfile::tempdir().unwrap();
        let mut sink =
            plan.build(SinkContext { probe: testing::probe(Kind::Sink), state_dir: state.path().into() });
        if !matches!(fixture, Fixture::Nothing) {
            assert_eq!(sink.prepare().await.unwrap_err().target, plan.target());
            let outcome = sink.deliver(numbered(0..1)).await;
            assert!(outcome.retry.is_some() && outcome.rejected.is_empty(), "the event is not at fault");
            sink.close().await;
        }
        fixture.repair().await;

        let mut sent = 0;
        for _session in 0..2 {
            sink.prepare().await.unwrap();
            for _round in 0..3 {
                let in_flight: Vec<_> = (0..sink.window() as u64)
                    .map(|n| sink.deliver(numbered(sent + n * 10..sent + n * 10 + 10)))
                    .collect();
                for delivery in in_flight {
                    let outcome = delivery.await;
                    assert!(outcome.retry.is_none() && outcome.rejected.is_empty(), "{outcome:?}");
                    sent += 10;
                }
                let expected = Vec::from_iter(0..sent);
                assert!(
                    fixture.received().is_none_or(|received| received == expected),
                    "delivered means it is there"
                );
            }
            sink.close().await;
        }
    }
}
