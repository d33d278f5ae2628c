//! Which events of a trail are repeats after a kill. `rereading.rs` has what all such sources promise.

use std::fs;
use std::ops::Range;

use crate::support::*;

const FIRST_FILE: &str = "in/tr000000000";

fn source(settings: &str) -> String {
    never_safe(&format!("type=trail;trail=in/tr;positionFile=position.json;{AS_LINES};{settings}"))
}

fn file_of(rows: Range<u32>) -> Vec<u8> {
    Scribe::of_lines().lines(rows).take()
}

#[track_caller]
fn run_until(scratch: &Scratch, settings: &str, output: &str) {
    let agent = scratch.agent("a", &source(settings));
    scratch.expect_output(output);
    agent.kill();
}

#[test]
fn a_trail_that_is_replaced_is_new_and_one_whose_position_is_removed_repeats() {
    let scratch = Scratch::new();
    scratch.write(FIRST_FILE, file_of(0..10));
    run_until(&scratch, "", &numbered(0..10));
    // It has the same header and the same length, as a backup that has grown in another way may.
    scratch.write(FIRST_FILE, file_of(10..20));
    run_until(&scratch, "", &numbered(0..20));
    scratch.write("in/tr000000001", file_of(20..30));
    run_until(&scratch, "", &numbered(0..30));
    scratch.write(FIRST_FILE, file_of(30..40));
    let expected = numbered(0..40) + &numbered(20..30);
    run_until(&scratch, "", &expected);

    fs::remove_file(scratch.path("position.json")).unwrap();
    run_until(&scratch, "", &(expected + &numbered(30..40) + &numbered(20..30)));
}

#[test]
fn each_message_of_an_operation_is_held_back_but_none_of_another_handler() {
    let scratch = Scratch::new();
    let twice = |rows: Range<u64>| rows.map(|row| numbered(row..row + 1).repeat(2)).collect::<String>();
    scratch.write("r.prm", "REPLICAT r\nMAP S.LINES, TARGET S.A;\n");
    scratch.write(FIRST_FILE, file_of(0..10));
    run_until(&scratch, "parameterFile=r.prm", &numbered(0..10));

    scratch.append("r.prm", "MAP S.LINES, TARGET S.B;\n");
    run_until(&scratch, "parameterFile=r.prm", &(numbered(0..10) + &twice(0..10)));
    scratch.append(FIRST_FILE, Scribe::default().lines(10..20).take());
    run_until(&scratch, "parameterFile=r.prm;batchSize=3", &(numbered(0..10) + &twice(0..20)));
}

#[test]
fn groups_that_were_closed_at_the_end_of_the_trail_are_made_again_after_a_kill() {
    let scratch = Scratch::new();
    let configuration = source("mode=tx;EventMapsTo=tx");
    let mut expected = String::new();
    let mut add_group = |rows: Range<u32>| {
        let mut scribe = Scribe::default();
        for row in rows.clone() {
            scribe.lines(row..row + 1);
        }
        scratch.append(FIRST_FILE, scribe.take());
        expected += &(numbered(rows.start.into()..rows.end.into()).replace('\n', "") + "\n");
        expected.clone()
    };
    scratch.write(FIRST_FILE, Scribe::of_lines().take());
    for first in [0, 10, 20] {
        let backlog = add_group(first..first + 3);
        let agent = scratch.agent("a", &configuration);
        scratch.expect_output(backlog);
        scratch.expect_output(add_group(first + 3..first + 4));
        scratch.expect_output(add_group(first + 4..first + 10));
        agent.kill();
    }
}
