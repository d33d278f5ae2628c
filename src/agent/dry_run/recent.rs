//! What a reload would do to the events that the sources have had lately.

use std::collections::BTreeMap;

use super::DryRun;
use super::journey::{Fate, Journey};
use crate::agent::plan::{Plan, SourcePlan};
use crate::agent::roster::Roster;
use crate::event::{Batch, Event};
use crate::status::{Change, EventExample, EventPreview, Kind, Subject, Tally, readable};
use crate::text::excerpt;

const MAX_EXAMPLES: usize = 3;

/// One event under the plan that runs, and under the new one.
struct Pair<'a> {
    event: Event<'a>,
    old: Journey,
    new: Journey,
}

impl<'a> Pair<'a> {
    /// Leaves out the headers that differ between two runs of the old plan, as a time or a UUID does.
    async fn run(event: Event<'a>, before: &mut DryRun, after: &mut DryRun) -> Self {
        let mut old = alone(before, event).await;
        let mut new = alone(after, event).await;
        let (first, second) = (old.headers.clone(), alone(before, event).await.headers);
        if first.iter().all(|(name, _)| new.headers.get(name).is_some()) {
            for journey in [&mut old, &mut new] {
                journey.headers =
                    journey.headers.iter().filter(|(name, _)| first.get(name) == second.get(name)).collect();
            }
        }
        Self { event, old, new }
    }

    fn is_dropped(&self) -> bool {
        self.old.fate() == Fate::Passed && self.new.fate() != Fate::Passed
    }

    /// Higher for a difference that matters more, and zero for none.
    fn difference(&self) -> usize {
        let Self { old, new, .. } = self;
        let differences = [
            old.rows() != new.rows(),
            old.body != new.body || old.channels != new.channels,
            old.verdict() != new.verdict(),
            self.is_dropped(),
        ];
        differences.iter().rposition(|differs| *differs).map_or(0, |place| place + 1)
    }
}

/// One for each source that stays, and whose events would meet something that changes.
pub async fn compare_on_recent_events(
    old: &Plan,
    new: &Plan,
    roster: &Roster,
    changes: &[Change],
) -> Vec<EventPreview> {
    let mut previews = Vec::new();
    for source in &new.sources {
        let name = &source.component.name;
        let Some(running) = old.source(name) else { continue };
        let Ok(probe) = roster.find(&Subject::new(Kind::Source, name)) else { continue };
        if !changes.iter().any(|change| concerns(change, old, running) || concerns(change, new, source)) {
            continue;
        }
        // A class may write to other systems, and closing a second instance may break the one that runs.
        if running.passes_through_java() || source.passes_through_java() {
            previews.push(EventPreview { source: name.clone(), has_java: true, ..EventPreview::default() });
            continue;
        }
        let (batch, too_large) = probe.tap().recent.read();
        let mut before = DryRun::new(old, running);
        let mut after = DryRun::new(new, source);
        let mut pairs = Vec::new();
        for event in batch.iter() {
            pairs.push(Pair::run(event, &mut before, &mut after).await);
        }
        previews.push(EventPreview {
            source: name.clone(),
            tried: pairs.len() as u64,
            too_large,
            has_java: false,
            tallies: tallies(&pairs),
            alarm: alarm(name, &pairs),
            event_examples: examples(&pairs),
        });
    }
    previews
}

fn concerns(change: &Change, plan: &Plan, source: &SourcePlan) -> bool {
    match change.kind {
        Kind::Source => change.name == source.component.name,
        Kind::Channel => source.channels.contains(&change.name),
        Kind::Sink => plan
            .members()
            .any(|sink| sink.component.name == change.name && source.channels.contains(&sink.channel)),
    }
}

/// The events of a sample are not neighbours.
async fn alone(run: &mut DryRun, event: Event<'_>) -> Journey {
    run.forget_lines();
    run.run(&Batch::from_iter([event])).await.pop().unwrap_or_default()
}

/// Each fate that occurs, and then each channel whose share changes.
fn tallies(pairs: &[Pair]) -> Vec<Tally> {
    let tally = |what: String, counts: &dyn Fn(&Journey) -> bool| Tally {
        what,
        old: pairs.iter().filter(|pair| counts(&pair.old)).count() as u64,
        new: pairs.iter().filter(|pair| counts(&pair.new)).count() as u64,
    };
    let mut tallies = Vec::from(Fate::ALL.map(|fate| tally(fate.words().into(), &|one| one.fate() == fate)));
    tallies.retain(|tally| tally.old + tally.new > 0);
    let mut channels =
        Vec::from_iter(pairs.iter().flat_map(|pair| [&pair.old, &pair.new]).flat_map(|one| &one.channels));
    channels.sort();
    channels.dedup();
    if channels.len() > 1 {
        let shares =
            channels.iter().map(|name| tally(format!("into {name}"), &|one| one.channels.contains(name)));
        tallies.extend(shares.filter(|tally| tally.old != tally.new));
    }
    tallies
}

/// Present if more than half of the events that pass now would not.
fn alarm(source: &str, pairs: &[Pair]) -> Option<String> {
    let passing = pairs.iter().filter(|pair| pair.old.fate() == Fate::Passed).count();
    let mut by_verdict = BTreeMap::<_, usize>::new();
    for pair in pairs.iter().filter(|pair| pair.is_dropped()) {
        *by_verdict.entry(pair.new.verdict()).or_default() += 1;
    }
    let dropped: usize = by_verdict.values().sum();
    let causes =
        Vec::from_iter(by_verdict.iter().map(|(verdict, count)| format!("{count} would be {verdict}")));
    (dropped * 2 > passing).then(|| {
        format!(
            "This change would drop most of the recent events of {source}. Of {passing} that pass now, {}.",
            causes.join("; ")
        )
    })
}

/// Those that differ most, with one for each way in which a fate changes.
fn examples(pairs: &[Pair]) -> Vec<EventExample> {
    let mut differing = Vec::from_iter(pairs.iter().rev().filter(|pair| pair.difference() > 0));
    differing.sort_by_cached_key(|pair| std::cmp::Reverse(pair.difference()));
    let mut seen = Vec::new();
    let mut examples = Vec::new();
    for Pair { event, old, new } in differing {
        let verdicts = (old.verdict(), new.verdict());
        let is_telling = examples.is_empty() || verdicts.0 != verdicts.1 && !seen.contains(&verdicts);
        if !is_telling || examples.len() == MAX_EXAMPLES {
            continue;
        }
        seen.push(verdicts);
        let only_in = |one: &Journey, other: &Journey| {
            let others = other.rows();
            // Of an event that reaches no channel, only the cause matters.
            let skipped = if old.loss.is_some() || new.loss.is_some() { Journey::EVENT_ROWS } else { 0 };
            let own = one.rows().into_iter().skip(skipped).filter(|row| !others.contains(row));
            own.map(|(label, text)| format!("{label} {}", excerpt(&text))).collect()
        };
        let body = excerpt(&readable(event.body));
        examples.push(EventExample { body, old: only_in(old, new), new: only_in(new, old) });
    }
    examples
}
