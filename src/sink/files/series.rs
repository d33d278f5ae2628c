//! The names of a series of files in one local directory: a time, a dash and a number.

use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use jiff::tz::TimeZone;

#[derive(Clone)]
pub struct Series {
    pub directory: PathBuf,
    pub prefix: String,
    pub suffix: String,
    /// With a zone, a name has the local time of its file. Without, it has the time of the sink's start.
    pub zone: Option<TimeZone>,
}

impl Series {
    /// With `*` for the time and the number.
    pub fn any_path(&self) -> String {
        self.stem_with("*") + &self.suffix
    }

    fn stem_with(&self, middle: &str) -> String {
        self.directory.join(format!("{}{middle}", self.prefix)).display().to_string()
    }
}

/// The latest name of a series.
pub struct SeriesCursor {
    time: String,
    number: u64,
}

impl SeriesCursor {
    /// No two get the same time, or the next file of one sink would seem to finish that of another.
    pub fn starting_now() -> Self {
        static NEXT_FREE: AtomicI64 = AtomicI64::new(0);
        NEXT_FREE.fetch_max(Timestamp::now().as_millisecond(), Ordering::Relaxed);
        Self { time: NEXT_FREE.fetch_add(1, Ordering::Relaxed).to_string(), number: 0 }
    }

    /// The path up to the number, and the number.
    pub fn next_name(&mut self, series: &Series) -> (String, u64) {
        if let Some(zone) = &series.zone {
            let time = Timestamp::now().to_zoned_datetime(zone.clone()).strftime("%Y%m%d%H%M%S").to_string();
            if time != self.time {
                *self = Self { time, number: 0 };
            }
        }
        self.number += 1;
        (series.stem_with(&format!("{}-", self.time)), self.number)
    }

    /// Has the latest number used again.
    pub fn step_back(&mut self) {
        self.number -= 1;
    }
}
