//! A Replicat with an operation that the broker, or the encoder, refuses.

use super::*;

/// Has `S.ROWS`, `S.OTHER` and `S.order items` as tables 1 to 3.
fn scribe() -> Scribe {
    let mut scribe = Scribe::new();
    for (index, name) in (1..).zip(["S.ROWS", "S.OTHER", "S.order items"]) {
        scribe.define(index, name, &[("ID", VARCHAR), ("NOTE", VARCHAR)]);
    }
    scribe
}

/// Versions of one row. Gives the offset behind them.
fn versions(scribe: &mut Scribe, table: usize, numbers: std::ops::Range<u32>) -> usize {
    for number in numbers {
        scribe.insert(table, 3, &[Field::Text("k"), Field::Text(&format!("{number:09}"))]);
    }
    scribe.bytes.len()
}

/// A table's topic is `PREFIX.TABLE`. `handler` is further settings.
fn with_files(broker: &Broker, prefix: &str, handler: &str, scribe: &mut Scribe) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("dirdat/tr000000000", scribe.take());
    let settings =
        format!("type=kafka;mode=op;topicMappingTemplate={prefix}.${{tableName}};{AS_LINES};{handler}");
    scratch.write_replicat("MAP *.*, TARGET *.*;", &settings, 0);
    scratch.write(
        "dirprm/kafka-producer-default.properties",
        format!("bootstrap.servers={}\n", broker.address()),
    );
    scratch
}

fn until_end(scratch: &Scratch) -> (i32, String) {
    scratch.run(&format!("{REPLICAT} --until-end --drain-timeout 3600"))
}

#[track_caller]
fn expect_versions(broker: &Broker, topic: &str, numbers: std::ops::Range<u64>) {
    assert_eq!(text(&broker.read(topic, 0)).replace("line k ", "line "), numbered(numbers));
}

#[test]
fn no_key_on_a_compacted_topic_holds_back_every_table_until_the_file_is_mended() {
    let broker = &*BROKER.get();
    broker.create_topic("keyless.ROWS", 1, &[]);
    broker.create_topic("keyless.OTHER", 1, &[("cleanup.policy", "compact")]);
    let mut scribe = scribe();
    let offset = versions(&mut scribe, 1, 0..2500);
    versions(&mut scribe, 2, 0..1);
    versions(&mut scribe, 1, 2500..9000);
    let scratch = &with_files(broker, "keyless", "", &mut scribe);

    let (status, printed) = until_end(scratch);
    let named =
        format!("flumen: cannot deliver the INSERT on S.OTHER at 0/{offset} to {}: ", broker.address());
    assert!(status == 1 && printed.contains(&named) && printed.contains("no key"), "{printed}");
    assert!(printed.contains("S.ROWS: insert 2500\n") && !printed.contains("S.OTHER: "), "{printed}");
    expect_versions(broker, "keyless.ROWS", 0..2500);

    scratch.append("dirprm/r.props", "gg.handler.h.keyMappingTemplate=${primaryKeys}\n");
    let (status, printed) = until_end(scratch);
    assert!(status == 0 && printed.contains("S.ROWS: insert 6500\n"), "{printed}");
    expect_versions(broker, "keyless.ROWS", 0..9000);
    expect_versions(broker, "keyless.OTHER", 0..1);
}

#[test]
fn a_version_that_is_too_large_is_not_overtaken_by_later_ones_until_it_is_skipped() {
    let broker = &*BROKER.get();
    broker.create_topic("large.ROWS", 1, &[("max.message.bytes", "20000")]);
    let mut scribe = scribe();
    let offset = versions(&mut scribe, 1, 0..100);
    scribe.insert(1, 3, &[Field::Text("k"), Field::Text(&"x".repeat(30_000))]);
    versions(&mut scribe, 1, 100..3000);
    let scratch = &with_files(broker, "large", "keyMappingTemplate=${primaryKeys}", &mut scribe);
    scratch.append("dirprm/kafka-producer-default.properties", "batch.size=16384\n");

    let replicat = scratch.start(REPLICAT);
    let line = replicat.expect_log(&format!("cannot deliver the INSERT on S.ROWS at 0/{offset}"));
    assert!(line.contains("`max.message.bytes`"), "{line}");
    wait_until("it is tried again", || scratch.run("ctl -n r status").1.contains(" tries"));
    expect_versions(broker, "large.ROWS", 0..100);

    wait_until("it is skipped", || scratch.run("ctl -n r skip queue --yes").0 == 0);
    broker.read("large.ROWS", 3000);
    replicat.stop();
    let (status, printed) = until_end(scratch);
    assert!(status == 1 && printed.contains("holds 1 event"), "{printed}");
    expect_versions(broker, "large.ROWS", 0..3000);
}

/// Makes a topic that takes a large version which packs well, and refuses the one at the offset that is returned.
fn with_an_unpackable_version(broker: &Broker, topic: &str) -> (Scribe, usize) {
    broker.create_topic(topic, 1, &[("max.message.bytes", "10000")]);
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(20_000));
    let mut scribe = scribe();
    scribe.insert(1, 3, &[Field::Text("k"), Field::Text(&"x".repeat(30_000))]);
    let offset = versions(&mut scribe, 1, 0..10);
    scribe.insert(1, 3, &[Field::Text("k"), Field::Text(&noise)]);
    versions(&mut scribe, 1, 10..1500);
    (scribe, offset)
}

/// Nothing tells the Replicat that this one may be refused, so later versions are on their way by then.
#[test]
fn versions_that_were_stored_behind_a_refused_one_are_sent_again_after_it() {
    let broker = &*BROKER.get();
    let (mut scribe, offset) = with_an_unpackable_version(broker, "packed.ROWS");
    let scratch = &with_files(broker, "packed", "keyMappingTemplate=${primaryKeys}", &mut scribe);
    scratch.append("dirprm/kafka-producer-default.properties", "compression.type=gzip\nbatch.size=8192\n");

    let (status, printed) = until_end(scratch);
    assert!(status == 1 && printed.contains(&format!("the INSERT on S.ROWS at 0/{offset}")), "{printed}");
    let before = broker.count("packed.ROWS") as usize;

    scratch.append("dirprm/r.props", "gg.contentreplaceregex=[0-9A-Za-z]{100}\ngg.contentreplacestring=\n");
    assert_eq!(until_end(scratch).0, 0);
    let again = text(&broker.read("packed.ROWS", 0)[before..]).replace("line k ", "line ");
    assert!(again.ends_with(&format!("line \n{}", numbered(10..1500))), "{again}");
}

#[test]
fn in_transactions_nothing_behind_a_refused_version_is_committed() {
    let broker = &*BROKER.get();
    let (mut scribe, offset) = with_an_unpackable_version(broker, "atomic.ROWS");
    let handler = "keyMappingTemplate=${primaryKeys};transactionsEnabled=true";
    let scratch = &with_files(broker, "atomic", handler, &mut scribe);
    scratch.append("dirprm/kafka-producer-default.properties", "compression.type=gzip\nacks=1\n");
    let after_the_first = || text(&broker.read("atomic.ROWS", 0)[1..]).replace("line k ", "line ");

    let (status, printed) = until_end(scratch);
    assert!(status == 1 && printed.contains(&format!("the INSERT on S.ROWS at 0/{offset}")), "{printed}");
    assert_eq!(after_the_first(), numbered(0..10));

    scratch.append("dirprm/r.props", "gg.contentreplaceregex=[0-9A-Za-z]{100}\ngg.contentreplacestring=\n");
    assert_eq!(until_end(scratch).0, 0);
    assert!(after_the_first().ends_with(&format!("line \n{}", numbered(10..1500))));
}

#[test]
fn a_table_whose_name_makes_no_topic_stalls_unless_the_file_has_it_discarded() {
    let broker = &*BROKER.get();
    broker.create_topic("blank.ROWS", 1, &[]);
    let mut scribe = scribe();
    let offset = versions(&mut scribe, 1, 0..5);
    versions(&mut scribe, 3, 0..7);
    versions(&mut scribe, 1, 5..50);
    let scratch = &with_files(broker, "blank", "", &mut scribe);

    let (status, printed) = until_end(scratch);
    let named = format!("the INSERT on S.order items at 0/{offset}");
    assert!(status == 1 && printed.contains(&named) && printed.contains("not a topic's name"), "{printed}");
    expect_versions(broker, "blank.ROWS", 0..5);

    scratch.append("dirprm/r.prm", "REPERROR (DEFAULT, DISCARD)");
    let (status, printed) = until_end(scratch);
    assert_eq!(status, 1, "{printed}");
    assert!(
        printed.contains("S.ROWS: insert 45\n") && printed.contains("S.order items: dirty 7\n"),
        "{printed}"
    );
    expect_versions(broker, "blank.ROWS", 0..50);
}
