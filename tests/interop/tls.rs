//! TLS with real Flume at either end, from stores that Java's `keytool` made.

use crate::support::*;
use crate::transports::{java_client, relay};

const SERVER: &str = "ssl=true;keystore=server.keys;keystore-password=testpass";
const CLIENT: &str = "ssl=true;truststore=server.trust;truststore-password=testpass";

fn with_stores(store_type: &str, options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.java_stores("server", store_type, options);
    scratch
}

#[test]
fn avro_from_jks() {
    relay(&with_stores("JKS", ""), "avro", SERVER, "ssl=true;truststore=server.trust", "");
}

#[test]
fn avro_with_deflate_from_the_pkcs12_of_java_8() {
    let source = format!("{SERVER};keystore-type=PKCS12");
    let sink = format!("{CLIENT};truststore-type=PKCS12");
    let deflate = |settings| format!("{settings};compression-type=deflate");
    relay(&with_stores("PKCS12", "-J-Dkeystore.pkcs12.legacy"), "avro", &deflate(source), &deflate(sink), "");
}

#[test]
fn thrift_from_pkcs12_in_system_properties() {
    let store = |kind, file| {
        format!(
            "-Djavax.net.ssl.{kind}Store={file} -Djavax.net.ssl.{kind}StorePassword=testpass -Djavax.net.ssl.{kind}StoreType=PKCS12"
        )
    };
    let properties = format!(
        "{} {} -Dflume.ssl.include.protocols=TLSv1.2",
        store("key", "server.keys"),
        store("trust", "server.trust")
    );
    relay(&with_stores("PKCS12", ""), "thrift", "ssl=true", "ssl=true", &properties);
}

#[test]
fn a_wrong_jks_password_is_named() {
    let scratch = with_stores("JKS", "");
    let agent = scratch.agent(
        "a",
        &flow(
            &format!("{};{SERVER};keystore-password=mistyped", rpc_source("avro", free_port())),
            MEMORY,
            ROLL,
        ),
    );
    agent.expect_log("cannot use the keystore server.keys: the password is wrong");
}

#[test]
fn an_untrusted_certificate_is_refused_on_either_side() {
    let (scratch, flumes_port, our_port) = (with_stores("JKS", ""), free_port(), free_port());
    scratch.java_stores("other", "JKS", "");
    scratch.write("in/a.log", "secret\n");
    let _flume =
        scratch.flume("flume", &flow(&format!("{};{SERVER}", rpc_source("avro", flumes_port)), MEMORY, ROLL));
    let sender = scratch.agent(
        "sender",
        &flow(TAIL, MEMORY, &format!("{};ssl=true;truststore=other.trust", rpc_sink("avro", flumes_port))),
    );
    sender.expect_log("the peer's TLS certificate is not trusted");

    let source = format!("{};{SERVER};client-auth=true;truststore=other.trust", rpc_source("avro", our_port));
    let collector = scratch.agent("collector", &flow(&source, MEMORY, ROLL));
    collector.expect_log("listening on");
    let (succeeded, _) = java_client(&scratch, &format!("hosts=h;hosts.h=127.0.0.1:{our_port};{CLIENT}"), "");
    collector.expect_log("the peer has no TLS client certificate");
    assert!(!succeeded && scratch.output("out").is_empty());
}
