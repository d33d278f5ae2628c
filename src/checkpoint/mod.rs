//! Positions, for every source that can read its input again.
//!
//! An input is one file, shard, partition or trail. It has three positions. *Read* is how far its
//! events have been put. *Safe* is how far a kill can no longer lose them. *Saved* is the safe position
//! as of the last save, and is where a restart goes on.
//!
//! - The safe position passes a put only when its receipt, and every earlier one, has resolved.
//! - A receipt that is dropped moves the read position back to where its put began.
//! - An input's id is the same in every run. Its epoch changes whenever its positions begin to mean other
//!   events, or events are repeated on purpose: at a truncation and at a reset.
//! - A journal in the state directory has each input's history: its epoch, its safe position ahead of the
//!   saved one, and the stretches that give its events their origins.
//! - Events that a stop saves in the state directory move the safe position in the journal alone. So losing
//!   that directory loses nothing.
//! - Saved positions have one owner at a time, across processes too.
//!
//! A source supplies a [`CheckpointStore`], which loads, saves and seeks. Saving in the background, lag,
//! reset and undo, the hand-over at a reload and closing are done here.

mod frontier;
mod histories;
mod history;
mod input;
mod inputs;
mod kind;
mod origins;
mod owner;
mod receipt;
mod record;
mod registry;
mod store;

#[cfg(test)]
mod tests;

pub use input::{Input, Progress};
pub use inputs::Inputs;
pub use kind::{InputKind, Revision, StartFrom};
pub use origins::Coverage;
pub use owner::{Claim, ClaimRequest, Owners, StateKind};
pub use receipt::{InputFile, Manifest, Receipt, Rejections, Stage};
pub use registry::Checkpoints;
pub use store::{AnyCheckpoint, ApplyError, Checkpoint, CheckpointStore, Move, Undo};
