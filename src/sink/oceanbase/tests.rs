use super::TYPE;
use crate::event::{Batch, Event, Headers};
use crate::status::Kind;
use crate::testing::{self, with_section};
use crate::wire::mysql::mock::{MockMysql, PACKET_BYTES};

/// Gives the statements that a batch made, and the reasons for what was rejected.
async fn insert(server: &MockMysql, settings: &str, batch: Batch) -> (Vec<String>, Vec<String>) {
    let mut sink = testing::single_sink(&TYPE, &(server.settings() + settings))
        .build(crate::sink::SinkContext { probe: testing::probe(Kind::Sink), state_dir: "".into() });
    sink.prepare().await.unwrap();
    let outcome = sink.deliver(batch).await;
    assert!(outcome.retry.is_none(), "{outcome:?}");
    (
        server.take_inserts(),
        outcome.rejected.into_iter().map(|one| one.reason.in_detail().to_owned()).collect(),
    )
}

#[tokio::test]
async fn each_form_of_user_name_is_in_the_handshake_as_it_was_written() {
    let server = MockMysql::started();
    for user in
        ["test_user001@mysql001", "test_user001@mysql001#obcluster", "obcluster:mysql001:test_user001"]
    {
        insert(&server, &format!("user={user}"), Batch::default()).await;
        // The name follows 32 bytes of flags and filler, and ends in a zero.
        assert_eq!(&server.last_handshake()[32..][..=user.len()], format!("{user}\0").as_bytes());
    }
}

#[tokio::test]
async fn columns_come_from_fields_and_headers() {
    let server = MockMysql::started();
    let headers = Headers::from_iter([("host", "web'1")]);
    let cases = [
        (
            "serializer=DELIMITED\nserializer.fieldnames=a,,b",
            "\u{feff}1,x,NULL\r",
            "(`a`,`b`,`h`) VALUES ('1',NULL,'web''1')",
        ),
        (
            "serializer=REGEX\nserializer.regex=(.)-(.)?\nserializer.fieldnames=a,b",
            "1-",
            "(`a`,`b`,`h`) VALUES ('1',NULL,'web''1')",
        ),
        (
            "serializer=JSON\nserializer.fieldnames=a,b",
            r#"{"b":"null","a":true}"#,
            "(`a`,`b`,`h`) VALUES ('1','null','web''1')",
        ),
        (
            "timeColumn=\"\"\nupsert=true",
            "x",
            "(`message`,`h`) VALUES ('x','web''1') ON DUPLICATE KEY UPDATE `message`=VALUES(`message`),`h`=VALUES(`h`)",
        ),
    ];
    for (settings, body, expected) in cases {
        let batch = Batch::from_iter([Event { headers: &headers, body: body.as_bytes() }]);
        let (statements, _) = insert(&server, &format!("header.host=h\n{settings}"), batch).await;
        assert_eq!(statements, [format!("INSERT INTO `t` {expected}")]);
    }
}

#[tokio::test]
async fn statements_keep_within_the_packet_limit_and_a_row_beyond_it_is_rejected() {
    let server = MockMysql::started();
    let bodies = [1500, 1500, PACKET_BYTES, 1500, 1500].map(|length| "x".repeat(length));
    let (statements, reasons) = insert(&server, "", Batch::of_bodies(bodies)).await;
    assert_eq!(
        Vec::from_iter(statements.iter().map(|sql| (sql.matches("('x").count(), sql.len() < PACKET_BYTES))),
        [(2, true); 2]
    );
    assert_eq!(reasons, ["a row of 4.0 KiB does not fit the server's max_allowed_packet of 4.0 KiB"]);
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("hostname=a", "`port` is required"),
        ("hostname=a:b", "has `a:b`, which is not host:port"),
        ("hostname=a:1\nheader.x=Message", "names the column `Message`, which is filled already"),
        ("hostname=a:1\ncheckpointTable=d.t", "must be another table than `tableName`"),
        ("hostname=a:1\nbodyColumn=\"\"\ntimeColumn=\"\"", "no other column is filled"),
    ];
    for (settings, expected) in cases {
        let (plan, findings) =
            with_section(&format!("databaseName=d\ntableName=t\nuser=u\n{settings}"), TYPE.check);
        assert!(
            plan.is_err() && findings.errors().any(|error| error.message.contains(expected)),
            "{findings:?}"
        );
    }
}

#[tokio::test]
async fn what_the_server_quotes_of_a_row_is_only_in_the_detail() {
    let server = MockMysql::started();
    let mut sink = testing::single_sink(&TYPE, &server.settings())
        .build(crate::sink::SinkContext { probe: testing::probe(Kind::Sink), state_dir: "".into() });
    sink.prepare().await.unwrap();
    let outcome = sink.deliver(Batch::of_bodies(["taken", "frozen"])).await;
    let reason = &outcome.rejected[0].reason;
    assert_eq!(reason.as_str(), "the server refused the row (error 1062)");
    assert_eq!(reason.in_detail(), "Duplicate entry 'taken' for key 'PRIMARY' (error 1062)");
    let (_, fault) = outcome.retry.unwrap();
    assert_eq!(fault.cause, "Read-only at ... (error 1290)");
    assert_eq!(fault.cause_in_detail(), "Read-only at 'frozen' (error 1290)");
}
