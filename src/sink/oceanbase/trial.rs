//! Finds out whether a row is at fault for an error that does not say so.
//!
//! It is, if the server takes another row and then refuses this one again. All of that is taken back,
//! so no row overtakes another, and a failure of the commit alone is never held against a row.

use std::ops::Range;
use std::time::{Duration, Instant};

use mysql_async::Error;

use super::connection::Connection;
use super::script::{Rows, Target};
use crate::wire::mysql::{Blame, blame};

const DUPLICATE_KEY: u16 = 1062;
/// For going through the rest of a batch, well within the batch's deadline.
const SEARCH_TIME: Duration = Duration::from_secs(10);

pub struct Trial<'a> {
    pub connection: &'a mut Connection,
    pub target: Target<'a>,
    /// The insert of a row that the server has taken.
    pub good_row: &'a mut Option<Vec<u8>>,
}

impl Trial<'_> {
    /// The row at the start of `unsent` has failed alone with `code`. An error is the server's own.
    pub async fn is_at_fault(&mut self, rows: &Rows, unsent: Range<usize>, code: u16) -> Result<bool, Error> {
        if self.connection.has_transactions != Some(true) {
            // Nothing can be taken back here, so the only other row is none.
            return Ok(self.refusal(&self.target.no_row()).await?.is_none());
        }
        let suspect = self.target.script(rows, unsent.start..unsent.start + 1);
        Ok(self.takes_another(rows, unsent.start + 1..unsent.end, code).await?
            && self.refusal(&suspect.sql).await? == Some(code))
    }

    async fn takes_another(&mut self, rows: &Rows, later: Range<usize>, code: u16) -> Result<bool, Error> {
        let mut is_good_row_there = false;
        if let Some(good_row) = self.good_row.clone() {
            match self.refusal(&good_row).await? {
                None => return Ok(true),
                Some(other) => is_good_row_there = other == DUPLICATE_KEY,
            }
        }
        let started = Instant::now();
        for place in later.take_while(|_| started.elapsed() < SEARCH_TIME) {
            let script = self.target.script(rows, place..place + 1);
            if script.updates.is_empty() && self.refusal(&script.sql).await?.is_none() {
                *self.good_row = Some(script.sql);
                return Ok(true);
            }
        }
        let made_up = self.target.made_up_row();
        match self.refusal(&made_up).await? {
            None => {
                *self.good_row = Some(made_up);
                Ok(true)
            }
            // The table's rules keep both out, and each for a reason of its own.
            Some(other) => Ok(is_good_row_there && other != code),
        }
    }

    /// The code with which the server refuses a statement, if it does.
    async fn refusal(&mut self, statement: &[u8]) -> Result<Option<u16>, Error> {
        let Err(error) = self.connection.try_out(statement).await else { return Ok(None) };
        match blame(&error, self.connection.engine) {
            Blame::Row(refusal) | Blame::Unknown(refusal) => Ok(Some(refusal.code)),
            Blame::Server => Err(error),
        }
    }
}
