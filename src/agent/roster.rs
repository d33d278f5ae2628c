//! The running components, as those who watch them see them.

use std::sync::Arc;

use super::group::GroupMember;
use super::handle::SinkHandle;
use crate::channel::Channel;
use crate::source::Outlet;
use crate::status::{Kind, Probe, Subject};

#[derive(Default)]
pub struct Roster {
    pub sources: Vec<WatchedSource>,
    pub channels: Vec<Arc<Channel>>,
    pub sinks: Vec<WatchedSink>,
}

#[derive(Clone)]
pub struct WatchedSource {
    pub probe: Arc<Probe>,
    pub outlet: Arc<Outlet>,
}

#[derive(Clone)]
pub struct WatchedSink {
    pub probe: Arc<Probe>,
    pub channel: Arc<Channel>,
    pub group_member: GroupMember,
    pub handle: SinkHandle,
}

impl Roster {
    pub fn probes(&self) -> impl Iterator<Item = &Arc<Probe>> {
        let sources = self.sources.iter().map(|source| &source.probe);
        sources
            .chain(self.channels.iter().map(|channel| channel.probe()))
            .chain(self.sinks.iter().map(|sink| &sink.probe))
    }

    pub fn find(&self, subject: &Subject) -> Result<&Arc<Probe>, String> {
        let mut named = self.probes().filter(|probe| subject.is(probe.kind(), probe.name()));
        match (named.next(), named.next()) {
            (Some(probe), None) => Ok(probe),
            (Some(one), Some(other)) => Err(ambiguous(subject, one.kind(), other.kind())),
            (None, _) => {
                Err(format!("there is no {} named {subject}", subject.kind.map_or("component", Kind::word)))
            }
        }
    }

    pub fn source(&self, probe: &Arc<Probe>) -> Option<&WatchedSource> {
        self.sources.iter().find(|source| Arc::ptr_eq(&source.probe, probe))
    }

    pub fn channel(&self, name: &str) -> Result<&Arc<Channel>, String> {
        let channel = self.channels.iter().find(|channel| channel.name() == name);
        channel.ok_or_else(|| format!("there is no channel named {name}"))
    }

    pub fn sinks_of(&self, channel: &Channel) -> impl Iterator<Item = &WatchedSink> {
        self.sinks.iter().filter(move |sink| sink.channel.name() == channel.name())
    }

    /// Under whose name events that an operator takes from a channel are kept, which is where a replay sends
    /// them: the sink that they waited for, or else the channel.
    pub fn blocked_by<'a>(&'a self, channel: &'a Channel) -> &'a Arc<Probe> {
        let blocked = self.sinks_of(channel).min_by_key(|sink| sink.probe.read().faults.is_empty());
        blocked.map_or(channel.probe(), |sink| &sink.probe)
    }
}

pub fn ambiguous(name: &Subject, one: Kind, other: Kind) -> String {
    let one = one.word();
    let other = other.word();
    format!("{name} is both a {one} and a {other}; write {one}:{name} or {other}:{name}")
}
