//! Flume's three HBase sinks, into a real HBase.

use std::io::Write;
use std::ops::Range;

use super::*;
use crate::shared::Shared;
use crate::support::*;

static HBASE: Shared<Hbase> = Shared::new(Hbase::start);

/// As `HbasePeer.java` runs it.
struct Hbase {
    control: u16,
    zookeeper: u16,
    process: Process,
    _scratch: Scratch,
}

impl Hbase {
    fn start() -> Self {
        let scratch = Scratch::new();
        let mut java = scratch.java("hbase", &format!("{SMALL_JVM} -Xmx512m"));
        java.arg(interop_file("peers/HbasePeer.java"));
        let process = Process::spawn("hbase", java);
        let ready = process.expect_log("READY");
        let ports: Vec<u16> = ready.split(' ').skip(1).map(|port| port.parse().unwrap()).collect();
        Self { control: ports[0], zookeeper: ports[1], process, _scratch: scratch }
    }

    #[track_caller]
    fn ask(&self, command: &str) -> String {
        let mut socket = connect(self.control);
        writeln!(socket, "{command}").unwrap();
        let answer = read_until_closed(socket);
        answer.strip_prefix("ok\n").unwrap_or_else(|| panic!("{command}: {answer}")).to_owned()
    }

    fn create(&self, table: &str) {
        self.ask(&format!("create {table} f"));
    }

    /// The settings of a sink of this type.
    fn sink(&self, kind: &str, table: &str) -> String {
        format!("type={kind};table={table};columnFamily=f;zookeeperQuorum=127.0.0.1:{}", self.zookeeper)
    }

    /// Waits until the table has exactly these cells, in any order. A row key that is a random id counts as `*`.
    #[track_caller]
    fn expect_cells(&self, table: &str, mut expected: Vec<String>) {
        expected.sort();
        let without_id = |cell: &str| match cell.split_once(' ') {
            Some((row, rest)) if row.starts_with("default") => format!("* {rest}"),
            _ => cell.to_owned(),
        };
        wait_for(|| {
            let mut cells: Vec<_> = self.ask(&format!("scan {table}")).lines().map(without_id).collect();
            cells.sort();
            if cells == expected { Ok(()) } else { Err(format!("{table} has {cells:?}")) }
        });
    }
}

/// Makes the number of each line the key of its row, so that a repeat changes nothing.
fn keyed_by_number(serializer: &str) -> String {
    format!(
        "serializer=org.apache.flume.sink.{serializer};serializer.regex=(.*) (.*);
        serializer.colNames=word,ROW_KEY;serializer.rowKeyIndex=1"
    )
}

fn keyed_cells(numbers: Range<u64>) -> Vec<String> {
    numbers.map(|number| format!("{number:09} word line")).collect()
}

fn hbase2_flow(hbase: &Hbase, table: &str) -> String {
    let serializer = keyed_by_number("hbase2.RegexHBase2EventSerializer");
    flow(TAIL, MEMORY, &format!("{};{serializer}", hbase.sink("hbase2", table)))
}

#[test]
fn the_hbase2_sink_writes_the_same_rows() {
    let (hbase, installation) = (HBASE.get(), Installation::new().jars("hbase"));
    for (name, start) in Installation::PROGRAMS {
        let (scratch, table) = (installation.scratch(), format!("hbase2_{name}"));
        hbase.create(&table);
        scratch.write("in/a.log", numbered(0..250));
        let _agent = start(&installation, &scratch, &hbase2_flow(&hbase, &table));
        hbase.expect_cells(&table, keyed_cells(0..250));
    }
}

#[test]
fn the_hbase_and_asynchbase_sinks_write_the_same_rows() {
    let (hbase, installation) = (HBASE.get(), Installation::new().jars("hbase-1-clients"));
    for (name, start) in Installation::PROGRAMS {
        let (scratch, tables) = (installation.scratch(), [format!("hbase_{name}"), format!("async_{name}")]);
        hbase.create(&tables[0]);
        hbase.create(&tables[1]);
        let serializer = keyed_by_number("hbase.RegexHbaseEventSerializer");
        let configuration = [
            "a1.sources=r1\na1.channels=c1 c2\na1.sinks=k1 k2\n".to_owned(),
            keys("sources.r1", &format!("channels=c1 c2;{TAIL}")),
            keys("channels.c1", MEMORY),
            keys("channels.c2", MEMORY),
            keys("sinks.k1", &format!("channel=c1;{};{serializer}", hbase.sink("hbase", &tables[0]))),
            keys("sinks.k2", &format!("channel=c2;{}", hbase.sink("asynchbase", &tables[1]))),
        ];
        scratch.write("in/a.log", numbered(0..250));
        let _agent = start(&installation, &scratch, &configuration.concat());
        hbase.expect_cells(&tables[0], keyed_cells(0..250));

        // The default serializer also counts the events, in a row of its own.
        let mut cells: Vec<_> = numbered(0..250).lines().map(|line| format!("* pCol {line}")).collect();
        cells.push(r"incRow iCol \x00\x00\x00\x00\x00\x00\x00\xFA".to_owned());
        hbase.expect_cells(&tables[1], cells);
    }
}

/// Flume never recovers from the missing table, because it starts the same instance again.
#[test]
fn events_wait_for_a_table_that_is_made_late_and_for_an_hbase_that_does_not_answer() {
    let (hbase, installation) = (HBASE.exclusive(), Installation::new().jars("hbase"));
    let scratch = installation.scratch();
    scratch.write("in/a.log", numbered(0..250));
    let _agent = installation.flumen(&scratch, &hbase2_flow(&hbase, "late"));
    expect_in_status(&scratch, "TableNotFoundException");
    hbase.create("late");
    hbase.expect_cells("late", keyed_cells(0..250));

    hbase.process.signal(Signal::STOP);
    scratch.append("in/a.log", numbered(250..500));
    // HBase's client waits and says nothing, so the sink's stack is all that shows the cause.
    expect_in_status(&scratch, "BufferedMutatorImpl");
    hbase.process.signal(Signal::CONT);
    hbase.expect_cells("late", keyed_cells(0..500));
    wait_for(|| match scratch.run("ctl status") {
        (0, _) => Ok(()),
        (_, status) => Err(status),
    });
}

#[track_caller]
fn expect_in_status(scratch: &Scratch, text: &str) {
    wait_for(|| match scratch.status().to_string() {
        status if status.contains(text) => Ok(()),
        status => Err(status),
    });
}
