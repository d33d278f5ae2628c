//! Java components in flumen's child JVM, beside the same classes in real Flume.

mod flume_classes;
mod handlers;
mod hbase;
mod installation;
mod interceptors;
mod jms;
mod kills;
mod loading;
mod plugin_jars;
mod processes;
mod releases;
mod selectors;
mod serializers;
mod sinks;
mod slow_stop;
mod sources;
mod supervision;

use self::{installation::*, processes::*};
