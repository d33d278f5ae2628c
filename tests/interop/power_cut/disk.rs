//! What a disk may hold after a power cut at any line of a trace. Only a sync promises anything: that of a
//! file for its content, and that of a directory for its names.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::trace::{Call, is_modelled};
use crate::topology::WRITER;

/// Every path, and its content unless it is a directory.
pub type Image = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// What a power cut leaves of a change that was not synced.
pub enum Survival {
    None,
    Whole,
    /// Of a write, the bytes that needed no new size.
    WithinSize,
    /// Of a write, the first half.
    Torn,
}

#[derive(Clone)]
enum Node {
    File(Vec<u8>),
    Directory(BTreeMap<OsString, usize>),
}

#[derive(Clone)]
enum Edit {
    Write {
        offset: usize,
        bytes: Vec<u8>,
    },
    SetLength(usize),
    /// Both parts happen, or neither.
    Names {
        removed: Option<OsString>,
        added: Option<(OsString, usize)>,
    },
}

#[derive(Clone)]
struct Change {
    line: usize,
    /// The line on which the first sync that covers it ended.
    synced_on: Option<usize>,
    path: PathBuf,
    node: usize,
    edit: Edit,
}

#[derive(Clone)]
pub struct History {
    /// Each as it was at the start, or when it was made. The first is the root.
    initial: Vec<Node>,
    /// As the running system sees them.
    cached: Vec<Node>,
    changes: Vec<Change>,
}

impl Node {
    fn apply(&mut self, edit: &Edit, survival: Survival) {
        match (self, edit, survival) {
            (_, _, Survival::None) => {}
            (Self::File(content), Edit::Write { offset, bytes }, survival) => {
                let length = match survival {
                    Survival::WithinSize => bytes.len().min(content.len().saturating_sub(*offset)),
                    Survival::Torn if *offset >= content.len() && *offset > 0 => bytes.len() / 2,
                    _ => bytes.len(),
                };
                if length > 0 {
                    content.resize(content.len().max(offset + length), 0);
                    content[*offset..][..length].copy_from_slice(&bytes[..length]);
                }
            }
            (Self::File(content), Edit::SetLength(length), _) => content.resize(*length, 0),
            (Self::Directory(names), Edit::Names { removed, added }, _) => {
                if let Some(name) = removed {
                    names.remove(name);
                }
                names.extend(added.clone());
            }
            _ => panic!("a file was taken for a directory"),
        }
    }
}

impl History {
    /// Begins with what is under `root`, all of it durable.
    pub fn starting_from(root: &Path) -> Self {
        let mut history = Self { initial: Vec::new(), cached: Vec::new(), changes: Vec::new() };
        history.load(root);
        history.cached.clone_from(&history.initial);
        history
    }

    /// The agent is killed after this line. The system keeps all of its changes, and has yet to sync some.
    pub fn killed_after(&self, line: usize) -> Self {
        let mut history = Self { cached: self.initial.clone(), ..self.clone() };
        history.changes.retain(|change| change.line <= line);
        for change in &mut history.changes {
            change.synced_on.take_if(|synced_on| *synced_on > line);
            history.cached[change.node].apply(&change.edit, Survival::Whole);
        }
        history
    }

    /// Someone else has put a file there, and synced it.
    pub fn place(&mut self, line: usize, path: &Path, content: Vec<u8>) {
        let node = self.add_node(Node::File(content));
        self.link(line, path, node, None);
        self.changes.last_mut().unwrap().synced_on = Some(line);
    }

    /// As if the agent had never synced the files and directories for which `is_left_out` holds.
    pub fn without_syncs(&self, is_left_out: impl Fn(&Path) -> bool) -> Self {
        let mut history = self.clone();
        for change in history.changes.iter_mut().filter(|change| is_left_out(&change.path)) {
            change.synced_on = None;
        }
        history
    }

    fn load(&mut self, path: &Path) -> usize {
        if path.is_file() {
            return self.add_node(Node::File(fs::read(path).unwrap()));
        }
        let node = self.add_node(Node::Directory(BTreeMap::new()));
        let entries =
            fs::read_dir(path).unwrap().map(Result::unwrap).filter(|entry| is_modelled(&entry.path()));
        let names = entries.map(|entry| (entry.file_name(), self.load(&entry.path()))).collect();
        self.initial[node] = Node::Directory(names);
        node
    }

    fn add_node(&mut self, node: Node) -> usize {
        self.initial.push(node.clone());
        self.cached.push(node);
        self.initial.len() - 1
    }

    fn find(&self, path: &Path) -> Option<usize> {
        path.iter().filter(|name| *name != ".").try_fold(0, |node, name| match &self.cached[node] {
            Node::Directory(names) => names.get(name).copied(),
            Node::File(_) => None,
        })
    }

    fn change(&mut self, line: usize, path: &Path, edit: Edit) {
        let node = self.find(path).unwrap_or_else(|| panic!("{} was never made", path.display()));
        self.cached[node].apply(&edit, Survival::Whole);
        self.changes.push(Change { line, synced_on: None, path: path.to_owned(), node, edit });
    }

    fn link(&mut self, line: usize, path: &Path, node: usize, removed: Option<OsString>) {
        let added = Some((path.file_name().unwrap().to_owned(), node));
        self.change(line, path.parent().unwrap(), Edit::Names { removed, added });
    }

    pub fn record(&mut self, line: usize, call: Call) {
        match call {
            Call::Open { path, truncates } => match self.find(&path) {
                Some(_) if truncates => self.change(line, &path, Edit::SetLength(0)),
                Some(_) => {}
                None => {
                    let node = self.add_node(Node::File(Vec::new()));
                    self.link(line, &path, node, None);
                }
            },
            Call::MakeDirectory(path) => {
                let node = self.add_node(Node::Directory(BTreeMap::new()));
                self.link(line, &path, node, None);
            }
            Call::Write { path, offset, bytes } => {
                let Some(Node::File(content)) = self.find(&path).map(|node| &self.cached[node]) else {
                    return;
                };
                self.change(line, &path, Edit::Write { offset: offset.unwrap_or(content.len()), bytes });
            }
            Call::SetLength { path, length } => self.change(line, &path, Edit::SetLength(length)),
            Call::Rename { from, to } => {
                // Sockets are not part of the model.
                let Some(node) = self.find(&from) else { return };
                if from.parent() == to.parent() {
                    self.link(line, &to, node, from.file_name().map(OsString::from));
                } else {
                    self.link(line, &to, node, None);
                    self.record(line, Call::Remove(from));
                }
            }
            Call::Remove(path) => {
                let removed = path.file_name().map(OsString::from);
                self.change(line, path.parent().unwrap(), Edit::Names { removed, added: None });
            }
            Call::Sync { path, ended_on } => {
                let node = self.find(&path);
                for change in self.changes.iter_mut().filter(|change| Some(change.node) == node) {
                    change.synced_on = Some(change.synced_on.map_or(ended_on, |other| other.min(ended_on)));
                }
            }
        }
    }

    /// The disk after a cut that follows `line`. `survival` gets the path of the file or directory that changed.
    pub fn after_cut(&self, line: usize, mut survival: impl FnMut(&Path) -> Survival) -> Image {
        let mut nodes = self.initial.clone();
        for change in self.changes.iter().take_while(|change| change.line <= line) {
            let is_synced = change.synced_on.is_some_and(|synced_on| synced_on <= line);
            nodes[change.node]
                .apply(&change.edit, if is_synced { Survival::Whole } else { survival(&change.path) });
        }
        let mut image = Image::new();
        let mut pending = vec![(PathBuf::new(), 0)];
        while let Some((path, node)) = pending.pop() {
            match &nodes[node] {
                Node::File(content) => drop(image.insert(path, Some(content.clone()))),
                Node::Directory(names) => {
                    pending.extend(names.iter().map(|(name, node)| (path.join(name), *node)));
                    image.insert(path, None);
                }
            }
        }
        image
    }
}

/// Replaces all that is under `root`. A file with the content of one of the `originals` is a symbolic link to it, since
/// a power cut changes neither its inode nor its time of change.
pub fn write_image(image: &Image, root: &Path, originals: &[PathBuf]) {
    let original_of = |content: &[u8]| originals.iter().find(|path| fs::read(path).unwrap() == content);
    fs::remove_dir_all(root).unwrap();
    for (path, content) in image {
        let path = root.join(path);
        let Some(content) = content else {
            fs::create_dir(path).unwrap();
            continue;
        };
        match original_of(content).filter(|_| !path.starts_with(root.join(WRITER))) {
            Some(original) => std::os::unix::fs::symlink(original, path).unwrap(),
            None => fs::write(path, as_written(content)).unwrap(),
        }
    }
}

/// The first path at which two images would differ once written. Of a checkpoint only the first line is written, so
/// the remains of a longer line behind it make no difference.
pub fn first_difference<'a>(left: &'a Image, right: &'a Image) -> Option<&'a PathBuf> {
    let differs = |path: &&PathBuf| match (left.get(*path), right.get(*path)) {
        (Some(Some(left)), Some(Some(right))) => as_written(left) != as_written(right),
        (left, right) => left != right,
    };
    left.keys().chain(right.keys()).find(differs)
}

fn as_written(content: &[u8]) -> Vec<u8> {
    without_directory_id(content).unwrap_or_else(|| content.to_vec())
}

/// For a file channel's intact checkpoint. Its directory is made anew here, and must not count as a copy.
fn without_directory_id(content: &[u8]) -> Option<Vec<u8>> {
    let first = str::from_utf8(content.split(|byte| *byte == b'\n').next()?).ok()?;
    let json = first.splitn(3, ' ').nth(2).filter(|json| checkpoint_line(json) == first)?;
    let mut checkpoint: serde_json::Value = serde_json::from_str(json).ok()?;
    checkpoint.as_object_mut()?.remove("directory_id")?;
    Some(format!("{}\n", checkpoint_line(&checkpoint.to_string())).into_bytes())
}

fn checkpoint_line(json: &str) -> String {
    format!("1 {:08x} {json}", crc32c::crc32c_append(1, json.as_bytes()))
}

#[test]
fn images_differ_in_a_checkpoints_line_and_not_in_what_follows_it() {
    let checkpoint = |position: u32, remains: &str| {
        let json = format!(r#"{{"directory_id":"1-2","position":{position}}}"#);
        Image::from([(
            "flumen.progress".into(),
            Some(format!("{}\n{remains}", checkpoint_line(&json)).into()),
        )])
    };
    assert_eq!(first_difference(&checkpoint(1, ""), &checkpoint(1, "}\n")), None);
    assert!(first_difference(&checkpoint(1, ""), &checkpoint(2, "")).is_some());
    assert!(first_difference(&checkpoint(1, ""), &Image::new()).is_some());
}
