//! Reads a run's FlowFiles. All are read before any is delivered, so bad input delivers nothing.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::event::{Batch, Headers};
use crate::source::flowfile::{Failure, FlowFileOptions};
use crate::text;
use crate::wire::flowfile;

/// Enough to tell a stream by.
const PEEK_BYTES: u64 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Packing {
    /// A stream if it begins as one
    #[default]
    Auto,
    /// The content of one FlowFile
    Plain,
    /// A FlowFile v3 stream
    FlowfileV3,
}

pub fn read(files: &[PathBuf], packing: Packing, intake: &FlowFileOptions) -> anyhow::Result<Batch> {
    let mut all = Batch::default();
    let mut room = intake.max_total_bytes;
    let stdin = Path::new("-");
    for path in files.iter().map(PathBuf::as_path).chain(files.is_empty().then_some(stdin)) {
        let batch = if path == stdin {
            read_one(io::stdin().lock(), packing, intake, &mut room).context("cannot take standard input")
        } else {
            (File::open(path).map_err(Into::into).and_then(|file| read_one(file, packing, intake, &mut room)))
                .with_context(|| format!("cannot take {}", path.display()))
        };
        all.append(&batch?);
    }
    Ok(all)
}

fn read_one(
    mut input: impl Read,
    packing: Packing,
    intake: &FlowFileOptions,
    room: &mut usize,
) -> anyhow::Result<Batch> {
    let mut bytes = Vec::new();
    input.by_ref().take(PEEK_BYTES).read_to_end(&mut bytes)?;
    let is_stream = packing == Packing::FlowfileV3 || packing == Packing::Auto && flowfile::is_stream(&bytes);
    let limit = if is_stream { *room } else { intake.max_flowfile_bytes.min(*room) };
    input.take((limit + 1).saturating_sub(bytes.len()) as u64).read_to_end(&mut bytes)?;
    if !is_stream && bytes.len() > intake.max_flowfile_bytes {
        bail!(Failure::TooLarge(intake.max_flowfile_bytes));
    }
    if bytes.len() > *room {
        bail!(
            "the FlowFiles together are larger than {} (--max-total-bytes)",
            text::bytes(intake.max_total_bytes as u64)
        );
    }
    *room -= bytes.len();
    bytes.shrink_to_fit();
    Ok(intake.events(bytes, is_stream, &Headers::default())?)
}
