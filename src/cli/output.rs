//! A place that lines are written to, by a thread of its own. A stuck disk, pipe or terminal loses
//! lines, and holds up neither delivery nor a stop.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::text::counted;

const MAX_QUEUED_BYTES: usize = 1 << 20;
/// How long the end of the process waits for queued lines.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const FULL_PIPE_PAUSE: Duration = Duration::from_millis(10);

pub struct Output {
    /// Locked for as long as a write blocks, so never by whoever queues a line.
    writer: Mutex<LineWriter>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: Vec<String>,
    /// Of these lines, and of those that the thread is writing.
    bytes: usize,
    /// How many came after these lines, and found no room.
    dropped: u64,
    is_closed: bool,
}

impl Output {
    pub fn start(target: impl Write + Send + 'static) -> io::Result<Arc<Self>> {
        let output = Arc::new(Self::new(target));
        let own = output.clone();
        std::thread::Builder::new().name("output".into()).spawn(move || own.keep_writing())?;
        Ok(output)
    }

    fn new(target: impl Write + Send + 'static) -> Self {
        let writer = Mutex::new(LineWriter { target: Box::new(target), is_mid_line: false });
        Self { writer, queue: Mutex::default(), changed: Condvar::new() }
    }

    /// Never waits. The line ends with its line feed.
    pub fn queue(&self, line: String) {
        let mut queue = self.queue.lock();
        if queue.is_closed {
            return;
        }
        if queue.bytes >= MAX_QUEUED_BYTES {
            queue.dropped += 1;
            return;
        }
        queue.bytes += line.len();
        queue.lines.push(line);
        self.changed.notify_all();
    }

    /// For lines that must not be dropped. Blocks for as long as the target does.
    pub fn write(&self, lines: &str) -> io::Result<()> {
        self.writer.lock().write(lines.as_bytes())
    }

    /// Takes no more lines, and waits a short time for those that are queued.
    pub fn close(&self) {
        let mut queue = self.queue.lock();
        queue.is_closed = true;
        self.changed.notify_all();
        self.changed.wait_while_for(&mut queue, |queue| queue.bytes > 0, CLOSE_TIMEOUT);
    }

    fn keep_writing(&self) {
        let mut missing = 0;
        loop {
            let mut queue = self.queue.lock();
            let is_idle = |queue: &mut Queue| queue.lines.is_empty() && queue.dropped == 0;
            self.changed.wait_while(&mut queue, |queue| is_idle(queue) && !queue.is_closed);
            if is_idle(&mut queue) {
                return;
            }
            let lines = std::mem::take(&mut queue.lines);
            let dropped = std::mem::take(&mut queue.dropped);
            drop(queue);
            for line in &lines {
                self.note_gap(&mut missing);
                missing += u64::from(self.write(line).is_err());
            }
            missing += dropped + self.take_drops_of_same_gap();
            self.note_gap(&mut missing);
            self.queue.lock().bytes -= lines.iter().map(String::len).sum::<usize>();
            self.changed.notify_all();
        }
    }

    /// Lines that were dropped while the thread wrote, unless a queued line came before them.
    fn take_drops_of_same_gap(&self) -> u64 {
        let mut queue = self.queue.lock();
        if queue.lines.is_empty() { std::mem::take(&mut queue.dropped) } else { 0 }
    }

    fn note_gap(&self, missing: &mut u64) {
        if *missing > 0
            && self.write(&format!("flumen: {} could not be written\n", counted(*missing, "line"))).is_ok()
        {
            *missing = 0;
        }
    }
}

struct LineWriter {
    target: Box<dyn Write + Send>,
    /// A failed write has left half a line, which the next must not continue.
    is_mid_line: bool,
}

impl LineWriter {
    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.is_mid_line {
            self.write_all(b"\n")?;
        }
        self.write_all(lines)
    }

    fn write_all(&mut self, mut rest: &[u8]) -> io::Result<()> {
        while !rest.is_empty() {
            match self.target.write(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => {
                    self.is_mid_line = rest[length - 1] != b'\n';
                    rest = &rest[length..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Some parents hand down a pipe that does not block.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(FULL_PIPE_PAUSE)
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Default)]
    struct Disk(Arc<Mutex<Content>>);

    #[derive(Default)]
    struct Content {
        bytes: Vec<u8>,
        room: usize,
    }

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let mut content = self.0.lock();
            let length = bytes.len().min(content.room);
            content.room -= length;
            content.bytes.extend(&bytes[..length]);
            if length == 0 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(length) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_torn_line_is_an_error_and_the_next_begins_on_a_line_of_its_own() {
        let disk = Disk::default();
        let output = Output::start(disk.clone()).unwrap();
        disk.0.lock().room = 6;
        assert_eq!(output.write("one\ntwo\n").unwrap_err().kind(), io::ErrorKind::StorageFull);
        disk.0.lock().room = 100;
        output.write("two\n").unwrap();
        assert_eq!(disk.0.lock().bytes, b"one\ntw\ntwo\n");
    }

    #[test]
    fn a_blocked_target_costs_bounded_memory_and_the_dropped_lines_are_counted() {
        let disk = Disk::default();
        let output = Output::new(disk.clone());
        let queue_lines = |count| {
            for _ in 0..count {
                output.queue(format!("{:1023}\n", ""));
            }
        };
        let mut blocked = disk.0.lock();
        blocked.room = usize::MAX;
        queue_lines(MAX_QUEUED_BYTES / 1024 + 3);
        let held_bytes = std::thread::scope(|scope| {
            scope.spawn(|| output.keep_writing());
            while !output.queue.lock().lines.is_empty() {
                std::thread::yield_now();
            }
            // These belong to the same gap, though the thread has taken the lines before it.
            queue_lines(4);
            let held_bytes = output.queue.lock().bytes;
            drop(blocked);
            output.close();
            held_bytes
        });
        assert_eq!(held_bytes, MAX_QUEUED_BYTES);
        let after_lines = String::from_utf8_lossy(&disk.0.lock().bytes[MAX_QUEUED_BYTES..]).into_owned();
        assert_eq!(after_lines, "flumen: 7 lines could not be written\n");
    }
}
