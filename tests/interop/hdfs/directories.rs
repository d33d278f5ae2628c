//! Erasure-coded directories and encryption zones.

use super::{AVRO_BODIES, Load, WIDE, client_of_lake};

#[test]
fn a_file_in_an_erasure_coded_directory_is_replicated() {
    let cluster = &WIDE.get().cluster;
    let scratch = &client_of_lake(cluster, "");
    cluster.ask(&["erasure-code", "/coded", "XOR-2-1-1024k"]);
    let mut load = Load::new(scratch, "coded");
    let agent = load.start("");
    load.deliver(&agent, 1000);
    assert_eq!(load.finish_exactly(agent, cluster), 1);
}

#[test]
fn an_encryption_zone_gets_no_plain_bytes_and_gives_no_schema() {
    let cluster = &WIDE.get().cluster;
    let scratch = &client_of_lake(cluster, "");
    cluster.ask(&["encrypt", "/zone"]);
    scratch.write("long.avsc", "\"long\"");
    cluster.ask(&["put", &scratch.absolute("long.avsc"), "/zone/long.avsc"]);
    for (name, settings, expected) in [
        ("zone", String::new(), "write to"),
        ("raw", "hdfs.path=hdfs://lake/.reserved/raw/zone".into(), "write to"),
        ("secret", format!("{AVRO_BODIES};serializer.schemaURL=hdfs://lake/zone/long.avsc"), "read"),
    ] {
        let mut load = Load::new(scratch, name);
        load.add(1);
        load.start(&settings).expect_log(&format!(
            "it is in an encryption zone, which only a sink with `runtime = java` can {expected}"
        ));
    }
    assert_eq!(cluster.list("/zone"), ["long.avsc"]);
}

/// The schema fills more than a stripe, and each part of it is needed to parse it.
#[test]
fn a_schema_is_read_with_any_one_node_down() {
    let cluster = &WIDE.exclusive().cluster;
    let scratch = &client_of_lake(cluster, "");
    let mut random = fastrand::Rng::with_seed(1);
    let blanks = String::from_iter((0..3_300_000).map(|_| [' ', '\t', '\r', '\n'][random.usize(..4)]));
    scratch.write("line.avsc", format!(r#"{{"type": "fixed", {blanks} "name": "Line", "size": 14}}"#));
    let directories = ["replicated", "XOR-2-1-1024k", "RS-3-2-1024k"];
    for directory in directories {
        if directory != "replicated" {
            cluster.ask(&["erasure-code", &format!("/{directory}"), directory]);
        }
        cluster.ask(&["put", &scratch.absolute("line.avsc"), &format!("/{directory}/line.avsc")]);
    }
    for node in 0..4 {
        cluster.stop_data_node(node);
        for directory in directories {
            let name = format!("{directory}-without-{node}");
            let mut load = Load::new(scratch, &name);
            let agent =
                load.start(&format!("{AVRO_BODIES};serializer.schemaURL=hdfs://lake/{directory}/line.avsc"));
            load.deliver(&agent, 1);
            agent.stop();
        }
        cluster.start_data_node(node);
    }
}
