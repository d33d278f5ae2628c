//! The client and the emulator against recorded traffic of the official SDKs. The recordings lie
//! beside the repository, so these run only in the interop suite.

use std::time::Duration;

use bytes::Bytes;
use hyper::HeaderMap;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::records::{PutRequest, unframe};
use super::signature::{authorization, header};
use super::*;
use crate::config::Value as _;
use crate::lab::datahub::{Emulator, Options};

const ACCESS_ID: &str = "EXAMPLEACCESSID";
const ACCESS_KEY: &str = "example-secret-not-a-real-key";
const SUBSCRIPTION: &str = "1768465800000ABCDE";

fn recorded(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../shared/datahub-vectors/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn index(folder: &str) -> Vec<Value> {
    serde_json::from_slice(&recorded(&format!("{folder}/index.json"))).unwrap()
}

/// A request or a reply, with its body decompressed.
struct Message {
    first_line: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Message {
    async fn read(stream: impl AsyncReadExt + Unpin) -> Self {
        let mut lines = BufReader::new(stream).lines();
        let first_line = lines.next_line().await.unwrap().unwrap();
        let mut headers = HeaderMap::new();
        while let Some((name, value)) = lines.next_line().await.unwrap().unwrap().split_once(':') {
            headers.insert(hyper::header::HeaderName::try_from(name).unwrap(), value.trim().parse().unwrap());
        }
        let mut body =
            vec![0; header(&headers, "content-length").map_or(0, |length| length.parse().unwrap())];
        lines.into_inner().read_exact(&mut body).await.unwrap();
        Self { first_line, body: Compression::unpack(body.into(), &headers, 1 << 20).await.unwrap(), headers }
    }

    async fn captured(name: &str) -> Self {
        Self::read(&recorded(&format!("requests/{name}.http"))[..]).await
    }

    /// Without the spelling of the action and the zeros that only the Python SDK sends.
    fn gist(&self) -> (&str, Vec<Option<&str>>, Result<Value, &Bytes>) {
        let text = String::from_utf8_lossy(&self.body).replace("heartBeat", "heartbeat");
        let text =
            text.replace(r#", "Sequence": 0, "SystemTime": 0"#, "").replace(r#", "BatchIndex": 0"#, "");
        let names = ["content-type", "x-datahub-client-version", ACTION_HEADER];
        (
            &self.first_line,
            names.map(|name| header(&self.headers, name)).into(),
            serde_json::from_str(&text).map_err(|_| &self.body),
        )
    }
}

/// Makes one call, which is answered with the recording `reply`. Gives its result and its request.
async fn call<T>(settings: &str, reply: &str, call: impl AsyncFnOnce(&Client) -> T) -> (T, Message) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let keys = format!(
        "endPoint=http://{};accessId={ACCESS_ID};accessKey={ACCESS_KEY};project=demo_project;topic=demo_topic;{settings}",
        listener.local_addr().unwrap()
    );
    let keys: String = keys.split_terminator(';').map(|key| format!("datahub.{key}\n")).collect();
    let client = Client::new(crate::testing::with_section(&keys, |section| section.read()).0.unwrap());
    let status = if reply.starts_with("error") { 400 } else { 200 };
    let body = recorded(&format!("responses/{reply}"));
    let answer = async {
        let mut socket = listener.accept().await.unwrap().0;
        let request = Message::read(&mut socket).await;
        let head = format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n", body.len());
        socket.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
        request
    };
    tokio::join!(call(&client), answer)
}

/// As [`call`], and requires that the call succeeds and that its request is the captured one.
async fn agree<T>(
    captured: &str,
    settings: &str,
    reply: &str,
    made: impl AsyncFnOnce(&Client) -> Result<T, Error>,
) -> T {
    let (result, request) = call(settings, reply, made).await;
    assert_eq!(request.gist(), Message::captured(captured).await.gist(), "{captured}");
    result.unwrap()
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn every_captured_request_has_our_signature_and_is_understood_by_the_emulator() {
    let emulator =
        Emulator::start(Options { checks_clock: false, ..Options::new(ACCESS_ID, ACCESS_KEY) }).unwrap();
    let topics = [
        (
            "demo_topic",
            "id:BIGINT,name:STRING,gender:BOOLEAN,salary:DOUBLE,my_time:TIMESTAMP,decimal:DECIMAL",
        ),
        ("small_types", "t:TINYINT,s:SMALLINT,i:INTEGER,f:FLOAT,must:STRING!"),
        ("blob_topic", ""),
    ];
    for (topic, columns) in topics {
        emulator.create_topic("demo_project", topic, columns.parse().unwrap_or(Schema::Blob), 2).unwrap();
    }
    emulator.create_subscription("demo_project", "demo_topic", SUBSCRIPTION).unwrap();
    let mut entries = index("requests");
    entries.sort_by_key(|entry| !entry["file"].as_str().unwrap().starts_with("put"));
    assert_eq!(entries.len(), 40);
    for entry in entries {
        let [file, method, path, signature] =
            ["file", "method", "path", "signature"].map(|key| entry[key].as_str().unwrap());
        let request = Message::captured(file.trim_end_matches(".http")).await;
        let signed = authorization(ACCESS_ID, &ACCESS_KEY.to_owned().into(), method, path, &request.headers);
        assert_eq!(signed.unwrap(), format!("DATAHUB {ACCESS_ID}:{signature}"), "{file}");

        let mut socket = TcpStream::connect(emulator.url().trim_start_matches("http://")).await.unwrap();
        socket.write_all(&recorded(&format!("requests/{file}"))).await.unwrap();
        let reply = Message::read(socket).await;
        // The requests are no scenario, so some meet a state that refuses them. None may be misread.
        let misread = ["Unauthorized", "InvalidParameter", "InvalidUriSpec", "InvalidSchema", "Malformed"];
        let said = String::from_utf8_lossy(&reply.body);
        assert!(!misread.iter().any(|code| said.contains(code)), "{file}: {said}");
        assert!(
            !file.starts_with("put") || (reply.first_line.contains("200") && !said.contains("Invalid")),
            "{file}: {said}"
        );
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn puts_are_those_of_the_sdk() {
    let schema = Schema::Tuple(Vec::new());
    let captured = Message::captured("put-pb-none").await;
    let entry = index("requests").into_iter().find(|entry| entry["file"] == "put-pb-none.http").unwrap();
    let rebuilt = |(record, decoded): (Record, &Value)| {
        let values = decoded["data"].as_array().unwrap().iter().map(Value::as_str);
        Record { row: Record::of_values(values).row, ..record }
    };
    let decoded = entry["decoded"]["records"].as_array().unwrap();
    let records: Vec<_> = unframe::<PutRequest>(&captured.body)
        .unwrap()
        .records
        .into_iter()
        .zip(decoded)
        .map(rebuilt)
        .collect();
    for (name, settings) in
        [("none", ""), ("lz4", "compressType=LZ4"), ("deflate-relabelled", "compressType=DEFLATE")]
    {
        let failed = agree(&format!("put-pb-{name}"), settings, "put-ok-pb.bin", async |client| {
            client.put(records.clone(), &schema).await
        })
        .await;
        assert_eq!(failed, []);
    }

    let captured: Value = serde_json::from_slice(&Message::captured("put-json-none").await.body).unwrap();
    let records: Vec<super::records::JsonRecord> =
        serde_json::from_value(captured["Records"].clone()).unwrap();
    let records = records
        .into_iter()
        .map(|record| Record { sequence: None, system_time: None, ..record.into_record().unwrap() })
        .collect();
    let failed = agree("put-json-none", "enablePb=false", "put-partial-failure.json", async |client| {
        client.put(records, &schema).await
    })
    .await;
    assert_eq!(
        Vec::from_iter(failed.iter().map(|(index, refusal)| (*index, &*refusal.code))),
        [(0, code::MALFORMED_RECORD), (1, code::INVALID_SHARD_ID)]
    );
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn the_other_calls_are_those_of_the_sdk() {
    let name = &Name::parse(SUBSCRIPTION).unwrap();
    let both = &[ShardId(0), ShardId(1)];
    assert_eq!(
        agree("get-topic", "", "get-topic-all-types.json", async |client| client.schema().await)
            .await
            .width(),
        10
    );
    assert_eq!(
        call("", "get-topic-blob.json", async |client| client.schema().await).await.0.unwrap(),
        Schema::Blob
    );
    let shards = agree("list-shards", "", "list-shards-closed.json", async |client| client.shards().await)
        .await
        .shards;
    assert_eq!(Vec::from_iter(shards.iter().map(Shard::takes_writes)), [true, false]);
    for (captured, seek) in [
        ("oldest", Seek::Oldest),
        ("sequence", Seek::Sequence(42)),
        ("system-time", Seek::Time(1_768_465_800_000)),
    ] {
        agree(&format!("cursor-{captured}"), "", "cursor.json", async |client| {
            client.cursor(both[0], seek).await
        })
        .await;
    }

    let (fresh, _) =
        call("", "offsets-open-fresh.json", async |client| client.open_offsets(name, &both[..1]).await).await;
    assert_eq!(fresh.unwrap()[&both[0]].next(), 0);
    let (short, request) =
        call("", "offsets-get.json", async |client| client.offsets(name, both).await).await;
    assert!(short.is_err_and(|error| error.to_string().contains("no offset for shard 1")));
    assert_eq!(request.gist(), Message::captured("offsets-get").await.gist());
    let done = Offset { version: Some(0), session_id: Some(1), ..Offset::before(42, 1_768_465_800_123) };
    agree("offsets-commit", "", "put-ok.json", async |client| {
        client.commit_offsets(name, &[(both[0], done)].into()).await
    })
    .await;
    let reset =
        both.iter().copied().zip([10, 0].map(|next| Offset::before(next, 1_768_465_800_000))).collect();
    agree("offsets-reset", "", "put-ok.json", async |client| client.reset_offsets(name, &reset).await).await;

    let joined = agree("group-join", "", "group-join.json", async |client| {
        client.join(name, Duration::from_secs(60)).await
    })
    .await;
    let member = &Member { consumer_id: format!("{SUBSCRIPTION}-consumer-1"), version_id: 1, ..joined };
    let assigned = agree("group-heartbeat", "", "group-heartbeat.json", async |client| {
        client.heartbeat(name, member, both, &[]).await
    });
    assert_eq!(assigned.await.shards, both[..1]);
    agree("group-sync", "", "put-ok.json", async |client| {
        client.sync(name, member, &both[1..], &both[..1]).await
    })
    .await;
    agree("group-leave", "", "put-ok.json", async |client| client.leave(name, member).await).await;
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn recorded_pages_and_errors_are_read() {
    let read =
        async |client: &Client| client.read(ShardId(0), "30005af19b3800000000000000090001", 1000).await;
    for entry in index("responses") {
        let file = entry["file"].as_str().unwrap();
        if file.starts_with("error") {
            let stated: Value = serde_json::from_slice(&recorded(&format!("responses/{file}"))).unwrap();
            assert_eq!(
                call("", file, async |client| client.schema().await).await.0.unwrap_err().code(),
                stated["ErrorCode"]
            );
        } else if let Some(decoded) = entry["decoded"]["records"].as_array() {
            let records = agree("get-records-pb", "", file, read).await.unwrap().records;
            assert_eq!(records.len(), decoded.len());
            for (record, decoded) in records.iter().zip(decoded) {
                let values = record.values().unwrap();
                let texts = serde_json::json!(Vec::from_iter(
                    values.iter().map(|value| value.as_deref().map(String::from_utf8_lossy))
                ));
                assert!(
                    texts == decoded["data"] || decoded["blob_length"] == values[0].as_ref().unwrap().len(),
                    "{file}"
                );
                assert_eq!(record.sequence, decoded["sequence"].as_i64());
            }
        }
    }
    let page =
        agree("get-records-json", "enablePb=false", "get-records-blob-attributes.json", read).await.unwrap();
    assert_eq!(page.records[0].values().unwrap(), [Some("AAAA".into())]);
    assert_eq!(Vec::from_iter(page.records[0].attributes()), [("key1", "value1"), ("key2", "value2")]);
}
