//! NiFi's FlowFile v3 stream: for each FlowFile a mark, its attributes, and its content.

use std::io;
use std::ops::Range;

use bytes::Buf;

use super::malformed;
use super::rpc::check_counts;
use crate::event::Headers;

const MARK: &[u8] = b"NiFiFF3";

pub fn is_stream(bytes: &[u8]) -> bool {
    bytes.starts_with(MARK)
}

/// Gives each FlowFile's attributes, and where in the stream its content lies.
pub fn unpack(stream: &[u8]) -> io::Result<Vec<(Headers, Range<usize>)>> {
    let mut rest = stream;
    let mut flowfiles = Vec::new();
    let mut attributes = 0;
    while !rest.is_empty() {
        let number = flowfiles.len() + 1;
        let start = stream.len() - rest.len();
        let head = check_counts(number, 0).and_then(|()| read_head(&mut rest, &mut attributes));
        let (headers, size) =
            head.map_err(|cause| malformed(format!("FlowFile {number}, from byte {start}: {cause}")))?;
        let content = stream.len() - rest.len();
        flowfiles.push((headers, content..content + size));
        rest.advance(size);
    }
    Ok(flowfiles)
}

/// `attributes` counts those of all FlowFiles so far. Returns this one's, and the size of its content.
fn read_head(rest: &mut &[u8], attributes: &mut usize) -> io::Result<(Headers, usize)> {
    *rest = rest.strip_prefix(MARK).ok_or_else(|| malformed("it does not begin with NiFiFF3"))?;
    let count = read_length(rest)?;
    *attributes += count;
    check_counts(0, *attributes)?;
    let headers = (0..count).map(|_| Ok((read_text(rest)?, read_text(rest)?))).collect::<io::Result<_>>()?;
    let size = rest.try_get_u64().ok().filter(|size| *size <= rest.len() as u64);
    Ok((headers, size.ok_or_else(cut_short)? as usize))
}

fn read_text(rest: &mut &[u8]) -> io::Result<String> {
    let length = read_length(rest)?;
    let bytes = rest.split_off(..length).ok_or_else(cut_short)?;
    String::from_utf8(bytes.to_vec()).map_err(|_| malformed("an attribute is not UTF-8"))
}

/// Two bytes, or four after two of 0xff.
fn read_length(rest: &mut &[u8]) -> io::Result<usize> {
    match rest.try_get_u16().map_err(|_| cut_short())? {
        0xffff => Ok(rest.try_get_u32().map_err(|_| cut_short())? as usize),
        short => Ok(short.into()),
    }
}

fn cut_short() -> io::Error {
    malformed("the stream ends within it")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{damaged, seeded};

    const TWO: &[u8] =
        b"NiFiFF3\0\x01\0\x01k\xff\xff\0\0\0\x02\xc3\xa9\0\0\0\0\0\0\0\x02hiNiFiFF3\0\0\0\0\0\0\0\0\0\0";

    #[test]
    fn short_and_long_lengths_and_empty_content() {
        let expected = [(Headers::from_iter([("k", "é")]), 28..30), (Headers::default(), 47..47)];
        assert_eq!(unpack(TWO).unwrap(), expected);
        assert_eq!(
            unpack(&TWO[..40]).unwrap_err().to_string(),
            "FlowFile 2, from byte 30: the stream ends within it"
        );
        let foreign = unpack(b"NiFiFF3\0\x01\0\x01k\0\x01\xe9\0\0\0\0\0\0\0\0").unwrap_err();
        assert_eq!(foreign.to_string(), "FlowFile 1, from byte 0: an attribute is not UTF-8");
        assert!(
            unpack(b"NiFiFF3\xff\xff\x7f\xff\xff\xff").unwrap_err().to_string().contains("more than 2000000")
        );
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn damage_gives_an_error_or_contents_within_the_stream(seed: u64) {
            let stream = damaged(TWO, seed);
            prop_assert!(unpack(&stream).into_iter().flatten().all(|(_, content)| stream.get(content).is_some()));
        }
    }
}
