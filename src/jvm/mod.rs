//! The one child JVM in which an agent's Java components run, on the user's own Flume installation.
//!
//! A plan holds a [`JavaClass`], and makes an [`Instance`] of it each time that it starts. The JVM starts with
//! the first instance, and ends with the last plan. Its side of all this is in `host/`.

mod class;
mod class_index;
mod directory;
mod ending;
mod evidence;
mod extension_point;
mod hadoop;
mod hangs;
mod home;
mod host_options;
mod installation;
mod instance;
mod jars;
mod link;
mod load;
mod log_settings;
mod members;
mod message;
mod options;
mod output;
mod process;
mod renewed;
mod run;
mod runtime;
mod search;
mod substitutes;
mod supervisor;
mod thrown;
mod watch;

pub use class::JavaClass;
pub use evidence::Evidence;
pub use extension_point::ExtensionPoint;
pub use instance::Instance;
pub use link::{CallError, Request};
pub use message::{Decoder, Encoder, Malformed};
pub use renewed::Renewed;
pub use runtime::Runtime;
pub use supervisor::{add_status, shut_down};
pub use thrown::{Thrown, decode_stack, own_frame};
