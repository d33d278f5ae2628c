//! Where a configuration's text is.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use hyper::{HeaderMap, Method};

use crate::config::{Properties, SystemProperties, Value};
use crate::wire::http::{Client, Url};

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum Location {
    File(PathBuf),
    Web(Url),
}

impl Location {
    /// What `--conf-uri` takes. The error continues a sentence, and repeats nothing of the URI.
    pub fn of_uri(uri: &str) -> Result<Self, String> {
        match uri.split_once(':') {
            Some(("http" | "https", _)) => Url::parse(uri).map(Self::Web),
            Some(("file", path)) => {
                let path =
                    path.strip_prefix("//localhost").or_else(|| path.strip_prefix("//")).unwrap_or(path);
                Ok(Self::File(
                    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned().into(),
                ))
            }
            _ => Err("must begin with file:, http: or https:".into()),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Web(url) => url.to_string(),
        }
    }

    /// Blocks.
    pub fn read(&self, system: &SystemProperties) -> io::Result<Vec<u8>> {
        match self {
            Self::File(path) => Properties::read_file(path),
            Self::Web(url) => crate::program::block_on(async {
                let client = Client::as_java(url, system);
                let reply =
                    client.send(Method::GET, &url.path, HeaderMap::new(), "".into(), FETCH_TIMEOUT).await?;
                match reply.status() {
                    hyper::StatusCode::OK => Ok(reply.into_body().into()),
                    status => Err(io::Error::other(format!("the server answered {status}"))),
                }
            }),
        }
    }
}
