//! A user's theme or key file. Every mistake is reported with its file and line.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::fault::FaultContext;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 << 10;

pub struct UserFile {
    name: String,
    text: String,
}

impl UserFile {
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.context("read", &name).map_err(|fault| fault.to_string())? as u64 > MAX_BYTES {
            return Err(format!("{name}: it is past the limit of 64 KiB"));
        }
        // This honours a byte order mark, as Windows editors write one.
        Ok(Self::new(&name, &encoding_rs::UTF_8.decode(&bytes).0))
    }

    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned() }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<Spanned<u32>>,
        }
        let located = |error: toml::de::Error| self.error(error.span().unwrap_or_default(), error.message());
        match toml::from_str::<Versioned>(&self.text).map_err(located)?.version {
            Some(version) if *version.get_ref() != VERSION => {
                Err(self.error(version.span(), format_args!("this flumen reads only version {VERSION}")))
            }
            _ => toml::from_str(&self.text).map_err(located),
        }
    }

    pub fn error(&self, at: Range<usize>, cause: impl Display) -> String {
        let line = 1 + self.text.bytes().take(at.start).filter(|byte| *byte == b'\n').count();
        format!("{}:{line}: {cause}", self.name)
    }

    /// Finds a name in a list, whatever its letter case.
    pub fn look_up(&self, written: &Spanned<String>, what: &str, names: &[&str]) -> Result<usize, String> {
        let name = written.get_ref().replace('_', "-");
        names.iter().position(|known| known.eq_ignore_ascii_case(&name)).ok_or_else(|| {
            self.error(written.span(), format_args!("`{name}` is no {what}; there are: {}", names.join(", ")))
        })
    }
}
