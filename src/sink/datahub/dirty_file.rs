//! The plug-in's file of dirty rows. The dirty log has them too, so a failure here holds nothing up.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::Batch;
use crate::fault::Fault;
use crate::files::append_lines;
use crate::sink::Rejection;
use crate::status::Probe;

pub struct DirtyFile {
    path: PathBuf,
    probe: Arc<Probe>,
    /// The rows that were rejected last, and the sink's count of dirty events before them.
    last: Mutex<(Batch, u64)>,
}

impl DirtyFile {
    pub fn new(path: PathBuf, probe: Arc<Probe>) -> Self {
        Self { path, probe, last: Mutex::default() }
    }

    pub async fn append(&self, batch: &Batch, rejected: &[Rejection]) {
        if rejected.is_empty() {
            return;
        }
        let events = Vec::from_iter(batch.iter());
        let rows: Batch = rejected.iter().map(|one| events[one.index]).collect();
        let dirty = self.probe.read().counters.dirty;
        let (mut earlier, dirty_before) = std::mem::replace(&mut *self.last.lock(), (rows.clone(), dirty));
        // Rows that the dirty log refused come again and again, and the file has them already.
        if dirty != dirty_before {
            earlier = Batch::default();
        }
        let known = rows.iter().zip(earlier.iter()).take_while(|(row, earlier)| row == earlier).count();
        if let Err(error) =
            append_lines(&self.path, rows.iter().skip(known).map(|row| row.body).collect()).await
        {
            self.probe.incident(Fault::io("append to", self.path.display(), &error));
        }
    }
}
