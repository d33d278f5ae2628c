//! Where a reset takes each file. One that was rotated out of the patterns is left alone, and is read to its end.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::content::Content;
use super::file::FileDetail;
use super::lines::LineFormat;
use crate::checkpoint::{Input, Move, Undo};
use crate::fault::{Fault, FaultContext};
use crate::file_metadata::FileId;
use crate::format::records::Coding;
use crate::source::mark::{Mark, ReadAt};
use crate::status::{InputReset, ResetTarget};

/// A multiple of the size of any character.
const SEARCH_BYTES: u64 = 64 << 10;
const MAX_LISTED_FILES: usize = 5;

pub struct Seeker<'a> {
    pub inputs: Vec<Arc<Input<FileDetail>>>,
    pub coding: Coding,
    pub target: ResetTarget,
    pub undo: &'a Undo<FileDetail>,
}

impl Seeker<'_> {
    pub fn all(&self) -> Result<Vec<Move<FileDetail>>, Fault> {
        self.inputs.iter().filter_map(|input| self.seek(input).transpose()).collect()
    }

    /// `file` is a path to the file, or the end of the path under which it is read.
    pub fn one(&self, file: &Path) -> Result<Move<FileDetail>, Fault> {
        let id_at = |path: &Path| fs::metadata(path).ok().map(|metadata| FileId::of(&metadata));
        let present =
            Vec::from_iter(self.inputs.iter().filter(|input| id_at(&name(input)) == Some(input.key)));
        let id = id_at(file);
        let mut named = Vec::from_iter(present.iter().copied().filter(|input| Some(input.key) == id));
        if named.is_empty() {
            named.extend(present.iter().copied().filter(|input| name(input).ends_with(file)));
        }
        let cause = match named[..] {
            [input] => match self.seek(input)? {
                Some(found) => return Ok(found),
                None => "it cannot be read".into(),
            },
            [] if present.is_empty() => "the source reads no file".into(),
            [] => format!("the source does not read it; it reads {}", listed(&present)),
            _ => format!("it may be any of {}", listed(&named)),
        };
        Err(Fault::new("reset", file.display(), cause))
    }

    fn seek(&self, input: &Input<FileDetail>) -> Result<Option<Move<FileDetail>>, Fault> {
        let name = name(input);
        let progress = input.lock();
        let (safe, read) = (progress.safe(), progress.read());
        drop(progress);
        let Some(to) = self.locate(input.key, &name).context("read", name.display())? else {
            return Ok(None);
        };
        let shown = InputReset { input: name.display().to_string(), from: read.offset, to: to.offset };
        Ok(Some(Move { key: input.key, safe, to, shown }))
    }

    fn locate(&self, id: FileId, name: &Path) -> io::Result<Option<Mark>> {
        let file = id.open(name)?.filter(|file| file.unsupported_compression().is_none());
        let Some(file) = file else { return Ok(None) };
        Ok(Some(match (self.target, self.undo.get(&id.to_string())) {
            (ResetTarget::Latest, _) if file.is_packed() => file.end(self.coding.newline().len())?,
            (ResetTarget::Latest, _) => Mark::at(&file, self.end_of_last_line(&file)?)?,
            (ResetTarget::Undo, Some(earlier)) if earlier.holds(&file)? => *earlier,
            _ => Mark::default(),
        }))
    }

    /// Not the end of the file, or the rest of a line that is being written would become an event.
    fn end_of_last_line(&self, content: &Content) -> io::Result<u64> {
        // A file that the reader refuses must not keep the others from being reset.
        let coding = self.coding.at_start_of(&content.read_at(0, Coding::HEAD_BYTES)?);
        let format = LineFormat::new(coding.map_or(self.coding, |(coding, _)| coding));
        let length = content.file.metadata()?.len();
        let mut end = length - length % format.unit() as u64;
        while end > 0 {
            let start = end.saturating_sub(SEARCH_BYTES);
            if let Some(line_end) = format.find_last_end(&content.read_at(start, (end - start) as usize)?) {
                return Ok(start + line_end as u64);
            }
            end = start;
        }
        Ok(0)
    }
}

fn name(input: &Input<FileDetail>) -> PathBuf {
    input.lock().detail.name.clone()
}

fn listed(inputs: &[&Arc<Input<FileDetail>>]) -> String {
    let mut names = Vec::from_iter(inputs.iter().map(|input| name(input).display().to_string()));
    names.sort();
    if names.len() > MAX_LISTED_FILES {
        names.truncate(MAX_LISTED_FILES);
        names.push(format!("and {} more", inputs.len() - MAX_LISTED_FILES));
    }
    names.join(", ")
}
