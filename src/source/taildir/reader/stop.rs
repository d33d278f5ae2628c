//! When the source stops, reads the rest of the files that the next one might not find.

use std::io;

use super::Reader;
use super::turn::may_have_writer;
use crate::checkpoint::{CheckpointStore, Inputs};
use crate::fault::Fault;
use crate::source::Context;
use crate::source::gone_files::Overdraft;
use crate::source::taildir::cursor::Found;
use crate::source::taildir::file::{FileDetail, Identity, TailedFile};
use crate::source::taildir::plan::Plan;

impl Reader<'_> {
    pub(super) fn finish_gone_files(&mut self) {
        self.list();
        // What is in hand may be all that is left of a file whose copy is still being looked for.
        for file in self.files.values_mut().filter(|file| file.identity == Identity::Overwritten) {
            self.detached.extend(file.give_up_held());
        }
        self.put_detached();
        let mut gone: Vec<_> = self.files.values_mut().filter(|file| file.location.is_none()).collect();
        gone.sort_by_key(|file| file.began);
        let mut overdraft = Overdraft::new(self.context);
        for file in gone {
            if let Err(error) =
                read_rest(self.plan, self.context, self.positions.inputs(), file, &mut overdraft)
            {
                self.context.probe.incident(Fault::io("finish", file.name().display(), &error));
            }
        }
    }
}

fn read_rest(
    plan: &Plan,
    context: &Context,
    inputs: &Inputs<FileDetail>,
    file: &mut TailedFile,
    overdraft: &mut Overdraft,
) -> io::Result<()> {
    let is_finished = !may_have_writer(plan, file);
    let Some(handle) = &file.handle else { return Ok(()) };
    // As it is now, or a writer could keep this going for ever.
    let size = if handle.is_packed() { u64::MAX } else { handle.file.metadata()?.len() };
    let name = file.name();
    file.follow_move();
    // After a reload, the next reader may take the handle over, and with it what is past the limit.
    while file.cursor.mark.offset < size && (!overdraft.is_used_up() || context.checkpoints.is_stopping()) {
        let mut piece = match file.read(plan, is_finished)? {
            Found::Piece(piece) => piece,
            Found::Nothing if is_finished || file.cursor.is_in_cut_line() => break,
            Found::Nothing => match file.cursor.held.take().filter(|held| held.ends_line) {
                Some(held) => held,
                None => {
                    file.cursor.cut_line();
                    continue;
                }
            },
        };
        if !context.account_for(&name, &piece.cut) {
            break;
        }
        // An earlier run may have sent some of it. Without origins it is sent all the same.
        if file.reserve(piece.end).unwrap_or(false) {
            inputs.sync_journal();
            file.set_origins(&mut piece);
        }
        let bytes = piece.end.offset - file.cursor.mark.offset;
        file.cursor.advance(&piece);
        if !piece.is_in_overlong_line {
            overdraft.put(piece.cut.batch, &name, bytes);
            file.input.skip_to(piece.end);
        }
    }
    Ok(())
}
