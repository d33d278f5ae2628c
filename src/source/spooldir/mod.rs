//! Reads the files that are dropped into a directory, and marks each as done once all of it is safe.

mod avro;
mod backlog;
mod content;
mod deserializer;
mod file;
mod followed;
mod lines;
mod listing;
mod marker;
mod origins;
mod reader;
mod record;
mod records;
mod sample;
mod seek;
mod settings;
mod store;
mod writers;

#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use async_trait::async_trait;

use self::settings::{Plan, Spooldir};
use super::{Context, SampleInput, Source, TakeCut};
use crate::config::{Settings, Type};
use crate::fault::Fault;

pub const TYPE: Type<dyn Source> = Type {
    name: "spooldir",
    classes: &["org.apache.flume.source.SpoolDirectorySource"],
    about: "Reads each file that is put in a directory, and then renames or deletes it.",
    settings: Spooldir::SPECS,
    check: |section| Ok(Arc::new(settings::check(section)?)),
};

#[async_trait]
impl Source for Plan {
    fn can_read_again(&self) -> bool {
        true
    }

    fn target(&self) -> String {
        self.settings.directories.to_string()
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        sample::read(self, input, take)
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        context.on_thread(move |context| reader::run(&self, &context)).await
    }
}
