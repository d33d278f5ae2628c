use std::fmt;
use std::sync::Arc;

/// A length is written in groups of six bits, lowest first, so that it is ASCII like the text around it.
const MORE: u8 = 0x40;

/// An immutable set of headers, sorted by name. Clones share it.
///
/// Some sources give every event a set of its own, so a set is a single allocation: the number of
/// headers, then each name and each value behind its length.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers(Option<Arc<str>>);

impl Headers {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> + Clone {
        let mut rest = self.packed();
        (0..take_length(&mut rest)).map(move |_| (take_text(&mut rest), take_text(&mut rest)))
    }

    /// A copy in which `name` has this value.
    pub fn with(&self, name: &str, value: &str) -> Self {
        self.with_all([(name, value)])
    }

    /// A copy in which each of these names has its value.
    pub fn with_all<'a>(&'a self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.iter().chain(pairs).collect()
    }

    /// The bytes of all names and values.
    pub fn size(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.len()).sum()
    }

    /// At least what the set takes in any encoding that we write. It costs the same for any number of headers.
    pub(super) fn encoded_size(&self) -> usize {
        // Binary Thrift takes the most: eight bytes of lengths for a header, of which two are in the packed text.
        self.packed().len() + 6 * self.iter().len()
    }

    /// Whether both are the very same set, which costs less to tell than equality.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => Arc::ptr_eq(ours, theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        }
    }

    /// The memory that the set keeps alive, with an allowance for its counts and the allocator's rounding.
    pub(super) fn weight(&self) -> usize {
        size_of::<Self>() + self.0.as_ref().map_or(0, |packed| packed.len() + 32)
    }

    fn packed(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

fn put_length(packed: &mut String, mut length: usize) {
    while length >= MORE.into() {
        packed.push((length as u8 % MORE + MORE).into());
        length /= usize::from(MORE);
    }
    packed.push((length as u8).into());
}

fn take_length(rest: &mut &str) -> usize {
    let mut length = 0;
    for (index, byte) in rest.bytes().enumerate() {
        length |= usize::from(byte % MORE) << (6 * index);
        if byte < MORE {
            *rest = &rest[index + 1..];
            break;
        }
    }
    length
}

fn take_text<'a>(rest: &mut &'a str) -> &'a str {
    let length = take_length(rest);
    let (text, after) = rest.split_at(length);
    *rest = after;
    text
}

/// Of two values under one name the later wins, as in a Java map.
impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut pairs = Vec::from_iter(pairs);
        if pairs.is_empty() {
            return Self(None);
        }
        if !pairs.is_sorted_by(|a, b| a.0.as_ref() < b.0.as_ref()) {
            pairs.reverse();
            pairs.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
            pairs.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        }
        let texts = || pairs.iter().flat_map(|(name, value)| [name.as_ref(), value.as_ref()]);
        let mut packed = String::with_capacity(texts().map(|text| text.len() + 2).sum());
        put_length(&mut packed, pairs.len());
        for text in texts() {
            put_length(&mut packed, text.len());
            packed.push_str(text);
        }
        Self(Some(packed.into()))
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Prints as Java prints a map: `{a=1, b=2}`.
impl fmt::Display for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, (name, value)) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{name}={value}")?;
        }
        f.write_str("}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_later_value_wins_and_names_are_sorted() {
        let headers = Headers::from_iter([("b", "1"), ("a", "2"), ("b", "3")]);
        assert_eq!(headers.to_string(), "{a=2, b=3}");
        assert_eq!(headers.with("a", "4").get("a"), Some("4"));
        assert_eq!(headers.get("c"), None);
    }

    #[test]
    fn texts_of_any_length_come_back() {
        for length in [0, 1, 21, 63, 64, 65, 4095, 4096, 300_000] {
            let name = "n".repeat(length);
            let value = "中".repeat(length);
            let headers = Headers::from_iter([(&*name, &*value), ("z", "")]);
            assert_eq!(Vec::from_iter(headers.iter()), [(&*name, &*value), ("z", "")]);
        }
    }
}
