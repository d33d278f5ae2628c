//! What is not a row's fault is retried, and makes no row dirty.

use std::collections::HashSet;

use super::*;

on_each_engine! {
    each_fault_has_its_own_message_and_is_retried,
    a_dropped_connection_is_no_alarm_and_a_dead_host_is_passed_over,
    a_server_that_is_killed_under_load_loses_nothing,
    a_locked_row_waits_while_others_land,
    a_server_that_stops_taking_rows_makes_none_dirty,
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

fn a_locked_row_waits_while_others_land(database: &Database) {
    let (variable, short) = match database.engine {
        Engine::OceanBase => ("ob_trx_lock_timeout", 200_000),
        _ => ("innodb_lock_wait_timeout", 1),
    };
    let usual = database.sql(&format!("SELECT @@GLOBAL.{variable}"));
    database.sql("CREATE TABLE locked (id INT PRIMARY KEY, qty INT); INSERT INTO locked VALUES (2, 0)");
    let holder = database.hold("BEGIN; UPDATE locked SET qty = 1 WHERE id = 2");
    database.sql(&format!("SET GLOBAL {variable} = {short}"));
    let settings = "serializer=DELIMITED;serializer.fieldnames=id,qty;upsert=true";
    let (agent, scratch) = tail_into(database, "locked", settings, &["1,5", "2,6", "3,7"]);
    agent.expect_log("k1 cannot insert into");
    database.sql(&format!("SET GLOBAL {variable} = {usual}"));
    drop(holder);
    expect_rows(database, "SELECT * FROM locked ORDER BY id", "1\t5\n2\t6\n3\t7\n");
    agent.stop();
    expect_dirty(&scratch, &[]);
}

fn a_server_that_stops_taking_rows_makes_none_dirty(database: &Database) {
    create(database, "halted");
    database.sql("CREATE USER halted IDENTIFIED BY 'hunter2'; GRANT INSERT ON test.halted TO halted; GRANT SELECT ON test.* TO halted");
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    let settings = sink(database, "halted", "").replace("user=app", "user=halted");
    let agent = database.agent(&scratch, "a", &flow(TAIL, MEMORY, &settings));
    let query = "SELECT message FROM halted ORDER BY id";
    expect_rows(database, query, &numbered(0..10));
    let troubles = [
        ("SET GLOBAL read_only = 1", "only", "SET GLOBAL read_only = 0"),
        (
            "REVOKE INSERT ON test.halted FROM halted",
            "a privilege is missing",
            "GRANT INSERT ON test.halted TO halted",
        ),
        // No server knows this error, and it hits every row.
        (
            "CREATE TRIGGER halt BEFORE INSERT ON halted FOR EACH ROW SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 31000, MESSAGE_TEXT = 'closed today'",
            "closed today",
            "DROP TRIGGER halt",
        ),
    ];
    for (round, (trouble, message, cure)) in (1..).zip(troubles) {
        database.sql(trouble);
        scratch.append("in/a.log", numbered(round * 10..round * 10 + 10));
        agent.expect_log(message);
        database.sql(cure);
        scratch.run("ctl retry k1");
        expect_rows(database, query, &numbered(0..round * 10 + 10));
    }
    agent.stop();
    expect_dirty(&scratch, &[]);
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
