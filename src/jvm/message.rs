//! The fields of a message between the agent and the host. `Input.java` and `Output.java` are the other side.
//!
//! | Field | Bytes |
//! |---|---|
//! | flag | One byte, 0 or 1 |
//! | number | Four bytes, big-endian |
//! | bytes, text | A number, then so many bytes. Text is UTF-8 |
//! | pairs | A number, then a name and a value for each |
//! | events | A number, then for each: a flag, its headers as pairs if they differ from the last event's, and its body |

use std::ops::Range;

use crate::event::{Batch, BatchView, Event, Headers};

/// A message does not have the fields that its method has.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the JVM sent a message that cannot be read")]
pub struct Malformed;

#[derive(Debug, Default)]
pub struct Encoder(Vec<u8>);

impl Encoder {
    /// With room for the events, so that it does not grow piece by piece.
    pub fn with_room_for(batch: &Batch) -> Self {
        Self(Vec::with_capacity(batch.iter().map(|event| event.encoded_size()).sum()))
    }

    pub fn flag(mut self, value: bool) -> Self {
        self.0.push(value.into());
        self
    }

    /// A number that does not fit makes a message that is too long to be sent.
    pub fn number(mut self, value: usize) -> Self {
        self.0.extend(i32::try_from(value).unwrap_or(i32::MAX).to_be_bytes());
        self
    }

    pub fn bytes(mut self, value: &[u8]) -> Self {
        self = self.number(value.len());
        self.0.extend_from_slice(value);
        self
    }

    pub fn text(self, value: &str) -> Self {
        self.bytes(value.as_bytes())
    }

    pub fn pairs(mut self, pairs: impl ExactSizeIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        self = self.number(pairs.len());
        for (name, value) in pairs {
            self = self.text(name.as_ref()).text(value.as_ref());
        }
        self
    }

    pub fn events<'a>(mut self, events: impl IntoIterator<Item = Event<'a>>) -> Self {
        let count_at = self.0.len();
        self = self.number(0);
        let mut count = 0_u32;
        let no_headers = Headers::default();
        let mut previous = &no_headers;
        for Event { headers, body } in events {
            let differs = !headers.is_shared_with(previous) && headers != previous;
            self = self.flag(differs);
            if differs {
                self = self.pairs(headers.iter());
                previous = headers;
            }
            self = self.bytes(body);
            count += 1;
        }
        self.0[count_at..][..4].copy_from_slice(&count.to_be_bytes());
        self
    }

    /// Adds the fields of another message.
    pub fn append(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

#[derive(Debug)]
pub struct Decoder {
    bytes: Vec<u8>,
    position: usize,
}

impl Decoder {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn flag(&mut self) -> Result<bool, Malformed> {
        let range = self.advance(1)?;
        Ok(self.bytes[range.start] != 0)
    }

    pub fn number(&mut self) -> Result<usize, Malformed> {
        let range = self.advance(4)?;
        Ok(u32::from_be_bytes(self.bytes[range].try_into().map_err(|_| Malformed)?) as usize)
    }

    pub fn bytes(&mut self) -> Result<&[u8], Malformed> {
        let range = self.field()?;
        Ok(&self.bytes[range])
    }

    pub fn text(&mut self) -> Result<String, Malformed> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    pub fn pairs<T: FromIterator<(String, String)>>(&mut self) -> Result<T, Malformed> {
        (0..self.number()?).map(|_| Ok((self.text()?, self.text()?))).collect()
    }

    pub fn events(&mut self) -> Result<Batch, Malformed> {
        let mut batch = BatchView::default();
        let mut headers = Headers::default();
        let mut places = Vec::new();
        for _ in 0..self.number()? {
            if self.flag()? {
                headers = self.headers(&mut places)?;
            }
            batch.push(&headers, self.field()?);
        }
        // The batch takes over the buffer, and the few fields behind it move to a new one.
        let rest = Self::new(self.bytes.split_off(self.position));
        Ok(batch.finish(std::mem::replace(self, rest).bytes))
    }

    /// As [`Self::pairs`], but copies each text only once, since every event may have headers of its own.
    fn headers(&mut self, places: &mut Vec<[Range<usize>; 2]>) -> Result<Headers, Malformed> {
        places.clear();
        for _ in 0..self.number()? {
            places.push([self.field()?, self.field()?]);
        }
        let text = |place: &Range<usize>| String::from_utf8_lossy(&self.bytes[place.clone()]);
        Ok(places.iter().map(|[name, value]| (text(name), text(value))).collect())
    }

    fn field(&mut self) -> Result<Range<usize>, Malformed> {
        let length = self.number()?;
        self.advance(length)
    }

    fn advance(&mut self, length: usize) -> Result<Range<usize>, Malformed> {
        if length > self.bytes.len() - self.position {
            return Err(Malformed);
        }
        self.position += length;
        Ok(self.position - length..self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::BatchBuilder;

    fn random_batch(random: &mut fastrand::Rng) -> Batch {
        let sets = [
            Headers::default(),
            Headers::from_iter([("a", "中")]),
            Headers::from_iter([("", ""), ("b", "1")]),
        ];
        let mut batch = BatchBuilder::default();
        for _ in 0..random.usize(..8) {
            let body = Vec::from_iter((0..random.usize(..20)).map(|_| random.u8(..)));
            batch.push(&sets[random.usize(..sets.len())], &body);
        }
        batch.finish()
    }

    #[test]
    fn events_come_back_with_the_fields_around_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let batch = random_batch(&mut random);
            let mut message =
                Decoder::new(Encoder::default().text("é").events(batch.iter()).number(7).into_bytes());
            assert_eq!(message.text().unwrap(), "é");
            assert!(message.events().unwrap().iter().eq(batch.iter()));
            assert_eq!(message.number().unwrap(), 7);
            assert!(message.flag().is_err());
        }
    }

    #[test]
    fn a_message_that_is_cut_short_is_refused_and_a_damaged_one_does_not_panic() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let mut bytes = Encoder::default().events(random_batch(&mut random).iter()).into_bytes();
            let place = random.usize(..bytes.len());
            assert!(Decoder::new(bytes[..place].to_vec()).events().is_err());
            bytes[place] = random.u8(..);
            let _ = Decoder::new(bytes).events();
        }
    }
}
