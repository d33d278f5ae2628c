//! The client side of one RPC connection.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;

use super::frame::{FrameLimits, FrameReader};
use super::malformed;
use super::notes::Notice;
use super::rpc::{Answer, Requester};
use super::stream::Stream;
use crate::event::Batch;
use crate::status::Downstream;

/// Above any requester's window.
const MAX_OPEN_CALLS: usize = 16;
/// A connection that is idle makes an empty call after this long, to learn whether the peer is a flumen.
const FIRST_IDLE_CALL: Duration = Duration::from_millis(500);
/// If it is, further ones tell it that this sender is alive and has nothing to send.
const IDLE_CALL_INTERVAL: Duration = Duration::from_secs(2);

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
    /// What the peer tells of itself goes to `downstream`.
    pub fn new(stream: Stream, requester: Box<dyn Requester>, downstream: Arc<Downstream>) -> Self {
        let (calls, mut to_send) = mpsc::channel(MAX_OPEN_CALLS);
        let state = Arc::new(Mutex::new(State { requester, sent: VecDeque::new(), failure: None }));
        let shared = state.clone();
        let repeats = calls.clone();
        let task = tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let ended = tokio::try_join!(
                read_answers(reader, &shared, &repeats, &downstream),
                write_calls(writer, &shared, &mut to_send, &downstream)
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
    downstream: &Downstream,
) -> io::Result<()> {
    let mut ticks = tokio::time::interval_at(Instant::now() + FIRST_IDLE_CALL, IDLE_CALL_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut has_called = false;
    loop {
        tokio::select! {
            biased;
            call = calls.recv() => {
                let Some(call) = call else { return Ok(()) };
                has_called = true;
                write_call(&mut writer, state, call).await?;
            }
            _ = ticks.tick() => {
                let is_idle = !std::mem::take(&mut has_called) && state.lock().sent.is_empty();
                if is_idle && downstream.may_be_flumen() {
                    call_with_nothing(&mut writer, state).await?;
                }
            }
        }
    }
}

/// Other calls wait for its answer, since the peer may take only one at a time.
async fn call_with_nothing(writer: &mut (impl AsyncWrite + Unpin), state: &Mutex<State>) -> io::Result<()> {
    let (stored, answer) = oneshot::channel();
    write_call(writer, state, OpenCall { batch: Batch::default(), stored }).await?;
    // After a refusal a peer may discard whatever follows on that connection.
    if answer.await == Ok(false) { Err(io::Error::other("it refused a call")) } else { Ok(()) }
}

async fn write_call(
    writer: &mut (impl AsyncWrite + Unpin),
    state: &Mutex<State>,
    call: OpenCall,
) -> io::Result<()> {
    let frame = {
        let mut state = state.lock();
        let frame = state.requester.encode(&call.batch);
        state.sent.push_back(call);
        frame?
    };
    writer.write_all(&frame).await?;
    writer.flush().await
}

async fn read_answers(
    reader: impl AsyncRead + Unpin,
    state: &Mutex<State>,
    repeats: &mpsc::Sender<OpenCall>,
    downstream: &Downstream,
) -> io::Result<()> {
    let framing = state.lock().requester.framing();
    let mut frames = FrameReader::new(reader, framing, FrameLimits::for_replies());
    let mut is_first = true;
    let mut is_explained = false;
    while let Some(frame) = frames.next().await? {
        if Notice::is_one(&frame.bytes) {
            if let Some(Notice { from, cause }) = Notice::read(&frame.bytes) {
                downstream.met(Some(from));
                downstream.set_hold_up(Some(cause));
                is_explained = true;
            }
            continue;
        }
        let mut state = state.lock();
        let answer = state.requester.decode(frame);
        // Also after an error, so that a peer which dislikes empty calls gets only one.
        if std::mem::take(&mut is_first) {
            downstream.met(state.requester.peer().cloned());
            downstream.set_keeps_origins(state.requester.peer_keeps_origins());
        }
        let answer = answer?;
        let call =
            state.sent.pop_front().ok_or_else(|| malformed("the peer answered a call that was not made"))?;
        let is_held_up = std::mem::take(&mut is_explained) && answer == Answer::Refused;
        if !is_held_up && !call.batch.is_empty() {
            downstream.set_hold_up(None);
        }
        match answer {
            // An empty call has nothing to lose, and the writer waits for it.
            Answer::Repeat if call.batch.is_empty() => call.stored.send(true).unwrap_or_default(),
            Answer::Repeat => repeats.try_send(call).map_err(|_| malformed("too many calls are open"))?,
            answer => call.stored.send(answer == Answer::Stored).unwrap_or_default(),
        }
    }
    let cause = "the peer closed the connection (is it down, or do its type, TLS and compression differ?)";
    Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause))
}
