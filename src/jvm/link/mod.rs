//! Calls in both directions over the socket to the host. `Link.java` is the other side.
//!
//! A frame is its length, its kind in one byte, the number of the call, the number of the instance, and a message.
//! A call's message begins with the name of the method. Each call gets one reply or one failure, in any order.
//! The host also sends records for the log, and the cause of its end, which get no answer.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::message::{Decoder, Encoder, Malformed};
use super::output;
use super::thrown::Thrown;
use crate::fault::Reason;

const CALL: u8 = 0;
const REPLY: u8 = 1;
const FAILURE: u8 = 2;
const LOG: u8 = 3;
const END: u8 = 4;

/// The number to which calls go that are for no instance.
pub const THE_HOST: u32 = 0;

/// What the length counts besides the message.
const HEAD_BYTES: usize = 9;
const MAX_MESSAGE_BYTES: usize = 1 << 30;
/// Each caller waits for its answer, so only a host that has stopped reading lets so many frames wait.
const MAX_UNSENT_FRAMES: usize = 1 << 16;
/// One for each thread of a component that waits for the agent.
const MAX_WAITING_REQUESTS: usize = 4096;

#[derive(Clone, Debug)]
pub enum CallError {
    Threw(Thrown),
    /// The JVM is gone or cannot be called, for this reason.
    Failed(String),
}

impl CallError {
    /// For a call that was given events.
    pub fn reason(&self) -> Reason {
        match self {
            Self::Threw(thrown) => thrown.reason(),
            Self::Failed(cause) => cause.as_str().into(),
        }
    }

    /// For a call that was given no events.
    pub fn with_messages(&self) -> String {
        match self {
            Self::Threw(thrown) => thrown.with_messages(),
            Self::Failed(cause) => cause.clone(),
        }
    }
}

impl From<Malformed> for CallError {
    fn from(error: Malformed) -> Self {
        Self::Failed(error.to_string())
    }
}

pub struct Link {
    outgoing: mpsc::Sender<Frame>,
    state: Mutex<State>,
    ended: CancellationToken,
}

#[derive(Default)]
struct State {
    last_call: u32,
    last_instance: u32,
    /// A call stays here until the host answers, even if its caller has given up.
    calls: HashMap<u32, oneshot::Sender<Result<Decoder, CallError>>>,
    instances: HashMap<u32, mpsc::Sender<Request>>,
    end: Option<String>,
}

pub struct Frame {
    kind: u8,
    call: u32,
    instance: u32,
    /// A call's method, which is kept apart so that its arguments are not copied.
    method: Vec<u8>,
    message: Vec<u8>,
}

/// A call from a component to the agent. Dropping it refuses it.
pub struct Request {
    pub method: String,
    pub arguments: Decoder,
    link: Arc<Link>,
    /// Absent once it is answered.
    call: Option<u32>,
}

impl Link {
    /// The frames are for [`Self::serve`].
    pub fn new() -> (Arc<Self>, mpsc::Receiver<Frame>) {
        let (outgoing, frames) = mpsc::channel(MAX_UNSENT_FRAMES);
        (Arc::new(Self { outgoing, state: Mutex::default(), ended: CancellationToken::new() }), frames)
    }

    /// Carries frames until the stream ends or fails.
    pub async fn serve(
        self: &Arc<Self>,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
        frames: mpsc::Receiver<Frame>,
    ) -> io::Result<()> {
        tokio::select! {
            read = self.read(reader) => read,
            // A host that no longer reads may have said why.
            never = write(writer, frames).then(|_| std::future::pending()) => never,
        }
    }

    /// Gives a new instance its number, and the requests that it makes.
    pub fn register(&self) -> (u32, mpsc::Receiver<Request>) {
        let (sender, requests) = mpsc::channel(MAX_WAITING_REQUESTS);
        let state = &mut *self.state.lock();
        state.last_instance = state.last_instance.wrapping_add(1).max(THE_HOST + 1);
        if state.end.is_none() {
            state.instances.insert(state.last_instance, sender);
        }
        (state.last_instance, requests)
    }

    pub fn unregister(&self, instance: u32) {
        self.state.lock().instances.remove(&instance);
    }

    /// Sends the call at once. Dropping the future only drops the answer.
    pub fn call(
        &self,
        instance: u32,
        method: &str,
        arguments: Encoder,
    ) -> impl Future<Output = Result<Decoder, CallError>> + use<> {
        let (answer, answered) = oneshot::channel();
        let message = arguments.into_bytes();
        let mut state = self.state.lock();
        let too_long =
            || (message.len() > MAX_MESSAGE_BYTES).then(|| "more than 1 GiB in one call".to_owned());
        if let Some(cause) = state.end.clone().or_else(too_long) {
            let _ = answer.send(Err(CallError::Failed(cause)));
        } else {
            let call = state.last_call.wrapping_add(1);
            state.last_call = call;
            state.calls.insert(call, answer);
            drop(state);
            let method = Encoder::default().text(method).into_bytes();
            self.send(Frame { kind: CALL, call, instance, method, message });
        }
        async { answered.await.unwrap_or_else(|_| Err(CallError::Failed("the JVM has ended".to_owned()))) }
    }

    /// Fails every call, now and later, with the first cause that is given. That also ends the JVM.
    pub fn end(&self, cause: String) {
        let state = &mut *self.state.lock();
        let cause = state.end.get_or_insert(cause);
        for (_, answer) in state.calls.drain() {
            let _ = answer.send(Err(CallError::Failed(cause.clone())));
        }
        state.instances.clear();
        self.ended.cancel();
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// Resolves with the cause of the end.
    pub async fn ended(&self) -> String {
        self.ended.cancelled().await;
        self.state.lock().end.clone().unwrap_or_default()
    }

    fn send(&self, frame: Frame) {
        if let Err(mpsc::error::TrySendError::Full(_)) = self.outgoing.try_send(frame) {
            self.end("the JVM has stopped reading".to_owned());
        }
    }

    async fn read(self: &Arc<Self>, reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut reader = BufReader::new(reader);
        loop {
            let length = (reader.read_u32().await? as usize).checked_sub(HEAD_BYTES);
            let length = length.filter(|length| *length <= MAX_MESSAGE_BYTES).ok_or_else(malformed)?;
            let kind = reader.read_u8().await?;
            let call = reader.read_u32().await?;
            let instance = reader.read_u32().await?;
            let mut message = vec![0; length];
            reader.read_exact(&mut message).await?;
            self.receive(kind, call, instance, Decoder::new(message)).map_err(|_| malformed())?;
        }
    }

    fn receive(
        self: &Arc<Self>,
        kind: u8,
        call: u32,
        instance: u32,
        mut message: Decoder,
    ) -> Result<(), Malformed> {
        let answer = match kind {
            CALL => {
                let method = message.text()?;
                let request = Request { method, arguments: message, link: self.clone(), call: Some(call) };
                let requests = self.state.lock().instances.get(&instance).cloned();
                if let Some(Err(mpsc::error::TrySendError::Full(request))) =
                    requests.map(|to| to.try_send(request))
                {
                    request.refuse("too many threads wait for the agent");
                }
                return Ok(());
            }
            REPLY => Ok(message),
            FAILURE => Err(CallError::Threw(Thrown::decode(&mut message)?)),
            LOG => return output::log_record(&mut message),
            END => return message.text().map(|cause| self.end(cause)),
            _ => return Err(Malformed),
        };
        let state = &mut *self.state.lock();
        match state.calls.remove(&call) {
            Some(caller) => drop(caller.send(answer)),
            // The end has failed every call, and a host that is shutting down still answers them.
            None if state.end.is_some() => {}
            None => return Err(Malformed),
        }
        Ok(())
    }
}

impl Request {
    pub fn reply(mut self, result: Encoder) {
        self.answer(REPLY, result);
    }

    /// The caller gets a `Link.Refusal` with this message.
    pub fn refuse(mut self, cause: &str) {
        self.answer(FAILURE, Encoder::default().text(cause));
    }

    fn answer(&mut self, kind: u8, message: Encoder) {
        if let Some(call) = self.call.take() {
            self.link.send(Frame {
                kind,
                call,
                instance: 0,
                method: Vec::new(),
                message: message.into_bytes(),
            });
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if self.call.is_some() {
            self.answer(FAILURE, Encoder::default().text("the component is stopping"));
        }
    }
}

async fn write(mut writer: impl AsyncWrite + Unpin, mut frames: mpsc::Receiver<Frame>) -> io::Result<()> {
    let mut head = Vec::new();
    while let Some(Frame { kind, call, instance, method, message }) = frames.recv().await {
        head.clear();
        head.put_u32((HEAD_BYTES + method.len() + message.len()) as u32);
        head.put_u8(kind);
        head.put_u32(call);
        head.put_u32(instance);
        head.extend(method);
        writer.write_all_buf(&mut Buf::chain(&*head, &*message)).await?;
    }
    Ok(())
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, Malformed)
}

#[cfg(test)]
mod tests;
