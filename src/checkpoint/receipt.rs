//! How a source learns what became of a put.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// The point in a put's life that its source waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Queued in memory, or synced if the channel is durable. RPC sources answer here.
    Stored,
    /// A kill can no longer lose it: synced to disk, or else delivered or in the dirty log.
    /// Sources that can read again save their position here.
    Safe,
    /// As `Safe`, for a sender that keeps its own copy and waits. No sink lingers over such a put, and
    /// it is cancelled if the sender stops waiting.
    Delivered,
}

/// The events of a put that went to the dirty log.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Rejections {
    pub count: usize,
    pub first_reason: Option<String>,
}

/// The file that a put was read from. Others may delete or truncate it, and then it cannot be read again.
#[derive(Debug, Default)]
pub struct InputFile {
    is_gone: AtomicBool,
}

impl InputFile {
    pub fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::Relaxed)
    }

    pub fn set_gone(&self, is_gone: bool) {
        self.is_gone.store(is_gone, Ordering::Relaxed);
    }
}

/// For a source that knows what each event of a put stands for. Events go by their index in the put.
pub trait Manifest: Send + Sync {
    /// In words that anyone may read.
    fn describe(&self, index: usize) -> Option<String>;

    fn note_dirty(&self, indexes: Range<usize>);

    /// Called before the source hears of it. It must be quick.
    fn note_safe(self: Box<Self>);
}

/// Each holder of some of a put's events has a clone. The source is told when the last clone is gone:
/// of success if all were resolved, and of failure if any was just dropped.
#[derive(Clone)]
pub struct Receipt {
    put: Arc<Put>,
    /// The index in the put of this holder's first event.
    first: usize,
    is_resolved: bool,
}

struct Put {
    stage: Stage,
    file: Option<Arc<InputFile>>,
    /// `None` once a clone was dropped unresolved.
    outcome: Mutex<Option<Rejections>>,
    listener: Option<Listener>,
    manifest: Option<Box<dyn Manifest>>,
}

enum Listener {
    Callback(Box<dyn FnOnce(bool) + Send + Sync>),
    Sender(oneshot::Sender<Rejections>),
}

impl Receipt {
    /// `on_end` is told whether the put is safe. It runs on whichever thread ends the put, so it must be quick.
    pub fn until_safe(on_end: impl FnOnce(bool) + Send + Sync + 'static) -> Self {
        Self::until_safe_from(None, on_end)
    }

    pub(super) fn until_safe_from(
        file: Option<Arc<InputFile>>,
        on_end: impl FnOnce(bool) + Send + Sync + 'static,
    ) -> Self {
        Self::new(Stage::Safe, file, Listener::Callback(Box::new(on_end)))
    }

    /// A receipt, and a future that fails if the stage can no longer be reached.
    pub fn awaited(stage: Stage) -> (Self, oneshot::Receiver<Rejections>) {
        let (sender, receiver) = oneshot::channel();
        (Self::new(stage, None, Listener::Sender(sender)), receiver)
    }

    fn new(stage: Stage, file: Option<Arc<InputFile>>, listener: Listener) -> Self {
        let outcome = Mutex::new(Some(Rejections::default()));
        let put = Put { stage, file, outcome, listener: Some(listener), manifest: None };
        Self { put: Arc::new(put), first: 0, is_resolved: false }
    }

    /// For a receipt that has no clone yet.
    pub fn with_manifest(mut self, manifest: impl Manifest + 'static) -> Self {
        Arc::get_mut(&mut self.put).expect("it is not cloned yet").manifest = Some(Box::new(manifest));
        self
    }

    /// A clone for the holder's first `count` events. This one stays with the rest.
    pub fn split_front(&mut self, count: usize) -> Self {
        let front = self.clone();
        self.first += count;
        front
    }

    /// What the holder's event at this index stands for, if its source can tell.
    pub fn describe(&self, index: usize) -> Option<String> {
        self.put.manifest.as_ref()?.describe(self.first + index)
    }

    pub fn resolve(mut self) {
        self.is_resolved = true;
    }

    pub fn stage(&self) -> Stage {
        self.put.stage
    }

    pub fn file(&self) -> Option<&Arc<InputFile>> {
        self.put.file.as_ref()
    }

    pub fn is_cancelled(&self) -> bool {
        self.stage() == Stage::Delivered
            && matches!(&self.put.listener, Some(Listener::Sender(sender)) if sender.is_closed())
    }

    /// Notes that the holder's first `count` events are in the dirty log.
    pub fn reject(&self, count: usize, reason: &str) {
        if let Some(manifest) = &self.put.manifest {
            manifest.note_dirty(self.first..self.first + count);
        }
        if let Some(rejections) = &mut *self.put.outcome.lock() {
            rejections.count += count;
            rejections.first_reason.get_or_insert_with(|| reason.to_owned());
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if !self.is_resolved {
            *self.put.outcome.lock() = None;
        }
    }
}

impl Drop for Put {
    fn drop(&mut self) {
        let outcome = self.outcome.get_mut().take();
        if let Some(manifest) = self.manifest.take().filter(|_| outcome.is_some()) {
            manifest.note_safe();
        }
        match (self.listener.take(), outcome) {
            (Some(Listener::Callback(on_end)), outcome) => on_end(outcome.is_some()),
            (Some(Listener::Sender(sender)), Some(rejections)) => drop(sender.send(rejections)),
            _ => {}
        }
    }
}
