//! Finds the offsets to which a reset moves the group.

use rdkafka::Offset;

use super::connection::Connection;
use super::partitions::Partition;
use crate::checkpoint::{Inputs, Move, Undo};
use crate::status::{InputReset, ResetTarget};
use crate::text::counted;
use crate::wire::kafka::broker_health::describe;

pub fn seek(
    connection: &Connection,
    inputs: &Inputs<Partition>,
    target: ResetTarget,
    undo: &Undo<Partition>,
) -> Result<Vec<Move<Partition>>, String> {
    target.check_for_server()?;
    let layout =
        connection.list_topics().and_then(|listing| connection.layout(&listing.into_keys().collect()));
    let layout = layout.map_err(|error| describe(&error))?;
    let keys = layout.partitions();
    let held: Vec<_> =
        keys.iter().filter_map(|key| inputs.get(key).filter(|input| input.lock().detail.is_held)).collect();
    if keys.is_empty() {
        return Err("it has no topic".into());
    }
    // A member reads on from where it is, whatever is committed, so the others would undo the reset.
    if held.len() < keys.len() {
        let missing = counted((keys.len() - held.len()) as u64, "partition");
        return Err(format!("this agent does not hold {missing}; stop the group's other members first"));
    }
    let offsets_at = |place| {
        let mut answers = connection.look_up(&layout, &keys, place);
        match answers.failures.pop_first() {
            Some((key, cause)) => Err(format!("{key} cannot be moved: {cause}")),
            None => Ok(answers.offsets),
        }
    };
    let oldest = offsets_at(Offset::Beginning)?;
    let latest = offsets_at(Offset::End)?;
    let wanted = match target {
        ResetTarget::Time(time) => offsets_at(Offset::Offset(time.as_millisecond().max(0)))?,
        ResetTarget::Undo => {
            keys.iter().map(|key| (key.clone(), undo.get(&key.to_string()).copied().unwrap_or(0))).collect()
        }
        ResetTarget::Latest => latest.clone(),
        ResetTarget::Oldest | ResetTarget::Place { .. } => oldest.clone(),
    };
    let mut moves = Vec::new();
    for input in held {
        let key = input.key.clone();
        let (Some(&first), Some(&end)) = (oldest.get(&key), latest.get(&key)) else {
            return Err(format!("the leader of {key} gives no offset"));
        };
        let progress = input.lock();
        // Records that have expired can be neither skipped nor replayed.
        let to = wanted.get(&key).map_or(end, |to| *to.min(&end)).max(first);
        let shown =
            InputReset { input: key.to_string(), from: progress.read().max(first) as u64, to: to as u64 };
        moves.push(Move { key, safe: progress.safe(), to, shown });
    }
    Ok(moves)
}
