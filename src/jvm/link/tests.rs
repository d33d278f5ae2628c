//! The link, with the test in the place of the host.

use tokio::io::DuplexStream;
use tokio::task::JoinHandle;

use super::*;

struct Host {
    stream: DuplexStream,
    serving: JoinHandle<io::Result<()>>,
}

impl Host {
    fn connect() -> (Arc<Link>, Self) {
        let (link, frames) = Link::new();
        let (ours, stream) = tokio::io::duplex(1 << 16);
        let (reader, writer) = tokio::io::split(ours);
        let served = link.clone();
        (
            link,
            Self { stream, serving: tokio::spawn(async move { served.serve(reader, writer, frames).await }) },
        )
    }

    /// The kind of the next frame, its call, and the text with which its message begins.
    async fn read(&mut self) -> (u8, u32, String) {
        let mut frame = vec![0; self.stream.read_u32().await.unwrap() as usize];
        self.stream.read_exact(&mut frame).await.unwrap();
        let text = Decoder::new(frame.split_off(HEAD_BYTES)).text().unwrap();
        (frame[0], (&frame[1..]).get_u32(), text)
    }

    async fn write(&mut self, kind: u8, call: u32, instance: u32, text: &str) {
        let message = Encoder::default().text(text).into_bytes();
        let mut frame = Vec::new();
        frame.put_u32((HEAD_BYTES + message.len()) as u32);
        frame.put_u8(kind);
        frame.put_u32(call);
        frame.put_u32(instance);
        self.stream.write_all(&[frame, message].concat()).await.unwrap();
    }
}

#[tokio::test]
async fn answers_find_their_calls_in_any_order_and_one_that_nobody_awaits_does_no_harm() {
    let (link, mut host) = Host::connect();
    let [first, given_up, last] = ["a", "b", "c"].map(|method| link.call(1, method, Encoder::default()));
    drop(given_up);
    let calls = [host.read().await, host.read().await, host.read().await];
    for (_, call, method) in calls.iter().rev() {
        host.write(REPLY, *call, 1, method).await;
    }
    assert_eq!(first.await.unwrap().text().unwrap(), "a");
    assert_eq!(last.await.unwrap().text().unwrap(), "c");
}

#[tokio::test]
async fn each_request_gets_an_answer_even_if_its_instance_is_gone() {
    let (link, mut host) = Host::connect();
    let (instance, mut requests) = link.register();
    host.write(CALL, 7, instance, "put").await;
    requests.recv().await.unwrap().reply(Encoder::default().text("stored"));
    assert_eq!(host.read().await, (REPLY, 7, "stored".into()));
    link.unregister(instance);
    host.write(CALL, 8, instance, "put").await;
    assert_eq!(host.read().await, (FAILURE, 8, "the component is stopping".into()));
}

#[tokio::test]
async fn the_hosts_cause_of_the_end_fails_all_calls_and_its_late_answers_are_passed_over() {
    let (link, mut host) = Host::connect();
    let (instance, mut requests) = link.register();
    let waiting = link.call(instance, "a", Encoder::default());
    let (_, call, _) = host.read().await;
    host.write(END, 0, THE_HOST, "it exits").await;
    assert_eq!(waiting.await.unwrap_err().with_messages(), "it exits");
    link.end("a later cause".into());
    assert_eq!(link.call(instance, "b", Encoder::default()).await.unwrap_err().with_messages(), "it exits");
    assert!(requests.recv().await.is_none() && link.register().1.recv().await.is_none());

    host.write(REPLY, call, instance, "").await;
    drop(host.stream);
    assert_eq!(host.serving.await.unwrap().unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
}

#[tokio::test]
async fn a_host_that_does_not_read_is_given_up() {
    let (link, _frames) = Link::new();
    for _ in 0..=MAX_UNSENT_FRAMES {
        assert!(!link.has_ended());
        drop(link.call(1, "a", Encoder::default()));
    }
    assert_eq!(link.ended().await, "the JVM has stopped reading");
}

#[tokio::test]
async fn a_frame_that_makes_no_sense_ends_the_stream_with_an_error() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..500 {
        let (_link, mut host) = Host::connect();
        match round % 3 {
            0 => host.stream.write_all(b"[GC (Allocation Failure)").await.unwrap(),
            1 => host.write(random.u8(END + 1..), 0, 0, "").await,
            _ => host.write(random.u8(REPLY..=LOG), random.u32(..), random.u32(..), "").await,
        }
        assert_eq!(host.serving.await.unwrap().unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
