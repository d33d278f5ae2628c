//! Puts panics in the log. Rust would print them, over the console or to a standard error that is blocked.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// What has panicked is tried again, so one place is logged at most this often.
const REPEAT_INTERVAL: Duration = Duration::from_secs(60);

pub fn log_from_now_on() {
    let logged_at = Mutex::new(HashMap::<String, Instant>::new());
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map_or_else(|| "an unknown place".into(), ToString::to_string);
        let mut logged_at = logged_at.lock();
        if logged_at.get(&place).is_some_and(|at| at.elapsed() < REPEAT_INTERVAL) {
            return;
        }
        logged_at.insert(place.clone(), Instant::now());
        drop(logged_at);
        // A message that was put together at run time may quote an event or a secret.
        let fixed_message = panic.payload().downcast_ref::<&'static str>();
        let message = fixed_message.map(|message| format!(": {message}")).unwrap_or_default();
        tracing::error!("flumen has a bug, and panicked at {place}{message}");
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            for line in backtrace.to_string().lines() {
                tracing::error!("{line}");
            }
        }
    }));
}
