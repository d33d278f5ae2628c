//! The OceanBase sink against OceanBase's own engine, MySQL and MariaDB.
//!
//! The engine has no column groups, user tenants or proxy.

/// Makes each scenario a test on each engine, which it has to itself. OceanBase's can refuse DDL that
/// comes side by side.
macro_rules! on_each_engine {
    ($($scenario:ident,)*) => {
        mod on_mariadb {
            $(#[test] fn $scenario() { super::$scenario(&mut super::MARIADB.exclusive()) })*
        }
        mod on_mysql {
            $(#[test] fn $scenario() { super::$scenario(&mut super::MYSQL.exclusive()) })*
        }
        mod on_oceanbase {
            $(#[test] fn $scenario() { super::$scenario(&mut super::OCEANBASE.exclusive()) })*
        }
    };
}

mod faults;
mod guide;
mod inputs;
mod once;
mod refusals;
mod tls;
mod types;
mod upserts;
mod values;

use crate::shared::Shared;
use crate::support::*;

const PASSWORD: &str = "hunter2";
/// A zone with daylight saving. OceanBase's engine is at +08:00.
const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";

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
static MYSQL: Shared<Database> = Shared::new(|| with_user(Database::mysql_in(NEW_YORK)));
static MARIADB: Shared<Database> = Shared::new(|| with_user(Database::mariadb_in(NEW_YORK)));

fn with_user(database: Database) -> Database {
    database.sql(&format!(
        "CREATE USER app IDENTIFIED BY '{PASSWORD}'; GRANT INSERT, UPDATE, SELECT ON test.* TO app"
    ));
    database
}

/// Of the agent `a`.
fn dirty(scratch: &Scratch) -> Vec<serde_json::Value> {
    let log = scratch.read("a.state/dirty.jsonl");
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn expect_dirty(scratch: &Scratch, bodies: &[&str]) -> Vec<serde_json::Value> {
    wait_until("the rows are dirty", || dirty(scratch).len() >= bodies.len());
    let events = dirty(scratch);
    assert_eq!(Vec::from_iter(events.iter().map(|event| event["body"].as_str().unwrap())), bodies);
    events
}

/// An agent `a` that tails `in/a.log`, which begins with these lines, into a table.
fn tail_into(database: &Database, table: &str, settings: &str, lines: &[&str]) -> (Process, Scratch) {
    let scratch = Scratch::new();
    scratch.write("in/a.log", String::from_iter(lines.iter().map(|line| format!("{line}\n"))));
    (database.agent(&scratch, "a", &flow(TAIL, MEMORY, &sink(database, table, settings))), scratch)
}
