//! Gets the schema that Avro bodies are written under.

use std::io::{self, ErrorKind};
use std::time::Duration;

use hyper::{HeaderMap, Method, StatusCode};

use super::file_system::{FileSystems, Scheme};
use crate::config::{SystemProperties, Value};
use crate::format::SchemaSource;
use crate::text::excerpt;
use crate::wire::http::{Client, Url};
use crate::wire::tls::Tls;

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SCHEMA_BYTES: usize = 4 << 20;

pub enum Failure {
    /// The events that name this schema are at fault, for this reason.
    Rejected(String),
    /// Trying again may help.
    Fault(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Fault(error)
    }
}

/// Blocks. Gives the schema's text once it is known to be one.
pub fn load(source: &SchemaSource, file_systems: &FileSystems) -> Result<String, Failure> {
    let (SchemaSource::UrlInHeader(url) | SchemaSource::UrlInSettings(url)) = source else {
        let SchemaSource::Literal(text) = source else { unreachable!("the others have a URL") };
        return checked(text.as_bytes())
            .map_err(|error| Failure::Rejected(format!("the header flume.avro.schema.literal: {error}")));
    };
    fetch(url, file_systems).and_then(|bytes| checked(&bytes)).map_err(|error| {
        let without_secrets = Url::parse(url).map_or_else(|_| url.clone(), |url| url.to_string());
        let text = format!("the schema {}: {error}", excerpt(&without_secrets));
        let is_final = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput);
        match source {
            SchemaSource::UrlInHeader(_) if is_final => Failure::Rejected(text),
            _ => Failure::Fault(io::Error::new(error.kind(), text)),
        }
    })
}

fn fetch(url: &str, file_systems: &FileSystems) -> io::Result<Vec<u8>> {
    if let Ok(url) = Url::parse(url) {
        return crate::program::block_on(download(url, file_systems.system()));
    }
    match Scheme::split(url).map_err(|cause| invalid(format!("it {cause}")))? {
        (Scheme::Default, _) => Err(invalid("it is not a URL")),
        (scheme, path) => file_systems.get(&scheme)?.read(path, MAX_SCHEMA_BYTES + 1),
    }
}

async fn download(url: Url, system: &SystemProperties) -> io::Result<Vec<u8>> {
    let client = Client::new(url.clone(), Tls::for_java_https(system));
    let reply = client.send(Method::GET, &url.path, HeaderMap::new(), "".into(), FETCH_TIMEOUT).await?;
    let kind = match reply.status() {
        StatusCode::OK => return Ok(reply.into_body().into()),
        StatusCode::NOT_FOUND | StatusCode::GONE => ErrorKind::NotFound,
        _ => ErrorKind::Other,
    };
    Err(io::Error::new(kind, format!("the server answered {}", reply.status())))
}

fn checked(bytes: &[u8]) -> io::Result<String> {
    if bytes.len() > MAX_SCHEMA_BYTES {
        return Err(invalid("it is larger than 4 MiB"));
    }
    let text = str::from_utf8(bytes).map_err(|_| invalid("it is not UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}').trim();
    let parsed = apache_avro::Schema::parse_str(text);
    parsed.map_err(|error| invalid(format!("it is not an Avro schema: {}", excerpt(&error.to_string()))))?;
    Ok(text.to_owned())
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause.into())
}
