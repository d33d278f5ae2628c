//! At a stop, reads the rest of the files that the next start could not find.

use std::io;

use tokio::runtime::Handle;

use super::{Reader, set_aside};
use crate::fault::Fault;
use crate::source::Context;
use crate::source::taildir::file::{Found, TailedFile};
use crate::source::taildir::plan::Plan;
use crate::text;

/// How much of all such files together may go past the channels' limits. Later lines are only counted.
const MAX_BYTES: u64 = 256 << 20;

impl Reader<'_> {
    pub(super) fn finish_gone_files(&mut self) {
        self.list();
        let mut gone: Vec<_> = self.files.values_mut().filter(|file| file.location.is_none()).collect();
        gone.sort_by_key(|file| file.input.key.born);
        let mut allowance = MAX_BYTES;
        for file in gone {
            if let Err(error) = read_rest(self.plan, self.context, file, &mut allowance) {
                self.context.probe.incident(Fault::io("finish", file.name().display(), &error));
            }
        }
    }
}

fn read_rest(plan: &Plan, context: &Context, file: &mut TailedFile, allowance: &mut u64) -> io::Result<()> {
    loop {
        file.follow_move();
        let start = file.mark.offset;
        match file.read(plan, true)? {
            Found::Lines { batch, end } if *allowance == 0 => {
                context.probe.count(|counters| counters.lost += batch.len() as u64);
                let cause =
                    format!("it is gone, and a stop keeps only {} of such files", text::bytes(MAX_BYTES));
                context.probe.incident(Fault::new("finish", file.name().display(), cause));
                file.advance(end, false);
            }
            Found::Lines { batch, end } => {
                // Without a receipt, since nothing can read these again.
                Handle::current().block_on(context.put_or_overdraw(batch, None));
                file.advance(end, false);
            }
            Found::Overlong { piece, end, is_last } => {
                set_aside(plan, context, file, &file.name(), &piece)?;
                file.advance(end, !is_last);
            }
            Found::OtherContent | Found::Nothing => return Ok(()),
        }
        *allowance = allowance.saturating_sub(file.mark.offset - start);
    }
}
