//! What is wrong although no component has a fault.

use serde_json::{Value, json};

use crate::support::*;

fn open(scratch: &Scratch, agent: &Process) -> Terminal {
    agent.expect_log("flumen attach --state-dir /");
    let terminal = Terminal::open_with(scratch, "attach", (140, 30), &[]);
    terminal.expect("Flows");
    terminal
}

fn topics(agent: &Process) -> Vec<String> {
    let verdict: Value = serde_json::from_str(&agent.get("/health")).unwrap();
    let found = verdict["diagnoses"].as_array().unwrap().iter();
    found
        .map(|one| format!("{} {}", one["component"].as_str().unwrap(), one["topic"].as_str().unwrap()))
        .collect()
}

#[test]
fn a_filter_or_a_selector_that_passes_nothing_is_named_and_a_rare_match_is_no_alarm() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..50));
    let filter = |regex| {
        format!(
            "interceptors=all i2;interceptors.all.type=regex_filter;interceptors.all.regex=.;\
             interceptors.i2.type=regex_filter;interceptors.i2.regex={regex}"
        )
    };
    let numbers = "channels=c1;type=seq;batchSize=100;totalEvents=9000";
    let unmapped = "selector.type=multiplexing;selector.header=kind;selector.mapping.a=c1";
    let configuration = [
        flow(&format!("{TAIL};{}", filter("ERROR")), MEMORY, ROLL),
        "a1.sources=rare meant r1 r2\n".into(),
        keys("sources.r2", &format!("{numbers};{unmapped}")),
        keys("sources.rare", &format!("{numbers};{}", filter("^4000$"))),
        keys("sources.meant", &format!("{numbers};{unmapped};maxLeftOut=0")),
    ];
    let agent = scratch.agent_with("a", &configuration.concat(), WITH_METRICS);
    let terminal = open(&scratch, &agent);
    terminal.expect_verdict(&["DEGRADED", "r1's interceptor i2 leaves out every event, 50 since"]);
    let logged = agent.expect_log("r2's selector leaves out every event");
    assert!(logged.contains("no mapping matches their header `kind`"), "{logged}");
    assert_eq!(topics(&agent), ["r1 left_out", "r2 left_out"]);

    scratch.append("in/a.log", "ERROR\n");
    terminal.expect_verdict(&["r2's selector leaves out every event, 9,000 since"]);
    let filters = &scratch.status()["sources"][2]["counters"]["filters"];
    let counts =
        |place: usize| json!([filters[place]["name"], filters[place]["passed"], filters[place]["left_out"]]);
    assert_eq!([counts(0), counts(1)], [json!(["all", 51, 0]), json!(["i2", 1, 50])]);
}

#[test]
fn a_silent_source_is_a_finding_until_it_is_paused_or_has_an_event() {
    let scratch = Scratch::new();
    let agent = scratch.agent_with("a", &flow(&format!("{TAIL};maxSilence=2"), MEMORY, ROLL), WITH_METRICS);
    let terminal = open(&scratch, &agent);
    terminal.expect_verdict(&["DEGRADED", "r1 has had no event for", "its maxSilence is 2s"]);
    assert_eq!(scratch.run("ctl pause r1").0, 0);
    assert_eq!(topics(&agent), ["r1 flow"]);
    assert_eq!(scratch.run("ctl resume r1").0, 0);
    wait_until("it is silent again", || topics(&agent) == ["r1 silence"]);
    wait_until("an event ends the silence", || {
        scratch.append("in/a.log", "line\n");
        topics(&agent).is_empty()
    });
}

#[test]
fn a_change_that_waits_for_a_console_is_in_the_verdict_the_log_and_the_health_page() {
    let scratch = Scratch::new();
    let configuration = flow(TAIL, MEMORY, ROLL);
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    let terminal = open(&scratch, &agent);
    scratch.append("a.conf", "a1.sinks.k1.batchSize=7\n");
    terminal.expect_verdict(&["DEGRADED", "its reload waits for an open console"]);
    agent.expect_log("its reload waits for an open console");
    assert_eq!(topics(&agent), ["a1 pending_reload"]);
    scratch.write("a.conf", configuration);
    terminal.expect_verdict(&["IDLE"]);
    assert!(!agent.log().contains("reloaded"));
}

#[test]
fn a_check_says_that_the_script_was_not_run_and_its_advice_works() {
    let scratch = Scratch::new();
    scratch.write("conf/flume-env.sh", "export PORT=4141\nJAVA_OPTS=-Dhost=127.0.0.1\ntouch ran\n");
    scratch.write("a.conf", flow("type=avro;bind=${sys:host};port=${env:PORT}", MEMORY, ROLL));
    for command in ["agent -n a1 --dryrun", "check"] {
        let (status, said) = scratch.run(&format!("{command} -c conf -f a.conf"));
        assert!(status == 1 && !said.contains("placeholder") && !scratch.path("ran").exists(), "{said}");
        assert!(said.contains("as conf/flume-env.sh was not run; export the variable first"), "{said}");
        assert!(said.contains("as conf/flume-env.sh was not run; give the property with -D"), "{said}");
    }
    let said = scratch.run("check -c conf -f a.conf").1;
    let advice = said.lines().find_map(|line| line.split_once("run in bash: ")).unwrap().1;
    let line = advice.replace("flumen", FLUMEN).replace("FILE", "a.conf");
    let checked = scratch.command("bash").args(["-c", &line]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&checked.stdout).lines().last(), Some("a1: 0 errors, 0 warnings"));
    assert!(scratch.run("check -c in -f a.conf").1.contains("placeholder that was left unfilled"));
}
