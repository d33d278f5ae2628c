//! Calls to the serializers in the JVM, from the writer's threads. Each blocks, up to a deadline.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::event::{Batch, Event};
use crate::fault::{Fault, Reason};
use crate::jvm::{CallError, Decoder, Encoder, Instance, JavaClass, Malformed, Renewed, Thrown};
use crate::status::Probe;
use crate::text;

/// The numbers of files wrap here, since a message has room for 31 bits.
const FILE_NUMBERS: usize = 1 << 30;

pub struct Calls {
    class: JavaClass,
    instance: Renewed,
    runtime: Handle,
    timeout: Duration,
    host: Mutex<Option<Arc<Host>>>,
    next_file: AtomicUsize,
}

/// The instance that has the serializers. They end with it.
struct Host {
    instance: Arc<Instance>,
    /// A call has missed its deadline. The other files do not wait for one each.
    is_hung: AtomicBool,
}

/// A file's serializer. Dropping it ends the serializer, and discards its last bytes.
pub struct RemoteFile {
    host: Arc<Host>,
    number: usize,
    runtime: Handle,
    is_ended: bool,
}

/// What a write and the flush behind it have brought.
pub struct Piece {
    pub bytes: Vec<u8>,
    pub seems_to_hold_back: bool,
    /// On the witnesses too.
    pub throws_on_all: bool,
    /// An event that threw has left bytes which could not be taken out.
    pub is_spoiled: bool,
    /// In the order of the events.
    pub failures: Vec<Failure>,
}

pub struct Failure {
    pub index: usize,
    pub thrown: Thrown,
}

pub struct Ending {
    pub bytes: Vec<u8>,
    /// The bytes are more than a trailer. Only told if it was asked.
    pub has_events: bool,
}

impl Host {
    fn is_hung(&self) -> bool {
        self.is_hung.load(Ordering::Relaxed)
    }

    fn works(&self) -> bool {
        !self.instance.is_gone() && !self.is_hung()
    }
}

impl Calls {
    /// Must be called on the runtime.
    pub fn new(class: &JavaClass, probe: &Arc<Probe>, timeout: Duration) -> Self {
        Self {
            class: class.clone(),
            // With no argument at all, the host would build a serializer just to check it.
            instance: Renewed::new(class, probe, || Encoder::default().flag(true)),
            runtime: Handle::current(),
            timeout,
            host: Mutex::default(),
            next_file: AtomicUsize::new(0),
        }
    }

    /// Makes a new instance, unless there is one that works.
    pub async fn prepare(&self) -> Result<(), Fault> {
        let earlier = self.host.lock().clone();
        match earlier {
            Some(host) if host.works() => return Ok(()),
            Some(host) if !host.instance.is_gone() => {
                self.host.lock().take();
                self.instance.stop().await;
            }
            _ => {}
        }
        let instance = self.instance.get().await?;
        *self.host.lock() = Some(Arc::new(Host { instance, is_hung: false.into() }));
        Ok(())
    }

    /// Its serializer is built at the first write.
    pub fn new_file(&self) -> io::Result<RemoteFile> {
        let host = self.host.lock().clone().ok_or_else(|| io::Error::other("the sink is not open"))?;
        let number = self.next_file.fetch_add(1, Ordering::Relaxed) % FILE_NUMBERS;
        Ok(RemoteFile { host, number, runtime: self.runtime.clone(), is_ended: false })
    }

    /// If an event throws, the witnesses are tried, to tell whether all do.
    pub fn write(
        &self,
        file: &RemoteFile,
        may_hold_back: bool,
        events: &[Event],
        witnesses: &Batch,
    ) -> io::Result<Piece> {
        let arguments = file.arguments(may_hold_back).events(events.iter().copied()).events(witnesses.iter());
        let answer = self.call(file, "write", arguments)?;
        decode_piece(answer, events.len()).map_err(io::Error::other)
    }

    pub fn end(&self, mut file: RemoteFile, asks_for_events: bool, has_failed: bool) -> io::Result<Ending> {
        file.is_ended = true;
        let mut answer = self.call(&file, "end", file.arguments(asks_for_events).flag(has_failed))?;
        let bytes = answer.bytes().map_err(io::Error::other)?.to_vec();
        Ok(Ending { bytes, has_events: answer.flag().map_err(io::Error::other)? })
    }

    /// It waits by itself and not in the runtime, which may end first.
    fn call(&self, file: &RemoteFile, method: &'static str, arguments: Encoder) -> io::Result<Decoder> {
        let failed =
            |cause: Reason| cause.map(|cause| format!("the serializer {}: {cause}", self.class.name()));
        let no_reply = || {
            let cause = format!("no reply within {}", text::duration(self.timeout));
            io::Error::new(io::ErrorKind::TimedOut, failed(cause.into()))
        };
        if file.host.is_hung() {
            return Err(no_reply());
        }
        let (tell, told) = mpsc::sync_channel(1);
        let host = file.host.clone();
        self.runtime.spawn(async move { tell.try_send(host.instance.call(method, arguments).await).is_ok() });
        let answer = match told.recv_timeout(self.timeout) {
            Ok(answer) => answer,
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                Err(CallError::Failed("the agent is stopping".into()))
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {
                file.host.is_hung.store(true, Ordering::Relaxed);
                return Err(no_reply());
            }
        };
        answer.map_err(|error| io::Error::other(failed(error.reason())))
    }
}

impl RemoteFile {
    fn arguments(&self, may_hold_back: bool) -> Encoder {
        Encoder::default().number(self.number).flag(may_hold_back)
    }
}

impl Drop for RemoteFile {
    fn drop(&mut self) {
        if !self.is_ended && self.host.works() {
            let _on_the_runtime = self.runtime.enter();
            drop(self.host.instance.call("end", self.arguments(false).flag(false)));
        }
    }
}

fn decode_piece(mut answer: Decoder, events: usize) -> Result<Piece, Malformed> {
    let mut piece = Piece {
        bytes: answer.bytes()?.to_vec(),
        seems_to_hold_back: answer.flag()?,
        throws_on_all: answer.flag()?,
        is_spoiled: answer.flag()?,
        failures: Vec::new(),
    };
    for _ in 0..answer.number()? {
        let index = Some(answer.number()?).filter(|index| *index < events).ok_or(Malformed)?;
        piece.failures.push(Failure { index, thrown: Thrown::decode(&mut answer)? });
    }
    Ok(piece)
}
