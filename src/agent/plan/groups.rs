//! Sink groups, and the groups that RPC clients with several hosts become.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Component, Planner};
use crate::channel::BalanceOrder;
use crate::config::{Checked, Code, Family, Millis, Names, Section, Value, choice, key, settings};
use crate::sink::{OnRejection, Policy, SinkPlan, Sinks};
use crate::text::excerpt;

#[derive(Clone, PartialEq)]
pub struct GroupPlan {
    pub name: String,
    /// Absent for a sink on its own.
    pub policy: Option<Policy>,
    pub on_rejection: OnRejection,
    pub members: Vec<Member>,
}

#[derive(Clone, PartialEq)]
pub struct Member {
    pub component: Component<dyn SinkPlan>,
    pub channel: String,
    /// Under failover; the highest is preferred.
    pub priority: Option<i64>,
}

settings! {
    pub struct GroupSettings {
        /// The sinks in the group.
        sinks: Names = key("sinks"),
        /// `failover`, `load_balance`, or `default` for a single sink.
        processor: Processor = key("processor.type").default("default"),
        /// For failover: a number for each sink. The highest that works is used. Sinks without one follow, as listed.
        priorities: Family<i64> = key("processor.priority.*"),
        /// For failover: a failed sink rests for 2, 4, 8... seconds, up to this many milliseconds.
        max_penalty: Millis = key("processor.maxpenalty").default("30000").lenient(),
        /// For load balancing: `round_robin` or `random`.
        order: BalanceOrder = key("processor.selector").default("round_robin"),
        /// For load balancing: a failed sink rests for 2, 4, 8... seconds. Otherwise it backs off as a lone sink does.
        backoff: bool = key("processor.backoff").default("false"),
        /// The longest such rest, in milliseconds; 0 means 30000.
        max_backoff: Millis = key("processor.selector.maxTimeOut").default("30000"),
    }
}

#[derive(Clone, Copy, Debug)]
enum Processor {
    Default,
    Failover,
    LoadBalance,
}

choice!(Processor {
    "default" | "org.apache.flume.sink.DefaultSinkProcessor" => Self::Default,
    "failover" | "org.apache.flume.sink.FailoverSinkProcessor" => Self::Failover,
    "load_balance" | "org.apache.flume.sink.LoadBalancingSinkProcessor" => Self::LoadBalance,
});

impl GroupPlan {
    /// The group of a sink that is in none. That of an RPC client has a member for each host.
    pub fn of(sink: &Component<Sinks>, channel: &str) -> Self {
        let name = &sink.name;
        let member = |name, plan: &Arc<dyn SinkPlan>, priority| {
            let component = Component { name, ..sink.with_plan(plan.clone()) };
            Member { component, channel: channel.to_owned(), priority }
        };
        let (policy, members) = match &*sink.plan {
            Sinks::Single(plan) => (None, vec![member(name.clone(), plan, None)]),
            Sinks::Group { policy, hosts } => {
                let ranked = hosts.iter().zip((1..=hosts.len() as i64).rev());
                let has_ranks = matches!(policy, Policy::Failover { .. });
                // A dot can be in no name of the user's, so these cannot clash.
                let members = ranked.map(|((host, plan), rank)| {
                    member(format!("{name}.{host}"), plan, has_ranks.then_some(rank))
                });
                (Some(*policy), members.collect())
            }
        };
        Self { name: name.clone(), policy, on_rejection: OnRejection::SetAside, members }
    }
}

impl Planner<'_> {
    /// `sinks` has each sink as a group of its own.
    pub(super) fn check_groups(&mut self, sinks: Vec<GroupPlan>) -> Vec<GroupPlan> {
        let listed = self.listed("sinks");
        let declared: HashSet<&str> = listed.iter().map(String::as_str).collect();
        let mut free: HashMap<_, _> = sinks.into_iter().map(|sink| (sink.name.clone(), sink)).collect();
        let mut taken = HashSet::new();
        let mut groups = Vec::new();
        for name in self.listed("sinkgroups") {
            let group = self.component("sinkgroups", &name, |section| {
                // Even if the group is wrong its sinks stay out: on their own, a standby would take traffic.
                let names = section.text("sinks").unwrap_or_default().split_whitespace();
                let mut members = Vec::new();
                for sink in names {
                    if !taken.insert(sink.to_owned()) {
                        section.warn(
                            "sinks",
                            format!("lists `{sink}`, which is in a group already, and stays there"),
                        );
                    } else if !declared.contains(sink) {
                        section
                            .warn("sinks", format!("lists `{sink}`, which is not among the agent's sinks"));
                    }
                    members.extend(free.remove(sink));
                }
                check_group(section, members)
            });
            groups.extend(group.ok().filter(|group| !group.members.is_empty()));
        }
        groups.extend(listed.iter().filter_map(|name| free.remove(name)));
        groups
    }
}

fn check_group(section: &mut Section, sinks: Vec<GroupPlan>) -> Checked<GroupPlan> {
    let is_class = |name: &&str| name.contains('.') && Processor::parse(name).is_err();
    if let Some(class) = section.text("processor.type").filter(is_class) {
        let cause = "a Java class, and a sink processor cannot run in Java; use `failover` or `load_balance`";
        let message = format!("is `{}`, which is {cause}", excerpt(class));
        return Err(section.error_as(Code::UnknownType, "processor.type", message));
    }
    let settings = section.read::<GroupSettings>();
    section.warn_of_unknown_keys();
    let settings = settings?;
    if let Some(GroupPlan { name, .. }) = sinks.iter().find(|sink| sink.policy.is_some()) {
        let cause = format!("lists `{name}`, which has several hosts of its own; make each a sink");
        return Err(section.item_error("sinks", name, cause));
    }
    let mut members = Vec::from_iter(sinks.into_iter().flat_map(|sink| sink.members));
    let policy = match settings.processor {
        Processor::Default if settings.sinks.0.len() > 1 => {
            return Err(
                section.error("processor.type", "must be `failover` or `load_balance` for several sinks")
            );
        }
        Processor::Default => None,
        Processor::Failover => {
            for (member, fallback) in members.iter_mut().zip(1_i64..) {
                member.priority =
                    Some(settings.priorities.0.get(&member.component.name).copied().unwrap_or(-fallback));
            }
            Some(Policy::Failover { max_penalty: settings.max_penalty.0 })
        }
        Processor::LoadBalance => {
            let longest = Policy::max_penalty(settings.max_backoff.0);
            Some(Policy::Balance { order: settings.order, max_penalty: settings.backoff.then_some(longest) })
        }
    };
    let listed: HashSet<_> = settings.sinks.0.iter().collect();
    for sink in settings.priorities.0.keys() {
        if !matches!(settings.processor, Processor::Failover) || !listed.contains(sink) {
            section.warn(
                &format!("processor.priority.{sink}"),
                "has no effect: it needs failover, and a sink of this group",
            );
        }
    }
    Ok(GroupPlan { name: section.name().to_owned(), policy, on_rejection: OnRejection::SetAside, members })
}
