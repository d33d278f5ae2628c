//! What a reload would change, and whether it would be refused. The reload itself acts on this.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::FutureExt;

use super::plan::{Component, GroupPlan, Member, Plan};
use super::roster::Roster;
use crate::channel::file::layout_of;
use crate::channel::{Channel, ChannelPlan};
use crate::config::{Finding, Level};
use crate::status::{Change, Effect, Kind, Phase, ReloadPreview};
use crate::text::counted;

pub fn preview(old: &Plan, new: &Plan, roster: &Roster) -> ReloadPreview {
    // By their words alone, since an edit moves the lines.
    let known: HashSet<_> = old.findings.iter().map(|finding| &finding.message).collect();
    let (errors, warnings): (Vec<_>, Vec<_>) = (new.findings.iter())
        .filter(|finding| !known.contains(&finding.message))
        .partition(|finding| finding.level == Level::Error);
    let error = errors.first().copied().or(new.findings.errors().find(|_| new.has_nothing_to_run()));
    let describe = |finding: &Finding| format!("{}: {}", finding.origin, finding.message);
    let changes = changes(old, new, roster);
    let mut dropped = roster.channels.iter().filter(|channel| stops(&changes, Kind::Channel, channel.name()));
    ReloadPreview {
        checksum: new.findings.checksum,
        warnings: warnings.into_iter().map(describe).collect(),
        refusal: error.map(describe).or_else(|| dropped.find_map(refusal_to_drop)),
        changes,
    }
}

/// Whether the changes end a running component, for good or to start it anew.
pub fn stops(changes: &[Change], kind: Kind, name: &str) -> bool {
    let change = changes.iter().find(|change| change.kind == kind && change.name == name);
    change.is_some_and(|change| matches!(change.effect, Effect::Stops | Effect::Restarts))
}

/// Why a channel cannot go right now, if it cannot.
pub fn refusal_to_drop(channel: &Arc<Channel>) -> Option<String> {
    let is_empty = channel.emptied().now_or_never().is_some();
    let status = channel.status();
    let cause = match status.accounts.held() {
        0 if !is_empty => "has taken events that it has not stored yet".into(),
        // One that fails to open may go, or a wrong directory could never be put right.
        0 if !status.accepting && status.reading.faults.is_empty() => {
            "is still opening, and may hold events".into()
        }
        0 => return None,
        held => format!("holds {}", counted(held, "event")),
    };
    Some(format!("it would drop the channel {}, which {cause}", channel.name()))
}

/// Whether a channel that goes from one plan to the other is changed in place.
fn keeps_its_events(old: &Component<dyn ChannelPlan>, new: &Component<dyn ChannelPlan>) -> bool {
    // The claims do not tell what each directory is for, nor whether a spillable channel has a log at all.
    new.type_name == old.type_name
        && new.resources == old.resources
        && layout_of(&*new.plan) == layout_of(&*old.plan)
}

fn changes(old: &Plan, new: &Plan, roster: &Roster) -> Vec<Change> {
    let has_failed = |name: &str| {
        roster.sources.iter().any(|(probe, _)| probe.name() == name && probe.read().phase == Phase::Failed)
    };
    let is_replaced = |name: &String| {
        old.channel(name).zip(new.channel(name)).is_some_and(|(old, new)| !keeps_its_events(old, new))
    };
    let mut changes = compare(
        Kind::Channel,
        &old.channels,
        &new.channels,
        |one| &one.name,
        |old, new| {
            (old != new).then(|| {
                let effect = if is_replaced(&old.name) { Effect::Restarts } else { Effect::ChangesInPlace };
                (effect, differences(old, new))
            })
        },
    );
    changes.extend(compare(
        Kind::Source,
        &old.sources,
        &new.sources,
        |one| &one.component.name,
        |old, new| {
            let reasons = match &old.component {
                component if *component != new.component => differences(component, &new.component),
                _ if old != new || old.channels.iter().any(is_replaced) => vec!["its channels change".into()],
                component if has_failed(&component.name) => vec!["it had failed".into()],
                _ => return None,
            };
            Some((Effect::Restarts, reasons))
        },
    ));
    changes.extend(compare(
        Kind::Sink,
        &members(old),
        &members(new),
        |(one, _)| &one.component.name,
        |old, new| {
            let reasons = match (old, new) {
                ((old, _), (new, _)) if old.component != new.component => {
                    differences(&old.component, &new.component)
                }
                ((_, old), (_, new)) if old != new => vec![format!("its group {} changes", new.name)],
                ((_, group), _) if group.members.iter().any(|member| is_replaced(&member.channel)) => {
                    vec!["a channel is replaced".into()]
                }
                _ => return None,
            };
            Some((Effect::Restarts, reasons))
        },
    ));
    changes
}

fn members(plan: &Plan) -> Vec<(&Member, &GroupPlan)> {
    plan.groups.iter().flat_map(|group| group.members.iter().map(move |member| (member, group))).collect()
}

/// Pairs components by name. `judge` tells what becomes of one that is in both plans.
fn compare<T>(
    kind: Kind,
    old: &[T],
    new: &[T],
    name: impl Fn(&T) -> &String,
    judge: impl Fn(&T, &T) -> Option<(Effect, Vec<String>)>,
) -> Vec<Change> {
    let change = |one: &T, (effect, reasons)| Change { kind, name: name(one).clone(), effect, reasons };
    let gone = old.iter().filter(|old| new.iter().all(|new| name(new) != name(old)));
    let others = new.iter().filter_map(|new| match old.iter().find(|old| name(old) == name(new)) {
        Some(old) => judge(old, new).map(|outcome| change(new, outcome)),
        None => Some(change(new, (Effect::Starts, Vec::new()))),
    });
    gone.map(|old| change(old, (Effect::Stops, Vec::new()))).chain(others).collect()
}

fn differences<P: ?Sized>(old: &Component<P>, new: &Component<P>) -> Vec<String> {
    if old.type_name != new.type_name {
        return vec![format!("type: {} -> {}", old.type_name, new.type_name)];
    }
    let lines = old.resolved.differences(&new.resolved);
    if lines.is_empty() { vec!["a system property or a path that it claims changes".into()] } else { lines }
}
