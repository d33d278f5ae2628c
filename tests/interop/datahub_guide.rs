//! The five examples of the plug-in's guide, cut out of its text and run as they are printed.

use serde_json::{Value, json};

use crate::support::*;

const HEADINGS: [&str; 6] =
    ["\nExample 1:", "\nExample 2:", "\nExample 3:", "\nExample 4:", "\nSource example", "\nFlume metrics"];

struct Example(String);

impl Example {
    fn new(number: usize) -> Self {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/guides/datahub-flume-plugin.txt");
        let guide = std::fs::read_to_string(path).expect("the guide is beside the repository");
        let [start, end] = [number - 1, number].map(|place| guide.find(HEADINGS[place]).unwrap());
        Self(guide[start..end].to_owned())
    }

    fn rows(&self) -> Vec<&str> {
        self.0.lines().filter(|line| line.contains("1254")).collect()
    }

    fn hub<'a>(&self, scratch: &'a Scratch) -> Hub<'a> {
        let value = |key: &str| self.0.lines().find_map(|line| Some(line.split_once(key)?.1)).unwrap();
        let path = format!("{}/{}", value("datahub.project = "), value("datahub.topic = "));
        scratch.hub(&path, &format!("--columns {GUIDE_COLUMNS}"))
    }

    /// Fills in the placeholders and the paths, and runs the guide's own start command.
    fn start(&self, scratch: &Scratch, hub: &Hub) -> Process {
        let lines: Vec<_> = self
            .0
            .lines()
            .filter(|line| line.trim_start().starts_with(['#']) || line.trim_start().starts_with("a1."))
            .collect();
        let blanks = [
            ("ACCESS_ID", ACCESS_ID),
            ("ACCESS_KEY", ACCESS_KEY),
            ("ENDPOINT", &hub.url()),
            ("SUB_ID", "lab"),
        ];
        let configuration = blanks.iter().fold(lines.join("\n"), |text, (name, value)| {
            text.replace(&format!("{{YOUR_ALIYUN_DATAHUB_{name}}}"), value)
        });
        let arguments = self.0.lines().find_map(|line| Some(line.split_once("$ bin/flume-ng ")?.1)).unwrap();
        let file = arguments.split(' ').find(|word| word.ends_with(".conf")).unwrap();
        scratch.write(file, configuration.replace("/temp/", &format!("{}/", scratch.path("in").display())));
        let mut command = scratch.command(FLUMEN);
        command.args(arguments.split(' '));
        Process::spawn("agent", command)
    }

    /// Gives the records that `rows` in `file` became, and requires that nothing was amiss.
    fn ingest(&self, file: &str, rows: &[&str]) -> Vec<Value> {
        let scratch = Scratch::new();
        let hub = self.hub(&scratch);
        scratch.write(&format!("in/{file}"), rows.join("\n") + "\n");
        let agent = self.start(&scratch, &hub);
        let records = hub.expect_records(rows.len());
        let log = agent.stop();
        assert!(!log.contains("WARN") && !log.contains("ERROR") && !log.contains(ACCESS_KEY), "{log}");
        assert!(!scratch.path("DataHub-Flume-dirty-file").exists());
        records.iter().map(|record| serde_json::from_str(record).unwrap()).collect()
    }
}

fn fields<'a>(rows: impl IntoIterator<Item = &'a str>) -> Vec<Value> {
    rows.into_iter().map(|row| row.split(',').collect()).collect()
}

fn ingest_delimited_rows(number: usize, file: &str, count: usize) {
    let example = Example::new(number);
    assert_eq!(example.rows().len(), count);
    assert_eq!(example.ingest(file, &example.rows()), fields(example.rows()));
}

#[test]
fn delimited_rows_from_exec() {
    ingest_delimited_rows(1, "test.csv", 10);
}

#[test]
fn delimited_rows_from_taildir() {
    ingest_delimited_rows(3, "app.log", 1);
}

#[test]
fn regex_rows_without_their_list_numbers() {
    let example = Example::new(2);
    let rows: Vec<_> = example.rows().iter().map(|row| row.split_once(". ").unwrap().1).collect();
    assert_eq!(rows.len(), 12);
    assert_eq!(
        example.ingest("test.csv", &rows),
        fields(rows.iter().map(|row| row.split_once("] ").unwrap().1))
    );
}

#[test]
fn regex_rows_with_their_list_numbers_say_where_the_pattern_begins() {
    let (example, scratch) = (Example::new(2), Scratch::new());
    let (hub, rows) = (example.hub(&scratch), example.rows().join("\n") + "\n");
    scratch.write("in/test.csv", &rows);
    example.start(&scratch, &hub).expect_log("begins to match at character 5");
}

#[test]
fn json_rows() {
    let example = Example::new(4);
    // The first example has the same rows, but for the last, which here has a nested name and no time.
    let mut expected = fields(Example::new(1).rows());
    expected[9][1] = json!(json!({"a": expected[9][1]}).to_string());
    expected[9][4] = Value::Null;
    assert_eq!(example.ingest("test.json", &example.rows()), expected);
}

#[test]
fn the_source_logs_every_row() {
    let (example, scratch) = (Example::new(5), Scratch::new());
    let (hub, first) = (example.hub(&scratch), Example::new(1));
    hub.run_on("write", &first.rows().join("\n"));
    let agent = example.start(&scratch, &hub);
    for (sequence, row) in first.rows().iter().enumerate() {
        assert!(agent.expect_log(&format!("Sequence={sequence}, ShardId=0")).contains(&row[..16]));
    }
    assert!(!agent.stop().contains("WARN"));
}
