//! The files of OceanBase's guide, and our own example.

use super::*;

on_each_engine! {
    the_single_node_file_runs_as_printed,
    the_two_node_layout_runs_once_its_mistakes_are_corrected,
    the_example_maps_json_and_upserts,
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
