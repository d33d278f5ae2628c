//! `checkpointTable`: each row is stored once, and in any doubt it repeats.

use super::*;

on_each_engine! {
    kills_repeat_no_row,
    a_commit_of_unknown_outcome_repeats_no_row,
    only_what_the_checkpoint_has_for_this_table_is_held_back,
    repeats_that_come_unexpected_are_taken_back,
    a_checkpoint_that_cannot_be_kept_is_a_fault,
}

const TOO_LONG: &str = "far too long for the column\n";

/// A sink whose user may make tables.
fn keeping(database: &Database, table: &str, checkpoint: &str, settings: &str) -> String {
    database.sql(&format!(
        "CREATE USER IF NOT EXISTS keeper IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON test.* TO keeper"
    ));
    sink(database, table, &format!("checkpointTable={checkpoint};{settings}"))
        .replace("user=app", "user=keeper")
}

fn create_narrow(database: &Database, table: &str, key: &str) {
    database.sql(&format!("CREATE TABLE {table} (message VARCHAR(20) {key}, createTime DATETIME)"));
}

fn count(database: &Database, from: &str) -> u64 {
    database.sql(&format!("SELECT COUNT(*) FROM {from}")).trim().parse().unwrap()
}

/// Two sinks share a memory channel and a table. A third drains a file channel into a table that would refuse a repeat.
fn kills_repeat_no_row(database: &Database) {
    const ROWS_PER_FILE: u64 = 1000;
    let kills = std::env::var("FLUMEN_KILLS").map_or(3, |kills| kills.parse().unwrap());
    let scratch = Scratch::new();
    create_narrow(database, "keyless", "");
    create_narrow(database, "keyed", "PRIMARY KEY");
    // The server has to find the bad rows, so that batches are split.
    let sink = |table, channel| {
        keeping(database, table, "of_kills", &format!("exactValues=false;channel={channel}"))
    };
    let configuration = [
        "a1.sources=r1\na1.channels=c1 c2\na1.sinks=k1 k2 k3\n".to_owned(),
        keys("sources.r1", &format!("channels=c1 c2;{TAIL}")),
        keys("channels.c1", MEMORY),
        keys("channels.c2", FILE),
        keys("sinks.k1", &sink("keyless", "c1")),
        keys("sinks.k2", &sink("keyless", "c1")),
        keys("sinks.k3", &sink("keyed", "c2")),
    ];
    scratch.write("in/a.log", "");
    let mut rows = 0;
    for round in 0..kills {
        for file in ["in/a.log", "in/b.log", "in/c.log"] {
            let middle = rows + fastrand::u64(..ROWS_PER_FILE);
            let lines = numbered(rows..middle) + TOO_LONG + &numbered(middle..rows + ROWS_PER_FILE);
            scratch.append(file, lines);
            rows += ROWS_PER_FILE;
        }
        let watched = ["keyless", "keyed"][round % 2];
        let before = count(database, watched);
        let agent = database.agent(&scratch, "a", &configuration.concat());
        let enough = before + fastrand::u64(1..=(rows - before) * 2 / 3);
        wait_until("rows arrive", || count(database, watched) >= enough);
        agent.kill();
    }
    let agent = database.agent(&scratch, "a", &configuration.concat());
    let totals = |table| database.sql(&format!("SELECT COUNT(DISTINCT message), COUNT(*) FROM {table}"));
    for table in ["keyless", "keyed"] {
        wait_until("all rows arrive", || totals(table).starts_with(&format!("{rows}\t")));
    }
    agent.stop();
    assert_eq!(["keyless", "keyed"].map(totals), [(); 2].map(|()| format!("{rows}\t{rows}\n")));
    // A kill may have cut a line of the log.
    let log = scratch.read("a.state/dirty.jsonl");
    assert!(log.matches(TOO_LONG.trim_end()).count() >= kills * 6 && !log.contains("line 0"), "{log}");
}

/// In an upsert whose batch is several statements, and whose trigger counts each change of a row.
fn a_commit_of_unknown_outcome_repeats_no_row(database: &Database) {
    let scratch = Scratch::new();
    database.sql(
        "CREATE TABLE unsure (id INT PRIMARY KEY, item VARCHAR(9) NOT NULL, qty INT, changes INT NOT NULL DEFAULT 0); \
         CREATE TRIGGER counted BEFORE UPDATE ON unsure FOR EACH ROW SET NEW.changes = OLD.changes + 1",
    );
    let port = free_port();
    let mut relay = database.command(&scratch, "python3");
    relay.arg(interop_file("oceanbase/relay.py")).args([port, database.port].map(|port| port.to_string()));
    let relay = Process::spawn("relay", relay);
    relay.expect_log("ready");
    let settings = "serializer=JSON;serializer.fieldnames=id,item,qty;upsert=true";
    let sink = keeping(database, "unsure", "of_unsure", settings)
        .replace(&format!("port={}", database.port), &format!("port={port}"));
    scratch.write("in/a.log", "");
    let agent = database.agent(&scratch, "a", &flow(TAIL, MEMORY, &sink));
    for (id, order) in [(1, "lose"), (2, "delay")] {
        scratch.write("order", order);
        scratch.append("in/a.log", format!("{{\"id\":{id},\"item\":\"tea\"}}\n{{\"id\":{id},\"qty\":3}}\n"));
        relay.expect_log(&format!("done: {order}"));
        expect_books(&scratch, 0, id * 2);
    }
    // The event that finds no row is not recorded, so it goes to the dirty log though its batch has been committed.
    scratch.write("order", "lose");
    scratch.append("in/a.log", "{\"id\":3,\"item\":\"jam\"}\n{\"id\":4,\"qty\":1}\n");
    expect_dirty(&scratch, &["{\"id\":4,\"qty\":1}"]);
    agent.stop();
    assert_eq!(
        database.sql("SELECT * FROM unsure ORDER BY id"),
        "1\ttea\t3\t1\n2\ttea\t3\t1\n3\tjam\tNULL\t0\n"
    );
}

#[track_caller]
fn expect_books(scratch: &Scratch, delivered: u64, repeats: u64) {
    scratch.expect_figure("/channels/0/books/repeats", repeats);
    scratch.expect_figure("/channels/0/books/delivered", delivered);
}

/// A stopped host whose file channel holds ten events.
struct Image(Scratch);

impl Image {
    fn new() -> Self {
        let image = Self(Scratch::new());
        image.0.write("in/a.log", numbered(0..10));
        let agent = image.0.agent("a", &flow(TAIL, FILE, &dead_sink()));
        image.0.expect_figure("/channels/0/books/accepted", 10);
        agent.stop();
        image.shell("mkdir image; cp -a a.state state channel image");
        image
    }

    fn shell(&self, line: &str) {
        assert!(self.0.command("/bin/sh").args(["-ec", line]).status().unwrap().success());
    }

    /// Starts a clone, whose log goes on with lines of its own.
    fn start(&self, database: &Database, sink: &str, own_lines: &str) -> Process {
        let length = numbered(0..10).len();
        // The channel keeps its directories, as on a cloned disk. In a copy of them the backlog would get new origins.
        self.shell("rm -r a.state state; find channel -type f -delete; cp -a image/* .");
        self.shell(&format!("truncate -s {length} in/a.log"));
        self.0.append("in/a.log", own_lines);
        database.agent(&self.0, "a", &flow(TAIL, FILE, sink))
    }
}

fn only_what_the_checkpoint_has_for_this_table_is_held_back(database: &Database) {
    let image = Image::new();
    let scratch = &image.0;
    create_narrow(database, "cloned", "");
    create_narrow(database, "beside", "");
    // The name stays a name.
    let clone = |table: &str, own_lines: &str| {
        image.start(database, &keeping(database, table, "it's `shared", ""), own_lines)
    };
    let run = |table: &str, own_lines: &str, delivered: u64, repeats: u64| {
        let agent = clone(table, own_lines);
        expect_books(scratch, delivered, repeats);
        agent.stop();
    };
    run("cloned", &numbered(10..12), 12, 0);
    run("cloned", &numbered(12..15), 3, 10);
    expect_rows(database, "SELECT message FROM cloned ORDER BY message", &numbered(0..15));
    database.sql("CREATE TABLE backup AS SELECT * FROM `it's ``shared`");
    run("beside", "", 10, 0);
    database.sql("DELETE FROM `it's ``shared`; INSERT INTO `it's ``shared` SELECT * FROM backup");
    run("beside", "", 10, 0);

    let agent = clone("beside", "");
    expect_books(scratch, 0, 10);
    database.sql("DROP TABLE `it's ``shared`");
    scratch.append("in/a.log", numbered(10..11));
    expect_books(scratch, 1, 10);
    agent.stop();
    run("beside", "", 10, 0);
    assert_eq!(count(database, "beside"), 31);
}

/// The first batch of a connection has no repeat, so the second is inserted before the checkpoint table is asked.
fn repeats_that_come_unexpected_are_taken_back(database: &Database) {
    let image = Image::new();
    for (table, key) in [("unexpected", ""), ("unexpected_keys", "PRIMARY KEY")] {
        create_narrow(database, table, key);
        let check = "CHECK (message > 'line 000000006')";
        database.sql(&format!("ALTER TABLE {table} ADD CONSTRAINT only_late {check}"));
        let agent = image.start(database, &keeping(database, table, "of_unexpected", ""), "");
        expect_books(&image.0, 3, 0);
        agent.stop();
        drop_check(database, table, "only_late");
        let agent = image.start(database, &keeping(database, table, "of_unexpected", "batchSize=5"), "");
        expect_books(&image.0, 7, 3);
        agent.stop();
        expect_rows(database, &format!("SELECT message FROM {table} ORDER BY message"), &numbered(0..10));
    }
}

fn drop_check(database: &Database, table: &str, name: &str) {
    let kind = if database.engine == Engine::MariaDb { "CONSTRAINT" } else { "CHECK" };
    database.sql(&format!("ALTER TABLE {table} DROP {kind} {name}"));
}

/// Two clones send the same events to a collector, whose memory channel takes both.
#[test]
fn a_batch_that_has_an_event_twice_stores_it_once() {
    let database = &*MARIADB.get();
    let (image, scratch, port) = (Image::new(), Scratch::new(), free_port());
    let sink = keeping(database, "doubled", "of_doubled", "");
    let _collector = scratch.agent("a", &flow(&rpc_source("avro", port), MEMORY, &sink));
    for _ in 0..2 {
        let agent = image.start(database, &rpc_sink("avro", port), "");
        expect_books(&image.0, 10, 0);
        agent.stop();
    }
    create_narrow(database, "doubled", "");
    scratch.run("ctl retry k1");
    expect_books(&scratch, 10, 10);
    expect_rows(database, "SELECT message FROM doubled", &numbered(0..10));
}

fn a_checkpoint_that_cannot_be_kept_is_a_fault(database: &Database) {
    let scratch = Scratch::new();
    create_narrow(database, "waiting", "");
    database.sql(&format!(
        "CREATE USER humble IDENTIFIED BY '{PASSWORD}'; GRANT INSERT ON test.waiting TO humble"
    ));
    scratch.write("in/a.log", numbered(0..10));
    let settings =
        sink(database, "waiting", "checkpointTable=checkpoints").replace("user=app", "user=humble");
    let agent = database.agent(&scratch, "a", &flow(TAIL, MEMORY, &settings));
    let log = agent.expect_log(", and grant SELECT");
    let statement = log.split_once("have its owner run ").unwrap().1.split_once(", and grant").unwrap().0;
    let frozen = include_str!("../../frozen/checkpoint-table-v1.sql");
    assert!(frozen.contains(statement) && log.contains("a privilege is missing"), "{log}");

    let trigger = |body: &str| format!("CREATE TRIGGER hindrance BEFORE {body}");
    let mut steps = vec![
        (
            "CREATE TABLE checkpoints (stream INT); GRANT SELECT, INSERT, UPDATE ON test.checkpoints TO humble".to_owned(),
            "are not those of a checkpoint table",
        ),
        (format!("DROP TABLE checkpoints; {frozen}"), "DELETE command denied"),
    ];
    if !database.is_oceanbase() {
        steps.push((
            "ALTER TABLE checkpoints ENGINE=MyISAM".into(),
            "checkpoints: its engine has no transactions",
        ));
        steps.push(("ALTER TABLE waiting ENGINE=MyISAM".into(), "waiting: its engine has no transactions"));
    }
    let newer = trigger("INSERT ON checkpoints FOR EACH ROW SET NEW.version = 2");
    let engines = "ALTER TABLE checkpoints ENGINE=InnoDB; ALTER TABLE waiting ENGINE=InnoDB;";
    let engines = if database.is_oceanbase() { "" } else { engines };
    steps.push((
        format!("{newer}; GRANT DELETE ON test.checkpoints TO humble; {engines}"),
        "needs a newer flumen",
    ));
    // This fails only the last statement before the commit, with an error that would otherwise blame a row.
    steps.push((
        "ALTER TABLE checkpoints ADD CONSTRAINT unwritable CHECK (LENGTH(ledger) = 0 OR used_at < '2020-01-01'); \
         DROP TRIGGER hindrance"
            .into(),
        "(error ",
    ));
    for (trouble, message) in steps {
        database.sql(&trouble);
        let seen = agent.log().len();
        scratch.run("ctl retry k1");
        wait_for(|| Some(agent.log()).filter(|log| log[seen..].contains(message)).ok_or_else(|| agent.log()));
    }
    assert_eq!(count(database, "waiting"), 0);
    drop_check(database, "checkpoints", "unwritable");
    scratch.run("ctl retry k1");
    expect_rows(database, "SELECT message FROM waiting ORDER BY message", &numbered(0..10));
    agent.stop();
    expect_dirty(&scratch, &[]);
}

#[test]
fn the_rows_that_were_used_longest_ago_are_deleted() {
    let database = &*MARIADB.get();
    create_narrow(database, "swept", "");
    let frozen = include_str!("../../frozen/checkpoint-table-v1.sql").replace("checkpoints", "crowded");
    database.sql(&format!(
        "{frozen} INSERT INTO crowded SELECT LPAD(seq, 32, '0'), 0, 1, 0, '', 1, '2019-06-01' FROM seq_1_to_200000"
    ));
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..1));
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, &keeping(database, "swept", "crowded", "")));
    expect_rows(database, "SELECT message FROM swept", &numbered(0..1));
    assert_eq!(
        [count(database, "crowded WHERE used_at < '2019-06-01'"), count(database, "crowded")],
        [0, 200_002]
    );
}
