use std::sync::Arc;

use proptest::prelude::*;

use super::settings::{CsvRules, HeaderRow};
use super::*;
use crate::config::Value;
use crate::event::{Headers, Place};
use crate::java::{Charset, OnBadBytes};

fn json() -> Records {
    let coding = Coding { input: None, output: None, on_bad_bytes: OnBadBytes::Fail };
    Records { csv: None, coding, charset: Charset::UTF_8, max_bytes: 1 << 20 }
}

fn csv_with(change: impl FnOnce(&mut CsvRules)) -> Records {
    let names = vec![["sku", "name", "city"].map(String::from).into()];
    let mut rules = CsvRules {
        names,
        header: HeaderRow::Auto,
        separator: None,
        is_separator_certain: false,
        quoted: true,
        detects_totals: true,
    };
    change(&mut rules);
    Records { csv: Some(Arc::new(rules)), ..json() }
}

fn csv() -> Records {
    csv_with(|_| {})
}

#[derive(Debug, Default, PartialEq)]
struct Read {
    bodies: Vec<String>,
    places: Vec<Place>,
    /// The separator and the columns of each event.
    layouts: Vec<String>,
    bad: Vec<String>,
    reasons: Vec<String>,
    left_out: u64,
}

impl Read {
    fn add(&mut self, cut: &Cut) {
        for event in cut.batch.iter() {
            self.bodies.push(String::from_utf8_lossy(event.body).into());
            let header = |name| event.headers.get(name).unwrap_or_default().replace('"', "");
            self.layouts.push(header("csv.separator") + &header("csv.columns"));
        }
        for record in &cut.bad {
            self.bad.push(String::from_utf8_lossy(&record.body).into());
            self.reasons.push(record.reason.to_string());
        }
        self.places.extend(&cut.places);
        self.left_out += cut.left_out;
    }
}

/// The file grows by `step` bytes at a time. With `restarts`, each cut is of one record and by a new reader.
fn read_growing(records: &Records, file: &[u8], step: usize, restarts: bool, last: Rest) -> Read {
    let open = |offset| RecordReader::at(records, Headers::default(), file, offset).unwrap();
    let mut reader = open(0);
    let mut read = Read::default();
    let mut size = step.min(file.len());
    loop {
        let rest = if size == file.len() { last } else { Rest::Coming };
        let cut =
            reader.cut(&file[reader.offset() as usize..size], rest, if restarts { 1 } else { 100 }).unwrap();
        read.add(&cut);
        match cut.consumed {
            0 if size == file.len() => break,
            0 => size = (size + step).min(file.len()),
            _ if restarts => reader = open(reader.offset()),
            _ => {}
        }
    }
    assert!(last != Rest::Finished || reader.offset() == file.len() as u64, "some of the file is left");
    read
}

fn read(records: &Records, file: impl AsRef<[u8]>) -> Read {
    read_growing(records, file.as_ref(), usize::MAX, false, Rest::Finished)
}

/// Also checks that neither the size of the reads nor restarts change the events.
#[track_caller]
fn read_every_way(records: &Records, file: impl AsRef<[u8]>) -> Read {
    let whole = read(records, &file);
    for (step, restarts) in [(1, false), (7, true), (usize::MAX, true)] {
        let other = read_growing(records, file.as_ref(), step, restarts, Rest::Finished);
        assert_eq!((&other.bodies, &other.layouts), (&whole.bodies, &whole.layouts), "{step} {restarts}");
        assert_eq!(other.places, whole.places, "{step} {restarts}");
    }
    assert_eq!(whole.places.len(), whole.bodies.len());
    whole
}

#[test]
fn a_header_names_the_order_and_the_separator_and_is_left_out_with_what_is_above_it() {
    let cases = [
        ("A1,Tea,Paris\n", ",", 0),
        ("\u{feff}City,SKU, Name \r\nA1,Tea,Paris\r\n", ",[City,SKU,Name]", 1),
        (
            "Sales,,\n,,\n# By me, today\nsku,name,city\n\nA1,Tea,Paris\n \n\"\",\"\",\"\"\n\x1a",
            ",[sku,name,city]",
            8,
        ),
        ("\"sku\";\"name\";\"city\";\rA1,Tea,Paris", ";[sku,name,city,]", 1),
        ("sep=|\nA1,Tea,Paris\r\r\n", "|", 1),
        ("sku\tcity\nA1,Tea,Paris\n", "\t[sku,city]", 1),
        ("sku, name, city\nA1,Tea,Paris\n", ",[sku,name,city]", 1),
    ];
    for (file, layout, left_out) in cases {
        let expected = Read {
            bodies: vec!["A1,Tea,Paris".into()],
            layouts: vec![layout.into()],
            left_out,
            ..Read::default()
        };
        let read = read_every_way(&csv(), file);
        assert_eq!(Read { places: Vec::new(), ..read }, expected, "{file:?}");
    }
    let spaced = read_every_way(&csv(), "sku, name, city\nA1, \"Tea,\ngreen\", Paris\n");
    assert_eq!(
        (&*spaced.bodies[0], &*spaced.layouts[0]),
        ("A1, \"Tea,\ngreen\", Paris", ", [sku,name,city]")
    );
}

#[test]
fn joined_files_each_have_their_header() {
    let file =
        "A0,Nut,Nice\nsku,name,city\nA1,name,Paris\n\u{feff}sku,name,city\nCITY;sku;name\nLyon;A2;Jam\n";
    let read = read_every_way(&csv(), file);
    assert_eq!(read.bodies, ["A0,Nut,Nice", "A1,name,Paris", "Lyon;A2;Jam"]);
    assert_eq!(read.layouts, [",", ",[sku,name,city]", ";[CITY,sku,name]"]);
    assert_eq!(read.left_out, 3);
}

#[test]
fn what_may_be_data_is_never_left_out() {
    assert_eq!(
        read_every_way(&csv(), "A0,,\nA1,,Paris\nA2,Te\ra,Nice\n").bodies,
        ["A0,,", "A1,,Paris", "A2,Te\ra,Nice"]
    );
    let cases = [
        (
            "Exported,2024\nsku,name,city\nA1,Tea,Paris\n",
            "offset 0 stands above the header",
            ",[sku,name,city]",
        ),
        ("SKU,Product,Town\nA1,Tea,Paris\n", "set deserializer.header", ","),
        ("Town,SKU,Product\nA1,Tea,Paris\n", "set deserializer.header", ",[Town,SKU,Product]"),
        ("A0;1,50;2,75\nA1,Tea,Paris\n", "set deserializer.delimiter", ","),
    ];
    for (file, reason, layout) in cases {
        let read = read(&csv(), file);
        assert_eq!(
            (&*read.bodies, &*read.layouts),
            (&["A1,Tea,Paris".to_owned()][..], &[layout.to_owned()][..])
        );
        assert!(read.reasons[0].contains(reason), "{read:?}");
    }
}

#[test]
fn what_stands_around_a_table_is_no_row() {
    let table = "sku,name,city\nA1,Tea,Paris\n";
    let cases = [
        (format!("Report,Q3,2024\n\n{table}"), "Report,Q3,2024", "stands above the header"),
        (format!("{table}Total,,7\n,,\n"), "Total,,7", "deserializer.detectTotals"),
        (format!("{table}合计:,,7\nsku,name,city\n"), "合计:,,7", "deserializer.detectTotals"),
        (format!("Q3,,\n{table}Q4,,\n\nsku,name,city\n"), "Q4,,", "the title of the header below"),
        ("sku, name, city\nA0,Nut, Nice\nA1,Tea,Paris\n".into(), "A0,Nut, Nice", "blank after only some"),
    ];
    for (file, bad, reason) in cases {
        let read = read(&csv(), &file);
        assert_eq!((read.bodies, read.bad), (vec!["A1,Tea,Paris".to_owned()], vec![bad.to_owned()]));
        assert!(read.reasons[0].contains(reason), "{:?}", read.reasons);
    }
    assert_eq!(
        read(&csv(), "Report,,\nSKU,Product,Town\nA1,Tea,Paris\n").bad,
        ["Report,,", "SKU,Product,Town"]
    );
    let rows =
        read_every_way(&csv(), "Q3,,\nsku,name,city\nTotal,,7\nA0,,\nA1,Tea,Paris\nTotal,Oil,Paris\nA2,,\n");
    assert_eq!(rows.bodies.len(), 5);
    assert_eq!(
        read(&csv_with(|rules| rules.detects_totals = false), format!("{table}Total,,7")).bodies.len(),
        2
    );
}

#[test]
fn a_restart_within_an_overlong_line_makes_no_row_of_its_rest() {
    let file = format!("A1,Tea,Paris\n{},Nut,Nice\nA2,Jam,Lyon\n", "x".repeat(2100));
    let read = read_every_way(&Records { max_bytes: 500, ..csv() }, file);
    assert_eq!(read.bodies, ["A1,Tea,Paris", "A2,Jam,Lyon"]);
}

#[test]
fn the_usual_slips_in_json_are_named() {
    let cases = [("{\n \"a\": 1,\n}", "a comma before"), ("// today", "a comment"), ("```json", "Markdown")];
    for (file, cause) in cases {
        assert!(read(&json(), file).reasons[0].contains(cause), "{file}");
    }
}

#[test]
fn the_header_setting_needs_no_names() {
    let layouts = |header, file| {
        let records = csv_with(|rules| (rules.header, rules.names) = (header, Vec::new()));
        read_every_way(&records, file).layouts
    };
    assert_eq!(layouts(HeaderRow::Present, "Title\nx;y\n1;2\nx;y\n"), [";[x,y]"]);
    assert_eq!(layouts(HeaderRow::Present, "x\n1\n"), [",[x]"]);
    assert_eq!(layouts(HeaderRow::Skipped, "x,y\n1,2\n"), [","]);
    assert_eq!(layouts(HeaderRow::Absent, "x;y\n1;2\n"), [";", ";"]);
    assert_eq!(read(&csv_with(|rules| rules.header = HeaderRow::Absent), "sku,name,city\n").bodies.len(), 1);
}

#[test]
fn a_stray_quote_costs_only_its_own_line() {
    let cases = [
        &["A2,Jam,Lyon"][..],
        &["A2,Jam,Lyon", "A3,\"Pie\",Nice"],
        &["A2,\"\",Lyon", "A3,\"Pie,\nhot\",Nice"],
        &["A2,Jam,5\""],
        &["A2,Jam,Lyon", "A3,Disk 5\",Nice"],
    ];
    for rows in cases {
        let read = read_every_way(&csv(), format!("A0,Nut,Nice\nA1,\"Tea,Paris\n{}\n", rows.join("\n")));
        assert_eq!(
            (&read.bodies[1..], &*read.bad),
            (
                &rows.iter().map(|row| row.to_string()).collect::<Vec<_>>()[..],
                &["A1,\"Tea,Paris".to_owned()][..]
            )
        );
        assert!(read.reasons[0].starts_with("the record at offset 12 opens a quote"), "{read:?}");
    }
    assert!(read(&csv(), "A1,\"Tea\"x,Paris\n").reasons[0].contains("after the closing quote of field 2"));
    assert_eq!(
        read(&csv_with(|rules| rules.quoted = false), "A1,\"Tea,Paris\nA2,Jam\",Lyon\n").bodies.len(),
        2
    );
    // With a field too many it is the sink's to refuse, and half of its address is no row.
    assert_eq!(read(&csv(), "A1,Tea,x,\"12 High St\nFlat 2, Soho, London\"\n").bodies.len(), 1);
}

#[test]
fn a_growing_file_waits_within_a_record_but_not_behind_a_stray_quote() {
    let count = |records: &Records, file: &str, rest| {
        read_growing(records, file.as_bytes(), usize::MAX, false, rest).bodies.len()
    };
    assert_eq!(count(&csv(), "A1,,Paris\nA2,Jam,Ly", Rest::Coming), 1);
    assert_eq!(count(&csv(), "Sales report,,\n", Rest::Paused), 0);
    assert_eq!(count(&csv(), "A1,Tea,\"12 High St\nFlat 2, Soho, London\n", Rest::Paused), 0);
    assert_eq!(count(&csv(), "A1,\"Tea,Paris\nA2,Jam,Lyon\n", Rest::Coming), 0);
    assert_eq!(count(&csv(), "A1,\"Tea,Paris\nA2,Jam,Lyon\n", Rest::Paused), 1);
    assert_eq!(count(&csv(), &format!("A1,\"Tea,Paris\n{}", "A2,Jam,Lyon\n".repeat(10)), Rest::Coming), 10);
    assert_eq!(count(&json(), "{\"a\":\n{\"a\":2}\n", Rest::Paused), 1);
    assert_eq!(count(&json(), "[{\"a\":1},{\"a\":2}]", Rest::Coming), 2);
}

#[test]
fn json_objects_are_found_however_they_are_laid_out() {
    let (a, b) = ("{\"a\": \"}\\\"\"}", "{\n \"b\": [\n  {}\n ]\n}");
    for file in [
        format!("\u{feff}{a}\r\n\r\n{b}"),
        format!("{a}{b}\n"),
        format!("[{a},{b}]"),
        format!("[\n  {a},\n  {b}\n]\n[]\n"),
    ] {
        let read = read_every_way(&json(), &file);
        assert_eq!((read.bodies, read.bad), (vec![a.to_owned(), b.to_owned()], vec![]), "{file}");
    }
}

#[test]
fn bad_json_costs_no_other_record_and_gives_none() {
    let cases = [
        ("{\"a\":1}\n", "{\"x\":", "\n{\"a\":2}\n"),
        ("{\"a\":1}\n", "{\"x\":\"cut", "\n{\"a\":2}\n"),
        ("{\"a\":1}\n", "{\"x\":1},\"y\":2}", "\n{\"a\":2}\n"),
        ("{\"a\":1}\n", "[INFO] {\"x\":1}", "\n{\"a\":2}\n"),
        ("{\"a\":1}\n", "[\"A1\",\"Tea\"]", "\n{\"a\":2}\n"),
        ("{\"a\":1}\n", "1,Tea,Paris", "\n{\"a\":2}\n"),
        ("[{\"a\":1},", "{\"x\":{\"y\":1},}", ",{\"a\":2}]"),
        ("[{\"a\":1}, ", "null", ", {\"a\":2}]"),
        ("[", "5", ", {\"a\":1}, {\"a\":2}]"),
        ("[\n {\"a\":1},\n ", "{\n  \"x\": oops,\n  \"y\": [\n   {\"z\":1}\n  ]\n }", ",\n {\"a\":2}\n]"),
        ("[{\"a\":1},{\"a\":2},", "{\"x\":[{\"y\":1}", ""),
    ];
    for (before, bad, after) in cases {
        let read = read(&json(), [before, bad, after].concat());
        assert_eq!(
            (read.bodies, read.bad),
            (vec!["{\"a\":1}".into(), "{\"a\":2}".into()], vec![bad.to_owned()])
        );
        assert!(
            read.reasons[0].starts_with(&format!("the record at offset {} ", before.len())),
            "{:?}",
            read.reasons
        );
    }
}

#[test]
fn an_overlong_record_is_kept_in_pieces() {
    for (records, row) in [(csv(), "A1,Tea,Paris"), (json(), "{\"a\":1}")] {
        let long = format!("{{\"x\":\"{}\"}}", "y".repeat(2000));
        let read = read(&Records { max_bytes: 100, ..records }, format!("{row}\n{long}\n{row}\n"));
        assert_eq!((read.bodies, read.bad.concat()), (vec![row.to_owned(); 2], long));
        assert!(read.reasons.iter().all(|reason| reason.contains("maxLineBytes")));
    }
}

#[test]
fn the_second_byte_of_a_character_is_no_separator_or_escape() {
    let gbk = Charset::named("GBK").unwrap();
    // In GBK these end in `|` and `\`.
    assert_eq!(&*gbk.encode("亅乗"), b"\x81|\x81\\");
    let records =
        Records { charset: gbk, ..csv_with(|rules| rules.names = vec![vec!["亅".into(), "名".into()]]) };
    assert_eq!(read_every_way(&records, gbk.encode("名|亅\n1|2\n名|亅\n")).layouts, ["|[名,亅]"]);
    assert_eq!(
        read_every_way(&Records { charset: gbk, ..json() }, gbk.encode("{\"a\":\"乗\"}\n")).bodies.len(),
        1
    );
}

#[test]
fn utf_16_needs_its_setting() {
    let text = "name,sku,city\r\n\"上,\n海\",A1,\u{a0d}\r\n";
    for (name, mark) in [("UTF-16LE", "\u{feff}"), ("UTF-16BE", "\u{feff}"), ("UTF-16LE", "")] {
        let file = Charset::named(name).unwrap().encode(&format!("{mark}{text}")).into_owned();
        let mut records = csv();
        let mut reader = RecordReader::at(&records, Headers::default(), &file[..], 0).unwrap();
        let fault = reader.cut(&file, Rest::Finished, 1).unwrap_err().to_string();
        records.coding.input = Charset::named(fault.split("set inputCharset = ").nth(1).unwrap());
        let read = read_every_way(&records, &file);
        assert_eq!((&*read.bodies[0], &*read.layouts[0]), ("\"上,\n海\",A1,\u{a0d}", ",[name,sku,city]"));
    }
}

#[test]
fn a_separator_is_written_as_a_sinks_delimiter_is() {
    for written in [";", "\"\t\"", r"\t", r"\|", "[|]", r"\u0001", r"\x01", r"\001"] {
        assert!(Separator::parse(written).is_ok(), "{written}");
    }
    for written in ["||", r"\s+", "[,;]", "，", "\"", r"\s"] {
        assert!(Separator::parse(written).is_err(), "{written}");
    }
}

/// Each would take minutes if every line were read to the end of the file.
#[test]
fn lines_that_each_open_a_record_take_linear_time() {
    assert_eq!(read(&csv(), "a\",\"b\n".repeat(5000)).bodies.len(), 0);
    assert_eq!(read(&json(), "{\"a\":\n".repeat(50_000)).bodies.len(), 0);
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn what_the_csv_crate_writes_comes_back(
        rows in prop::collection::vec(("A[0-9]", "[a,\"\n 中]{0,5}", "[b;\"\r\n]{0,4}"), 1..6),
        step in 1..40_usize,
        restarts: bool,
    ) {
        let write = |row: &(String, String, String)| {
            let mut writer = ::csv::Writer::from_writer(Vec::new());
            writer.write_record([&row.0, &row.1, &row.2]).unwrap();
            String::from_utf8(writer.into_inner().unwrap()).unwrap().strip_suffix('\n').unwrap().to_owned()
        };
        let bodies: Vec<_> = rows.iter().map(write).collect();
        let file = format!("sku,name,city\r\n{}", bodies.join("\r\n"));
        let growing = read_growing(&csv(), file.as_bytes(), step, restarts, Rest::Finished);
        prop_assert_eq!(growing.bodies, bodies);
        prop_assert_eq!(growing.places, read(&csv(), &file).places);
    }

    #[test]
    fn any_file_is_read_to_its_end_and_no_letter_is_lost(
        file in "(x|x,x,x|[,;\"\r\n {}\\[\\]:1\\\\]|\\{\"x\":1\\}|\n){0,30}",
        step in 1..20_usize,
        max_bytes in prop::sample::select(vec![3, 1000]),
        restarts: bool,
    ) {
        for records in [csv(), json()] {
            let is_json = records.csv.is_none();
            let read = read_growing(&Records { max_bytes, ..records }, file.as_bytes(), step, restarts, Rest::Finished);
            let kept = read.bodies.concat() + &read.bad.concat();
            prop_assert_eq!(kept.matches('x').count(), file.matches('x').count());
            for body in read.bodies.iter().filter(|_| is_json) {
                prop_assert!(serde_json::from_str::<serde_json::Value>(body).is_ok_and(|value| value.is_object()));
            }
        }
    }
}
