//! Rows that the server refuses.

use super::*;

on_each_engine! {
    a_refused_row_is_dirty_and_the_rest_land_once,
    a_line_that_a_generated_column_refuses_is_dirty,
    a_bad_row_without_a_good_one_beside_it_is_dirty,
    a_row_that_fails_alone_is_dirty_whatever_the_error,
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
    let dirty = expect_dirty(&scratch, &bad);
    assert_eq!(
        [&dirty[0]["reason"], &dirty[0]["field"]],
        ["Data too long for column 'name' (error 1406)", "name"]
    );
}

const GENERATED: &str = "kind VARCHAR(20) AS (JSON_UNQUOTE(JSON_EXTRACT(message, '$.kind'))) STORED";

fn a_line_that_a_generated_column_refuses_is_dirty(database: &Database) {
    database.sql(&format!(
        "CREATE TABLE derived (id INT AUTO_INCREMENT PRIMARY KEY, message TEXT, createTime DATETIME, {GENERATED})"
    ));
    let lines = ["first", r#"{"kind":"a"}"#, "plain", "text", r#"{"kind":"b"}"#, "last"];
    let (_agent, scratch) = tail_into(database, "derived", "", &lines);
    let dirty = expect_dirty(&scratch, &["first", "plain", "text", "last"]);
    expect_rows(database, "SELECT kind FROM derived ORDER BY id", "a\nb\n");
    assert!(!database.is_oceanbase() || dirty[0]["reason"].as_str().unwrap().ends_with("(error 5874)"));
}

fn a_bad_row_without_a_good_one_beside_it_is_dirty(database: &Database) {
    database.sql(&format!(
        "CREATE TABLE lone (message VARCHAR(99) NOT NULL, createTime DATETIME NOT NULL, {GENERATED})"
    ));
    let (_agent, scratch) = tail_into(database, "lone", "batchSize=1", &["first"]);
    expect_dirty(&scratch, &["first"]);
    scratch.append("in/a.log", "{\"kind\":\"a\"}\n");
    expect_rows(database, "SELECT kind FROM lone", "a\n");

    // Here no row that is made up passes, and the good one cannot be inserted twice.
    database.sql(&format!(
        "CREATE TABLE ruled (message VARCHAR(99) PRIMARY KEY, {GENERATED}, CHECK (LENGTH(message) > 3))"
    ));
    let (_agent, scratch) =
        tail_into(database, "ruled", r#"batchSize=1;timeColumn="""#, &[r#"{"kind":"a"}"#, "second"]);
    expect_dirty(&scratch, &["second"]);
    expect_rows(database, "SELECT kind FROM ruled", "a\n");
}

fn a_row_that_fails_alone_is_dirty_whatever_the_error(database: &Database) {
    database.sql("CREATE TABLE picky (id INT PRIMARY KEY, qty INT NOT NULL)");
    database.sql(
        "DELIMITER //\nCREATE TRIGGER picky BEFORE INSERT ON picky FOR EACH ROW BEGIN IF NEW.qty < 5 THEN \
         SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 31000, MESSAGE_TEXT = 'too few'; END IF; END//",
    );
    let settings = "serializer=DELIMITED;serializer.fieldnames=id,qty;upsert=true";
    let (agent, scratch) = tail_into(database, "picky", settings, &["1,2"]);
    // Nothing shows yet that the server takes any row.
    agent.expect_log("too few");
    scratch.append("in/a.log", "2,3\n1,7\n1,4\n1,8\n2,9\n");
    expect_dirty(&scratch, &["1,2", "2,3", "1,4"]);
    expect_rows(database, "SELECT * FROM picky ORDER BY id", "1\t8\n2\t9\n");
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
fn a_table_without_transactions_gets_no_row_on_trial() {
    let database = &*MARIADB.get();
    database.sql(&format!(
        "CREATE TABLE untried (message TEXT, createTime DATETIME, {GENERATED}) ENGINE = MyISAM"
    ));
    let (_agent, scratch) = tail_into(database, "untried", "", &["first", r#"{"kind":"a"}"#, "last"]);
    expect_dirty(&scratch, &["first", "last"]);
    expect_rows(database, "SELECT kind FROM untried", "a\n");
}
