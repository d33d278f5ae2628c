//! Time zones, where the columns' types come from, and text that stays text.

use super::*;

on_each_engine! {
    a_time_with_an_offset_is_that_instant,
    a_table_that_changes_is_read_again,
    the_servers_conversions_can_be_had,
    any_privilege_to_insert_is_enough_to_read_the_types,
    values_and_names_stay_text_under_any_sql_mode,
}

/// Stores each time in a TIMESTAMP and a DATETIME, with the agent in a zone of its own. Gives the
/// seconds since 1970 of the one, and the other.
fn store_times(database: &Database, table: &str, times: &[&str], rows: usize) -> (String, Scratch) {
    database.sql(&format!(
        "CREATE TABLE {table} (id INT AUTO_INCREMENT PRIMARY KEY, instant TIMESTAMP(1) NULL, wall DATETIME(1), \
         loaded TIMESTAMP NULL, made DATETIME DEFAULT CURRENT_TIMESTAMP)"
    ));
    let scratch = Scratch::new();
    scratch.write("in/a.log", String::from_iter(times.iter().map(|time| format!("{time},{time}\n"))));
    let settings =
        sink(database, table, "serializer=DELIMITED;serializer.fieldnames=instant,wall;timeColumn=loaded");
    let mut command = database.command(&scratch, FLUMEN);
    command.env("TZ", "Asia/Kathmandu");
    let agent = scratch.agent_through(command, "a", &flow(TAIL, MEMORY, &settings), "");
    let is_now = |column| format!("ABS(TIMESTAMPDIFF(MINUTE, {column}, NOW())) < 10");
    expect_rows(
        database,
        &format!("SELECT {}, {} FROM {table}", is_now("loaded"), is_now("made")),
        &"1\t1\n".repeat(rows),
    );
    agent.stop();
    (database.sql(&format!("SELECT UNIX_TIMESTAMP(instant), wall FROM {table} ORDER BY id")), scratch)
}

fn a_time_with_an_offset_is_that_instant(database: &Database) {
    let usual = database.sql("SELECT @@GLOBAL.time_zone; SET GLOBAL time_zone = '+08:00'");
    let times = [
        "2024-01-01T10:00:00-05:00",
        "2024-01-01T15:00:00.5Z",
        "2024-01-01 20:30:00 +0530",
        "2024-01-01 23:00:00",
    ];
    let (stored, _) = store_times(database, "offsets", &times, 4);
    database.sql(&format!("SET GLOBAL time_zone = '{}'", usual.trim()));
    let expected =
        ["0", "5", "0", "0"].map(|tenths| format!("1704121200.{tenths}\t2024-01-01 23:00:00.{tenths}\n"));
    assert_eq!(stored, expected.concat());
}

/// OceanBase's engine knows no zone by name.
#[test]
fn daylight_saving_on_the_server_moves_no_instant() {
    for server in [&MYSQL, &MARIADB] {
        let database = &*server.get();
        let times = [
            "2024-03-10 02:30:00",
            "2024-11-03T05:30:00Z",
            "2024-11-03T06:30:00Z",
            "2024-01-01 10:00:00",
            "2024-07-01 10:00:00",
        ];
        let (stored, scratch) = store_times(database, "seasons", &times, 4);
        assert_eq!(
            stored,
            "1730611800.0\t2024-11-03 01:30:00.0\n1730615400.0\t2024-11-03 01:30:00.0\n\
             1704121200.0\t2024-01-01 10:00:00.0\n1719842400.0\t2024-07-01 10:00:00.0\n"
        );
        expect_dirty(&scratch, &["2024-03-10 02:30:00,2024-03-10 02:30:00"]);
    }
}

fn a_table_that_changes_is_read_again(database: &Database) {
    database.sql("CREATE TABLE altered (id INT PRIMARY KEY, price DECIMAL(10,2))");
    let (_agent, scratch) =
        tail_into(database, "altered", "serializer=DELIMITED;serializer.fieldnames=id,price", &["1,1.5"]);
    let query = "SELECT price FROM altered ORDER BY id";
    expect_rows(database, query, "1.50\n");
    database.sql("ALTER TABLE altered MODIFY price DECIMAL(11,3)");
    scratch.append("in/a.log", "2,1.999\n");
    expect_rows(database, query, "1.500\n1.999\n");
    database.sql("DROP TABLE altered; CREATE TABLE altered (id INT PRIMARY KEY, price BIGINT)");
    // Under load a reading may be as old as a second, and this shows when there has been another.
    scratch.append("in/a.log", "3,x\n");
    expect_dirty(&scratch, &["3,x"]);
    scratch.append("in/a.log", "4,2.7\n5,3\n");
    expect_rows(database, query, "3\n");
    expect_dirty(&scratch, &["3,x", "4,2.7"]);
}

fn any_privilege_to_insert_is_enough_to_read_the_types(database: &Database) {
    database.sql("CREATE TABLE granted (qty INT, note TEXT)");
    let grants = ["INSERT ON test.*", "INSERT ON test.granted", "INSERT (qty) ON test.granted"];
    for (place, grant) in grants.into_iter().enumerate() {
        let user = format!("granted{place}");
        database.sql(&format!("CREATE USER {user} IDENTIFIED BY '{PASSWORD}'; GRANT {grant} TO {user}"));
        let scratch = Scratch::new();
        scratch.write("in/a.log", "2.7\n5\n");
        let settings = sink(database, "granted", "serializer=DELIMITED;serializer.fieldnames=qty");
        let settings = settings.replace("user=app", &format!("user={user}"));
        let _agent = database.agent(&scratch, "a", &flow(TAIL, MEMORY, &settings));
        expect_rows(database, "SELECT qty FROM granted", &"5\n".repeat(place + 1));
        expect_dirty(&scratch, &["2.7"]);
    }
}

fn the_servers_conversions_can_be_had(database: &Database) {
    let line = r#"{"qty":2.7,"price":1.999,"born":"03/04/05","flags":5,"paid":true}"#;
    let settings = "serializer=JSON;serializer.fieldnames=qty,price,born,flags,paid";
    let cases = [
        ("converted", "false", "3\t2.00\t2003-04-05\t53\t1\nNULL\tNULL\tNULL\t49\t1\n"),
        ("unconverted", "true", "NULL\tNULL\tNULL\t1\ttrue\n"),
    ];
    for (table, is_exact, expected) in cases {
        database.sql(&format!(
            "CREATE TABLE {table} (qty BIGINT, price DECIMAL(10,2), born DATE, flags BIT(8), paid VARCHAR(5))"
        ));
        let _running = tail_into(
            database,
            table,
            &format!("{settings};exactValues={is_exact}"),
            &[line, r#"{"flags":true,"paid":true}"#],
        );
        expect_rows(
            database,
            &format!("SELECT qty, price, born, flags + 0, paid FROM {table} ORDER BY qty DESC"),
            expected,
        );
    }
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
    let own = if database.engine == Engine::MariaDb { ",EMPTY_STRING_IS_NULL" } else { "" };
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
