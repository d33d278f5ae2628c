//! Which records are repeats after a kill.

use super::groups::*;
use super::*;

#[test]
fn records_are_held_back_until_the_group_is_reset_or_the_topic_is_made_again() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    let reader = never_safe(&source(cluster, &format!("topic=origins;groupId=origins;{EARLIEST};{BRISK}")));
    let mut expected = String::new();
    let mut run_until = |numbers| {
        let agent = scratch.agent("a", &reader);
        expected += &numbered(numbers);
        scratch.expect_output(&expected);
        agent.kill();
    };
    cluster.place_topic("origins", "12", &[]);
    write_to(cluster, "origins", 0, 0..100);
    run_until(0..100);
    cluster.move_leaders("origins");
    write_to(cluster, "origins", 0, 100..110);
    run_until(100..110);

    // The offset stays as it was.
    cluster.commit("origins", "origins", &[0]);
    run_until(0..110);

    cluster.delete_topic("origins");
    cluster.place_topic("origins", "12", &[]);
    write_to(cluster, "origins", 0, 200..300);
    run_until(200..300);
}

#[test]
fn kills_of_a_channels_reader_lose_and_repeat_nothing() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    broker.create_topic("killed-reader", 3, &[]);
    let reader = through_channel(broker, "topic=killed-reader;groupId=killed-reader", "out");
    for end in [20_000, 40_000] {
        broker.write("killed-reader", &numbered(end - 20_000..end));
        let before = scratch.output("out").len();
        let agent = scratch.agent("a", &reader);
        wait_until("more is delivered", || scratch.output("out").len() > before + 1000);
        agent.kill();
    }
    let _agent = scratch.agent("a", &reader);
    expect_saved(&scratch, "a", 40_000);
    expect_exactly(&scratch, &["out"], &numbered(0..40_000));
}
