//! A sink that cuts rows, behind a hop or exec: it gets lines, or records that say what their file was like.

use serde_json::Value;

use crate::support::*;

const CLEAN: [&str; 2] = ["A1|Tea|Paris", "A2|Jam|Lyon"];
const ADDRESS: [&str; 3] = ["A1,Tea,\"12 High St\n", "Flat 2, Soho, London\n", "UK, Europe, Earth\"\n"];

/// A topic, and what an agent that writes to it is configured with.
struct Flow<'a> {
    scratch: &'a Scratch,
    hub: Hub<'a>,
    port: u16,
}

impl<'a> Flow<'a> {
    fn new(scratch: &'a Scratch) -> Self {
        let hub = scratch.hub("lab/rows", "--columns sku:STRING,name:STRING,city:STRING");
        Self { scratch, hub, port: free_port() }
    }

    fn sink(&self, settings: &str) -> String {
        self.hub.component(&format!(
            "serializer=DELIMITED;serializer.fieldnames=sku,name,city;datahub.batchTimeout=0;datahub.retryTimes=0;{settings}"
        ))
    }

    fn behind_a_hop(&self, settings: &str) -> String {
        flow(&rpc_source("avro", self.port), MEMORY, &self.sink(settings))
    }

    fn start(&self, settings: &str) -> Process {
        self.scratch.agent("a", &self.behind_a_hop(settings))
    }

    fn start_exec(&self, content: &str, settings: &str) -> Process {
        self.scratch.write("input", content);
        self.scratch.agent("a", &flow("type=exec;command=cat input", MEMORY, &self.sink(settings)))
    }

    /// One put, and so at most one batch.
    fn send(&self, headers: &[(&str, &str)], lines: &str) {
        let mut client = AvroClient::new(connect(self.port));
        client.send(headers, lines).unwrap();
        assert!(client.answer().unwrap());
    }

    fn status(&self) -> Result<Value, String> {
        let printed = self.scratch.run("ctl status --json").1;
        serde_json::from_str(&printed).map_err(|_| printed)
    }

    /// Waits until the sink has counted just these since the start, and the channel agrees.
    #[track_caller]
    fn expect_counts(&self, stored: u64, left_out: u64, dirty: u64) {
        wait_for(|| {
            let status = self.status()?;
            let (sink, books) = (&status["sinks"][0]["counters"], &status["channels"][0]["books"]);
            let counts =
                [&sink["delivered"], &sink["filtered"], &sink["dirty"], &books["delivered"], &books["dirty"]];
            let is_right =
                counts.map(Value::as_u64) == [stored, left_out, dirty, stored + left_out, dirty].map(Some);
            is_right.then_some(()).ok_or(format!("{sink} {books}"))
        });
    }

    #[track_caller]
    fn expect_verdict(&self, text: &str) {
        wait_for(|| {
            let printed = self.scratch.run("ctl status").1;
            printed.contains(text).then_some(()).ok_or(printed)
        });
    }

    fn rows(&self) -> Vec<String> {
        let row = |record| {
            let values: Vec<Option<String>> = serde_json::from_str(record).unwrap();
            Vec::from_iter(values.iter().map(|value| value.as_deref().unwrap_or("NULL"))).join("|")
        };
        let records = self.hub.run("read");
        records.lines().map(row).collect()
    }

    /// A member of each event in the dirty log.
    fn dirty(&self, member: &str) -> Vec<String> {
        let text =
            |line: &str| serde_json::from_str::<Value>(line).unwrap()[member].as_str().unwrap().to_owned();
        self.scratch.read("a.state/dirty.jsonl").lines().map(text).collect()
    }
}

#[test]
fn headers_titles_empty_rows_and_quotes_are_not_stored() {
    let cases = [
        ("A1,Tea,Paris\nA2,Jam,Lyon\n", 0, 0),
        ("\"A1\",\"Tea\",\"Paris\"\n\"A2\",\"Jam\",\"Lyon\"", 0, 0),
        ("A1,Tea,Paris\rA2,Jam,Lyon\r", 0, 0),
        ("sku,name,city\nA1,Tea,Paris\nA2,Jam,Lyon\n", 1, 0),
        ("\u{feff}\"SKU\",Name, city\r\nA1,Tea,Paris\r\nsku,name,city\r\nA2,Jam,Lyon\r\n", 2, 0),
        ("Sales report Q3,,\n,,\nsku,name,city\nA1,Tea,Paris\n\nA2,Jam,Lyon\n,,\n", 4, 1),
        ("A1,Tea,Paris\nA3,\"Oil\"x,Nice\nA4, \"Oil, green\"\nA2,Jam,Lyon\n", 0, 2),
    ];
    for (content, left_out, dirty) in cases {
        let scratch = Scratch::new();
        let flow = Flow::new(&scratch);
        let _agent = flow.start_exec(content, "");
        flow.expect_counts(2, left_out, dirty);
        assert_eq!(flow.rows(), CLEAN, "{content}");
    }
}

#[test]
fn the_settings_store_every_line_as_it_is() {
    let scratch = Scratch::new();
    let flow = Flow::new(&scratch);
    let _agent = flow.start_exec(
        "city,sku,name\n,,\n\"A1\",27\",\"x\n",
        "serializer.quoted=false;serializer.detectHeaders=false",
    );
    flow.expect_counts(3, 0, 0);
    assert_eq!(flow.rows(), ["city|sku|name", "||", "\"A1\"|27\"|\"x"]);
}

#[test]
fn lines_of_json_give_the_objects_that_are_whole_in_any_letter_case() {
    let array = "[\n  {\"sku\": \"A1\", \"name\": \"Tea\", \"city\": \"Paris\"},\n  {\"sku\": \"A2\", \"name\": \"Jam\", \"city\": \"Lyon\"}\n]\n";
    let objects = "{\"SKU\":\"A3\",\"Name\":\"x\",\"name\":\"Oil\"}\n{\"SKU\":\"A4\",\"Sku\":\"A5\"}\n";
    let cases = [("", "A3|Oil|NULL"), ("serializer.jsonIgnoreCase=false", "NULL|Oil|NULL")];
    for (settings, row) in cases {
        let scratch = Scratch::new();
        let flow = Flow::new(&scratch);
        let _agent = flow.start_exec(&[array, objects].concat(), &format!("serializer=JSON;{settings}"));
        flow.expect_counts(2, 0, 4);
        assert_eq!(flow.rows(), [CLEAN[1], row]);
    }
}

#[test]
fn a_header_that_does_not_fit_stalls_the_sink_until_the_settings_do() {
    let cases = [
        (
            "City,SKU,Name\r\nParis,A1,Tea\r\nLyon,A2,Jam\r\n",
            "another order",
            "fieldnames=city,sku,name",
            &CLEAN[..],
        ),
        ("sku;name;city\nA1;Tea;Paris\nA2;Jam;Lyon\n", "serializer.delimiter", "delimiter=\\u003b", &CLEAN),
        ("sku;name;city\nA1;1,50;2,75\n", "the separator \";\"", "delimiter=\\u003b", &["A1|1,50|2,75"]),
        (
            "no,sku,name,city\n7,A1,Tea,Paris\n",
            "4 columns, and not 3",
            "fieldnames=,sku,name,city",
            &CLEAN[..1],
        ),
    ];
    for (content, cause, setting, rows) in cases {
        let scratch = Scratch::new();
        let flow = Flow::new(&scratch);
        let agent = flow.start("");
        flow.send(&[], &format!("A0,Oil,Nice\n{content}"));
        flow.expect_verdict(cause);
        assert!(agent.stop().contains("or set deserializer = CSV at the source"));

        let agent = flow.start("");
        flow.expect_verdict(cause);
        scratch.write("a.conf", flow.behind_a_hop(&format!("serializer.{setting}")));
        agent.signal(Signal::HUP);
        flow.expect_counts(rows.len() as u64, 1, 0);
        assert_eq!(flow.rows(), [&["A0|Oil|Nice"], rows].concat());
    }
}

#[test]
fn once_such_a_header_is_skipped_its_rows_wait_in_the_dirty_log_for_settings_that_fit() {
    let scratch = Scratch::new();
    let flow = Flow::new(&scratch);
    let agent = flow.start("");
    flow.send(&[], "City,SKU,Name\nParis,A1,Tea\n");
    flow.expect_verdict("the header `City,SKU,Name`");
    assert_eq!(scratch.run("ctl skip c1 --yes").0, 0);
    flow.expect_counts(0, 0, 2);
    agent.stop();

    let agent = flow.start("");
    flow.send(&[], "Lyon,A2,Jam\n");
    flow.expect_counts(0, 0, 1);
    assert!(scratch.run("ctl dirty replay").1.contains("0 delivered, 3 rejected again"));
    assert!(flow.dirty("reason").iter().all(|reason| reason.contains("serializer.fieldnames")));
    agent.stop();

    let _agent = flow.start("serializer.fieldnames=city,sku,name");
    wait_until("the replay", || scratch.run("ctl dirty replay").0 == 0);
    assert_eq!(flow.rows(), CLEAN);
}

#[test]
fn half_an_address_is_no_row_in_batches_of_any_size_nor_in_a_replay() {
    let two_lines = "A1,Tea,\"12 High St\nFlat 2, Soho, London\"\nA2,Jam,Lyon\n";
    for size in [1, 2, 3, 100] {
        let scratch = Scratch::new();
        let flow = Flow::new(&scratch);
        let _agent = flow.start_exec(
            &[two_lines, &ADDRESS.concat(), "A3,Oil,Nice\n"].concat(),
            &format!("datahub.batchSize={size}"),
        );
        flow.expect_counts(2, 0, 5);
        assert_eq!(scratch.read("DataHub-Flume-dirty-file").lines().count(), 5);
        assert!(scratch.run("ctl dirty replay").1.contains("0 delivered, 5 rejected again"));
        assert_eq!(flow.rows(), [CLEAN[1], "A3|Oil|Nice"]);
        let names_settings =
            |reason: &String| reason.contains("deserializer = CSV") && reason.contains("serializer.quoted");
        assert!(flow.dirty("reason").iter().all(names_settings));
        assert!(!scratch.read("a.state/dirty.jsonl").contains("csv."));
    }
}

#[test]
fn an_open_quote_outlasts_a_retry_and_a_kill() {
    let scratch = Scratch::new();
    let flow = Flow::new(&scratch);
    let agent = flow.start("");
    agent.expect_log("writes to");
    flow.hub.run("inject throttle");
    flow.send(&[], &["A0,\"Oil\",Nice\n", ADDRESS[0]].concat());
    agent.expect_log("throttling");
    flow.send(&[], ADDRESS[1]);
    flow.hub.run("heal");
    flow.expect_counts(1, 0, 2);
    agent.kill();

    let _agent = flow.start("");
    flow.send(&[], ADDRESS[1]);
    flow.expect_counts(0, 0, 1);
    flow.send(&[], &[ADDRESS[2], "A2,Jam,Lyon\n"].concat());
    flow.expect_counts(1, 0, 2);
    assert_eq!(flow.rows(), ["A0|Oil|Nice", CLEAN[1]]);
}

#[test]
fn an_open_quote_holds_for_every_sink_of_a_group() {
    let scratch = Scratch::new();
    let flow = Flow::new(&scratch);
    let second = keys("sinks.k2", &format!("channel=c1;{}", flow.sink("")));
    let group = keys("sinkgroups.g1", "sinks=k1 k2;processor.type=load_balance");
    let _agent = scratch
        .agent("a", &format!("{}{second}{group}a1.sinks=k1 k2\na1.sinkgroups=g1\n", flow.behind_a_hop("")));
    for (sent, line) in (1..).zip(ADDRESS) {
        flow.send(&[], line);
        wait_until("it is dirty", || scratch.read("a.state/dirty.jsonl").matches('\n').count() == sent);
    }
    flow.send(&[], "A2,Jam,Lyon\n");
    flow.hub.expect_records(1);
    assert_eq!(flow.rows(), CLEAN[1..]);
    assert!(flow.dirty("component").contains(&"k2".into()));
}

#[test]
fn a_quote_that_never_closes_sets_a_hundred_rows_aside_at_most_and_a_replay_stores_them() {
    let scratch = Scratch::new();
    let flow = Flow::new(&scratch);
    let _agent = flow.start("datahub.batchSize=10");
    flow.send(&[], "A1,\"Tea,Paris\n");
    flow.expect_counts(0, 0, 1);
    flow.send(&[], &"A2,Jam,Lyon\n".repeat(300));
    flow.expect_counts(200, 0, 101);

    let page: Value = serde_json::from_str(&scratch.run("ctl dirty --json").1).unwrap();
    let group =
        page["dirty"]["groups"].as_array().unwrap().iter().find(|group| group["count"] == 100).unwrap();
    assert_eq!(scratch.run(&format!("ctl dirty --group {} replay", group["id"].as_str().unwrap())).0, 0);
    assert_eq!(flow.rows(), [CLEAN[1]; 300]);
    assert_eq!(flow.dirty("body"), ["A1,\"Tea,Paris"]);
}

#[test]
fn records_are_read_by_the_header_and_the_separator_of_their_own_file() {
    let scratch = Scratch::new();
    let flow = Flow::new(&scratch);
    let _agent = flow.start("");
    let send = |separator, columns, records| {
        flow.send(&[("csv.separator", separator), ("csv.columns", columns)], records)
    };
    send(",", r#"["City"," SKU ","Name"]"#, "Paris,A1,Tea\n");
    send(";", r#"["no","sku","name","city"]"#, "7;A2;1,50;\"a;b\"\n");
    send("\t", r#"["name","sku"]"#, "27\"\tA3\n");
    send(",", r#"["sku","name","sku"]"#, "A4,Oil,A5\n");
    send(",", r#"["sku","name","town"]"#, "A6,Oil,Nice\n");
    flow.send(&[("csv.separator", ";")], "sku;name;city\nA7;\"Oil\nA8;Jam;Lyon\n");
    flow.expect_counts(4, 1, 3);
    assert_eq!(flow.rows(), [CLEAN[0], "A2|1,50|a;b", "A3|27\"|NULL", "A8|Jam|Lyon"]);
}
