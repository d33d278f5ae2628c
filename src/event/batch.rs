//! A batch is runs of events in shared blocks, so cloning, splitting and joining copy no event.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;

use super::origin::Place;
use super::run_origin::{Places, RunOrigin};
use super::{Event, Headers};

/// Where one event lies in its block. Every reader's size limit is far below 4 GiB.
#[derive(Clone, Copy, Debug)]
struct Slot {
    start: u32,
    end: u32,
    headers: u32,
}

#[derive(Debug, Default)]
struct Block {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    headers: Vec<Headers>,
}

impl Block {
    fn event(&self, slot: &Slot) -> Event<'_> {
        Event {
            headers: &self.headers[slot.headers as usize],
            body: &self.bytes[slot.start as usize..slot.end as usize],
        }
    }

    fn add_slot(&mut self, headers: &Headers, body: Range<usize>) {
        if !self.headers.last().is_some_and(|last| last.is_shared_with(headers)) {
            self.headers.push(headers.clone());
        }
        self.slots.push(Slot {
            start: body.start as u32,
            end: body.end as u32,
            headers: self.headers.len() as u32 - 1,
        });
    }

    fn into_batch(mut self) -> Batch {
        let len = self.slots.len();
        if len == 0 {
            return Batch::default();
        }
        self.slots.shrink_to_fit();
        let weight = size_of::<Self>()
            + self.bytes.capacity()
            + len * size_of::<Slot>()
            + self.headers.iter().map(Headers::weight).sum::<usize>();
        let run = Run { block: Arc::new(self), range: 0..len, weight, taken_at: None, origin: None };
        Batch { runs: vec![run], len }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Run {
    block: Arc<Block>,
    pub range: Range<usize>,
    /// This run's share of the block's memory.
    weight: usize,
    /// When the first flumen took its events. Absent until a channel has them.
    pub taken_at: Option<Timestamp>,
    pub origin: Option<RunOrigin>,
}

impl Run {
    fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.block.slots[self.range.clone()].iter().map(|slot| self.block.event(slot))
    }

    /// A list of places adds to the weight once. Nothing takes from it, since room may have been reserved for it.
    pub fn set_origin(&mut self, origin: Option<RunOrigin>) {
        let is_listed =
            |origin: &Option<RunOrigin>| matches!(origin, Some(RunOrigin { places: Places::Listed(_), .. }));
        if is_listed(&origin) && !is_listed(&self.origin) {
            self.weight += self.range.len() * size_of::<Place>();
        }
        self.origin = origin;
    }

    pub fn split_front(&mut self, count: usize) -> Self {
        let weight = self.weight / self.range.len() * count;
        let range = self.range.start..self.range.start + count;
        self.range.start = range.end;
        self.weight -= weight;
        let origin = self.origin.clone();
        if let Some(own) = &mut self.origin {
            own.skip(count);
        }
        Self { block: self.block.clone(), range, weight, taken_at: self.taken_at, origin }
    }
}

/// Neighbouring events of one block, for a search of them all at once.
pub struct Span<'a> {
    block: &'a Block,
    /// Never empty.
    slots: &'a [Slot],
}

impl<'a> Span<'a> {
    /// Holds every body, and whatever lies between them.
    pub fn bytes(&self) -> &'a [u8] {
        let mut start = u32::MAX;
        let mut end = 0;
        for slot in self.slots {
            start = start.min(slot.start);
            end = end.max(slot.end);
        }
        &self.block.bytes[start as usize..end as usize]
    }

    /// A set that neighbours share is there once.
    pub fn headers(&self) -> &'a [Headers] {
        &self.block.headers
            [self.slots[0].headers as usize..=self.slots[self.slots.len() - 1].headers as usize]
    }

    pub fn events(&self) -> impl Iterator<Item = Event<'a>> {
        self.slots.iter().map(|slot| self.block.event(slot))
    }
}

/// A number of events, and the sum of their [`Event::encoded_size`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub events: usize,
    pub bytes: usize,
}

/// Events in order.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(super) runs: Vec<Run>,
    len: usize,
}

impl Batch {
    /// Events without headers.
    pub fn of_bodies(bodies: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let mut builder = BatchBuilder::default();
        for body in bodies {
            builder.push(&Headers::default(), body.as_ref());
        }
        builder.finish()
    }

    /// As `collect`, but it measures the events first and so allocates once.
    pub fn of_events<'a>(events: impl ExactSizeIterator<Item = Event<'a>> + Clone) -> Self {
        let bytes = Vec::with_capacity(events.clone().map(|event| event.body.len()).sum());
        let mut builder =
            BatchBuilder(Block { bytes, slots: Vec::with_capacity(events.len()), headers: Vec::new() });
        for event in events {
            builder.push(event.headers, event.body);
        }
        builder.finish()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.runs.iter().flat_map(Run::events)
    }

    /// All events, up to `most` at a time.
    pub fn spans(&self, most: usize) -> impl Iterator<Item = Span<'_>> {
        self.runs.iter().flat_map(move |Run { block, range, .. }| {
            block.slots[range.clone()].chunks(most).map(|slots| Span { block, slots })
        })
    }

    /// The memory that the batch keeps alive. Splitting and joining conserve the sum.
    pub fn weight(&self) -> usize {
        self.runs.iter().map(|run| run.weight).sum()
    }

    pub fn append(&mut self, other: &Self) {
        self.runs.extend_from_slice(&other.runs);
        self.len += other.len;
    }

    /// Removes and returns the first `count` events, or all if there are fewer.
    pub fn split_front(&mut self, count: usize) -> Self {
        let len = count.min(self.len);
        let mut wanted = len;
        let mut whole = 0;
        while let Some(run) = self.runs.get(whole).filter(|run| run.range.len() <= wanted) {
            wanted -= run.range.len();
            whole += 1;
        }
        let mut runs: Vec<Run> = self.runs.drain(..whole).collect();
        if wanted > 0 {
            runs.push(self.runs[0].split_front(wanted));
        }
        self.len -= len;
        Self { runs, len }
    }

    /// How much of the front lies within `limit`. That is nothing if the first event is too large.
    pub fn measure_front(&self, limit: Extent) -> Extent {
        let mut front = Extent::default();
        for Run { block, range, .. } in &self.runs {
            let slots = &block.slots[range.clone()];
            // Every take comes through here, so neighbours that share their headers have them measured once.
            let mut measured = None;
            let mut overhead = 0;
            for slot in &slots[..slots.len().min(limit.events - front.events)] {
                if measured != Some(slot.headers) {
                    measured = Some(slot.headers);
                    overhead = Event { body: &[], ..block.event(slot) }.encoded_size();
                }
                let bytes = front.bytes + overhead + (slot.end - slot.start) as usize;
                if bytes > limit.bytes {
                    return front;
                }
                front = Extent { events: front.events + 1, bytes };
            }
        }
        front
    }

    /// Removes and returns as many events as lie within `limit`, or the first alone if it is too large.
    pub fn split_within(&mut self, limit: Extent) -> Self {
        self.split_front(self.measure_front(limit).events.max(1))
    }
}

impl<'a> FromIterator<Event<'a>> for Batch {
    fn from_iter<I: IntoIterator<Item = Event<'a>>>(events: I) -> Self {
        let mut builder = BatchBuilder::default();
        for event in events {
            builder.push(event.headers, event.body);
        }
        builder.finish()
    }
}

impl PartialEq for Batch {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

/// Builds a batch by copying bodies.
#[derive(Debug, Default)]
pub struct BatchBuilder(Block);

impl BatchBuilder {
    pub fn push(&mut self, headers: &Headers, body: &[u8]) {
        let start = self.0.bytes.len();
        self.0.bytes.extend_from_slice(body);
        self.0.add_slot(headers, start..start + body.len());
    }

    pub fn len(&self) -> usize {
        self.0.slots.len()
    }

    pub fn finish(mut self) -> Batch {
        self.0.bytes.shrink_to_fit();
        self.0.into_batch()
    }
}

/// Builds a batch whose bodies already lie in one buffer, such as a frame or a piece of a file.
#[derive(Debug, Default)]
pub struct BatchView {
    block: Block,
    live_bytes: usize,
}

impl BatchView {
    pub fn push(&mut self, headers: &Headers, body: Range<usize>) {
        self.live_bytes += body.len();
        self.block.add_slot(headers, body);
    }

    pub fn len(&self) -> usize {
        self.block.slots.len()
    }

    /// Takes over the buffer that the ranges point into, or copies out of it if it is mostly dead.
    pub fn finish(mut self, buffer: Vec<u8>) -> Batch {
        let mostly_dead = self.live_bytes < buffer.capacity() / 2;
        self.block.bytes = buffer;
        if mostly_dead {
            self.block.slots.iter().map(|slot| self.block.event(slot)).collect()
        } else {
            self.block.into_batch()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splitting_and_joining_keep_order_and_weight() {
        let mut joined = Batch::of_bodies(["a", "bb", "ccc"]);
        joined.append(&Batch::of_bodies(["d", "e"]));
        for count in 0..=6 {
            let mut back = joined.clone();
            let mut front = back.split_front(count);
            assert_eq!(front.len(), count.min(5));
            assert_eq!(front.weight() + back.weight(), joined.weight());
            front.append(&back);
            assert_eq!(front, joined);
        }
    }

    #[test]
    fn a_front_is_measured_with_each_events_headers() {
        let headers = Headers::from_iter([("name", "x".repeat(1000))]);
        let mut batch = Batch::of_bodies(["a", "bb"]);
        batch.append(&[Event { headers: &headers, body: b"ccc" }; 3].into_iter().collect());
        for events in 1..=5 {
            let bytes = batch.iter().take(events).map(|event| event.encoded_size()).sum();
            let front = Extent { events, bytes };
            assert_eq!(batch.measure_front(Extent { bytes: usize::MAX, ..front }), front);
            assert_eq!(batch.measure_front(Extent { events: 9, bytes }), front);
            assert_eq!(batch.measure_front(Extent { events: 9, bytes: bytes - 1 }).events, events - 1);
        }
    }

    #[test]
    fn a_view_does_not_pin_a_buffer_that_is_mostly_dead() {
        let mut view = BatchView::default();
        view.push(&Headers::default(), 10..13);
        let batch = view.finish(vec![b'x'; 1 << 20]);
        assert_eq!(batch, Batch::of_bodies(["xxx"]));
        assert!(batch.weight() < 1024);
    }
}
