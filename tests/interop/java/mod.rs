//! Java components in flumen's child JVM, beside the same classes in real Flume.

mod flume_classes;
mod hbase;
mod installation;
mod jms;
mod plugin_jars;
mod processes;
mod releases;

#[allow(unused_imports)]
use self::{installation::*, processes::*};
