//! Serves one RPC connection. Calls are put in order and answered in order, and the next call is
//! put while the last is still being synced, so that a peer that sends ahead shares syncs.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::replies::{Reply, write_replies};
use crate::checkpoint::{Receipt, Stage};
use crate::event::Batch;
use crate::fault::Fault;
use crate::intercept::Arrival;
use crate::source::{AwaitedChannel, Context};
use crate::status::{Contact, Origin, Standby, Traffic};
use crate::wire::budget::Share;
use crate::wire::frame::{Frame, FrameLimits, FrameReader, Held};
use crate::wire::rpc::{Call, Responder};
use crate::wire::stream::Stream;

/// Most calls that are put and not yet answered.
const MAX_UNANSWERED: usize = 32;

pub async fn serve(
    stream: Stream,
    peer: SocketAddr,
    connected_at: Instant,
    responder: Box<dyn Responder>,
    limits: FrameLimits,
    context: &Context,
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    let framing = responder.framing();
    let mut reader = FrameReader::new(reader, framing, limits);
    let (frames, to_put) = mpsc::channel(1);
    let (replies, to_write) = mpsc::channel(MAX_UNANSWERED);
    let left = context.stop.child_token();

    // Reading goes on while a put waits, because that is the only way to see the peer leave.
    let read = async {
        let _leaving = left.drop_guard_ref();
        let frames = frames;
        while let Ok(slot) = frames.reserve().await {
            tokio::select! {
                frame = reader.next_held() => match frame? {
                    Some(frame) => slot.send(frame),
                    None => break,
                },
                () = frames.closed() => break,
                () = context.stop.cancelled() => break,
            }
        }
        io::Result::Ok(())
    };
    let awaited = &AwaitedChannel::default();
    let calls = Calls { responder, peer, connected_at, sender: None, context, awaited, left: &left };
    let write = write_replies(writer, to_write, framing, context, awaited);
    // A write fails when the peer has gone, which is no news.
    let (read, put, _written) = tokio::join!(read, calls.put_all(to_put, replies), write);
    put.and(read)
}

struct Calls<'a> {
    responder: Box<dyn Responder>,
    peer: SocketAddr,
    connected_at: Instant,
    /// Known from the first call that has reached the source.
    sender: Option<Sender<'a>>,
    context: &'a Context,
    awaited: &'a AwaitedChannel,
    left: &'a CancellationToken,
}

struct Sender<'a> {
    origin: Origin,
    _standby: Option<Standby<'a>>,
}

impl Calls<'_> {
    async fn put_all(
        mut self,
        mut frames: mpsc::Receiver<(Frame, Held)>,
        replies: mpsc::Sender<Reply>,
    ) -> io::Result<()> {
        while let Some((frame, mut held)) = frames.recv().await {
            let bytes = frame.bytes.len();
            let call = self.responder.decode(frame)?;
            let is_flumen = self.responder.peer().is_some();
            let (reply, to_put) = match call {
                Call::Answered { reply, complaint } => {
                    if let Some(complaint) = complaint {
                        self.context.probe.incident(Fault::new("serve", self.peer, complaint));
                    }
                    (Reply::Now(reply), None)
                }
                // A flumen with nothing to send shows that it is alive.
                Call::Append { batch, ok, .. } if is_flumen && batch.is_empty() => {
                    self.note(Contact::Sent(Traffic::default()));
                    (Reply::Now(ok), None)
                }
                Call::Append { batch, is_batch_call, ok, failed } => {
                    let (receipt, stored) = Receipt::awaited(Stage::Stored);
                    (
                        Reply::OnceStored { stored, ok, failed, is_flumen },
                        Some(Put { batch, is_batch_call, receipt }),
                    )
                }
            };
            // Before the put, so that the peer can be told why that waits.
            if replies.send(reply).await.is_err() {
                break;
            }
            let Some(put) = to_put else { continue };
            let traffic = Traffic::new(put.batch.len(), bytes);
            let is_admitted = put.make(&mut held.share, self.context, self.awaited, self.left).await;
            drop(held);
            self.note(if is_admitted { Contact::Sent(traffic) } else { Contact::Refused });
            if !is_admitted && self.responder.peer_relies_on_order() {
                // The peer hangs up when it reads the refusal. What it sent ahead is discarded.
                drop(replies);
                while frames.recv().await.is_some() {}
                break;
            }
        }
        Ok(())
    }

    fn note(&mut self, contact: Contact) {
        let context = self.context;
        if let Some(Sender { origin, .. }) = &self.sender {
            return context.note_sender(origin, contact);
        }
        let origin = Origin::new(self.peer, self.responder.peer().cloned());
        context.note_sender(&origin, contact);
        let waited = self.connected_at.elapsed();
        let _standby = context.probe.peers().senders.allow_for_standby(&origin, waited);
        self.sender = Some(Sender { origin, _standby });
    }
}

struct Put {
    batch: Batch,
    is_batch_call: bool,
    /// Dropping it refuses the call.
    receipt: Receipt,
}

impl Put {
    /// False if there is no room within `keep-alive`, or if the peer leaves meanwhile.
    async fn make(
        self,
        share: &mut Share,
        context: &Context,
        awaited: &AwaitedChannel,
        left: &CancellationToken,
    ) -> bool {
        let single = u64::from(!self.is_batch_call);
        let arrival = if self.is_batch_call { Arrival::AsList } else { Arrival::OneByOne };
        let admitted = tokio::select! {
            biased;
            admitted = context.admit_within(self.batch, arrival, share, awaited) => admitted,
            () = left.cancelled() => None,
        };
        context.probe.count(|counters| {
            counters.appends_received += single;
            match admitted {
                Some(_) => counters.appends_accepted += single,
                None => counters.puts_refused += 1,
            }
        });
        let Some(admitted) = admitted else { return false };
        admitted.commit(Some(self.receipt));
        true
    }
}
