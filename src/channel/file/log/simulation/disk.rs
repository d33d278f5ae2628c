//! A disk in memory that forgets, tears and reorders whatever was not synced when the power goes.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use crate::channel::file::log::disk::{Disk, DiskFile};

/// Far smaller than a real sector, so that small records are torn too.
const SECTOR: usize = 24;

/// What goes wrong, with changes to the disk counted from 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct InjectedFaults {
    /// This change and every later one fails.
    pub power_cut_at: Option<usize>,
    /// This one change fails. A sync that fails forgets its writes, as Linux's can.
    pub failure_at: Option<usize>,
    pub skips_file_syncs: bool,
    pub skips_directory_syncs: bool,
}

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<DiskState>>);

#[derive(Default)]
struct DiskState {
    trouble: InjectedFaults,
    changes: usize,
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
}

#[derive(Clone, Default)]
struct Inode {
    cached: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<Change>,
}

#[derive(Clone)]
enum Change {
    Write(usize, Vec<u8>),
    SetLength(usize),
}

impl Change {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::SetLength(length) => content.resize(*length, 0),
            Self::Write(offset, bytes) => {
                content.resize(content.len().max(offset + bytes.len()), 0);
                content[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl Inode {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }
}

impl SimulatedDisk {
    pub fn with(trouble: InjectedFaults) -> Self {
        Self(Arc::new(Mutex::new(DiskState { trouble, ..DiskState::default() })))
    }

    pub fn changes(&self) -> usize {
        self.0.lock().changes
    }

    /// The disk as the next boot finds it.
    pub fn after_power_cut(&self, random: &mut Rng) -> Self {
        let platter = self.0.lock();
        let survival = random.choice([0.0, 0.5, 0.9, 1.0]).unwrap();
        let inodes = platter.inodes.iter().map(|inode| {
            let mut content = inode.synced.clone();
            for change in inode.unsynced.iter().filter(|_| random.f64() < survival) {
                change.apply(&mut content);
            }
            Inode { cached: content.clone(), synced: content, unsynced: Vec::new() }
        });
        let inodes = inodes.collect();
        let paths: std::collections::BTreeSet<_> =
            platter.names.keys().chain(platter.synced_names.keys()).collect();
        let names: BTreeMap<_, _> = (paths.into_iter())
            .filter_map(|path| {
                Some((
                    path.clone(),
                    *if random.bool() { &platter.names } else { &platter.synced_names }.get(path)?,
                ))
            })
            .collect();
        Self(Arc::new(Mutex::new(DiskState {
            inodes,
            synced_names: names.clone(),
            names,
            ..DiskState::default()
        })))
    }

    /// Changes a file behind the log's back.
    pub fn edit(&self, path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
        let platter = &mut *self.0.lock();
        edit(&mut platter.inodes[platter.names[path]].cached);
    }

    fn begin_change(&self) -> (MutexGuard<'_, DiskState>, io::Result<()>) {
        let mut platter = self.0.lock();
        let (number, trouble) = (platter.changes, platter.trouble);
        platter.changes += 1;
        let fails =
            trouble.power_cut_at.is_some_and(|cut| number >= cut) || trouble.failure_at == Some(number);
        (platter, if fails { Err(io::Error::other("the simulated disk failed")) } else { Ok(()) })
    }

    fn change(&self) -> io::Result<MutexGuard<'_, DiskState>> {
        let (platter, result) = self.begin_change();
        result.map(|()| platter)
    }
}

impl Disk for SimulatedDisk {
    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let platter = self.0.lock();
        Ok(platter
            .names
            .keys()
            .filter_map(|path| Some(path.strip_prefix(directory).ok()?.to_str()?.to_owned()))
            .collect())
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let platter = &mut *self.change()?;
        let inode = *platter.names.entry(path.to_owned()).or_insert_with(|| {
            platter.inodes.push(Inode::default());
            platter.inodes.len() - 1
        });
        platter.inodes[inode].change(Change::SetLength(0));
        Ok(Box::new(Handle(self.clone(), inode)))
    }

    fn open(&self, path: &Path, _: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Handle(self.clone(), *self.0.lock().names.get(path).ok_or(io::ErrorKind::NotFound)?)))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        self.open(path, false)?.len()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut platter = self.change()?;
        let inode = platter.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        platter.names.insert(to.to_owned(), inode);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change()?.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        let DiskState { trouble, names, synced_names, .. } = &mut *self.change()?;
        if !trouble.skips_directory_syncs {
            synced_names.retain(|path, _| !path.starts_with(directory));
            synced_names.extend(names.clone().into_iter().filter(|(path, _)| path.starts_with(directory)));
        }
        Ok(())
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(u64::MAX)
    }
}

struct Handle(SimulatedDisk, usize);

impl DiskFile for Handle {
    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        Ok(self.0.0.lock().inodes[self.1].cached.iter().skip(offset as usize).take(length).copied().collect())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut platter, result) = self.0.begin_change();
        let is_after_the_cut = platter.trouble.power_cut_at.is_some_and(|cut| platter.changes > cut + 1);
        let written = match result {
            Ok(()) => bytes.len(),
            Err(_) if is_after_the_cut => 0,
            Err(_) => bytes.len() / 2,
        };
        for (index, sector) in bytes[..written].chunks(SECTOR).enumerate() {
            platter.inodes[self.1].change(Change::Write(offset as usize + index * SECTOR, sector.to_vec()));
        }
        result
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.0.0.lock().inodes[self.1].cached.len() as u64)
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(self.0.0.lock().names.get(path) == Some(&self.1))
    }

    fn set_len(&self, length: u64) -> io::Result<()> {
        self.0.change()?.inodes[self.1].change(Change::SetLength(length as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let (mut platter, result) = self.0.begin_change();
        let DiskState { trouble, changes, inodes, .. } = &mut *platter;
        let Inode { synced, unsynced, .. } = &mut inodes[self.1];
        match result {
            Ok(()) if !trouble.skips_file_syncs => {
                for change in unsynced.drain(..) {
                    change.apply(synced);
                }
            }
            Err(_) if trouble.failure_at == Some(*changes - 1) => unsynced.clear(),
            _ => {}
        }
        result
    }
}
