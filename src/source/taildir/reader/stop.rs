//! At a stop, reads the rest of the files that the next start could not find.

use std::io;

use tokio::runtime::Handle;

use super::{Reader, set_aside};
use crate::source::Context;
use crate::source::taildir::file::{Found, TailedFile};
use crate::source::taildir::plan::Plan;
use crate::text;

/// How much of all such files together may go past the channels' limits.
const MAX_BYTES: u64 = 256 << 20;

impl Reader<'_> {
    pub(super) fn finish_gone_files(&mut self) {
        self.list();
        let mut gone: Vec<_> = self.files.values_mut().filter(|file| file.location.is_none()).collect();
        gone.sort_by_key(|file| file.input.key.born);
        let mut allowance = MAX_BYTES;
        for file in gone {
            let read = read_rest(self.plan, self.context, file, &mut allowance);
            let unread = file.input.lock().end.unwrap_or(0).saturating_sub(file.mark.offset);
            let cause = match read {
                _ if unread == 0 => continue,
                Err(error) => error.to_string(),
                Ok(()) if allowance == 0 => format!("a stop keeps {} of such files", text::bytes(MAX_BYTES)),
                Ok(()) => continue,
            };
            let (probe, name, unread) = (&self.context.probe, file.name(), text::bytes(unread));
            tracing::error!("{probe} lost the last {unread} of {}, which is gone: {cause}", name.display());
        }
    }
}

fn read_rest(plan: &Plan, context: &Context, file: &mut TailedFile, allowance: &mut u64) -> io::Result<()> {
    while *allowance > 0 {
        file.follow_move();
        let start = file.mark.offset;
        match file.read(plan, true)? {
            Found::Lines { batch, end } => {
                // Without a receipt, since nothing can read these again.
                Handle::current().block_on(context.put_or_overdraw(batch, None));
                file.advance(end, false);
            }
            Found::Overlong { piece, end, is_last } => {
                set_aside(plan, context, file, &file.name(), &piece)?;
                file.advance(end, !is_last);
            }
            Found::OtherContent | Found::Nothing => break,
        }
        *allowance = allowance.saturating_sub(file.mark.offset - start);
    }
    Ok(())
}
