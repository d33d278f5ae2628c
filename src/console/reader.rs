//! Reads the terminal, and tells keys from pasted text.
//!
//! A terminal that brackets its pastes says which is which. On any other, only time does: keys that come
//! closer together than a hand can press them are a **burst**. A slow link makes bursts of real keys too,
//! so the caller says which of them would do no harm.

use std::io;
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyCode, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use ratatui::layout::Position;
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use tokio::time::{Instant, timeout_at};

use super::input::MAX_TYPED_CHARS;
use super::keymap::Key;

/// Less than a held key takes to repeat, and more than a character takes on a serial line.
const KEY_GAP: Duration = Duration::from_millis(8);
/// A long paste comes in pieces, and the last may be one character.
const PASTE_GAP: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Key(Key),
    /// As one line, without control characters.
    Paste(String),
    Click(Position),
    /// One notch, up being -1.
    Wheel(Position, isize),
    Resize,
}

/// It reads from the first call of [`Self::next`] until it is dropped.
pub struct Reader {
    events: BoxStream<'static, io::Result<Event>>,
    burst: Vec<Key>,
    /// Whether the burst is, or once was, more than one key.
    has_many_stretches: bool,
    /// What the terminal has marked as pasted. The burst is then what came right after it.
    bracketed: Option<String>,
    /// When the burst ends, if it has not yet.
    open_until: Option<Instant>,
    /// What ended the burst, and comes after it.
    waiting: Option<Input>,
}

impl Reader {
    pub fn new() -> Self {
        let mut events = EventStream::new();
        let events = stream::poll_fn(move |context| {
            let next = events.poll_next_unpin(context);
            if next.is_pending() {
                announce_unread_input();
            }
            next
        });
        Self::of(events.boxed())
    }

    fn of(events: BoxStream<'static, io::Result<Event>>) -> Self {
        Self {
            events,
            burst: Vec::new(),
            has_many_stretches: false,
            bracketed: None,
            open_until: None,
            waiting: None,
        }
    }

    /// A burst comes as keys for as long as `is_harmless` holds for what is left of it, and otherwise as
    /// a paste. Cancelling this loses nothing.
    pub async fn next(&mut self, is_harmless: impl Fn(&[Key]) -> bool) -> io::Result<Input> {
        loop {
            let event = match self.open_until {
                Some(end) => match timeout_at(end, self.events.next()).await {
                    Ok(event) => event,
                    Err(_quiet) => {
                        self.open_until = None;
                        continue;
                    }
                },
                None => match self.release(&is_harmless) {
                    Some(input) => return Ok(input),
                    None => self.events.next().await,
                },
            };
            match event.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))? {
                Event::Key(key) if key.kind != KeyEventKind::Release => {
                    self.has_many_stretches = !self.burst.is_empty();
                    if self.burst.len() < MAX_TYPED_CHARS {
                        self.burst.push(key.into());
                    }
                    let gap = if self.is_paste(&is_harmless) { PASTE_GAP } else { KEY_GAP };
                    self.open_until = Some(Instant::now() + gap);
                }
                Event::Paste(text) => {
                    self.bracketed = Some(text);
                    self.open_until = Some(Instant::now() + KEY_GAP);
                }
                Event::Resize(..) => return Ok(Input::Resize),
                // Neither a paste nor the rest of one has the terminal's other reports in it.
                Event::Mouse(mouse) => {
                    self.open_until = None;
                    self.waiting = of_mouse(mouse);
                }
                _ => self.open_until = None,
            }
        }
    }

    fn is_paste(&self, is_harmless: impl Fn(&[Key]) -> bool) -> bool {
        let has_text = || self.burst.iter().any(|key| pasted_as(*key).is_some());
        self.bracketed.is_some() || self.has_many_stretches && has_text() && !is_harmless(&self.burst)
    }

    fn release(&mut self, is_harmless: impl Fn(&[Key]) -> bool) -> Option<Input> {
        if self.is_paste(is_harmless) {
            let mut text = self.bracketed.take().unwrap_or_default();
            text.extend(self.burst.drain(..).filter_map(pasted_as));
            return Some(Input::Paste(one_line(&text)));
        }
        if self.burst.is_empty() { self.waiting.take() } else { Some(Input::Key(self.burst.remove(0))) }
    }
}

/// crossterm reads 1 KiB and then waits for new input, so the rest of a long paste would come with the next
/// key. Setting the terminal's modes, even to what they are, wakes it.
fn announce_unread_input() {
    let input = io::stdin();
    if rustix::io::ioctl_fionread(&input).is_ok_and(|bytes| bytes > 0) {
        let _ = tcgetattr(&input).and_then(|modes| tcsetattr(&input, OptionalActions::Now, &modes));
    }
}

/// The character of a paste that would arrive as this key.
fn pasted_as(key: Key) -> Option<char> {
    match key.code {
        KeyCode::Char('j') if key.is_control() => Some('\n'),
        KeyCode::Char(c) if !key.is_control() => Some(c),
        KeyCode::Enter | KeyCode::Tab => Some('\n'),
        _ => None,
    }
}

fn one_line(text: &str) -> String {
    let mut line = String::new();
    for piece in text.split(char::is_control).filter(|piece| !piece.is_empty()).take(MAX_TYPED_CHARS) {
        if !line.is_empty() {
            line.push(' ');
        }
        line += piece;
    }
    line.chars().take(MAX_TYPED_CHARS).collect()
}

fn of_mouse(MouseEvent { kind, column, row, .. }: MouseEvent) -> Option<Input> {
    let at = Position::new(column, row);
    match kind {
        MouseEventKind::Down(MouseButton::Left) => Some(Input::Click(at)),
        MouseEventKind::ScrollUp => Some(Input::Wheel(at, -1)),
        MouseEventKind::ScrollDown => Some(Input::Wheel(at, 1)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyEvent;

    use super::*;

    fn keys(names: &str, millis_apart: u64) -> Vec<(u64, Event)> {
        let event = |key: Key| Event::Key(KeyEvent::new(key.code, key.modifiers));
        names.split(' ').map(|name| (millis_apart, event(Key::parse(name).unwrap()))).collect()
    }

    /// Each event comes so many milliseconds after the one before. Only `j` is harmless.
    async fn read(events: Vec<(u64, Event)>) -> String {
        let delayed = stream::iter(events).then(|(millis, event)| async move {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            Ok(event)
        });
        let mut reader = Reader::of(delayed.chain(stream::pending()).boxed());
        let is_harmless = |keys: &[Key]| keys.iter().all(|key| key.to_string() == "j");
        let mut seen = Vec::new();
        while let Ok(input) = tokio::time::timeout(Duration::from_secs(9), reader.next(is_harmless)).await {
            seen.push(match input.unwrap() {
                Input::Key(key) => key.to_string(),
                Input::Paste(text) => format!("<{text}>"),
                other => format!("{other:?}"),
            });
        }
        seen.join(" ")
    }

    #[tokio::test(start_paused = true)]
    async fn keys_are_told_from_pastes() {
        assert_eq!(read(keys("x y", 25)).await, "x y");
        assert_eq!(read(keys("x y", 0)).await, "<xy>");
        assert_eq!(read(keys("j x y enter a ctrl-j", 2)).await, "<jxy a>");
        assert_eq!(read(keys("j j j", 0)).await, "j j j");
        assert_eq!(read(keys("down down backspace ctrl-c", 0)).await, "down down backspace ctrl-c");
        let in_pieces = [keys("p r o", 0), keys("x y", 150), keys("q", 500)].concat();
        assert_eq!(read(in_pieces).await, "<proxy> q");
        let resized = [keys("x", 0), vec![(0, Event::Resize(1, 1))], keys("y", 0)].concat();
        assert_eq!(read(resized).await, "Resize <xy>");
    }

    #[tokio::test(start_paused = true)]
    async fn a_bracketed_paste_is_one_bounded_line_even_if_it_holds_the_closing_bracket() {
        let paste = |text: &str| vec![(0, Event::Paste(text.into()))];
        assert_eq!(read([paste("j"), keys("y", 100)].concat()).await, "<j> y");
        assert_eq!(read([paste("\na\r\n\x1bb"), keys("y", 0)].concat()).await, "<a by>");
        assert_eq!(read(paste(&"日".repeat(9000))).await.chars().count(), MAX_TYPED_CHARS + 2);
    }
}
