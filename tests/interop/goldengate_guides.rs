//! The procedures of the two GoldenGate guides, with the files cut out of their text; and loads from real databases.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::kafka::BROKER;
use crate::shared::Shared;
use crate::support::*;

struct Guide(String);

impl Guide {
    fn new(name: &str) -> Self {
        let path = format!("{}/../shared/guides/goldengate-{name}.txt", env!("CARGO_MANIFEST_DIR"));
        Self(std::fs::read_to_string(path).expect("the guide is beside the repository"))
    }

    /// From the first `start` to the end of the line that holds the next `last`.
    fn cut(&self, start: &str, last: &str) -> String {
        let rest = &self.0[self.0.find(start).unwrap()..];
        let last = rest.find(last).unwrap();
        rest[..last + rest[last..].find('\n').unwrap() + 1].to_owned()
    }
}

#[test]
fn the_movies_reach_the_guides_agent_in_flume_and_in_flumen() {
    let guide = Guide::new("flume-handler");
    let inserts = guide.cut("INSERT INTO", "commit;").replace('\n', "");
    let literal = regex::Regex::new("'([^']*)'").unwrap();
    let values = Vec::from_iter(literal.captures_iter(&inserts).map(|found| found.get(1).unwrap().as_str()));
    let columns = [
        ("MOVIE_ID", NUMBER),
        ("TITLE", VARCHAR),
        ("YEAR", NUMBER),
        ("BUDGET", NUMBER),
        ("GROSS", NUMBER),
        ("PLOT_SUMMARY", VARCHAR),
    ];
    let (mut scribe, mut expected) = (Scribe::new(), String::new());
    scribe.time = 1_476_721_634_000_950;
    scribe.define(1, "ORCL.MOVIEDEMO.MOVIE", &columns).transaction(values.chunks(6), |scribe, place, row| {
        let position = format!("0000000004{:010}", scribe.bytes.len());
        expected +=
            &format!("I,ORCL.MOVIEDEMO.MOVIE,2016-10-17 16:27:14.000950,NOW,{position},{}\n", row.join(","));
        scribe.insert(1, place, &Vec::from_iter(row.iter().map(|value| Field::Text(value))));
    });
    assert_eq!(expected.lines().count(), 3);

    for is_flume in [true, false] {
        let (scratch, port) = (Scratch::new(), free_port().to_string());
        scratch.write("dirdat/mv000000004", &scribe.bytes);
        scratch.write("dirprm/rflume.prm", guide.cut("REPLICAT rflume", "MAP orcl"));
        scratch.write("dirprm/flume_frs.properties", guide.cut("## RFLUME", "javawriter.bootoptions"));
        scratch.write(
            "dirprm/custom-flume-rpc.properties",
            guide.cut("client.type=default\n", "request-timeout").replace("41414", &port),
        );
        let agent = guide
            .cut("## Flume Agent Settings", "rollInterval")
            .replace("41414", &port)
            .replace("0.0.0.0", "127.0.0.1");
        scratch.write("flume_frs.conf", agent.replace("/u01/flumeOut/moviedemo/movie", "in"));
        let mut command = if is_flume { scratch.java("flume", SMALL_JVM) } else { scratch.command(FLUMEN) };
        command.arg(if is_flume { "org.apache.flume.node.Application" } else { "agent" });
        command.args(["--conf-file", "flume_frs.conf", "--name", "oggfrs"]);
        let _agent = Process::spawn("oggfrs", command);
        let mut replicat = scratch.start("replicat dirprm/rflume.prm --exttrail dirdat/mv --until-end");
        assert!(replicat.wait().success());
        replicat.expect_log("PLOT_SUMMARY of ORCL.MOVIEDEMO.MOVIE holds the field delimiter");

        let output = || with_current_ts(&scratch.output("in"), "NOW");
        wait_until("the event is written", || output().len() > expected.len());
        // The sink ends the one event with a newline of its own.
        assert_eq!(output(), format!("{expected}\n"));
    }
}

fn extract(database: &Database, scratch: &Scratch, arguments: &str) -> (bool, String) {
    let mut command = database.command(scratch, FLUMEN);
    let output = command
        .arg("extract")
        .args(arguments.replace("HOST", &format!("127.0.0.1:{}", database.port)).split(' '))
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned())
}

const ORDERS: u64 = 100_000;

static MARIADB: Shared<Database> = Shared::new(Database::mariadb);

fn create_orders(database: &Database) {
    database.sql(&format!(
        "CREATE TABLE Orders (id INT PRIMARY KEY, item VARCHAR(40)); INSERT INTO Orders SELECT seq, MD5(seq) FROM seq_1_to_{ORDERS}"
    ));
}

#[test]
fn every_type_is_carried_or_refused_from_mariadb() {
    every_type_is_carried_or_refused(&MARIADB.get());
}

#[test]
fn every_type_is_carried_or_refused_from_mysql() {
    every_type_is_carried_or_refused(&Database::mysql_in("Asia/Shanghai"));
}

#[test]
fn every_type_is_carried_or_refused_from_oceanbase() {
    every_type_is_carried_or_refused(&Database::oceanbase());
}

#[test]
fn the_guides_load_survives_a_kill() {
    // The guide loads every table of its server.
    let database = &Database::mariadb();
    create_orders(database);
    let broker = &*BROKER.get();
    let (guide, scratch) = (Guide::new("initial-load-to-kafka"), Scratch::new());
    database.sql("CREATE USER ogg IDENTIFIED BY 'p w'; GRANT SELECT ON *.* TO ogg");
    let parameters = guide.cut("EXTRACT eil\nTCPFlushBytes", "TABLE");
    scratch.write(
        "dirprm/eil.prm",
        parameters.replace("<host/IP address>", "localhost").replace("<rmtfile>", "dirdat/il"),
    );
    assert!(
        extract(database, &scratch, "dirprm/eil.prm --source mysql://ogg@HOST")
            .1
            .contains("the user or the password is wrong")
    );
    scratch.write("password", "p w\r\n");
    let (is_done, printed) = extract(
        database,
        &scratch,
        "dirprm/eil.prm --source mysql://ogg@HOST?require_ssl=true&verify_ca=false --password-file password",
    );
    assert!(is_done && printed.contains("loaded 100000 rows of 1 table"), "{printed}");

    let parameters = guide
        .cut("REPLICAT ril", "MAP")
        .replace("<location for Kafka properties file>", "dirprm/Kafka.properties");
    scratch.write("dirprm/ril.prm", parameters.replace("<location for source def file>", "dirdat/il.def"));
    let producer = guide.cut("# address/port", "linger.ms");
    scratch.write(
        "dirprm/kafka.properties",
        producer.replace("<kafka broker servers and ports>", &format!("localhost:{}", broker.sasl_port)),
    );
    let handler = guide
        .cut("gg.handlerlist=kafkahandler", "security.protocol")
        .replace("<user>", "flume")
        .replace("<password>", "secret");
    scratch.write("dirprm/Kafka.properties", &handler);
    let (status, printed) = scratch.run("check -f dirprm/ril.prm");
    let line = 1 + handler.lines().position(|line| line.contains('“')).unwrap();
    assert!(
        status == 1
            && printed
                .contains(&format!("Kafka.properties:{line}: error: `sasl.jaas.config` has a curly quote")),
        "{printed}"
    );
    scratch.write("dirprm/Kafka.properties", handler.replace('“', "\""));

    // The first run finds only part of the load, so that the kill cannot come too late.
    let whole = std::fs::read(scratch.path("dirdat/il000000000")).unwrap();
    scratch.write("dirdat/il000000000", &whole[..whole.len() * 3 / 4]);
    let trust = format!(
        "-Djavax.net.ssl.trustStore={} -Djavax.net.ssl.trustStorePassword=testpass",
        broker.home.path("broker.trust").display()
    );
    let start =
        |more: &str| scratch.start(&format!("replicat dirprm/ril.prm --exttrail dirdat/il {trust} {more}"));
    broker.create_topic("orders", 2, &[]);
    let (replicat, count) = (start(""), broker.counter("orders"));
    wait_until("half is delivered", || count() >= ORDERS / 2);
    assert!(!replicat.log().contains("secret") && !scratch.run("ctl status --json").1.contains("secret"));
    replicat.kill();
    scratch.append("dirdat/il000000000", &whole[whole.len() * 3 / 4..]);
    assert!(start("--until-end").wait().success());

    let mut ids = HashSet::new();
    broker.scan("orders", |record| {
        let message: Value = serde_json::from_slice(&record.value).unwrap();
        assert_eq!((record.key.as_deref(), &message["table"]), (Some("orders"), &json!("test.Orders")));
        ids.insert(message["after"]["id"].as_u64().unwrap());
    });
    assert!((1..=ORDERS).all(|id| ids.contains(&id)), "only {} rows arrived", ids.len());
}

#[test]
fn the_examples_load() {
    let database = &*MARIADB.exclusive();
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    scratch.copy_goldengate_examples("127.0.0.1:9092", &broker.address());
    database.sql("CREATE DATABASE shop; USE shop; CREATE TABLE tmp_a (a INT); CREATE TABLE Stock (a INT, b INT, PRIMARY KEY (a, b)); INSERT INTO Stock VALUES (1, 2), (3, 4)");
    database.sql("SET GLOBAL sql_select_limit = 1");
    let (_, printed) = extract(database, &scratch, "dirprm/eil.prm --source mysql://root@HOST");
    database.sql("SET GLOBAL sql_select_limit = DEFAULT");
    assert!(printed.contains("loaded 2 rows of 1 table"), "{printed}");
    let replicat = |state: &str| {
        assert!(
            scratch
                .start(&format!(
                    "replicat dirprm/ril.prm --exttrail dirdat/il --until-end --state-dir {state}"
                ))
                .wait()
                .success()
        )
    };
    replicat("op");
    let record = broker.read("load.stock", 2).remove(0);
    assert_eq!(
        (record.key.as_deref(), &record.headers[..]),
        (Some("1_2"), &[("op".to_owned(), "I".to_owned())][..])
    );
    let schemas = broker.read("load.schemas", 1);
    assert_eq!(
        (schemas.len(), schemas[0].key.as_deref(), schemas[0].text()),
        (1, Some("shop.Stock"), scratch.read("dirdef/shop.Stock.schema.json"))
    );

    scratch.append(
        "dirprm/kafka-handler.properties",
        "gg.handler.kafka.mode=tx\ngg.handler.kafka.topicMappingTemplate=${groupName}",
    );
    replicat("tx");
    let groups = broker.read("RIL", 1);
    assert_eq!(
        (groups.len(), &groups[0].key, groups[0].text().matches(r#""op_type":"I""#).count()),
        (1, &None, 2)
    );

    for (option, rows) in [("PURGE", 2), ("APPEND", 4)] {
        scratch.write("dirprm/eil.prm", scratch.read("dirprm/eil.prm").replace("PURGE", option));
        assert!(extract(database, &scratch, "dirprm/eil.prm --source mysql://root@HOST").0);
        assert_eq!(scratch.run("trail dump dirdat/il").1.matches(" insert ").count(), rows);
    }
}

#[test]
fn a_load_is_one_snapshot_and_is_followed_as_it_is_written() {
    let database = &*MARIADB.get();
    let scratch = Scratch::new();
    create_orders(database);
    database.sql("CREATE TABLE Payments (id INT PRIMARY KEY); INSERT INTO Payments VALUES (1)");
    // The load waits at the last order until the lock is let go.
    database.sql("DELIMITER //\nCREATE FUNCTION pass() RETURNS BOOL READS SQL DATA BEGIN DO GET_LOCK('gate', 90); RETURN TRUE; END//");
    let mut holder = database.command(&scratch, "mariadb");
    holder.args(["--no-defaults", "-h127.0.0.1", "-uroot", "--unbuffered", &format!("-P{}", database.port)]);
    holder.args(["-e", "SELECT 'held', GET_LOCK('gate', 0); DO SLEEP(90)"]);
    let holder = Process::spawn("holder", holder);
    holder.expect_log("held");
    scratch.write("e.prm", "EXTRACT e\nEXTFILE il, MEGABYTES 1\nTABLE test.Orders, SQLPREDICATE 'WHERE id <= 30000 AND (id < 30000 OR test.pass())';\nTABLE test.Payments;");
    let mut extract =
        scratch.start(&format!("extract e.prm --source mysql://root@127.0.0.1:{}", database.port));
    wait_until("the load has begun", || scratch.path("il000000000").exists());
    let agent = scratch
        .agent("a", &flow("type=trail;trail=il;untilEnd=true;format=json_row;gg.release=21.1", MEMORY, ROLL));
    wait_until("the load is followed", || scratch.output("out").len() > 500_000);
    database.sql("INSERT INTO Payments VALUES (2)");
    assert!(!agent.log().contains("finished") && scratch.path("il.unfinished").exists());
    holder.kill();
    assert!(extract.wait().success() && !scratch.path("il.unfinished").exists());
    agent.expect_log("source r1 finished");
    let output = String::from_utf8(scratch.output("out")).unwrap();
    assert_eq!((output.lines().count(), output.lines().last()), (30_001, Some(r#"{"id":1}"#)));
}

fn every_type_is_carried_or_refused(database: &Database) {
    // The column's type, a value in SQL, and that value in JSON.
    let cases = [
        ("TINYINT", "-128", "-128"),
        ("INT(5) UNSIGNED ZEROFILL", "7", "7"),
        ("BIGINT", "-9223372036854775808", "-9223372036854775808"),
        ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
        (
            "DECIMAL(40,10)",
            "-123456789012345678901234567890.0123456780",
            "-123456789012345678901234567890.0123456780",
        ),
        ("FLOAT", "1.2345678", "1.2345678"),
        ("DOUBLE", "1.7976931348623157e308", "1.7976931348623157e308"),
        ("BIT(9)", "b'100000001'", "257"),
        ("YEAR", "2024", "2024"),
        ("DATE", "'2024-03-09'", r#""2024-03-09""#),
        ("DATETIME(6)", "'2024-03-09 08:14:58.000120'", r#""2024-03-09 08:14:58.000120""#),
        ("TIMESTAMP NULL", "FROM_UNIXTIME(86400)", r#""1970-01-02 00:00:00""#),
        ("TIME(1)", "'-838:00:01.5'", r#""-838:00:01.5""#),
        ("CHAR(3)", "''", r#""""#),
        (
            if database.is_oceanbase() { "VARCHAR(9)" } else { "VARCHAR(9) CHARACTER SET gbk" },
            "'中\"'",
            r#""中\"""#,
        ),
        ("LONGTEXT", "'😀'", r#""😀""#),
        ("ENUM('a', 'b')", "'b'", r#""b""#),
        ("SET('a', 'b')", "'b,a'", r#""a,b""#),
        ("JSON", "'[1]'", r#""[1]""#),
        ("VARBINARY(4)", "x'00ff'", r#""AP8=""#),
        ("LONGBLOB", "REPEAT(x'00', 60000)", &format!("\"{}\"", "A".repeat(80_000))),
        ("POINT", "POINT(0, 0)", ""),
    ];
    type Case<'a> = (&'a str, &'a str, &'a str);
    let list = |item: &dyn Fn(usize, &Case) -> String| {
        Vec::from_iter(cases.iter().enumerate().map(|(index, case)| item(index, case))).join(",")
    };
    database.sql(&format!(
        "SET NAMES utf8mb4; CREATE DATABASE kinds CHARACTER SET utf8mb4; USE kinds; CREATE TABLE `a``l.l` (id INT PRIMARY KEY, {});
         INSERT INTO `a``l.l` VALUES (1, {}); INSERT INTO `a``l.l` (id) VALUES (2);
         CREATE TABLE large (id INT, photo LONGBLOB); INSERT INTO large VALUES (1, REPEAT('x', 70000))",
        list(&|index, case| format!("c{index} {}", case.0)),
        list(&|_, case| case.1.to_owned()),
    ));
    let scratch = Scratch::new();
    scratch.write("e.prm", "EXTRACT e\nEXTFILE il\nTABLE kinds.*;\nTABLE absent.*;");
    let (is_done, printed) = extract(database, &scratch, "e.prm --source mysql://root@HOST");
    assert!(
        !is_done && printed.contains("e.prm:3: error: kinds.large cannot be loaded: a row takes 700"),
        "{printed}"
    );
    assert!(
        printed.contains("e.prm:4: error: `TABLE` matches no table") && !scratch.path("il000000000").exists(),
        "{printed}"
    );

    scratch.write("e.prm", "EXTRACT e\nEXTFILE il\nTABLE kinds.large, COLSEXCEPT (photo);\nTABLE kinds.*;");
    let (is_done, printed) = extract(database, &scratch, "e.prm --source mysql://root@HOST");
    assert!(is_done, "{printed}");
    let _agent =
        scratch.agent("a", &flow("type=trail;trail=il;format=json_row;gg.release=21.1", MEMORY, ROLL));
    // A geometry is its server's own bytes.
    let point = database.sql("SELECT TO_BASE64(UNHEX(HEX(c21))) FROM kinds.`a``l.l` WHERE id = 1");
    let values = list(&|index, case| {
        format!(
            "\"c{index}\":{}",
            if case.2.is_empty() { json!(point.trim()).to_string() } else { case.2.into() }
        )
    });
    let nulls = list(&|index, _| format!("\"c{index}\":null"));
    scratch.expect_output(format!("{{\"id\":1,{values}}}\n{{\"id\":2,{nulls}}}\n{{\"id\":1}}\n"));
}
