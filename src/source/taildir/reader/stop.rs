//! When the source stops, reads the rest of the files that the next one might not find.

use std::io;

use super::{Reader, may_have_writer, set_aside};
use crate::fault::Fault;
use crate::source::Context;
use crate::source::gone_files::Overdraft;
use crate::source::taildir::file::{Found, TailedFile};
use crate::source::taildir::plan::Plan;

impl Reader<'_> {
    pub(super) fn finish_gone_files(&mut self) {
        self.list();
        let mut gone: Vec<_> = self.files.values_mut().filter(|file| file.location.is_none()).collect();
        gone.sort_by_key(|file| file.input.key.born);
        let mut overdraft = Overdraft::new(self.context);
        for file in gone {
            if let Err(error) = read_rest(self.plan, self.context, file, &mut overdraft) {
                self.context.probe.incident(Fault::io("finish", file.name().display(), &error));
            }
        }
    }
}

fn read_rest(
    plan: &Plan,
    context: &Context,
    file: &mut TailedFile,
    overdraft: &mut Overdraft,
) -> io::Result<()> {
    let is_finished = !may_have_writer(plan, file);
    let Some(handle) = &file.handle else { return Ok(()) };
    // As it is now, or a writer could keep this going for ever.
    let size = handle.metadata()?.len();
    let name = file.name();
    file.follow_move();
    // After a reload, the next reader may take the handle over, and with it what is past the limit.
    while file.mark.offset < size && (!overdraft.is_used_up() || context.checkpoints.is_stopping()) {
        let (batch, end) = match file.read(plan, is_finished)? {
            Found::Lines { batch, end } => (batch, end),
            Found::Overlong { piece, end, is_last } => {
                set_aside(plan, context, file, &name, &piece)?;
                file.advance(end, !is_last);
                continue;
            }
            Found::OtherContent => break,
            Found::Nothing if is_finished || file.is_in_cut_line => break,
            Found::Nothing => match file.held.take() {
                Some(held) => (held.event, held.end),
                None => {
                    file.cut_line();
                    continue;
                }
            },
        };
        overdraft.put(batch, &name, end.offset - file.mark.offset);
        file.input.skip_to(end);
        file.advance(end, false);
    }
    Ok(())
}
