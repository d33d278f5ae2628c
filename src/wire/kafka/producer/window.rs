//! How many batches to have in flight, by how long their acknowledgements take.

use std::time::Duration;

/// What is in flight should be acknowledged within this, so that a stop has little to wait for.
const TARGET: Duration = Duration::from_secs(2);

/// Begins at one batch, so that a target that fails at once is tried with no more.
pub struct Window {
    size: usize,
    most: usize,
    in_flight: usize,
}

impl Window {
    pub fn new(most: usize) -> Self {
        Self { size: 1, most: most.max(1), in_flight: 0 }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Returns the batch's place in the line, from 1.
    pub fn enter(&mut self) -> usize {
        self.in_flight += 1;
        self.in_flight
    }

    /// The batch that entered at `place` has been answered.
    pub fn leave(&mut self, place: usize, took: Duration) {
        self.in_flight -= 1;
        let within_target = (place as f64 * TARGET.div_duration_f64(took)) as usize;
        // A window that was far from full has shown nothing about a larger one.
        let grown = self.size + usize::from(place * 2 > self.size);
        self.size = grown.min(within_target).clamp(1, self.most);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Keeps the window full against a broker that takes so long for each batch.
    fn size_after(window: &mut Window, batches: usize, each: Duration) -> usize {
        let mut places = VecDeque::new();
        for _ in 0..batches {
            while places.len() < window.size() {
                places.push_back(window.enter());
            }
            let place = places.pop_front().unwrap();
            window.leave(place, each * place as u32);
        }
        for place in places {
            window.leave(place, each * place as u32);
        }
        window.size()
    }

    #[test]
    fn it_holds_what_the_broker_takes_in_two_seconds() {
        let window = &mut Window::new(160);
        for (millis, size) in [(1, 160), (500, 4), (60_000, 1), (125, 16), (0, 160)] {
            assert_eq!(size_after(window, 1000, Duration::from_millis(millis)), size, "{millis} ms");
        }
    }

    #[test]
    fn light_traffic_does_not_open_it() {
        let mut window = Window::new(160);
        for _ in 0..1000 {
            let place = window.enter();
            window.leave(place, Duration::from_millis(1));
        }
        assert_eq!(window.size(), 2);
    }
}
