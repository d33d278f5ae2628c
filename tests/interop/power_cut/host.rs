//! A power cut keeps every inode and changes the host's boot id. Writing out an image does the opposite, so that it
//! looks like a restored backup. This puts that right in the sinks' entries, whose layout is in `docs/formats.md`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use prost::Message;

use super::disk::Image;

const HEAD_BYTES: usize = 16;

#[derive(Clone, PartialEq, Message)]
struct Note {
    #[prost(message, optional, tag = "1")]
    created: Option<Created>,
}

#[derive(Clone, PartialEq, Message)]
struct Created {
    #[prost(message, optional, tag = "1")]
    file: Option<FileId>,
    #[prost(message, optional, tag = "2")]
    entry: Option<FileId>,
    #[prost(string, tag = "3")]
    boot: String,
}

#[derive(Clone, PartialEq, Message)]
struct FileId {
    #[prost(uint64, tag = "1")]
    number: u64,
    #[prost(uint64, tag = "2")]
    born: u64,
    #[prost(uint64, tag = "3")]
    device: u64,
}

/// The image has just been written under `root`.
pub fn restart(image: &Image, root: &Path) {
    for (path, content) in image {
        let (path, content) = (root.join(path), content.as_deref().unwrap_or_default());
        if path.extension().is_some_and(|extension| extension == "notes")
            && let Some(changed) = with_present_ids(&path, content)
        {
            fs::write(path, changed).unwrap();
        }
    }
}

/// Gives nothing if the cut has taken the note that the file was made.
fn with_present_ids(entry: &Path, content: &[u8]) -> Option<Vec<u8>> {
    let (names, notes) = split_record(content.get(HEAD_BYTES..)?)?;
    let (first_note, later_notes) = split_record(notes)?;
    let recorded = Note::decode(first_note).ok()?.created?;
    let names: serde_json::Value = serde_json::from_slice(names).unwrap();
    let file = id_of(Path::new(names["in_use"].as_str().unwrap())).or(recorded.file);
    let created = Created { file, entry: id_of(entry), boot: "before the cut".into() };
    let note = Note { created: Some(created) }.encode_to_vec();
    Some([&content[..content.len() - notes.len()], &record(&note)[..], later_notes].concat())
}

fn id_of(path: &Path) -> Option<FileId> {
    let metadata = fs::metadata(path).ok()?;
    let born = metadata.created().map_or(0, |born| born.duration_since(UNIX_EPOCH).unwrap().as_nanos());
    Some(FileId { number: metadata.ino(), born: born as u64, device: metadata.dev() })
}

fn record(payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_le_bytes();
    let checksum = crc32c::crc32c_append(crc32c::crc32c(&length), payload).to_le_bytes();
    [&length[..], &checksum[..], payload].concat()
}

/// The payload of the first record, if that is whole, and what follows it.
fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = u32::from_le_bytes(*bytes.first_chunk::<4>()?) as usize;
    let (payload, rest) = bytes.get(8..)?.split_at_checked(length)?;
    bytes.starts_with(&record(payload)).then_some((payload, rest))
}
