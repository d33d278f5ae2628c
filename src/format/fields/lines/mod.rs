//! Tells rows from other lines, for a sink that gets the lines of a CSV file and not its records.
//!
//! The sink cannot know which file a line is from, nor whether it sees all lines. So it never joins lines and never follows a
//! header. It only keeps from storing what may be wrong.

mod quotes;

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::quotes::Continuation;
use super::body::row_text;
use super::delimited::{Delimited, Framing};
use super::delimiter::Separator;
use super::doubt::Doubt;
use super::header_line::{HeaderFinder, HeaderLine};
use super::split::Split;
use crate::event::Event;
use crate::fault::Reason;
use crate::text::excerpt;

/// A quote that is still open after this many lines that look like rows is taken for a stray one.
const MAX_ROWS_IN_QUOTE: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// For the sink to store, or to find dirty by itself.
    Row,
    /// A header or an empty row.
    LeftOut,
    Doubtful(Doubt),
}

impl Mark {
    pub fn is_in_value(self) -> bool {
        matches!(self, Self::Doubtful(Doubt::PartOfValue | Doubt::AfterOpenQuote))
    }
}

/// What the lines so far mean for those to come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineState {
    /// Present while a quote is open: how many lines that look like rows it has cost.
    pub open_quote: Option<usize>,
    /// The last header, if it does not fit the settings.
    pub other_header: Option<String>,
}

#[derive(Debug, Default)]
pub struct Judgement {
    /// One for each event, up to the header that stalls the sink.
    pub marks: Vec<Mark>,
    pub stall: Option<Reason>,
}

pub struct LineJudge {
    parser: Delimited,
    headers: Option<HeaderFinder>,
}

impl LineJudge {
    pub fn new(parser: &Delimited) -> Self {
        Self {
            headers: parser.detects_headers.then(|| HeaderFinder::new(&parser.names)),
            parser: parser.clone(),
        }
    }

    /// Unless it `may_stall`, a header that does not fit is doubtful, as are the rows after it.
    pub fn judge(&self, state: &mut LineState, events: &[Event], may_stall: bool) -> Judgement {
        // The settings may have changed since.
        let own = self.parser.delimiter.as_separator();
        state.other_header.take_if(|line| !matches!(self.header(line, own), Some(HeaderLine::Other(_))));
        state.open_quote.take_if(|_| !self.parser.quoted);

        let mut pass = Pass {
            judge: self,
            state,
            events,
            marks: Vec::with_capacity(events.len()),
            undecided: Vec::new(),
        };
        let mut stall = None;
        for event in events {
            match pass.read(*event) {
                Ok(mark) => pass.marks.push(mark),
                Err(_) if !may_stall => pass.marks.push(Mark::Doubtful(Doubt::AfterOtherHeader)),
                Err(reason) => {
                    stall = Some(reason);
                    break;
                }
            }
        }
        pass.give_up_waiting();
        Judgement { marks: pass.marks, stall }
    }

    fn header(&self, line: &str, separator: Separator) -> Option<HeaderLine> {
        self.headers.as_ref()?.find(&self.parser, line, separator)
    }

    fn is_empty(&self, line: &str, separator: Separator) -> bool {
        let mut fields = Split::new(line, separator, self.parser.quoted);
        self.headers.is_some() && fields.all(|field| field.is_ok_and(|field| field.text().trim().is_empty()))
    }

    /// How many of the event's fields hold something, if it is a line with several.
    fn values_in(&self, event: Event) -> Option<usize> {
        let framing = Framing::of(event.headers);
        if framing.columns.is_some() || self.parser.names.len() < 2 {
            return None;
        }
        let line = row_text(event.body, self.parser.charset).ok()?;
        let fields = Split::new(&line, self.parser.separator(&framing), self.parser.quoted);
        Some(fields.flatten().filter(|field| !field.text().trim().is_empty()).count())
    }
}

/// The walk through one batch.
struct Pass<'a> {
    judge: &'a LineJudge,
    state: &'a mut LineState,
    events: &'a [Event<'a>],
    marks: Vec<Mark>,
    /// The lines since the quote opened. They are marked as if it were a stray one, which a later line may confirm.
    undecided: Vec<usize>,
}

impl Pass<'_> {
    /// Fails for a header that does not fit.
    fn read(&mut self, event: Event) -> Result<Mark, Reason> {
        let parser = &self.judge.parser;
        let framing = Framing::of(event.headers);
        if framing.columns.is_some() {
            return Ok(Mark::Row);
        }
        let separator = parser.separator(&framing);
        // The sink refuses a line with bad bytes, but its quotes still count.
        let line =
            row_text(event.body, parser.charset).unwrap_or_else(|_| parser.charset.decode_lossy(event.body));
        if parser.quoted && framing.separator.is_none() && self.is_part_of_value(&line, separator) {
            return Ok(Mark::Doubtful(Doubt::PartOfValue));
        }
        if self.judge.is_empty(&line, separator) {
            return Ok(Mark::LeftOut);
        }
        let Some(header) = self.judge.header(&line, separator) else {
            let is_misled = self.state.other_header.is_some();
            return Ok(if is_misled { Mark::Doubtful(Doubt::AfterOtherHeader) } else { Mark::Row });
        };
        self.mark_titles();
        match header {
            HeaderLine::Fits => {
                self.state.other_header = None;
                Ok(Mark::LeftOut)
            }
            HeaderLine::Almost => Ok(Mark::Doubtful(Doubt::AlmostHeader)),
            HeaderLine::Other(cause) => {
                self.undecided.pop_if(|index| *index == self.marks.len());
                self.give_up_waiting();
                *self.state = LineState { open_quote: None, other_header: Some(line.to_string()) };
                let advice = match framing.separator {
                    Some(_) => "and reload, or set deserializer.fieldnames at the source",
                    None => "and reload, or set deserializer = CSV at the source",
                };
                let detail = format!("the header `{}` {cause} {advice}", excerpt(&line));
                Err(Reason::with_detail(format!("a header {cause} {advice}"), detail))
            }
        }
    }

    /// Follows the line's quotes, and tells whether it is surely no whole row.
    fn is_part_of_value(&mut self, line: &str, separator: Separator) -> bool {
        if let Some(rows) = &mut self.state.open_quote {
            match quotes::continuation(line, separator) {
                Continuation::Within => {
                    *rows += usize::from(
                        Split::new(line, separator, true).count() == self.judge.parser.names.len(),
                    );
                    self.undecided.push(self.marks.len());
                    return false;
                }
                Continuation::Closes { opens_another } => {
                    self.decide(Doubt::PartOfValue);
                    self.state.open_quote = opens_another.then_some(0);
                    return true;
                }
                Continuation::Impossible => {
                    self.undecided.clear();
                    self.state.open_quote = None;
                }
            }
        }
        if !line.contains('"') {
            return false;
        }
        self.state.open_quote = quotes::opens(line, separator).then_some(0);
        self.state.open_quote.is_some() || quotes::may_close(line, separator)
    }

    /// No later line will say what the undecided ones are.
    fn give_up_waiting(&mut self) {
        if self.state.open_quote.take_if(|rows| *rows > MAX_ROWS_IN_QUOTE).is_some() {
            self.undecided.clear();
        }
        self.decide(Doubt::AfterOpenQuote);
    }

    fn decide(&mut self, doubt: Doubt) {
        for index in self.undecided.drain(..) {
            self.marks[index] = Mark::Doubtful(doubt);
        }
    }

    /// Marks the lines of one value above a header. They are not left out, since one may be the last row of another file.
    fn mark_titles(&mut self) {
        for (mark, event) in self.marks.iter_mut().zip(self.events).rev() {
            match (*mark, self.judge.values_in(*event)) {
                (Mark::LeftOut, Some(0)) => {}
                (Mark::Row, Some(1)) => *mark = Mark::Doubtful(Doubt::Title),
                _ => return,
            }
        }
    }
}
