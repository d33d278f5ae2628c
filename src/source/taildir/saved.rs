//! A saved position, and whether it belongs to a file that is found.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content::Content;
use super::directory::Listed;
use super::file::FileDetail;
use crate::checkpoint::Input;
use crate::file_metadata::{FileId, modified};
use crate::files::{self, read_at};
use crate::source::mark::Mark;

/// One entry of Flume's position file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlumeEntry {
    pub inode: u64,
    pub pos: u64,
    pub file: String,
}

/// What we save beside such an entry. The fields from `target` on are those of [`FileDetail`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub inode: u64,
    pub file: String,
    pub born: Option<u64>,
    pub mark: Mark,
    /// Whether the owner of the position file reads this file. If not, the entry is kept for another source.
    #[serde(default)]
    pub owned: bool,
    /// Where the data was last seen to end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    end: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    target: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    opening: Option<Mark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    modified: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    packed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    line_bytes: Option<usize>,
}

/// The state in which a file is taken up.
pub struct Resumed {
    pub mark: Mark,
    pub end: Option<u64>,
    pub detail: FileDetail,
}

impl Resumed {
    pub fn at(mark: Mark, detail: FileDetail) -> Self {
        Self { mark, end: None, detail }
    }

    /// A compressed file of which nothing is to be read.
    pub fn passed_over(mut detail: FileDetail, modified: u64) -> Self {
        detail.is_packed = true;
        detail.opening = Some(Mark::default());
        detail.modified = Some(modified);
        Self { mark: Mark::default(), end: Some(0), detail }
    }
}

impl Check {
    /// A file without a home is what a copy has taken over from, and nothing needs to find it again.
    pub fn of(input: &Input<FileDetail>) -> Option<Self> {
        let progress = input.lock();
        let FileDetail { name, home, opening, modified, is_packed, line_bytes } = &progress.detail;
        let home = home.as_ref()?;
        Some(Self {
            inode: input.key.inode,
            file: name.to_string_lossy().into_owned(),
            born: input.key.born,
            mark: progress.safe(),
            owned: true,
            end: progress.end,
            target: (home != name).then(|| home.to_string_lossy().into_owned()),
            opening: opening.filter(|_| progress.safe().is_blank()),
            modified: *modified,
            packed: *is_packed,
            line_bytes: *line_bytes,
        })
    }

    pub fn entry(&self) -> FlumeEntry {
        FlumeEntry { inode: self.inode, pos: self.mark.offset, file: self.file.clone() }
    }

    pub fn home(&self) -> &Path {
        Path::new(self.target.as_ref().unwrap_or(&self.file))
    }

    /// Whether the inode may have been this file's, and not another's before it.
    pub fn fits_inode(&self, id: FileId) -> bool {
        self.inode == id.inode && (self.born.is_none() || id.born.is_none() || self.born == id.born)
    }

    pub fn resumed(&self) -> Resumed {
        let detail = FileDetail {
            opening: self.opening,
            modified: self.modified,
            is_packed: self.packed,
            line_bytes: self.line_bytes,
            ..FileDetail::new(PathBuf::from(&self.file), self.home().to_owned())
        };
        Resumed { mark: self.mark, end: self.end, detail }
    }
}

/// The position of a file that is not being read.
#[derive(Clone, Debug)]
pub struct Saved {
    pub entry: FlumeEntry,
    pub check: Option<Check>,
}

impl Saved {
    pub fn of(input: &Input<FileDetail>) -> Option<Self> {
        Check::of(input).map(|check| Self { entry: check.entry(), check: Some(check) })
    }

    pub fn home(&self) -> &Path {
        self.check.as_ref().map_or(Path::new(&self.entry.file), Check::home)
    }

    /// The check, unless someone has since moved the position back before it.
    pub fn usable_check(&self) -> Option<&Check> {
        self.check.as_ref().filter(|check| check.mark.offset <= self.entry.pos)
    }

    /// Whether Flume or an operator has moved the position on since it was saved.
    pub fn is_moved_on(&self) -> bool {
        self.check.as_ref().is_some_and(|check| check.mark.offset < self.entry.pos)
    }

    /// How reading goes on if this position, saved under the same inode, belongs to that file. The
    /// file's content may have been overwritten since, which the first look at it finds.
    pub fn resume(&self, id: FileId, listed: &Listed) -> io::Result<Option<Resumed>> {
        let name = PathBuf::from(&self.entry.file);
        let same_name = name == listed.path;
        // Under its old name and outside the patterns, it is a file that is no longer wanted.
        if (same_name && listed.group.is_none()) || self.check.as_ref().is_some_and(|it| !it.fits_inode(id)) {
            return Ok(None);
        }
        let content = id.open(&listed.path)?.ok_or(io::ErrorKind::NotFound)?;
        let is_same_inode = |check: &Check| same_name || (check.born.is_some() && id.born.is_some());
        if let Some(check) = self.usable_check().filter(|check| check.packed) {
            let fits = is_same_inode(check) || check.mark.head_holds(&content).unwrap_or(false);
            return Ok(fits.then(|| check.resumed()));
        }
        let Some(mark) = self.mark_in(&content, listed)? else {
            return Ok(self.usable_check().filter(|check| is_same_inode(check)).map(Check::resumed));
        };
        let detail = FileDetail::new(name, self.home().to_owned());
        Ok(Some(match &self.check {
            // Flume has sent it as raw bytes, and its lines before it was compressed.
            _ if content.is_packed() && mark.offset > 0 => {
                Resumed::passed_over(detail, modified(&listed.metadata))
            }
            Some(check) if check.mark.offset == mark.offset => Resumed { mark, ..check.resumed() },
            _ => Resumed::at(mark, detail),
        }))
    }

    /// The position as a mark, if the file's own bytes fit it.
    fn mark_in(&self, content: &Content, listed: &Listed) -> io::Result<Option<Mark>> {
        let Self { entry: FlumeEntry { pos: offset, file: name, .. }, check } = self;
        let (file, size) = (&content.file, listed.metadata.len());
        if *offset > size {
            return Ok(None);
        }
        let follows_line = || io::Result::Ok(*offset > 0 && read_at(file, offset - 1, 1)? == b"\n");
        let fits = match check {
            Some(check) if check.mark.offset == *offset && !check.mark.is_blank() => {
                return Ok(check.mark.holds(file)?.then_some(check.mark));
            }
            // Flume or an operator has moved the position since, or nothing had been read yet.
            Some(check) if check.born.is_some() || !check.mark.is_blank() => check.mark.head_holds(file)?,
            // Our own offset in a compressed file counts unpacked bytes, and has lost its check.
            _ if content.is_packed() => *offset == size || follows_line()?,
            _ if Path::new(name) == listed.path => true,
            _ => files::parent(Path::new(name)) == files::parent(&listed.path) && follows_line()?,
        };
        fits.then(|| Mark::at(file, *offset)).transpose()
    }
}
