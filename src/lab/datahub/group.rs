//! A consumer group. Shards are spread evenly, a shard moves only once its holder has let go of it
//! or timed out, and a child is given out only after its parents were read to their ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::shard::Shard;
use crate::wire::datahub::{Refusal, ShardId, code};

const MAX_MEMBERS: usize = 1024;
const SESSION_MILLIS: std::ops::RangeInclusive<u64> = 1000..=86_400_000;

#[derive(Clone, Copy)]
pub struct Consumer<'a> {
    pub id: &'a str,
    /// The group's version when it joined.
    pub version: i64,
}

#[derive(Default)]
pub struct Group {
    members: BTreeMap<String, Member>,
    /// Counts the resets. Members of an earlier version must join again.
    version: i64,
    joined: u64,
    plan_version: u64,
    finished: BTreeSet<ShardId>,
}

struct Member {
    timeout: Duration,
    heard_at: Instant,
    /// What the plan wants it to read.
    planned: BTreeSet<ShardId>,
    /// What it was told to read, and has not let go of.
    held: BTreeSet<ShardId>,
}

impl Group {
    pub fn join(&mut self, subscription: &str, asked_millis: u64) -> Result<Value, Refusal> {
        self.expire_members();
        if self.members.len() >= MAX_MEMBERS {
            return Err(Refusal::new(code::LIMIT_EXCEEDED, "The group has too many members."));
        }
        self.joined += 1;
        let id = format!("{subscription}-consumer-{}", self.joined);
        let millis = asked_millis.clamp(*SESSION_MILLIS.start(), *SESSION_MILLIS.end());
        let member = Member {
            timeout: Duration::from_millis(millis),
            heard_at: Instant::now(),
            planned: BTreeSet::new(),
            held: BTreeSet::new(),
        };
        self.members.insert(id.clone(), member);
        Ok(json!({"ConsumerId": id, "VersionId": self.version, "SessionTimeout": millis}))
    }

    pub fn heartbeat(
        &mut self,
        shards: &[Shard],
        consumer: Consumer,
        holding: &[ShardId],
        ended: &[ShardId],
    ) -> Result<Value, Refusal> {
        // A release can get lost, so a shard that is no longer listed counts as released too.
        self.record_heartbeat(shards, consumer, ended)?.held.retain(|shard| holding.contains(shard));
        self.balance(shards);
        let others = self.members.iter().filter(|(id, _)| *id != consumer.id);
        let busy: BTreeSet<_> = others.flat_map(|(_, other)| &other.held).copied().collect();
        let member = self.record_heartbeat(shards, consumer, &[])?;
        let assigned = &member.planned - &busy;
        member.held.extend(&assigned);
        Ok(json!({"PlanVersion": self.plan_version, "ShardList": assigned, "TotalPlan": ""}))
    }

    pub fn sync(
        &mut self,
        shards: &[Shard],
        consumer: Consumer,
        released: &[ShardId],
        ended: &[ShardId],
    ) -> Result<(), Refusal> {
        self.record_heartbeat(shards, consumer, ended)
            .map(|member| member.held.retain(|shard| !released.contains(shard)))
    }

    pub fn leave(&mut self, id: &str) -> Result<(), Refusal> {
        self.members.remove(id).map(drop).ok_or_else(no_such_consumer)
    }

    pub fn start_over(&mut self) {
        *self = Self {
            version: self.version + 1,
            joined: self.joined,
            plan_version: self.plan_version,
            ..Self::default()
        };
    }

    fn record_heartbeat(
        &mut self,
        shards: &[Shard],
        Consumer { id, version }: Consumer,
        ended: &[ShardId],
    ) -> Result<&mut Member, Refusal> {
        if version < self.version {
            return Err(Refusal::new(code::OFFSET_RESET, "The offsets were reset; join again."));
        }
        self.expire_members();
        let member = self.members.get_mut(id).ok_or_else(no_such_consumer)?;
        member.heard_at = Instant::now();
        let is_closed = |ShardId(place): &&ShardId| {
            shards.get(*place as usize).is_some_and(|shard| shard.closed_at.is_some())
        };
        self.finished.extend(ended.iter().filter(is_closed).filter(|shard| member.held.contains(shard)));
        Ok(member)
    }

    fn expire_members(&mut self) {
        self.members.retain(|_, member| member.heard_at.elapsed() < member.timeout);
    }

    /// Moves as few shards as it can.
    fn balance(&mut self, shards: &[Shard]) {
        let is_due = |shard: &&Shard| {
            !self.finished.contains(&shard.id)
                && shard.parents.iter().all(|parent| self.finished.contains(parent))
        };
        let mut free: BTreeSet<_> = shards.iter().filter(is_due).map(|shard| shard.id).collect();
        let mut plans: Vec<_> = self.members.values_mut().map(|member| &mut member.planned).collect();
        for plan in plans.iter_mut() {
            plan.retain(|shard| free.remove(shard));
        }
        loop {
            plans.sort_by_key(|plan| plan.len());
            let shard = match &mut plans[..] {
                [_, ..] if !free.is_empty() => free.pop_first(),
                [least, .., most] if most.len() > least.len() + 1 => most.pop_last(),
                _ => return,
            };
            plans[0].extend(shard);
            self.plan_version += 1;
        }
    }
}

fn no_such_consumer() -> Refusal {
    Refusal::new(code::NO_SUCH_CONSUMER, "The consumer is not in the group.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::datahub::topic::Topic;
    use crate::wire::datahub::Schema;

    fn beat(group: &mut Group, topic: &Topic, member: u32, holding: &[u32], ended: &[u32]) -> Value {
        let ids = |numbers: &[u32]| Vec::from_iter(numbers.iter().copied().map(ShardId));
        let reply = group.heartbeat(
            &topic.shards,
            Consumer { id: &format!("s-consumer-{member}"), version: 0 },
            &ids(holding),
            &ids(ended),
        );
        reply.map_or_else(|refusal| json!(refusal.code), |reply| reply["ShardList"].clone())
    }

    #[tokio::test(start_paused = true)]
    async fn a_shard_moves_after_its_release_or_its_holders_silence() {
        let mut group = Group::default();
        let topic = Topic::new(Schema::Blob, 2, false).unwrap();
        group.join("s", 10_000).unwrap();
        assert_eq!(beat(&mut group, &topic, 1, &[], &[]), json!(["0", "1"]));
        group.join("s", 60_000).unwrap();
        assert_eq!(beat(&mut group, &topic, 1, &[0, 1], &[]), json!(["0"]));
        assert_eq!(beat(&mut group, &topic, 2, &[], &[]), json!([]));
        group.sync(&topic.shards, Consumer { id: "s-consumer-1", version: 0 }, &[ShardId(1)], &[]).unwrap();
        assert_eq!(beat(&mut group, &topic, 2, &[], &[]), json!(["1"]));
        tokio::time::advance(Duration::from_secs(10)).await;
        assert_eq!(beat(&mut group, &topic, 2, &[1], &[]), json!(["0", "1"]));
        assert_eq!(beat(&mut group, &topic, 1, &[0], &[]), json!("NoSuchConsumer"));
    }

    #[test]
    fn a_merged_shard_waits_for_both_parents() {
        let mut group = Group::default();
        let mut topic = Topic::new(Schema::Blob, 2, false).unwrap();
        topic.merge(ShardId(0), ShardId(1)).unwrap();
        group.join("s", 600_000).unwrap();
        assert_eq!(beat(&mut group, &topic, 1, &[], &[]), json!(["0", "1"]));
        assert_eq!(beat(&mut group, &topic, 1, &[0, 1], &[0]), json!(["1"]));
        assert_eq!(beat(&mut group, &topic, 1, &[1], &[1]), json!(["2"]));
    }
}
