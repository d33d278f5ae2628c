//! Java components in flumen's child JVM, beside the same classes in real Flume.

mod installation;
mod plugin_jars;
mod processes;
mod releases;

#[allow(unused_imports)]
use self::{installation::*, processes::*};
