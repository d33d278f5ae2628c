//! Serves one RPC connection. Calls are put in order and answered in order, and the next call is
//! put while the last is still being synced, so that a peer that sends ahead shares syncs.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::checkpoint::{Receipt, Rejections, Stage};
use crate::event::Batch;
use crate::fault::Fault;
use crate::source::Context;
use crate::wire::budget::Share;
use crate::wire::frame::{Frame, FrameLimits, FrameReader, Held};
use crate::wire::rpc::{Call, Responder};
use crate::wire::stream::Stream;

/// Most calls that are put and not yet answered.
const MAX_UNANSWERED: usize = 32;

enum Reply {
    Now(Vec<u8>),
    OnceStored { stored: oneshot::Receiver<Rejections>, ok: Vec<u8>, failed: Vec<u8> },
}

pub async fn serve(
    stream: Stream,
    peer: SocketAddr,
    responder: Box<dyn Responder>,
    limits: FrameLimits,
    context: &Context,
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    let mut reader = FrameReader::new(reader, responder.framing(), limits);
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
    let calls = Calls { responder, peer, context, left: &left };
    // A write fails when the peer has gone, which is no news.
    let (read, put, _written) =
        tokio::join!(read, calls.put_all(to_put, replies), write_replies(writer, to_write));
    put.and(read)
}

struct Calls<'a> {
    responder: Box<dyn Responder>,
    peer: SocketAddr,
    context: &'a Context,
    left: &'a CancellationToken,
}

impl Calls<'_> {
    async fn put_all(
        mut self,
        mut frames: mpsc::Receiver<(Frame, Held)>,
        replies: mpsc::Sender<Reply>,
    ) -> io::Result<()> {
        while let Some((frame, mut held)) = frames.recv().await {
            let (reply, refused) = match self.responder.decode(frame)? {
                Call::Answered { reply, complaint } => {
                    if let Some(complaint) = complaint {
                        self.context.probe.incident(Fault::new("serve", self.peer, complaint));
                    }
                    (Reply::Now(reply), false)
                }
                Call::Append { batch, is_batch_call, ok, failed } => {
                    match put(batch, is_batch_call, &mut held.share, self.context, self.left).await {
                        Some(stored) => (Reply::OnceStored { stored, ok, failed }, false),
                        None => (Reply::Now(failed), true),
                    }
                }
            };
            drop(held);
            if replies.send(reply).await.is_err() {
                break;
            }
            if refused && self.responder.peer_relies_on_order() {
                // The peer hangs up when it reads the refusal. What it sent ahead is discarded.
                drop(replies);
                while frames.recv().await.is_some() {}
                break;
            }
        }
        Ok(())
    }
}

/// Returns `None` if there is no room within `keep-alive`, or if the peer leaves meanwhile.
async fn put(
    batch: Batch,
    is_batch_call: bool,
    share: &mut Share,
    context: &Context,
    left: &CancellationToken,
) -> Option<oneshot::Receiver<Rejections>> {
    let single = u64::from(!is_batch_call);
    let admitted = tokio::select! {
        biased;
        admitted = context.admit_within(batch, share) => admitted,
        () = left.cancelled() => None,
    };
    context.probe.count(|counters| {
        counters.appends_received += single;
        match admitted {
            Some(_) => counters.appends_accepted += single,
            None => counters.puts_refused += 1,
        }
    });
    let (receipt, stored) = Receipt::awaited(Stage::Stored);
    admitted?.commit(Some(receipt));
    Some(stored)
}

async fn write_replies(
    mut writer: impl AsyncWrite + Unpin,
    mut replies: mpsc::Receiver<Reply>,
) -> io::Result<()> {
    while let Some(reply) = replies.recv().await {
        let frame = match reply {
            Reply::Now(frame) => frame,
            Reply::OnceStored { stored, ok, failed } => stored.await.map_or(failed, |_| ok),
        };
        writer.write_all(&frame).await?;
        writer.flush().await?;
    }
    Ok(())
}
