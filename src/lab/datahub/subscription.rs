//! A subscription: an offset and a session for each shard.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::group::Group;
use super::resource::About;
use super::shard::Shard;
use crate::wire::datahub::{Offset, Offsets, Refusal, ShardId, code};

const UNREAD: Offset = Offset { sequence: -1, timestamp: -1, version: Some(0), session_id: None };

pub struct Subscription {
    about: About,
    is_online: bool,
    offsets: Offsets,
    group: Group,
}

impl Subscription {
    pub fn new(comment: String) -> Self {
        Self { about: About::new(comment), is_online: true, offsets: Offsets::new(), group: Group::default() }
    }

    pub fn new_id() -> String {
        let letters: String = std::iter::repeat_with(fastrand::alphanumeric).take(5).collect();
        format!("{}{letters}", Timestamp::now().as_millisecond())
    }

    pub fn describe(&self, id: &str, topic: &str) -> Value {
        let state = u8::from(self.is_online);
        let own = json!({"SubId": id, "TopicName": topic, "IsOwner": true, "Type": 0, "State": state});
        self.about.describe(own)
    }

    pub fn update(&mut self, state: Option<u8>, comment: Option<String>) {
        self.is_online = state.map_or(self.is_online, |state| state == 1);
        if let Some(comment) = comment {
            self.about.comment = comment;
        }
    }

    pub fn group(&mut self) -> Result<&mut Group, Refusal> {
        self.require_online().map(|()| &mut self.group)
    }

    /// Of the chosen shards, or of all. Opening them starts a new session on each.
    pub fn offsets(
        &mut self,
        shards: &[Shard],
        chosen: Option<Vec<ShardId>>,
        opens: bool,
    ) -> Result<Offsets, Refusal> {
        let chosen = chosen
            .filter(|chosen| !chosen.is_empty())
            .unwrap_or_else(|| shards.iter().map(|shard| shard.id).collect());
        require_known(shards, chosen.iter())?;
        if opens {
            self.require_online()?;
        }
        let offset_of = |shard| {
            let offset = self.offsets.entry(shard).or_insert(UNREAD);
            if opens {
                offset.session_id = Some(offset.session_id.unwrap_or(0) + 1);
            }
            (shard, Offset { session_id: offset.session_id.filter(|_| opens), ..*offset })
        };
        Ok(chosen.into_iter().map(offset_of).collect())
    }

    /// Takes all of the offsets or none.
    pub fn commit(&mut self, offsets: &Offsets) -> Result<(), Refusal> {
        self.require_online()?;
        for (shard, offset) in offsets {
            let stored = self.offsets.get(shard).unwrap_or(&UNREAD);
            if stored.session_id.is_none() {
                return Err(Refusal::new(code::SESSION_CLOSED, "The shard has no session."));
            }
            if offset.session_id != stored.session_id {
                return Err(Refusal::new(code::SESSION_CHANGED, "Another session was opened on the shard."));
            }
            if offset.version != stored.version {
                return Err(Refusal::new(code::OFFSET_RESET, "The offset was reset."));
            }
        }
        self.offsets.extend(offsets);
        Ok(())
    }

    pub fn reset(&mut self, shards: &[Shard], offsets: &Offsets) -> Result<(), Refusal> {
        require_known(shards, offsets.keys())?;
        for (shard, Offset { sequence, timestamp, .. }) in offsets.clone() {
            let stored = self.offsets.entry(shard).or_insert(UNREAD);
            *stored =
                Offset { sequence, timestamp, version: stored.version.map(|version| version + 1), ..*stored };
        }
        self.group.start_over();
        Ok(())
    }

    fn require_online(&self) -> Result<(), Refusal> {
        if self.is_online {
            Ok(())
        } else {
            Err(Refusal::new(code::SUBSCRIPTION_OFFLINE, "The subscription is offline."))
        }
    }
}

fn require_known<'a>(shards: &[Shard], mut named: impl Iterator<Item = &'a ShardId>) -> Result<(), Refusal> {
    match named.find(|ShardId(place)| *place as usize >= shards.len()) {
        Some(shard) => Err(Refusal::new(code::NO_SUCH_SHARD, format!("There is no shard {shard}."))),
        None => Ok(()),
    }
}
