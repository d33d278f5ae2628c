use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use proptest::prelude::*;

use super::events::{put_events, read_events};
use super::handshake::{FLUME_HASH, Match, Meta, OWN_HASH, PROTOCOL, Request, Response};
use super::*;
use crate::event::{Batch, Event, Headers, Place, Places, StreamId};
use crate::status::Identity;
use crate::testing::{any_batch, damaged, numbered, seeded};
use crate::wire::frame::Frame;
use crate::wire::rpc::{Answer, Call, Requester, Responder};

fn unframe(frame: &[u8]) -> Frame {
    Frame { serial: u32::from_be_bytes(frame[..4].try_into().unwrap()), bytes: frame[12..].to_vec() }
}

fn events_schema() -> Schema {
    let protocol: serde_json::Value = serde_json::from_str(PROTOCOL).unwrap();
    Schema::parse(serde_json::json!({"type": "array", "items": protocol["types"][1]})).unwrap()
}

fn as_value(batch: &Batch) -> Value {
    let record = |event: Event| {
        let headers: HashMap<_, _> =
            event.headers.iter().map(|(name, value)| (name.into(), value.into())).collect();
        Value::Record(vec![
            ("headers".into(), Value::Map(headers)),
            ("body".into(), Value::Bytes(event.body.into())),
        ])
    };
    Value::Array(batch.iter().map(record).collect())
}

#[test]
fn our_hash_is_that_of_our_text() {
    let digest = openssl::hash::hash(openssl::hash::MessageDigest::md5(), PROTOCOL.as_bytes()).unwrap();
    assert_eq!(*digest, OWN_HASH);
}

#[test]
fn a_java_sinks_first_call_gets_javas_reply() {
    let call =
        [&FLUME_HASH[..], b"\0", &FLUME_HASH, b"\x02\0\0\x16appendBatch\x02\x02\x02k\x02v\0\x020\0"].concat();
    let mut responder = AvroResponder::default();
    let Ok(Call::Append { batch, ok, failed, .. }) = responder.decode(Frame { serial: 1, bytes: call })
    else {
        panic!()
    };
    assert_eq!(
        batch,
        [Event { headers: &Headers::from_iter([("k", "v")]), body: b"0" }].into_iter().collect()
    );
    assert_eq!((unframe(&ok).bytes, unframe(&failed).bytes), (vec![0; 7], vec![0, 0, 0, 0, 0, 0, 2]));
    assert!(!responder.peer_relies_on_order());
}

#[test]
fn an_unknown_client_is_asked_for_its_protocol_and_checked() {
    let offer = |protocol: Option<&str>| {
        let mut bytes = Vec::new();
        let client_protocol = protocol.map(str::as_bytes);
        Request { client_hash: &[7; 16], client_protocol, server_hash: &[7; 16], meta: Meta::default() }
            .write(&mut bytes);
        bytes.extend(b"\0\x0cappend\0\x02x");
        AvroResponder::default().decode(Frame { serial: 1, bytes })
    };
    let matched = |reply: &[u8]| Response::read(&mut binary::Cursor::new(&reply[12..])).unwrap().matched;
    assert!(matches!(offer(None), Ok(Call::Answered { reply, .. }) if matched(&reply) == Match::None));
    assert!(matches!(offer(Some(PROTOCOL)), Ok(Call::Append { ok, .. }) if matched(&ok) == Match::Client));
    assert!(offer(Some(&PROTOCOL.replace(r#""name":"headers""#, r#""name":"tags""#))).is_err());
}

#[test]
fn a_client_repeats_its_call_once_for_a_server_that_does_not_know_it() {
    let mut requester = AvroRequester::default();
    let unknown = |serial| {
        let mut bytes = Vec::new();
        Response { matched: Match::None, meta: Meta::default() }.write(&mut bytes);
        Frame { serial, bytes }
    };
    requester.encode(&Batch::default()).unwrap();
    assert_eq!(requester.decode(unknown(1)).unwrap(), Answer::Repeat);
    let repeated = unframe(&requester.encode(&Batch::default()).unwrap());
    assert_eq!(
        Request::read(&mut binary::Cursor::new(&repeated.bytes)).unwrap().client_protocol,
        Some(PROTOCOL.as_bytes())
    );
    assert!(requester.decode(unknown(2)).is_err());
}

#[test]
fn a_client_sends_ahead_only_to_a_server_that_keeps_order() {
    let mut to_java = AvroRequester::default();
    to_java.decode(Frame { serial: 1, bytes: vec![0; 7] }).unwrap();
    assert_eq!(to_java.window(), 1);

    let mut requester = AvroRequester::default();
    let mut responder = AvroResponder::default();
    let call = responder.decode(unframe(&requester.encode(&Batch::default()).unwrap())).unwrap();
    let Call::Append { failed, .. } = call else { panic!() };
    assert_eq!(requester.decode(unframe(&failed)).unwrap(), Answer::Refused);
    assert!(requester.window() > 1 && responder.peer_relies_on_order());
}

fn with_origins() -> Batch {
    let mut batch = numbered(0..2);
    batch.set_origin(
        StreamId::from_bytes([7; 16]),
        10,
        Places::Listed([10..30, 30..35].map(Place::of).into()),
    );
    batch
}

/// The events of a call, and the answer that they are stored.
fn receive(responder: &mut AvroResponder, call: &[u8]) -> (Batch, Frame) {
    let Ok(Call::Append { batch, ok, .. }) = responder.decode(unframe(call)) else { panic!() };
    (batch, unframe(&ok))
}

fn flumen() -> Option<Identity> {
    Some(Identity::default())
}

#[test]
fn every_call_to_a_flumen_has_the_origins_and_that_tells_whether_it_keeps_them() {
    for keeps_origins in [true, false] {
        let mut requester = AvroRequester::new(flumen(), usize::MAX);
        let mut responder = AvroResponder::new(flumen(), keeps_origins);
        for _call in 0..2 {
            let (batch, ok) = receive(&mut responder, &requester.encode(&with_origins()).unwrap());
            assert!(batch.origins().eq(with_origins().origins()));
            requester.decode(ok).unwrap();
            assert_eq!(requester.peer_keeps_origins(), keeps_origins);
        }
    }
}

fn frozen(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/frozen/avro-hop/{name}.bin", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_frozen_call_gives_its_origins() {
    let (batch, _) = receive(&mut AvroResponder::new(flumen(), true), &frozen("call-with-origins"));
    assert!(batch == with_origins() && batch.origins().eq(with_origins().origins()));
}

#[test]
fn the_first_release_is_understood_at_either_end() {
    let (batch, ok) = receive(&mut AvroResponder::new(flumen(), true), &frozen("call-0.1.0"));
    assert!(batch == numbered(0..2) && !batch.has_origins());
    assert_eq!(ok.bytes, unframe(&frozen("reply-0.1.0")).bytes);

    let mut requester = AvroRequester::new(flumen(), usize::MAX);
    assert_eq!(requester.encode(&with_origins()).unwrap(), frozen("call-with-origins"));
    assert_eq!(requester.decode(unframe(&frozen("reply-0.1.0"))).unwrap(), Answer::Stored);
    assert!(requester.window() > 1 && !requester.peer_keeps_origins());
}

#[test]
fn flume_is_told_nothing_once_it_has_answered_or_when_it_calls() {
    let mut to_java = AvroRequester::new(flumen(), usize::MAX);
    to_java.encode(&with_origins()).unwrap();
    to_java.decode(Frame { serial: 1, bytes: vec![0; 7] }).unwrap();
    assert!(unframe(&to_java.encode(&with_origins()).unwrap()).bytes.starts_with(b"\0\x16appendBatch"));

    let call = [&[0; 12], &FLUME_HASH[..], b"\0", &FLUME_HASH, b"\0\0\x16appendBatch\0"].concat();
    assert_eq!(receive(&mut AvroResponder::new(flumen(), true), &call).1.bytes, [0; 7]);
}

#[test]
fn origins_are_left_out_where_they_would_make_a_frame_too_large() {
    let call = |limit| AvroRequester::new(flumen(), limit).encode(&with_origins()).unwrap();
    let whole = call(usize::MAX).len();
    let (batch, _) = receive(&mut AvroResponder::default(), &call(whole - 1));
    assert!(call(whole).len() == whole && call(whole - 1).len() < whole);
    assert!(batch == with_origins() && !batch.has_origins());
}

#[test]
fn blocks_may_be_several_and_carry_their_size() {
    let bytes = b"\x01\x06\0\x02a\x02\0\x02b\0".to_vec();
    assert_eq!(read_events(bytes, 0, true).unwrap(), Batch::of_bodies(["a", "b"]));
}

#[test]
fn a_flood_of_empty_events_is_refused() {
    let mut bytes = Vec::new();
    binary::put_long(&mut bytes, 1_000_001);
    bytes.resize(3_000_000, 0);
    assert!(read_events(bytes, 0, true).unwrap_err().to_string().contains("more than 1000000 events"));
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn events_agree_with_apache_avro_both_ways(batch in any_batch()) {
let schema = events_schema();let mut ours = Vec::new();
        put_events(&mut ours, &batch);
        let reader = GenericDatumReader::builder(&schema).build().unwrap();
        prop_assert_eq!(reader.read_value(&mut ours.as_slice()).unwrap(), as_value(&batch));
        let theirs = GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(as_value(&batch)).unwrap();
        prop_assert_eq!(read_events(theirs, 0, true).unwrap(), batch);
    }

    #[test]
    fn a_cut_call_is_never_taken_for_events(batch in any_batch(), cut in any::<prop::sample::Index>()) {
        let mut frame = unframe(&AvroRequester::default().encode(&batch).unwrap());
        frame.bytes.truncate(cut.index(frame.bytes.len()));
        prop_assert!(AvroResponder::default().decode(frame).is_err());
    }

    #[test]
    fn an_altered_call_or_reply_causes_no_panic(batch in any_batch(), seed in any::<u64>()) {
        let call = damaged(&AvroRequester::default().encode(&batch).unwrap()[12..], seed);
        let size = call.len();
        if let Ok(Call::Append { batch, ok, .. }) = AvroResponder::default().decode(Frame { serial: 1, bytes: call }) {
            prop_assert!(batch.iter().map(|event| event.body.len()).sum::<usize>() <= size);
            let _ = AvroRequester::default().decode(Frame { serial: 1, bytes: damaged(&ok[12..], seed) });
        }
    }
}
