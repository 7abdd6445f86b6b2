//! The tensors that a save was given, beside the live ones. They are paired by their values, since
//! a script may save them under any keys.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::compare::Values;
use crate::diagnose::observations::{Evidence, Relation};
use crate::script::recording::states::Store;
use crate::script::recording::{Part, Rank, Recording, Sample, SaveCall, Trait, Value};
use crate::state::Array;

/// A sample, with its values.
struct Read<'a> {
    sample: &'a Sample,
    array: Array,
    values: Vec<f64>,
}

type Identity<'a> = (&'a [usize], Vec<u64>);

impl<'a> Read<'a> {
    fn all(samples: impl Iterator<Item = &'a Sample>, store: &mut Store) -> Result<Vec<Self>> {
        let read = |sample: &'a Sample| {
            let array = store.array(&sample.value);
            let values = Values::of(&array)?.next_block()?.to_vec();
            Ok(Self { sample, array, values })
        };
        samples.filter(|sample| !sample.whole.contains(&0)).map(read).collect()
    }

    fn identity(&self) -> Identity<'a> {
        (&self.sample.whole, self.values.iter().map(|value| value.to_bits()).collect())
    }

    /// Such as `weight` or `exp_avg`.
    fn last_word(&self) -> &str {
        self.sample.value.key.rsplit('.').next().unwrap_or_default()
    }

    /// The nearest of `saved` that could stand for this tensor.
    fn nearest<'b>(&self, saved: impl Iterator<Item = &'b Self>) -> Option<&'b Self> {
        let distance = |other: &Self| -> f64 {
            self.values.iter().zip(&other.values).map(|(a, b)| (a - b).abs()).sum()
        };
        let fits = |other: &&Self| {
            other.sample.whole == self.sample.whole && other.last_word() == self.last_word()
        };
        saved.filter(fits).min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}

/// What one rank saved, and its own live tensors: those that were saved, and those that something
/// else was saved in place of.
pub fn of_rank(recording: &Recording, rank: &Rank, calls: &[&SaveCall]) -> Result<Evidence> {
    let mut store = Store::new(&recording.store);
    let live =
        calls.iter().rfind(|call| !call.live.is_empty()).into_iter().flat_map(|call| &call.live);
    let live = Read::all(live, &mut store)?;
    let saved = Read::all(calls.iter().flat_map(|call| &call.saved), &mut store)?;
    let held: HashSet<_> = saved.iter().map(Read::identity).collect();
    let known: HashSet<_> = live.iter().map(Read::identity).collect();
    let others: Vec<_> = saved.iter().filter(|one| !known.contains(&one.identity())).collect();

    let mut evidence = Evidence::new(Relation::Saved, 1);
    evidence.steps_done = recording.steps_before(calls.first().map_or(0, |call| call.before));
    for one in &live {
        let (is_held, name) = (held.contains(&one.identity()), rank.name(&one.sample.value));
        if let Some(saved) = if is_held { Some(one) } else { one.nearest(others.iter().copied()) } {
            evidence.states[0].replicas[0].insert(name.clone(), saved.array.clone());
            evidence.states[1].replicas[0].insert(name, one.array.clone());
        }
    }
    Ok(evidence)
}

/// Whether the ranks enter a pass with one model, whose buffers differ and will not be overwritten.
pub fn have_own_buffers(recording: &Recording, pass: usize) -> bool {
    let first = &recording.ranks[0];
    let passes = recording.ranks.iter().filter_map(|rank| rank.passes.get(pass));
    passes.clone().zip(passes.skip(1)).any(|(a, b)| {
        let mut differing = a.differing(b, Part::Buffers);
        differing.any(|model| {
            is_replicated(recording, model, pass) && !first.has(model, Trait::Broadcast)
        })
    })
}

fn is_replicated(recording: &Recording, model: &str, pass: usize) -> bool {
    let ranks = recording.ranks.iter();
    let weights: HashSet<_> =
        ranks.map(|rank| rank.passes.get(pass)?.digest(Part::Parameters, model)).collect();
    weights.len() == 1 && recording.ranks[0].has(model, Trait::Trained)
}

/// What all ranks saved before `pass`, and each rank's buffers as the plan sampled them there.
pub fn of_buffers(recording: &Recording, pass: usize) -> Result<Evidence> {
    let mut store = Store::new(&recording.store);
    let calls = recording.ranks.iter().flat_map(|rank| &rank.save_calls);
    let saved = calls.filter(|call| call.before == pass).flat_map(|call| &call.saved);
    let saved = Read::all(saved, &mut store)?;
    let held: HashSet<_> = saved.iter().map(Read::identity).collect();

    let mut evidence = Evidence::new(Relation::Saved, recording.ranks.len());
    evidence.steps_done = recording.steps_before(pass);
    let mut nearest = HashMap::new();
    for (replica, rank) in recording.ranks.iter().enumerate() {
        let is_compared = |Sample { value, .. }: &&Sample| {
            value.part == Part::Buffers && is_replicated(recording, &value.object, pass)
        };
        for one in Read::all(rank.samples.iter().filter(is_compared), &mut store)? {
            let name = rank.name(&one.sample.value);
            let found = nearest
                .entry(name.clone())
                .or_insert_with(|| one.nearest(saved.iter()).map(|saved| saved.array.clone()));
            let Some(found) = found else { continue };
            let is_held = held.contains(&one.identity())
                || saved.iter().any(|other| is_stack_of(other, &one, recording));
            let array = if is_held { &one.array } else { &*found };
            evidence.states[0].replicas[replica].insert(name.clone(), array.clone());
            evidence.states[1].replicas[replica].insert(name.clone(), one.array.clone());
            if rank.has(&one.sample.value.object, Trait::Broadcast) {
                evidence.overwritten.insert(name);
            }
        }
    }
    Ok(evidence)
}

/// Whether a saved tensor can be all ranks' copies of a buffer. It then begins as rank 0's does.
fn is_stack_of(saved: &Read, buffer: &Read, recording: &Recording) -> bool {
    let mut on_first_rank = recording.ranks[0].samples.iter().map(|sample| &sample.value);
    let shape = Some((&recording.ranks.len(), buffer.sample.whole.as_slice()));
    let start = |value: &Value| value.bytes.get(..buffer.array.dtype().size()).map(<[u8]>::to_vec);
    saved.sample.whole.split_first() == shape
        && on_first_rank.any(|value| {
            value.key == buffer.sample.value.key && start(value) == start(&saved.sample.value)
        })
}
