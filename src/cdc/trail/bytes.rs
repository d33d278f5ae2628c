//! Numbers and tokens in either byte order. A read past the end returns `None`.

/// In a token's info byte: the length has four bytes.
pub const LONG_TOKEN: u8 = 0x40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    Big,
    Little,
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    order: ByteOrder,
}

impl ByteOrder {
    pub fn read(self, rest: &[u8]) -> Cursor<'_> {
        Cursor { rest, order: self }
    }
}

impl<'a> Cursor<'a> {
    pub fn take(&mut self, length: usize) -> Option<Self> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(self.order.read(taken))
    }

    /// What lies from an offset on.
    pub fn at(self, offset: usize) -> Self {
        self.order.read(self.rest.get(offset..).unwrap_or_default())
    }

    fn big_endian<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (&(mut bytes), rest) = self.rest.split_first_chunk::<N>()?;
        self.rest = rest;
        if self.order == ByteOrder::Little {
            bytes.reverse();
        }
        Some(bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.big_endian().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.big_endian().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.big_endian().map(u64::from_be_bytes)
    }

    /// A 16-bit length, and so many bytes.
    pub fn sized(&mut self) -> Option<Self> {
        let length = self.u16()?;
        self.take(length.into())
    }

    /// The next token's id and value.
    pub fn token(&mut self) -> Option<(u8, Self)> {
        let &[id, info] = self.take(2)?.rest else { return None };
        let length = if info == LONG_TOKEN { self.u32()? as usize } else { self.u16()?.into() };
        Some((id, self.take(length)?))
    }

    pub fn tokens(mut self) -> impl Iterator<Item = (u8, Self)> {
        std::iter::from_fn(move || self.token())
    }

    pub fn find(self, wanted: u8) -> Option<Self> {
        self.tokens().find(|(id, _)| *id == wanted).map(|(_, value)| value)
    }
}
