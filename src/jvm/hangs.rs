//! Work in the JVM that lasts too long, and what is done about it. `Work.java` finds it.

use std::time::Duration;

use super::message::{Decoder, Malformed};
use super::thrown::{decode_stack, own_frame};
use crate::text;

/// After it a stop is reported, and the caller goes on.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(5);

const SHOW_AFTER: Duration = Duration::from_secs(10);
/// HBase's client gives up on an operation after 20 minutes, and then says why.
const DEFAULT_HANG_LIMIT: Duration = Duration::from_mins(30);
const KILL_AFTER: Duration = Duration::from_mins(1);
const MAX_HANG_LIMIT_SECONDS: u64 = 7 * 24 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// After it, work that has not ended and a JVM that has not answered are shown as faults.
    pub show: Duration,
    pub interrupt: Duration,
    /// For an interrupt to work, and for the JVM to answer.
    pub kill: Duration,
}

impl Limits {
    /// From the value of `flumen.java.hangLimit`, which is empty if it is not set.
    pub fn from_setting(setting: &str) -> Result<Self, String> {
        let interrupt = match setting.parse() {
            Ok(seconds @ 2..=MAX_HANG_LIMIT_SECONDS) => Duration::from_secs(seconds),
            _ if setting.is_empty() => DEFAULT_HANG_LIMIT,
            _ => {
                let expected = format!("a number of seconds from 2 to {MAX_HANG_LIMIT_SECONDS}");
                return Err(format!(
                    "-Dflumen.java.hangLimit is `{}`, and must be {expected}",
                    text::excerpt(setting)
                ));
            }
        };
        Ok(Self { show: SHOW_AFTER.min(interrupt / 2), interrupt, kill: KILL_AFTER.min(interrupt) })
    }
}

#[derive(Clone, Debug, Default)]
pub struct LongWork {
    pub id: usize,
    pub instance: u32,
    /// The instance's name in the log.
    pub label: String,
    pub method: String,
    /// Its instance has been told to stop, and `lasted` counts from then.
    pub is_stopped: bool,
    /// How long its instance was given to stop.
    pub stop_limit: Duration,
    pub lasted: Duration,
    pub stack: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Wait,
    Show,
    Interrupt,
    Kill,
}

impl LongWork {
    pub fn decode_all(report: &mut Decoder) -> Result<Vec<Self>, Malformed> {
        let mut all = Vec::new();
        while report.flag()? {
            all.push(Self {
                id: report.number()?,
                instance: report.number()? as u32,
                label: report.text()?,
                method: report.text()?,
                is_stopped: report.flag()?,
                stop_limit: Duration::from_secs(report.number()? as u64),
                lasted: Duration::from_millis(report.number()? as u64),
                stack: decode_stack(report)?,
            });
        }
        Ok(all)
    }

    /// A stopped instance gets little time, since its successor may be running beside it.
    pub fn measure(&self, limits: Limits) -> Measure {
        let interrupt = if self.is_stopped { self.stop_limit } else { limits.interrupt };
        if self.lasted >= interrupt + limits.kill {
            Measure::Kill
        } else if self.lasted >= interrupt {
            Measure::Interrupt
        } else if self.is_stopped {
            Measure::Wait
        } else {
            Measure::Show
        }
    }

    /// It holds no running time, so that its repeats fold in the log.
    pub fn describe(&self, limits: Limits) -> String {
        let Self { label, method, .. } = self;
        let place = own_frame(&self.stack).map(|frame| format!(" at {frame}")).unwrap_or_default();
        let [show, interrupt, stop] = [limits.show, limits.interrupt, self.stop_limit].map(text::duration);
        match (self.measure(limits), self.is_stopped) {
            (Measure::Kill, true) => {
                format!("the JVM was killed, since {label} would not stop: {method} hung{place}")
            }
            (Measure::Kill, false) => {
                format!("the JVM was killed, since {method} of {label} hung for over {interrupt}{place}")
            }
            (_, true) => format!("has not stopped within {stop}, and is interrupted: {method} hangs{place}"),
            (Measure::Interrupt, false) => {
                format!("{method} has hung for {interrupt}{place}, and is interrupted")
            }
            (Measure::Wait | Measure::Show, false) => format!("{method} has hung for over {show}{place}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_gets_half_an_hour_and_a_stop_five_seconds_and_an_interrupt_a_minute() {
        let limits = Limits::from_setting("").unwrap();
        for (is_stopped, seconds, measure) in [
            (false, 10, Measure::Show),
            (false, 1799, Measure::Show),
            (false, 1800, Measure::Interrupt),
            (false, 1859, Measure::Interrupt),
            (false, 1860, Measure::Kill),
            (true, 4, Measure::Wait),
            (true, 5, Measure::Interrupt),
            (true, 65, Measure::Kill),
        ] {
            let work = LongWork {
                is_stopped,
                stop_limit: STOP_TIMEOUT,
                lasted: Duration::from_secs(seconds),
                ..LongWork::default()
            };
            assert_eq!(work.measure(limits), measure, "{work:?}");
        }
    }

    #[test]
    fn a_short_limit_shortens_the_others_and_a_wrong_one_is_refused() {
        let [show, interrupt, kill] = [3, 6, 6].map(Duration::from_secs);
        assert_eq!(Limits::from_setting("6"), Ok(Limits { show, interrupt, kill }));
        for wrong in ["0", "-1", "5m", "604801"] {
            assert!(Limits::from_setting(wrong).unwrap_err().contains(wrong));
        }
    }
}
