//! Hadoop's compression codecs. Each call packs a piece that is whole in itself, so a file that
//! ends after any piece can be read to its end.

use std::io::{self, Write};

use flate2::Compression;

use crate::config::choice;

/// Readers of the block formats hold a block in a fixed buffer, of 256 KiB by default.
const BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    /// The same bytes as `Deflate`, under another class name.
    Default,
    Deflate,
    Bzip2,
    Snappy,
    Lz4,
    Lzo,
    Lzop,
}

choice!(Codec {
    "gzip" | "GzipCodec" | "org.apache.hadoop.io.compress.GzipCodec" => Self::Gzip,
    "default" | "DefaultCodec" | "org.apache.hadoop.io.compress.DefaultCodec" => Self::Default,
    "deflate" | "DeflateCodec" | "org.apache.hadoop.io.compress.DeflateCodec" => Self::Deflate,
    "bzip2" | "BZip2Codec" | "org.apache.hadoop.io.compress.BZip2Codec" => Self::Bzip2,
    "snappy" | "SnappyCodec" | "org.apache.hadoop.io.compress.SnappyCodec" => Self::Snappy,
    "lz4" | "Lz4Codec" | "org.apache.hadoop.io.compress.Lz4Codec" => Self::Lz4,
    "lzo" | "LzoCodec" | "com.hadoop.compression.lzo.LzoCodec" => Self::Lzo,
    "lzop" | "LzopCodec" | "com.hadoop.compression.lzo.LzopCodec" => Self::Lzop,
});

impl Codec {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Default | Self::Deflate => ".deflate",
            Self::Bzip2 => ".bz2",
            Self::Snappy => ".snappy",
            Self::Lz4 => ".lz4",
            Self::Lzo => ".lzo_deflate",
            Self::Lzop => ".lzo",
        }
    }

    pub fn class(self) -> &'static str {
        match self {
            Self::Gzip => "org.apache.hadoop.io.compress.GzipCodec",
            Self::Default => "org.apache.hadoop.io.compress.DefaultCodec",
            Self::Deflate => "org.apache.hadoop.io.compress.DeflateCodec",
            Self::Bzip2 => "org.apache.hadoop.io.compress.BZip2Codec",
            Self::Snappy => "org.apache.hadoop.io.compress.SnappyCodec",
            Self::Lz4 => "org.apache.hadoop.io.compress.Lz4Codec",
            Self::Lzo => "com.hadoop.compression.lzo.LzoCodec",
            Self::Lzop => "com.hadoop.compression.lzo.LzopCodec",
        }
    }

    /// What a file has before its first piece.
    pub fn head(self) -> Vec<u8> {
        if self != Self::Lzop {
            return Vec::new();
        }
        let fields: [&[u8]; 7] = [
            // The versions of the format, of the library, and that a reader needs.
            &[0x10, 0x10, 0x20, 0x60, 0x09, 0x40],
            // LZO1X-1 at level 5.
            &[1, 5],
            // No flags, so blocks have no checksums.
            &[0; 4],
            &0o100_644_u32.to_be_bytes(),
            // No time, in two halves, and no name.
            &[0; 4],
            &[0; 4],
            &[0],
        ];
        let fields = fields.concat();
        [b"\x89LZO\0\r\n\x1a\n", &fields[..], &adler2::adler32_slice(&fields).to_be_bytes()].concat()
    }

    /// What a file has after its last piece.
    pub fn trailer(self) -> &'static [u8] {
        if self == Self::Lzop { &[0; 4] } else { &[] }
    }

    /// Appends one piece to `out`.
    pub fn pack(self, bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, Compression::default());
                encoder.write_all(bytes).and_then(|()| encoder.try_finish())
            }
            Self::Default | Self::Deflate => {
                let mut encoder = flate2::write::ZlibEncoder::new(out, Compression::default());
                encoder.write_all(bytes).and_then(|()| encoder.try_finish())
            }
            Self::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::best());
                encoder.write_all(bytes).and_then(|()| encoder.try_finish())
            }
            Self::Snappy => {
                let mut encoder = snap::raw::Encoder::new();
                pack_blocks(bytes, out, |block| Ok(encoder.compress_vec(block)?))
            }
            Self::Lz4 => pack_blocks(bytes, out, |block| Ok(lz4_flex::block::compress(block))),
            Self::Lzo | Self::Lzop => {
                let mut dictionary = lzokay::compress::Dict::new();
                pack_blocks(bytes, out, |block| {
                    let packed = lzokay::compress::compress_with_dict(block, &mut dictionary)
                        .map_err(|error| io::Error::other(format!("LZO: {error:?}")))?;
                    // lzop takes a block that is no shorter for one that is stored as it is.
                    Ok(if self == Self::Lzop && packed.len() >= block.len() {
                        block.to_vec()
                    } else {
                        packed
                    })
                })
            }
        }
    }
}

/// Each block follows its two lengths, before and after.
fn pack_blocks(
    bytes: &[u8],
    out: &mut Vec<u8>,
    mut compress: impl FnMut(&[u8]) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    for block in bytes.chunks(BLOCK_BYTES) {
        let packed = compress(block)?;
        out.extend([block.len(), packed.len()].into_iter().flat_map(|length| (length as u32).to_be_bytes()));
        out.extend_from_slice(&packed);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::config::Value;

    #[test]
    fn names_are_matched_as_flume_matches_them() {
        let names = ["GZIP", "bzip2codec", "com.hadoop.compression.lzo.LzopCodec"];
        assert_eq!(names.map(|name| Codec::parse(name).unwrap()), [Codec::Gzip, Codec::Bzip2, Codec::Lzop]);
        assert!(Codec::parse("None").unwrap_err().contains("gzip, default, deflate"));
    }

    #[test]
    fn pieces_follow_each_other_as_members() {
        let mut file = Vec::new();
        let mut text = String::new();
        for piece in &["one ", "two"] {
            Codec::Gzip.pack(piece.as_bytes(), &mut file).unwrap();
        }
        flate2::read::MultiGzDecoder::new(&file[..]).read_to_string(&mut text).unwrap();
        assert_eq!(text, "one two");
    }

    #[test]
    fn lzop_stores_a_block_that_does_not_shrink() {
        let mut file = Vec::new();
        Codec::Lzop.pack(b"abc", &mut file).unwrap();
        assert_eq!(file, b"\0\0\0\x03\0\0\0\x03abc");
    }
}
