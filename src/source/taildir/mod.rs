//! Follows files as they grow, rotate and are truncated.
//!
//! `directory` lists files, `file` is one that is followed, and `cursor` cuts it into events. `reader`
//! works out which file holds which content and takes turns among them. `positions` remembers how far
//! each is safe.

mod content;
mod cursor;
mod directory;
mod file;
mod joining;
mod lines;
mod names;
mod padding;
mod piped;
mod plan;
mod positions;
mod reader;
mod sample;
mod saved;
mod seek;
mod seen;
mod stretches;
mod unmatched;

#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use async_trait::async_trait;

use self::plan::{Plan, Taildir};
use super::{Context, SampleInput, Source, TakeCut};
use crate::config::{Settings, Type};
use crate::fault::Fault;

pub const TYPE: Type<dyn Source> = Type {
    name: "TAILDIR",
    classes: &["org.apache.flume.source.taildir.TaildirSource"],
    about: "Follows the files that match some patterns, and takes each line as an event.",
    settings: Taildir::SPECS,
    check: |section| Ok(Arc::new(plan::check(section)?)),
};

#[async_trait]
impl Source for Plan {
    fn can_read_again(&self) -> bool {
        true
    }

    fn target(&self) -> String {
        self.patterns()
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        sample::read(self, input, take)
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        context.on_thread(move |context| reader::run(&self, &context)).await
    }
}
