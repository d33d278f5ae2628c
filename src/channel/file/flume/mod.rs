//! Finds the undelivered events in the files of Flume's file channel (format V3), and only reads.
//!
//! It follows Flume's own replay: the checkpoint's queue, then the transactions committed since, in
//! the order of their commits. Unlike Flume it never brings back a take that was committed later.

mod checkpoint;
mod log_file;
pub(super) mod proto;

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::path::PathBuf;

use self::log_file::{LogFile, Operation};
use self::proto::Pointer;
use super::LogDirectories;
use super::log::{Disk, RealDisk};
use crate::event::{Batch, BatchBuilder};
use crate::fault::{Fault, FaultContext};

const BATCH_EVENTS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

/// Is told how much of how much is done, and says whether to go on.
pub type OnProgress<'a> = &'a mut dyn FnMut(u64, u64) -> bool;

/// Flume's logs in the data directories, by number.
pub fn logs(layout: &LogDirectories) -> Result<BTreeMap<u32, PathBuf>, Fault> {
    let mut logs = BTreeMap::new();
    for directory in &layout.data {
        for name in RealDisk.list(directory).context("list", directory.display())? {
            if let Some(number) = name.strip_prefix("log-").and_then(|number| number.parse().ok()) {
                logs.insert(number, directory.join(&name));
            }
        }
    }
    Ok(logs)
}

pub struct Backlog {
    files: BTreeMap<u32, LogFile>,
    /// Oldest first.
    pointers: Vec<Pointer>,
    /// The highest write order id in the logs. Whatever Flume writes later has a higher one.
    pub last_write: i64,
    pub used_checkpoint: bool,
    /// What could not be read, in sentences.
    pub damage: Vec<String>,
    pub lost: u64,
}

impl Backlog {
    pub fn find(layout: &LogDirectories, on_progress: OnProgress) -> Result<Self, Fault> {
        let open = |(number, path): (u32, PathBuf)| {
            Ok((number, LogFile::open(&path).context("import", path.display())?))
        };
        let files: BTreeMap<u32, LogFile> =
            logs(layout)?.into_iter().map(open).collect::<Result<_, Fault>>()?;
        let saved = layout.checkpoints.iter().find_map(|directory| checkpoint::read(directory));
        let mut backlog = Self {
            files,
            pointers: Vec::new(),
            last_write: 0,
            used_checkpoint: saved.is_some(),
            damage: Vec::new(),
            lost: 0,
        };
        let checkpoint::Checkpoint { write_order, queue, mut puts, mut takes } = saved.unwrap_or_default();

        let mut head: Vec<Pointer> = takes.values().flatten().copied().collect();
        head.sort_by_cached_key(|&pointer| backlog.put_at(pointer).ok().map(|put| put.write_order));
        let mut commits = Vec::new();
        let mut delivered = Vec::new();
        let total = backlog.files.values().map(|file| file.length).sum();
        let mut done = 0;
        // A transaction stays in one directory, so in this order its records come as they were written.
        for (&number, file) in &mut backlog.files {
            let mut offset = 0;
            while let Some(record) =
                file.next_record(&mut offset, &mut backlog.damage).context("import", file.path.display())?
            {
                backlog.last_write = backlog.last_write.max(record.write_order);
                if !on_progress(done + offset, total) {
                    return Err(interrupted(layout));
                }
                let id = record.transaction;
                match record.operation {
                    _ if record.write_order <= write_order => {}
                    Operation::Put => {
                        puts.entry(id).or_default().push(u64::from(number) << 32 | record.offset)
                    }
                    Operation::Take(pointer) => takes.entry(id).or_default().push(pointer),
                    Operation::CommitPuts => {
                        commits.push((record.write_order, puts.remove(&id).unwrap_or_default()))
                    }
                    Operation::CommitTakes => delivered.extend(takes.remove(&id).unwrap_or_default()),
                    Operation::Rollback => {
                        puts.remove(&id);
                        takes.remove(&id);
                    }
                }
            }
            done += file.length;
        }
        commits.sort_by_key(|(write_order, _)| *write_order);
        delivered.sort_unstable();
        backlog.pointers = head
            .into_iter()
            .chain(queue)
            .chain(commits.into_iter().flat_map(|(_, pointers)| pointers))
            .collect();
        backlog.pointers.retain(|pointer| delivered.binary_search(pointer).is_err());
        Ok(backlog)
    }

    pub fn len(&self) -> u64 {
        self.pointers.len() as u64
    }

    /// Hands over, in order, the events that were put after the write order id `since`, each batch
    /// with how many of all have been looked at. One that cannot be read is counted and described.
    pub fn read<E>(
        &mut self,
        since: i64,
        mut take: impl FnMut(Batch, u64) -> ControlFlow<E>,
    ) -> ControlFlow<E> {
        let mut batch = BatchBuilder::default();
        let mut bytes = 0;
        let mut losses: HashMap<(u32, String), (u64, u32)> = HashMap::new();
        let mut headers = crate::event::Headers::default();
        for index in 0..self.pointers.len() {
            let pointer = self.pointers[index];
            match self.put_at(pointer) {
                Ok(put) if put.write_order <= since => {}
                Ok(put) => {
                    if put.headers != headers {
                        headers = put.headers;
                    }
                    bytes += put.body.len();
                    batch.push(&headers, &put.body);
                }
                // An earlier import has had, or reported, whatever was there to lose.
                Err(_) if since > 0 => {}
                Err(cause) => {
                    losses.entry(((pointer >> 32) as u32, cause)).or_insert((0, pointer as u32)).0 += 1
                }
            }
            if batch.len() == BATCH_EVENTS || bytes >= BATCH_BYTES || index + 1 == self.pointers.len() {
                bytes = 0;
                take(std::mem::take(&mut batch).finish(), index as u64 + 1)?;
            }
        }
        for ((number, cause), (count, offset)) in losses {
            self.lost += count;
            self.damage.push(format!(
                "lost {} from Flume's log-{number}, the first at offset {offset}: {cause}",
                crate::text::counted(count, "event")
            ));
        }
        ControlFlow::Continue(())
    }

    fn put_at(&mut self, pointer: Pointer) -> Result<log_file::Put, String> {
        let file = self.files.get_mut(&((pointer >> 32) as u32)).ok_or("the file is missing")?;
        file.put_at(pointer & 0xffff_ffff)
    }
}

pub fn interrupted(layout: &LogDirectories) -> Fault {
    Fault::new("import", layout.data[0].display(), "it was interrupted, and begins again at the next start")
}
