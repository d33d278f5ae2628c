//! The OceanBase sink against OceanBase's own engine and MariaDB, with the files of OceanBase's guide.
//!
//! The engine has no column groups, user tenants or proxy.

use std::collections::HashSet;

use crate::shared::Shared;
use crate::support::*;

const PASSWORD: &str = "hunter2";

/// The text between two lines of the guide.
fn from_the_guide(first: &str, last: &str) -> String {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/guides/oceanbase-flume-sink.txt");
    let guide = std::fs::read_to_string(path).expect("the guide is beside the repository");
    let rest = &guide[guide.find(first).unwrap()..];
    rest[..rest.find(last).unwrap() + last.len()].to_owned() + "\n"
}

fn sink(database: &Database, table: &str, settings: &str) -> String {
    let port = database.port;
    format!(
        "type=oceanbase;hostname=127.0.0.1;port={port};databaseName=test;tableName={table};user=app;password={PASSWORD};{settings}"
    )
}

/// Makes a table as the guide's, but for its column group.
fn create(database: &Database, table: &str) {
    let statement = from_the_guide("CREATE TABLE `flume_data`", "(each column);")
        .replace("WITH COLUMN GROUP(each column)", "");
    database.sql(&statement.replace("flume_data", &table.replace('`', "``")));
}

#[track_caller]
fn expect_rows(database: &Database, query: &str, expected: &str) {
    let rows = wait_for(|| match database.sql(query) {
        rows if rows.lines().count() >= expected.lines().count() => Ok(rows),
        rows => Err(format!("`{query}` gives {} rows", rows.lines().count())),
    });
    assert_eq!(rows, expected);
}

static OCEANBASE: Shared<Database> = Shared::new(|| with_user(Database::oceanbase()));
static MARIADB: Shared<Database> = Shared::new(|| with_user(Database::mariadb()));

fn with_user(database: Database) -> Database {
    database.sql(&format!(
        "CREATE USER app IDENTIFIED BY '{PASSWORD}'; GRANT INSERT, UPDATE, SELECT ON test.* TO app"
    ));
    database
}

/// Makes each scenario a test on each engine, which it has to itself. OceanBase's can refuse DDL that
/// comes side by side.
macro_rules! on_both_engines {
    ($($scenario:ident,)*) => {
        mod on_mariadb {
            $(#[test] fn $scenario() { super::$scenario(&mut super::MARIADB.exclusive()) })*
        }
        mod on_oceanbase {
            $(#[test] fn $scenario() { super::$scenario(&mut super::OCEANBASE.exclusive()) })*
        }
    };
}

on_both_engines! {
    a_refused_row_is_dirty_and_the_rest_land_once,
    the_example_maps_json_and_upserts,
    each_fault_has_its_own_message_and_is_retried,
    a_dropped_connection_is_no_alarm_and_a_dead_host_is_passed_over,
    the_single_node_file_runs_as_printed,
    the_two_node_layout_runs_once_its_mistakes_are_corrected,
    values_and_names_stay_text_under_any_sql_mode,
    a_server_that_is_killed_under_load_loses_nothing,
}

fn filled_in(database: &Database, file: String) -> String {
    let user = if database.is_oceanbase() { "app@sys" } else { "app" };
    let values = [
        ("$host", "127.0.0.1"),
        ("$collector_host", "127.0.0.1"),
        ("$port", &database.port.to_string()),
        ("$database_name", "test"),
        ("$user_name", user),
        ("$password", PASSWORD),
        ("/var/log/tomcat/localhost_access_log.******.txt", "access.txt"),
    ];
    values.iter().fold(file, |file, (placeholder, value)| file.replace(placeholder, value))
}

/// With the guide's start command.
fn start(database: &Database, scratch: &Scratch, file: &str, name: &str) -> Process {
    let mut command = database.command(scratch, FLUMEN);
    command.args([
        "agent",
        "--conf",
        "conf",
        "--conf-file",
        file,
        "--name",
        name,
        "-Dflume.root.logger=INFO,console",
    ]);
    command.env("TZ", "Asia/Shanghai");
    Process::spawn(name, command)
}

/// `tail` begins with the last ten lines, so the rest follows once those have arrived.
fn expect_the_log_to_arrive(database: &Database, scratch: &Scratch) {
    let query = "SELECT message FROM flume_data ORDER BY id";
    expect_rows(database, query, &numbered(0..5));
    scratch.append("access.txt", numbered(5..200));
    expect_rows(database, query, &numbered(0..200));
    let from_local_time = "ABS(TIMESTAMPDIFF(MINUTE, createTime, UTC_TIMESTAMP() + INTERVAL 8 HOUR))";
    assert_eq!(
        database.sql(&format!("SELECT MAX({from_local_time}) < 15 FROM flume_data; DROP TABLE flume_data")),
        "1\n"
    );
}

fn the_single_node_file_runs_as_printed(database: &Database) {
    let scratch = Scratch::new();
    create(database, "flume_data");
    scratch.write("access.txt", numbered(0..5));
    scratch.write(
        "oceanbase.conf",
        filled_in(database, from_the_guide("agent1.sources=source1", "batchSize=5")),
    );
    let agent = start(database, &scratch, "oceanbase.conf", "agent1");
    expect_the_log_to_arrive(database, &scratch);
    assert!(!agent.stop().contains(PASSWORD));
}

fn the_two_node_layout_runs_once_its_mistakes_are_corrected(database: &Database) {
    let (scratch, port) = (Scratch::new(), free_port().to_string());
    create(database, "flume_data");
    let local = |file| filled_in(database, file).replace("0.0.0.0", "127.0.0.1").replace("4141", &port);
    let collector = local(from_the_guide("agent2.sources = avroSource", "batchSize=5"));
    scratch.write("oceanbase.conf", &collector);
    scratch.write(
        "oceanbase2.conf",
        local(from_the_guide("agent1.sources = source1", "avroSink.channel = channel1")),
    );
    let mistakes = [
        ("oceanbase.conf", "agent1", "there is no agent named `agent1`; the file defines: agent2"),
        ("oceanbase2.conf", "agent2", "there is no agent named `agent2`; the file defines: agent1"),
        (
            "oceanbase.conf",
            "agent2",
            "oceanbase.conf:17 sets it under another agent, as `agent1.sinks.oceanbaseSink.type`",
        ),
    ];
    for (file, name, advice) in mistakes {
        let mut agent = start(database, &scratch, file, name);
        assert!(agent.wait().code() == Some(1) && agent.log().contains(advice), "{}", agent.log());
    }
    scratch.write("oceanbase.conf", collector.replace("agent1.sinks", "agent2.sinks"));
    scratch.write("access.txt", numbered(0..5));
    let agents = [("oceanbase2.conf", "agent1"), ("oceanbase.conf", "agent2")]
        .map(|(file, name)| start(database, &scratch, file, name));
    expect_the_log_to_arrive(database, &scratch);
    drop(agents.map(Process::stop));
}

fn values_and_names_stay_text_under_any_sql_mode(database: &Database) {
    let values = [
        "'); DROP TABLE flume_data; -- ",
        r"\'), ('x",
        r"C:\new\",
        "\"a\" ? :name %s",
        "a\0b\x1a",
        "",
        "NULL",
        "日志 😀",
        "0x41",
    ];
    let hex = |value: &str| String::from_iter(value.bytes().map(|byte| format!("{byte:02X}"))) + ".\n";
    let usual = database.sql("SELECT @@GLOBAL.sql_mode");
    let own = if database.is_oceanbase() { "" } else { ",EMPTY_STRING_IS_NULL" };
    for (table, mode) in
        [("odd` (a) 'b", String::new()), ("select", format!("NO_BACKSLASH_ESCAPES,ANSI_QUOTES{own}"))]
    {
        let scratch = Scratch::new();
        create(database, table);
        database.sql(&format!("SET GLOBAL sql_mode = '{mode}'"));
        scratch.write("in/a.log", "x".repeat(256) + "\n" + &values.join("\n") + "\n");
        let agent = database.agent(&scratch, "a", &flow(TAIL, MEMORY, &sink(database, table, "")));
        let query =
            format!("SELECT CONCAT(HEX(message), '.') FROM `{}` ORDER BY id", table.replace('`', "``"));
        expect_rows(database, &query, &String::from_iter(values.map(hex)));
        agent.expect_log("put 1 event in the dirty log");
        database.sql(&format!("SET GLOBAL sql_mode = '{}'", usual.trim()));
    }
}

fn a_refused_row_is_dirty_and_the_rest_land_once(database: &Database) {
    let scratch = Scratch::new();
    database.sql("CREATE TABLE typed (id INT PRIMARY KEY, name VARCHAR(5) NOT NULL, born DATE, kind ENUM('a', 'b'), CHECK (id <> 13))");
    let bad = [
        "1000,too long,null,a",
        "x,n,null,a",
        "99999999999,n,null,a",
        "1001,n,2024-13-45,a",
        "1002,null,null,a",
        "1003,n,null,c",
        "0,again,null,a",
        "13,n,null,a",
        "1004,short",
    ];
    let ids = || (0..300).filter(|id| *id != 13);
    let mut rows: Vec<_> = ids().map(|id| format!("{id},n,2024-03-05,b\n")).collect();
    for (place, row) in bad.iter().enumerate() {
        rows.insert(1 + place * place * 3, format!("{row}\n"));
    }
    scratch.write("in/a.log", rows.concat());
    let mapped = sink(database, "typed", "serializer=DELIMITED;serializer.fieldnames=id,name,born,kind");
    let agent = database.agent(&scratch, "a", &flow(TAIL, MEMORY, &mapped));
    expect_rows(
        database,
        "SELECT id, name FROM typed ORDER BY id",
        &String::from_iter(ids().map(|id| format!("{id}\tn\n"))),
    );
    agent.stop();
    let dirty: Vec<serde_json::Value> =
        scratch.read("a.state/dirty.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Vec::from_iter(dirty.iter().map(|event| event["body"].as_str().unwrap())), bad);
    assert_eq!(
        [&dirty[0]["reason"], &dirty[0]["field"]],
        ["Data too long for column 'name' (error 1406)", "name"]
    );
}

fn the_example_maps_json_and_upserts(database: &Database) {
    let (scratch, file) = (Scratch::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/conf/oceanbase.conf"));
    let example = std::fs::read_to_string(file).unwrap();
    database.sql(example.lines().find(|line| line.contains("CREATE TABLE")).unwrap().trim_start_matches('#'));
    let orders =
        [r#"{"id":1,"item":"tea","paid":false}"#, r#"{"id":1,"item":"tea","paid":true}"#, r#"{"id":2}"#];
    scratch.write("orders/a.jsonl", orders.join("\n") + "\n");
    let mut command = database.command(&scratch, FLUMEN);
    command.args([
        "agent",
        "-n",
        "a1",
        "-f",
        file,
        "-Duser=app",
        &format!("-Dhosts=127.0.0.1:{}", database.port),
    ]);
    command.arg("-Dflume.root.logger=INFO,console").env("DB_PASSWORD", PASSWORD);
    let _agent = Process::spawn("example", command);
    expect_rows(
        database,
        "SELECT id, item, paid, loaded_at IS NULL FROM orders ORDER BY id",
        "1\ttea\t1\t0\n2\tNULL\tNULL\t0\n",
    );
}

fn each_fault_has_its_own_message_and_is_retried(database: &Database) {
    let scratch = Scratch::new();
    database.sql("CREATE USER late IDENTIFIED BY 'other'; GRANT SELECT ON test.* TO late");
    create(database, "late");
    scratch.write("in/a.log", numbered(0..10));
    let agent = database.agent(
        &scratch,
        "a",
        &flow(TAIL, MEMORY, &sink(database, "late", "").replace("user=app", "user=late")),
    );
    let steps = [
        ("the user or the password is wrong", format!("ALTER USER late IDENTIFIED BY '{PASSWORD}'")),
        ("a privilege is missing", "RENAME TABLE late TO aside; GRANT INSERT ON test.* TO late".into()),
        ("there is no such table", "RENAME TABLE aside TO late".into()),
    ];
    for (message, cure) in steps {
        agent.expect_log(&format!("127.0.0.1:{}/test.late: {message}", database.port));
        database.sql(&cure);
        scratch.run("ctl retry k1");
    }
    expect_rows(database, "SELECT message FROM late ORDER BY id", &numbered(0..10));
    assert!(!agent.stop().contains(PASSWORD) && scratch.read("a.state/dirty.jsonl").is_empty());
}

fn a_dropped_connection_is_no_alarm_and_a_dead_host_is_passed_over(database: &Database) {
    let scratch = Scratch::new();
    create(database, "idle");
    database.sql(&format!("CREATE USER idler IDENTIFIED BY '{PASSWORD}'; GRANT INSERT ON test.* TO idler"));
    scratch.write("in/a.log", numbered(0..10));
    let hosts = format!("hostname=127.0.0.1:{}, 127.0.0.1", free_port());
    let settings =
        sink(database, "idle", "").replace("user=app", "user=idler").replace("hostname=127.0.0.1", &hosts);
    let agent = database.agent(&scratch, "a", &flow(TAIL, MEMORY, &settings));
    let query = "SELECT message FROM idle ORDER BY id";
    expect_rows(database, query, &numbered(0..10));
    let sessions =
        || database.sql("SHOW PROCESSLIST").lines().find(|row| row.contains("idler")).map(String::from);
    let idle =
        wait_for(|| sessions().filter(|row| row.contains("Sleep")).ok_or("the sink is not idle".into()));
    database.sql(&format!("KILL {}", idle.split('\t').next().unwrap()));
    wait_until("the connection is gone", || sessions().is_none());
    scratch.append("in/a.log", numbered(10..20));
    expect_rows(database, query, &numbered(0..20));
    let log = agent.stop();
    assert!(log.contains("k1.h1 cannot connect to") && !log.contains("k1.h2 cannot"), "{log}");
}

fn a_server_that_is_killed_under_load_loses_nothing(database: &mut Database) {
    const ROWS: u64 = 40_000;
    let scratch = Scratch::new();
    create(database, "killed");
    scratch.write("in/a.log", numbered(0..ROWS - 1));
    let agent = database.agent(&scratch, "a", &flow(TAIL, MEMORY, &sink(database, "killed", "batchSize=20")));
    wait_until("rows arrive", || !database.sql("SELECT id FROM killed LIMIT 1").is_empty());
    database.kill();
    scratch.append("in/a.log", numbered(ROWS - 1..ROWS));
    agent.expect_log("/test.killed: Connection refused");
    database.restart();
    scratch.run("ctl retry k1");
    wait_until("the last row arrives", || {
        database.sql("SELECT MAX(message) FROM killed") == numbered(ROWS - 1..ROWS)
    });
    let rows = database.sql("SELECT message FROM killed");
    assert!(HashSet::<_>::from_iter(rows.lines()) == numbered(0..ROWS).lines().collect(), "rows are missing");
    assert!(scratch.read("a.state/dirty.jsonl").is_empty());
}

#[test]
fn tls_is_required_checked_and_mutual() {
    let database = &*MARIADB.get();
    let (scratch, home) = (Scratch::new(), database.home.root().display());
    scratch.certificate("stranger", 10);
    scratch.write("in/a.log", numbered(0..10));
    create(database, "secured");
    database.sql(&format!(
        "CREATE USER sure IDENTIFIED BY '{PASSWORD}' REQUIRE X509; GRANT INSERT ON test.* TO sure"
    ));
    let start = |host: &str, settings: &str| {
        let secured =
            sink(database, "secured", settings).replace("user=app", "user=sure").replace("127.0.0.1", host);
        scratch.agent("a", &flow(TAIL, MEMORY, &secured.replace("type=oceanbase", "type=MySQL")))
    };
    let trusting = format!("ssl=true;truststore={home}/server.crt");
    start("localhost", "ssl=true;truststore=stranger.crt")
        .expect_log("the server's TLS certificate is not trusted: self-signed");
    start("127.0.0.1", &trusting)
        .expect_log("the server's TLS certificate is not trusted: IP address mismatch");
    start("localhost", &trusting).expect_log("Access denied");
    let _agent =
        start("localhost", &format!("{trusting};keystore={home}/server.pem;keystore-password=testpass"));
    expect_rows(database, "SELECT message FROM secured ORDER BY id", &numbered(0..10));
}

#[test]
fn the_common_name_counts_only_without_a_dns_name() {
    let (mut database, scratch) = (with_user(Database::mariadb()), Scratch::new());
    scratch.write("in/a.log", numbered(0..10));
    create(&database, "named");
    let trusting = format!("ssl=true;truststore={}", database.home.path("server.crt").display());
    let secured = sink(&database, "named", &trusting).replace("127.0.0.1", "localhost");

    database.write_certificate("localhost", "elsewhere.test");
    database.restart();
    scratch
        .agent("a", &flow(TAIL, MEMORY, &secured))
        .expect_log("the server's TLS certificate is not trusted: hostname mismatch");

    database.write_certificate("localhost", "");
    database.restart();
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, &secured));
    expect_rows(&database, "SELECT message FROM named ORDER BY id", &numbered(0..10));
}

#[test]
fn a_table_without_transactions_gets_each_row_once() {
    let database = &*MARIADB.get();
    let scratch = Scratch::new();
    database.sql("CREATE TABLE plain (message VARCHAR(20), createTime DATETIME) ENGINE = MyISAM");
    scratch.write("in/a.log", [numbered(0..5), "x".repeat(21) + "\n", numbered(5..10)].concat());
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, &sink(database, "plain", "")));
    agent.expect_log("put 1 event in the dirty log");
    expect_rows(database, "SELECT message FROM plain", &numbered(0..10));
}

#[test]
fn a_table_that_is_out_of_ids_is_a_fault() {
    let database = &*MARIADB.get();
    let scratch = Scratch::new();
    database.sql(
        "CREATE TABLE spent (id TINYINT AUTO_INCREMENT PRIMARY KEY, message TEXT, createTime DATETIME) \
         AUTO_INCREMENT = 128",
    );
    scratch.write("in/a.log", numbered(0..10));
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, &sink(database, "spent", "")));
    agent.expect_log("the table has run out of AUTO_INCREMENT values");
    database.sql("ALTER TABLE spent MODIFY id BIGINT AUTO_INCREMENT");
    expect_rows(database, "SELECT message FROM spent ORDER BY id", &numbered(0..10));
}
