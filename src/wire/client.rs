//! The client side of one RPC connection.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::frame::{FrameLimits, FrameReader};
use super::malformed;
use super::rpc::{Answer, Requester};
use super::stream::Stream;
use crate::event::Batch;

/// Above any requester's window.
const MAX_OPEN_CALLS: usize = 16;

/// Dropping it closes the connection.
pub struct Connection {
    calls: mpsc::Sender<OpenCall>,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    requester: Box<dyn Requester>,
    sent: VecDeque<OpenCall>,
    /// Why the connection ended.
    failure: Option<io::Error>,
}

struct OpenCall {
    batch: Batch,
    stored: oneshot::Sender<bool>,
}

impl Connection {
    pub fn new(stream: Stream, requester: Box<dyn Requester>) -> Self {
        let (calls, mut to_send) = mpsc::channel(MAX_OPEN_CALLS);
        let state = Arc::new(Mutex::new(State { requester, sent: VecDeque::new(), failure: None }));
        let shared = state.clone();
        let repeats = calls.clone();
        let task = tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let ended = tokio::try_join!(
                read_answers(reader, &shared, &repeats),
                write_calls(writer, &shared, &mut to_send)
            );
            let mut state = shared.lock();
            state.failure = ended.err();
            state.sent.clear();
        });
        Self { calls, state, _task: AbortOnDropHandle::new(task) }
    }

    /// Sends the batch after those before it. Resolves to whether the peer stored it.
    pub fn call(&self, batch: Batch) -> impl Future<Output = io::Result<bool>> + use<> {
        let (stored, answer) = oneshot::channel();
        // If this fails the call is dropped, which ends the wait below.
        let _ = self.calls.try_send(OpenCall { batch, stored });
        let state = self.state.clone();
        async move {
            answer.await.map_err(|_| match &state.lock().failure {
                Some(error) => io::Error::new(error.kind(), error.to_string()),
                None => io::ErrorKind::NotConnected.into(),
            })
        }
    }

    pub fn window(&self) -> usize {
        self.state.lock().requester.window()
    }

    pub fn is_closed(&self) -> bool {
        self.calls.is_closed()
    }

    pub async fn closed(&self) {
        self.calls.closed().await;
    }
}

async fn write_calls(
    mut writer: impl AsyncWrite + Unpin,
    state: &Mutex<State>,
    calls: &mut mpsc::Receiver<OpenCall>,
) -> io::Result<()> {
    while let Some(call) = calls.recv().await {
        let frame = {
            let mut state = state.lock();
            let frame = state.requester.encode(&call.batch);
            state.sent.push_back(call);
            frame?
        };
        writer.write_all(&frame).await?;
        writer.flush().await?;
    }
    Ok(())
}

async fn read_answers(
    reader: impl AsyncRead + Unpin,
    state: &Mutex<State>,
    repeats: &mpsc::Sender<OpenCall>,
) -> io::Result<()> {
    let framing = state.lock().requester.framing();
    let mut frames = FrameReader::new(reader, framing, FrameLimits::for_replies());
    while let Some(frame) = frames.next().await? {
        let mut state = state.lock();
        let answer = state.requester.decode(frame)?;
        let call =
            state.sent.pop_front().ok_or_else(|| malformed("the peer answered a call that was not made"))?;
        match answer {
            Answer::Repeat => repeats.try_send(call).map_err(|_| malformed("too many calls are open"))?,
            answer => call.stored.send(answer == Answer::Stored).unwrap_or_default(),
        }
    }
    let cause = "the peer closed the connection (is it down, or do its type, TLS and compression differ?)";
    Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause))
}
