//! A local file that one thread writes while another syncs it.

use std::fs::File;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

pub struct SharedFile {
    pub file: File,
    /// The kernel reports a failed sync only once, though what it lost stays lost.
    synced: Mutex<rustix::io::Result<()>>,
}

impl SharedFile {
    pub fn new(file: File) -> Arc<Self> {
        Arc::new(Self { file, synced: Mutex::new(Ok(())) })
    }

    pub fn sync(&self) -> io::Result<()> {
        let mut synced = self.synced.lock();
        *synced = synced.and_then(|()| rustix::fs::fdatasync(&self.file));
        Ok((*synced)?)
    }
}
