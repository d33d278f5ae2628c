//! A runner that may not pass a rejected event.

use super::*;

async fn stalling(events: Range<u64>) -> Fixture {
    let [mut fixture] = Fixture::group_that(OnRejection::Stall, memory(100), None, 2);
    fixture.connect().await;
    fixture.put(numbered(events), Stage::Safe).await;
    fixture
}

#[tokio::test(start_paused = true)]
async fn a_rejected_event_is_tried_alone_and_all_behind_it_is_sent_again_after_it() {
    let mut fixture = stalling(0..8).await;
    let first = fixture.delivery(0..4).await;
    fixture.deliver(4..8).await;
    first.send(rejecting(2)).unwrap();
    for _ in 0..2 {
        fixture.close().await;
        assert_eq!(fixture.fault().unwrap(), "cannot deliver an event to the fake: no good");
        assert_eq!(fixture.accounts(), [2, 0, 6]);
        fixture.connect().await;
        let alone = fixture.delivery(2..3).await;
        fixture.idle().await;
        alone.send(rejecting(0)).unwrap();
    }
    fixture.close().await;
    fixture.connect().await;
    for events in [2..3, 3..7, 7..8] {
        fixture.deliver(events).await;
    }
    fixture.idle().await;
    assert_eq!((fixture.accounts(), fixture.fault()), ([8, 0, 0], None));
}

#[tokio::test(start_paused = true)]
async fn it_is_not_blamed_while_an_earlier_event_is_at_the_head() {
    let mut fixture = stalling(0..4).await;
    let second = 1..2;
    let outcome = Outcome { retry: Some((vec![second], fault())), ..rejecting(3) };
    fixture.delivery(0..4).await.send(outcome).unwrap();
    fixture.close().await;
    assert_eq!((fixture.fault(), fixture.accounts()), (Some(fault().to_string()), [2, 0, 2]));
}
