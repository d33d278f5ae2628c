//! Pipelines of one or two agents that end in files, and what those files must hold.
//!
//! Each agent has a directory of its own, so that the two share nothing on the disk.

mod output;
mod tier;

use std::ops::Range;

pub use self::output::{Format, Output, Sink};
pub use self::tier::Tier;
use crate::support::*;

/// The directory of the agent in front of a hop.
pub const SENDER: &str = "sender";
/// The directory of the agent that writes the files.
pub const WRITER: &str = "writer";

/// What `Routing::Sifting` does, in Flume's words.
const INTERCEPTORS: &str = "interceptors=drop change digit;
    interceptors.drop.type=regex_filter;interceptors.drop.regex=3$;interceptors.drop.excludeEvents=true;
    interceptors.change.type=search_replace;interceptors.change.searchPattern=line;
    interceptors.change.replaceString=longer line;
    interceptors.digit.type=regex_extractor;interceptors.digit.regex=(.)$;
    interceptors.digit.serializers=s;interceptors.digit.serializers.s.name=digit";
const MULTIPLEXING: &str = "selector.type=multiplexing;selector.header=digit;selector.default=c1;
    selector.mapping.0=c0;selector.mapping.1=c0;selector.mapping.5=c0;selector.mapping.6=c0 c1";

#[derive(Clone, Copy, PartialEq)]
pub enum Routing {
    Replicating,
    /// Interceptors drop some lines and change the others, and the last digit picks from two channels.
    Sifting,
    LoadBalancing,
}

/// A channel of the writer, with the sinks that share its events.
pub struct Branch {
    channel: String,
    outputs: Vec<Output>,
}

pub struct Topology {
    /// The sender's channel, if there is a hop.
    sender_channel: Option<String>,
    routing: Routing,
    branches: Vec<Branch>,
}

/// Outputs that together must hold these lines.
struct Share<'a> {
    outputs: Vec<&'a Output>,
    lines: String,
}

impl Topology {
    pub fn new(routing: Routing) -> Self {
        Self { sender_channel: None, routing, branches: Vec::new() }
    }

    /// A file channel gets its directories here.
    pub fn branch(mut self, channel: &str, sinks: impl IntoIterator<Item = Sink>) -> Self {
        let name = format!("c{}", self.branches.len());
        let outputs = (0..).zip(sinks).map(|(number, sink)| Output::new(format!("{name}k{number}"), sink));
        self.branches.push(Branch { channel: placed(channel, WRITER, &name), outputs: outputs.collect() });
        self
    }

    /// Moves the source and the interceptors to another agent, which has this channel.
    pub fn behind_hop(self, channel: &str) -> Self {
        Self { sender_channel: Some(placed(channel, SENDER, "c1")), ..self }
    }

    /// The directory of the agent that has the source.
    pub fn first_tier(&self) -> &'static str {
        if self.sender_channel.is_some() { SENDER } else { WRITER }
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.branches.iter().flat_map(|branch| &branch.outputs)
    }

    /// Writes their configurations, and gives them in the order of the flow.
    pub fn tiers<'a>(&self, scratch: &'a Scratch, source: &str, batch_size: usize) -> Vec<Tier<'a>> {
        let interceptors = if self.routing == Routing::Sifting { INTERCEPTORS } else { "" };
        let source = format!("{source};{interceptors}");
        let Some(channel) = &self.sender_channel else {
            return vec![Tier::new(scratch, WRITER, self.writer(&source, batch_size), None)];
        };
        let port = free_port();
        let sink = format!("{};batch-size={batch_size}", rpc_sink("avro", port));
        vec![
            Tier::new(scratch, SENDER, flow(&source, channel, &sink), None),
            Tier::new(scratch, WRITER, self.writer(&rpc_source("avro", port), batch_size), Some(port)),
        ]
    }

    fn writer(&self, source: &str, batch_size: usize) -> String {
        let selector = match self.routing {
            Routing::Replicating => "",
            Routing::Sifting => MULTIPLEXING,
            Routing::LoadBalancing => "selector.type=load_balancing",
        };
        let channels = String::from_iter((0..self.branches.len()).map(|number| format!("c{number} ")));
        let sinks = String::from_iter(self.outputs().map(|output| format!("{} ", output.name)));
        let mut text = format!("a1.sources=r1\na1.channels={channels}\na1.sinks={sinks}\n");
        text += &keys("sources.r1", &format!("{source};{selector};channels={channels}"));
        for (number, branch) in self.branches.iter().enumerate() {
            text += &keys(&format!("channels.c{number}"), &branch.channel);
            for output in &branch.outputs {
                let settings = format!("{};channel=c{number}", output.settings(batch_size));
                text += &keys(&format!("sinks.{}", output.name), &settings);
            }
        }
        text
    }

    fn shares(&self, input: &str) -> Vec<Share<'_>> {
        if self.routing == Routing::LoadBalancing {
            return vec![Share { outputs: self.outputs().collect(), lines: input.to_owned() }];
        }
        let mut shares = Vec::new();
        for (number, branch) in self.branches.iter().enumerate() {
            let lines = if self.routing == Routing::Sifting {
                let digits: &[char] =
                    if number == 0 { &['0', '1', '5', '6'] } else { &['2', '4', '6', '7', '8', '9'] };
                let chosen = input.lines().filter(|line| line.ends_with(digits));
                chosen.map(|line| format!("longer {line}\n")).collect()
            } else {
                input.to_owned()
            };
            shares.push(Share { outputs: branch.outputs.iter().collect(), lines });
        }
        shares
    }

    /// Waits until these numbered lines are written, in every share whose files can be read while they are open.
    pub fn wait_for_lines(&self, scratch: &Scratch, numbers: Range<u64>) {
        for Share { outputs, lines } in self.shares(&numbered(numbers)) {
            if outputs.iter().all(|output| output.is_local_text()) {
                wait_for(|| {
                    let text = String::from_iter(outputs.iter().map(|output| output.text(scratch)));
                    match lines.lines().find(|line| !text.contains(line)) {
                        Some(line) => Err(format!("`{line}` has not reached {}", outputs[0].name)),
                        None => Ok(()),
                    }
                });
            }
        }
    }

    /// Each share that differs from the input, by the name of its first sink. `read` gives an output's lines.
    pub fn differences(
        &self,
        owed: &str,
        unanswered: &str,
        read: impl Fn(&Output) -> String,
    ) -> Vec<(String, Tally)> {
        let mut differences = Vec::new();
        for (owed, unanswered) in self.shares(owed).into_iter().zip(self.shares(unanswered)) {
            let found = String::from_iter(owed.outputs.iter().map(|output| read(output)));
            let tally = Tally::of(&owed.lines, &unanswered.lines, &found);
            if !tally.is_exact() {
                differences.push((owed.outputs[0].name.clone(), tally));
            }
        }
        differences
    }
}

fn placed(channel: &str, tier: &str, name: &str) -> String {
    if channel.starts_with("type=file") {
        format!(
            "{channel};checkpointDir={tier}/channels/{name}/checkpoint;dataDirs={tier}/channels/{name}/data"
        )
    } else {
        channel.to_owned()
    }
}
