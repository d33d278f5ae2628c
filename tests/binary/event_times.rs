//! An event is filed under its own time, or is dirty.

use crate::support::*;

/// Gives each file's directory and content once every line has its fate, and the dirty log.
fn filed(interceptor: &str, lines: &[&str]) -> (Vec<(String, String)>, String) {
    let scratch = Scratch::new();
    scratch.write("in/a.log", lines.join("\n") + "\n");
    let source =
        format!("{TAIL};interceptors=i;interceptors.i.{}", interceptor.replace(';', ";interceptors.i."));
    let sink = format!(
        "type=hdfs;hdfs.path=file://{};hdfs.filePrefix=%Y-%m-%d_%H:%M:%S;hdfs.timeZone=UTC;hdfs.fileType=DataStream;\
         hdfs.rollCount=0;hdfs.rollSize=0",
        scratch.path("out").display()
    );
    let agent = scratch.agent_with("a", &flow(&source, MEMORY, &sink), "-Duser.timezone=Asia/Shanghai");
    let dirty = || std::fs::read_to_string(scratch.path("a.state/dirty.jsonl")).unwrap_or_default();
    let written = || String::from_utf8_lossy(&scratch.output("out")).lines().count();
    wait_until("every line has its fate", || written() + dirty().lines().count() == lines.len());
    agent.stop();
    let files = scratch.files("out").into_iter().map(|path| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        (name, std::fs::read_to_string(path).unwrap())
    });
    (files.collect(), dirty())
}

fn under(time: &str, lines: &[&str]) -> Vec<(String, String)> {
    vec![(time.to_owned(), lines.join("\n") + "\n")]
}

#[test]
fn a_json_time_needs_no_unit_or_pattern_and_one_that_cannot_be_read_is_dirty() {
    let readable = [
        r#"{"ts":1741190399}"#,
        r#"{"ts":1741190399.9999}"#,
        r#"{"ts":"1741190399999"}"#,
        r#"{"ts":1741190399999999}"#,
        r#"{"ts":1741190399999999999}"#,
        r#"{"ts":"2025-03-05T15:59:59Z"}"#,
        r#"{"ts":"2025-03-05T15:59:59.123456Z"}"#,
        r#"{"ts":"2025-03-05T10:59:59-05:00"}"#,
        r#"{"ts":"2025-03-05 23:59:59"}"#,
    ];
    let unreadable = [r#"{"ts":"03/05/25"}"#, r#"{"ts":20250305155959}"#, r#"{"ts":1741190399,"cut":"of"#];
    let (files, dirty) =
        filed("type=json_extractor;timestamp.field=ts", &[&unreadable[..], &readable].concat());
    assert_eq!(files, under("2025-03-05_15:59:59", &readable));
    for cause in
        ["`ts` is neither a number nor ISO 8601", "set `timestamp.unit`", "the body is not valid JSON"]
    {
        assert!(dirty.contains(cause), "{dirty}");
    }
}

#[test]
fn a_patterns_optional_sections_may_be_absent() {
    let lines =
        [r#"{"ts":"2025-03-05T15:59:59.5Z"}"#, r#"{"ts":"2025-03-05T23:59:59"}"#, r#"{"ts":"2025-03-05"}"#];
    let settings =
        "type=json_extractor;timestamp.field=ts;timestamp.pattern=yyyy-MM-dd'T'HH:mm:ss[.SSS][XXX]";
    let (files, dirty) = filed(settings, &lines);
    assert_eq!(files, under("2025-03-05_15:59:59", &lines[..2]));
    assert!(dirty.contains("`ts` does not fit `timestamp.pattern`"), "{dirty}");
}

#[test]
fn a_unit_that_is_set_holds_and_an_unreadable_time_can_be_let_pass() {
    let settings =
        "type=json_extractor;timestamp.field=ts;timestamp.unit=milliseconds;timestamp.ifUnreadable=pass";
    let (files, dirty) = filed(settings, &[r#"{"ts":1741190399}"#, r#"{"ts":"soon"}"#]);
    assert_eq!((files.len(), &*files[0].0, &*dirty), (2, "1970-01-21_03:39:50", ""));
}

#[test]
fn regex_extractor_files_no_unreadable_date_under_today() {
    let settings = "type=regex_extractor;regex=^([^ ]+);serializers=s;serializers.s.name=timestamp;\
        serializers.s.type=millis;serializers.s.pattern=yyyy-MM-dd'T'HH:mm:ss[.SSS]X";
    let lines = ["2025-03-05T15:59:59Z a", "2025-03-05T15:59:59.25Z b", "2025-02-30T15:59:59Z c"];
    let (files, dirty) = filed(settings, &lines);
    assert_eq!(files, under("2025-03-05_15:59:59", &lines[..2]));
    assert!(dirty.contains("the text does not fit the date pattern"), "{dirty}");
}
