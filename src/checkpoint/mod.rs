//! How far each input has been read, and how far that is safe.

mod receipt;

pub use receipt::{Receipt, Rejections, Stage};
