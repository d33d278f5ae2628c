//! What a Java sink asks of its runner. `AgentChannel.java` and `HostedSink.java` are the other side.
//!
//! Events go to the JVM in numbered parcels, so that a take rarely costs a call. Those that no transaction has
//! taken yet are spares.

use std::ops::Range;
use std::time::Duration;

use crate::event::Batch;
use crate::fault::Reason;
use crate::jvm::{Decoder, Encoder, Malformed, Request, Thrown};

pub enum SinkCall {
    Take(Take),
    Commit(Commit, Caller),
    /// `taken` is empty unless a transaction has rolled back.
    GiveBack {
        taken: Vec<ParcelPart>,
        spares: Vec<ParcelPart>,
        caller: Caller,
    },
    /// The thread that calls `process` waits for its next turn.
    Turn(TurnEnd, Caller),
}

/// A thread that waits for the runner. Dropping it tells the thread that the sink is being stopped.
pub struct Caller(Request);

/// A transaction wants an event, and there is no spare.
pub struct Take {
    /// How many it has.
    pub taken: usize,
    /// It has been told before that there is none.
    pub insists: bool,
    caller: Caller,
}

pub struct Commit {
    pub taken: Vec<ParcelPart>,
    /// It would have taken more.
    pub is_short: bool,
    /// Since its first event.
    pub lasted: Duration,
}

pub struct ParcelPart {
    pub parcel: usize,
    pub places: Range<usize>,
}

/// In one turn, `process` is called again and again for as long as it takes events and is ready for more.
pub enum TurnEnd {
    /// There has been no turn yet.
    Started,
    /// It took nothing, has found the channel empty, or has rolled back.
    Idle,
    /// It got all the events that it wanted, and yet asks to back off.
    Rests,
    Threw(Reason),
    /// It threw and did not close its transaction, so it can begin no other.
    LeftOpen(Reason),
}

impl SinkCall {
    pub(super) fn decode(mut request: Request) -> Result<Self, Malformed> {
        let arguments = &mut request.arguments;
        Ok(match request.method.as_str() {
            "take" => {
                let taken = arguments.number()?;
                let insists = arguments.flag()?;
                Self::Take(Take { taken, insists, caller: Caller(request) })
            }
            "commit" => {
                let taken = decode_parts(arguments)?;
                let is_short = arguments.flag()?;
                let lasted = Duration::from_micros(arguments.number()? as u64);
                Self::Commit(Commit { taken, is_short, lasted }, Caller(request))
            }
            "giveBack" => {
                let taken = decode_parts(arguments)?;
                let spares = decode_parts(arguments)?;
                Self::GiveBack { taken, spares, caller: Caller(request) }
            }
            "turn" => {
                let end = match arguments.text()?.as_str() {
                    "started" => TurnEnd::Started,
                    "idle" => TurnEnd::Idle,
                    "rests" => TurnEnd::Rests,
                    "threw" => TurnEnd::Threw(Thrown::decode(arguments)?.reason()),
                    "leftOpen" => TurnEnd::LeftOpen(Thrown::decode(arguments)?.reason()),
                    _ => return Err(Malformed),
                };
                Self::Turn(end, Caller(request))
            }
            _ => return Err(Malformed),
        })
    }
}

impl Caller {
    pub fn go_on(self) {
        self.0.reply(Encoder::default());
    }
}

impl Take {
    /// With no events, the sink gets null. The capacity comes each time, since a reload may change it.
    pub fn answer(self, parcel: usize, events: &Batch, transaction_capacity: usize) {
        let answer =
            Encoder::with_room_for(events).number(transaction_capacity).number(parcel).events(events.iter());
        self.caller.0.reply(answer);
    }
}

fn decode_parts(arguments: &mut Decoder) -> Result<Vec<ParcelPart>, Malformed> {
    let mut parts = Vec::new();
    for _ in 0..arguments.number()? {
        let parcel = arguments.number()?;
        parts.push(ParcelPart { parcel, places: arguments.number()?..arguments.number()? });
    }
    Ok(parts)
}
