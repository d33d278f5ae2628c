//! Receipts that move an input's frontier.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::channel::Receipt;
pub use crate::frontier::Frontier;

/// A receipt for the next put from an input, which ends at `end`. Once it is safe, the input's frontier
/// moves and `changed` is notified.
pub fn receipt<I, P>(input: &Arc<Mutex<I>>, end: P, changed: &Arc<Notify>) -> Receipt
where
    I: AsMut<Frontier<P>> + Send + 'static,
    P: Send + Sync + 'static,
{
    let (input, changed) = (input.clone(), changed.clone());
    let ticket = input.lock().as_mut().issue();
    Receipt::until_safe(move |is_safe| {
        if !is_safe {
            return;
        }
        input.lock().as_mut().resolve(ticket, end);
        changed.notify_one();
    })
}
