//! Checking costs no more than its file is large. The cost is counted in the bytes of keys and values that are looked at.

use super::{Plan, agent_names};
use crate::config::{Findings, Properties, SystemProperties};
use crate::testing::work_of;

fn check(file: &str) -> Findings {
    let system = SystemProperties::default();
    let mut findings = Findings::default();
    let mut properties = Properties::parse([("f", file.as_bytes())], &system, &mut findings);
    Plan::check_each(
        &agent_names(&properties),
        &mut properties,
        crate::config::Filters::Check,
        &system,
        &mut findings,
    );
    findings
}

/// The text so many times, with each `#` as the number of its copy.
fn copies(text: &str, count: usize) -> String {
    (1000..1000 + count).map(|number| text.replace('#', &number.to_string())).collect()
}

/// `a` has sources, channels and sinks in this number, and `more` for each.
fn one_agent(count: usize, more: &str) -> String {
    let lists = [("sources", "r# "), ("channels", "c# "), ("sinks", "k# ")];
    let lists = lists.map(|(list, name)| format!("a.{list}={}\n", copies(name, count))).concat();
    let flow = "a.sources.r#.type=seq\na.sources.r#.channels=c#\na.channels.c#.type=memory\n\
                a.sinks.k#.type=null\na.sinks.k#.channel=c#\n";
    lists + &copies(flow, count) + &copies(more, count)
}

fn many_agents(count: usize, more: &str) -> String {
    copies(&(one_agent(1, "").replace("a.", "a#.") + more), count)
}

#[test]
fn the_work_and_the_findings_grow_as_the_file_does() {
    type File = fn(usize, &str) -> String;
    let cases: [(File, &str); 8] = [
        (many_agents, ""),
        (many_agents, "a#.sinks.k1000.type=avro\n"),
        (many_agents, "b#.sinks.k1000.port=1\nstray#=${other#}\n"),
        (many_agents, "a#.configfilters=f\na#.configfilters.f.type=env\n"),
        (one_agent, ""),
        (one_agent, "a.sinks.k#.type=avro\n"),
        (one_agent, "a.sinks.k#.channel=nowhere#\n"),
        (one_agent, "a.channels.c#.type=unknown\n"),
    ];
    for (file, more) in cases {
        let cost = |count| {
            let mut findings = 0;
            let work = work_of(|| findings = check(&file(count, more)).iter().count());
            assert!(work > count && (findings > 0 || more.is_empty() || more.contains("filters")), "{more}");
            (work, findings)
        };
        let (small, large) = (cost(25), cost(100));
        assert!(large.0 <= small.0 * 5 && large.1 <= small.1 * 5, "{more}: {small:?}, then {large:?}");
    }
}

#[test]
fn agents_that_are_checked_together_have_the_findings_that_each_has_alone() {
    let mistakes = "a1001.sinks.k1000.type=avro\na1000.sinks=k1000 k2\na1001.sinks.k2.type=null\n\
                    a1000.sinkz.k1000.type=null\nb.sinks.k9.type=null\nstray=1\n";
    let file = many_agents(2, "") + mistakes;
    let system = SystemProperties::default();
    let mut of_file = Findings::default();
    let properties = Properties::parse([("f", file.as_bytes())], &system, &mut of_file);
    let mut alone = Findings::default();
    for agent in ["a1000", "a1001"] {
        alone.absorb(Plan::check(agent, &properties, &system, of_file.clone()).findings);
    }
    assert!(alone.iter().count() >= 8);
    assert_eq!(Vec::from_iter(check(&file).iter()), Vec::from_iter(alone.iter()));
}

#[test]
fn keys_that_together_expand_too_far_are_refused_with_one_error() {
    let base = format!("x={}\ny={}\nz={}\n", "x".repeat(1000), "${x}".repeat(45), "${y}".repeat(45));
    assert_eq!(check(&(base.clone() + &copies("k#=${z}\n", 3))).errors().count(), 0);
    let findings = check(&(base + &copies("k#=${z}\n", 1000)));
    let errors = Vec::from_iter(findings.errors().map(ToString::to_string));
    let cause = "the references of all keys together expand to more than 16 MiB";
    assert_eq!(errors, [format!("f:12: error: `k1008` cannot be resolved: {cause}")]);
}
