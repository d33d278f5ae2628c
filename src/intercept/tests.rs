use super::*;
use crate::event::{Event, Headers};
use crate::status::Kind;
use crate::testing::{probe, with_section};

/// Each event that comes out of the interceptor `i`, as its headers and its body.
fn intercept(settings: &str, bodies: &[&str]) -> Vec<String> {
    let shown = |event: Event| format!("{} {}", event.headers, String::from_utf8_lossy(event.body));
    run(settings, bodies).passed.iter().map(shown).collect()
}

fn run(settings: &str, bodies: &[impl AsRef<[u8]>]) -> Intercepted {
    let keys: String = settings.split(';').map(|setting| format!("interceptors.i.{setting}\n")).collect();
    let (chain, findings) = with_section(&format!("interceptors=i\n{keys}"), Chain::check);
    let chain = chain.unwrap_or_else(|_| panic!("{findings:?}"));
    let headers = Headers::from_iter([("a", "1"), ("ab", "2")]);
    let batch: Batch = bodies.iter().map(|body| Event { headers: &headers, body: body.as_ref() }).collect();
    let chain = RunningChain::new(chain, probe(Kind::Source));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(chain.apply(batch, super::Arrival::AsList, std::future::pending()))
}

#[test]
fn headers_are_set_preserved_and_removed() {
    assert_eq!(intercept("type=static;key=a;value=x", &["b"]), ["{a=1, ab=2} b"]);
    assert_eq!(intercept("type=STATIC;key=a;value=x;preserveExisting=false", &["b"]), ["{a=x, ab=2} b"]);
    assert_eq!(intercept("type=remove_header;fromList=x , ab", &["b"]), ["{a=1} b"]);
    assert_eq!(intercept("type=remove_header;matching=a", &["b"]), ["{ab=2} b"]);
    let ids = intercept("type=uuid;prefix=p-", &["", ""]);
    assert!(ids[0] != ids[1] && ids[0].starts_with("{a=1, ab=2, id=p-"), "{ids:?}");
}

#[test]
fn a_group_that_took_no_part_or_is_no_date_leaves_its_header_alone() {
    let settings = "type=regex_extractor;regex=(x)?(y)?(.+);serializers=s t u;serializers.s.name=a;serializers.t.name=y;\
        serializers.u.name=timestamp;serializers.u.type=millis;serializers.u.pattern=yyyy Z;\
        serializers.u.ifUnreadable=pass";
    assert_eq!(
        intercept(settings, &["xy1970 +0000", "y?", "?", "xy1970 +0000"]),
        [
            "{a=x, ab=2, timestamp=0, y=y} xy1970 +0000",
            "{a=1, ab=2, y=y} y?",
            "{a=1, ab=2} ?",
            "{a=x, ab=2, timestamp=0, y=y} xy1970 +0000"
        ]
    );
}

#[test]
fn an_event_that_a_regex_gives_up_on_is_rejected_whole_and_its_neighbours_go_on() {
    let hard = "a".repeat(200);
    for settings in [
        "type=search_replace;searchPattern=REGEX",
        "type=regex_filter;excludeEvents=true;regex=REGEX",
        "type=regex_extractor;serializers=s;serializers.s.name=s;regex=REGEX",
    ] {
        let Intercepted { passed, rejected, .. } =
            run(&settings.replace("REGEX", r"^(a|aa)+\\1b"), &["x", &hard, "y"]);
        assert_eq!(Vec::from_iter(passed.iter().map(|event| event.body)), [b"x", b"y"], "{settings}");
        assert_eq!(rejected.len(), 1, "{settings}");
        assert_eq!(rejected[0].restore().unwrap().1, hard.as_bytes());
    }
}

#[test]
fn a_date_without_a_year_is_a_recent_one() {
    for days in [-300, -1, 1] {
        let second = jiff::Timestamp::now().as_second() + days * 86_400;
        let date = jiff::Timestamp::from_second(second).unwrap().strftime("%b %d %H:%M:%S +0000").to_string();
        for settings in [
            "type=json_extractor;timestamp.field=t;timestamp.pattern=MMM dd HH:mm:ss Z",
            r#"type=regex_extractor;regex=:"(.*)";serializers=s;serializers.s.name=timestamp;serializers.s.type=millis;serializers.s.pattern=MMM dd HH:mm:ss Z"#,
        ] {
            let shown = intercept(settings, &[&format!(r#"{{"t":"{date}"}}"#)]).remove(0);
            assert!(shown.contains(&format!("timestamp={second}000}}")), "{shown}");
        }
    }
}

#[test]
fn only_valid_json_is_kept() {
    let bodies = ["\u{feff}{\"a\":1}\r", "{\"a\":", "7", "", "{} x"];
    assert_eq!(intercept("type=json_filter", &bodies).len(), 2);
    assert_eq!(intercept("type=json_filter;objectsOnly=true", &bodies).len(), 1);
}

#[test]
fn json_fields_become_headers_and_a_missing_one_blocks_nothing() {
    let headers = |settings: &str, body| {
        let shown = intercept(&format!("type=json_extractor;{settings}"), &[body]).remove(0);
        shown.strip_suffix(body).unwrap().replace("a=1, ab=2", "")
    };
    let paths = "headers.n=d.items.1;headers.s=x.y;headers.z=gone";
    assert_eq!(headers(paths, r#"{"d":{"items":[0,1.50]},"x.y":"\u4e2d","gone":null}"#), "{, n=1.50, s=中} ");
    let seconds = "timestamp.field=ts;timestamp.unit=seconds";
    for body in [r#"{"ts":1709683199.9999}"#, r#"{"ts":"1709683199.999"}"#, r#"{"ts":1.709683199999E9}"#] {
        assert_eq!(headers(seconds, body), "{, timestamp=1709683199999} ");
    }
    for body in [r#"{"ts":null}"#, "{}", "[]", "not JSON"] {
        assert_eq!(headers(seconds, body), "{} ");
    }
    let dated = "timestamp.field=t;timestamp.pattern=yyyy-MM-dd HH:mm:ss;timestamp.timeZone=GMT+8";
    assert_eq!(headers(dated, r#"{"t":"2024-03-05 23:59:59"}"#), "{, timestamp=1709654399000} ");
}

#[test]
fn text_in_another_charset_hides_no_time_and_becomes_no_header() {
    let settings = "type=json_extractor;timestamp.field=ts;headers.id=id;headers.city=city";
    let Intercepted { passed, .. } = run(settings, &[b"{\"city\":\"\xd6\xd0\",\"id\":7,\"ts\":1741190399}"]);
    assert_eq!(
        passed.iter().next().unwrap().headers.to_string(),
        "{a=1, ab=2, id=7, timestamp=1741190399000}"
    );
}

#[test]
fn mistakes_are_named_with_their_keys() {
    let settings = "interceptors=i j\ninterceptors.i.type=com.example.TimeStampInterceptor$Builder\n\
        interceptors.j.type=regex_filter\ninterceptors.j.regx=a\ninterceptors.k.type=host";
    let (chain, findings) = with_section(settings, Chain::check);
    let messages: String = findings.iter().map(|finding| format!("{finding}\n")).collect();
    assert!(chain.is_err());
    for expected in
        ["`json_extractor` copies", "did you mean `regex`?", "`interceptors.k.type` belongs to nothing"]
    {
        assert!(messages.contains(expected), "{messages}");
    }
}
