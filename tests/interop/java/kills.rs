//! The JVM is killed again and again while events pass through it.

use super::*;
use crate::support::*;

const KILLS: u64 = 20;
const LINES_A_ROUND: u64 = 5_000;

/// Flow 1 is TAILDIR, a Java interceptor and a Java sink. Flow 2 is a Java source, and a Java serializer in our
/// sink. Flow 3 has no Java.
fn configuration() -> String {
    let tail =
        |name| format!("type=TAILDIR;filegroups=g;filegroups.g=in/a.log;positionFile=state/{name}.json");
    let roll = |directory| format!("type=file_roll;sink.directory={directory};sink.rollInterval=0");
    let interceptor =
        "interceptors=i;interceptors.i.type=interceptors.Habits$Maker;interceptors.i.habit=removes";
    [
        "a1.sources=r1 r2 r3\na1.channels=c1 c2 c3\na1.sinks=k1 k2 k3\n".to_owned(),
        keys("sources.r1", &format!("channels=c1;{};{interceptor}", tail("r1"))),
        keys("sinks.k1", &format!("channel=c1;{};runtime=java", roll("out1"))),
        keys("sources.r2", "channels=c2;type=kills.Acknowledging"),
        keys("sinks.k2", &format!("channel=c2;{};sink.serializer=kills.Lines", roll("out2"))),
        keys("sources.r3", &format!("channels=c3;{}", tail("r3"))),
        keys("sinks.k3", &format!("channel=c3;{}", roll("out3"))),
        ["c1", "c2", "c3"].map(|name| keys(&format!("channels.{name}"), MEMORY)).concat(),
    ]
    .concat()
}

fn size(scratch: &Scratch, directory: &str) -> u64 {
    scratch.files(directory).iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn twenty_kills_under_load_lose_no_event() {
    let installation = Installation::new().plugin("interceptors").plugin("kills");
    let scratch = installation.scratch();
    scratch.write("acknowledged", "0");
    std::fs::create_dir(scratch.path("out1")).unwrap();
    let agent = installation.flumen(&scratch, &configuration());
    let mut lines = 0;
    for _ in 0..KILLS {
        let before = ["out1", "out2"].map(|directory| (directory, size(&scratch, directory)));
        // More comes for as long as either flow has not moved, so that each kill meets events on their way.
        wait_until("both Java flows move", || {
            if lines < size(&scratch, "out1") / 16 + LINES_A_ROUND {
                scratch.append("in/a.log", numbered(lines..lines + LINES_A_ROUND));
                lines += LINES_A_ROUND;
            }
            before.iter().all(|(directory, earlier)| size(&scratch, directory) > *earlier)
        });
        kill_jvm(&agent);
    }
    let acknowledged = scratch.read("acknowledged").parse().unwrap();
    scratch.ctl("pause r2", 0, "");

    scratch.expect_every_line(&["out1"], &numbered(0..lines).replace('\n', "!\n"));
    scratch.expect_every_line(&["out2"], &numbered(0..acknowledged));
    scratch.expect_output_in("out3", numbered(0..lines));
    assert_eq!(scratch.read("a.state/dirty.jsonl"), "");
}
