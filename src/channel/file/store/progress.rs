//! Bounds what a kill repeats, however fast the sinks are and however long the other threads wait for a sync.

use super::shared::{Inbox, Shared};
use crate::channel::file::log::Log;

/// Progress is saved at once after so many events.
pub const SAVE_AFTER_EVENTS: u64 = 2_500;
/// With so many unsaved, sinks get no more.
const MAX_UNSAVED_EVENTS: u64 = 10_000;

/// For events that the log has settled.
pub fn count(shared: &Shared, inbox: &mut Inbox, events: u64) {
    inbox.unsaved_events += events;
    if inbox.unsaved_events >= MAX_UNSAVED_EVENTS && !inbox.is_closing {
        shared.queue.set_awaiting_progress(true);
    }
    if inbox.unsaved_events >= SAVE_AFTER_EVENTS {
        shared.wake_progress.notify_one();
    }
}

pub fn run(shared: &Shared, log: &Log) {
    let mut inbox = shared.inbox.lock();
    loop {
        let is_idle = |inbox: &mut Inbox| inbox.unsaved_events < SAVE_AFTER_EVENTS && !inbox.is_closing;
        shared.wake_progress.wait_while(&mut inbox, is_idle);
        if inbox.is_closing {
            return shared.queue.set_awaiting_progress(false);
        }
        let events = inbox.unsaved_events;
        drop(inbox);
        if shared.holds_directories() {
            // The maintenance thread reports a failure. Sinks go on, since that is what frees a full disk.
            let _ = log.save_progress();
        }
        inbox = shared.inbox.lock();
        inbox.unsaved_events -= events;
        shared.queue.set_awaiting_progress(inbox.unsaved_events >= MAX_UNSAVED_EVENTS);
    }
}
