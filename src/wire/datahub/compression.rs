//! Compression of whole HTTP bodies.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, HeaderValue};

use super::signature::header;
use crate::config::choice;
use crate::wire::malformed;
use crate::{task, text};

const RAW_SIZE_HEADER: &str = "x-datahub-content-raw-size";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    /// One bare block, with no frame.
    Lz4,
    /// A zlib stream, in spite of its name.
    Deflate,
}

choice!(Compression { "none" => Self::None, "LZ4" => Self::Lz4, "DEFLATE" => Self::Deflate });

impl Compression {
    /// Its name in `Content-Encoding` and `Accept-Encoding`.
    pub fn encoding(self) -> Option<HeaderValue> {
        match self {
            Self::None => None,
            Self::Lz4 => Some(HeaderValue::from_static("lz4")),
            Self::Deflate => Some(HeaderValue::from_static("deflate")),
        }
    }

    pub fn of_encoding(name: &str) -> Option<Self> {
        match name {
            "" | "identity" => Some(Self::None),
            "lz4" => Some(Self::Lz4),
            "deflate" | "zlib" => Some(Self::Deflate),
            _ => None,
        }
    }

    /// Compresses a body if that makes it smaller, and then says so in `headers`.
    pub async fn pack(self, body: Bytes, headers: &mut HeaderMap) -> io::Result<Bytes> {
        let Some(encoding) = self.encoding().filter(|_| !body.is_empty()) else { return Ok(body) };
        let packed = match self {
            Self::Deflate => {
                read_all(ZlibEncoder::new(body.clone().reader(), flate2::Compression::fast())).await?
            }
            _ => lz4_flex::block::compress(&body),
        };
        if packed.len() >= body.len() {
            return Ok(body);
        }
        headers.insert(CONTENT_ENCODING, encoding);
        headers.insert(RAW_SIZE_HEADER, body.len().into());
        Ok(packed.into())
    }

    /// Undoes what `headers` announce. The size is checked against `limit` before any is allocated.
    pub async fn unpack(body: Bytes, headers: &HeaderMap, limit: usize) -> io::Result<Bytes> {
        let name = header(headers, CONTENT_ENCODING.as_str()).unwrap_or_default();
        let compression = Self::of_encoding(name).ok_or_else(|| {
            malformed(format!("the body has the unknown encoding `{}`", text::excerpt(name)))
        })?;
        if compression == Self::None || body.is_empty() {
            return Ok(body);
        }
        let size: usize = (header(headers, RAW_SIZE_HEADER).and_then(|size| size.parse().ok()))
            .ok_or_else(|| malformed(format!("the body is compressed, and has no {RAW_SIZE_HEADER}")))?;
        if size > limit {
            let cause = format!("the body is past the limit of {}", text::bytes(limit as u64));
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        let plain = match compression {
            Compression::Deflate => {
                read_all(ZlibDecoder::new(body.reader()).take(size as u64 + 1)).await.ok()
            }
            _ => lz4_flex::block::decompress(&body, size).ok(),
        };
        (plain.filter(|plain| plain.len() == size).map(Bytes::from))
            .ok_or_else(|| malformed(format!("the body is not {size} bytes compressed with {name}")))
    }
}

/// Compressing is too slow for an async thread.
async fn read_all(mut reader: impl Read + Send + 'static) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    task::blocking(move || reader.read_to_end(&mut bytes).map(|_| bytes)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_comes_back_only_at_its_stated_size_and_within_the_limit() {
        let body = Bytes::from("row,".repeat(500));
        for compression in [Compression::Lz4, Compression::Deflate] {
            let mut headers = HeaderMap::new();
            let packed = compression.pack(body.clone(), &mut headers).await.unwrap();
            assert!(packed.len() < 100);
            assert_eq!(Compression::unpack(packed.clone(), &headers, 2000).await.unwrap(), body);
            let refusal = Compression::unpack(packed.clone(), &headers, 1999).await.unwrap_err();
            assert_eq!(refusal.kind(), io::ErrorKind::FileTooLarge);
            for wrong_size in [1999, 2001] {
                headers.insert(RAW_SIZE_HEADER, wrong_size.into());
                assert!(Compression::unpack(packed.clone(), &headers, 4000).await.is_err());
            }
        }
    }
}
