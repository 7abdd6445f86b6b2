//! From the recording of a run to what a snapshot keeps of it.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::locator;
use super::stored::{ABSENT, PARTS, Row, StoredRun, TensorLine};
use crate::script::{ExactStep, Rank, Recording, StateTensor};
use crate::support::text::one_line;

/// A run as a snapshot stores it, with the digest of each tensor besides.
pub struct Recorded {
    pub stored: StoredRun,
    ranks: Vec<Rank>,
}

impl Recorded {
    /// The error says why the recording cannot stand for the run.
    pub fn new(recording: Recording) -> Result<Self, String> {
        recording.incomplete.clone().map_or(Ok(()), Err)?;
        if let Some(failure) = recording.failures.first() {
            return Err(format!("the probe could not read the script's state: {failure}"));
        }
        let steps = recording.ranks[0].exact_steps.len();
        for Rank { number, exact_steps, passes, .. } in &recording.ranks {
            let losses: usize = exact_steps.iter().map(|step| step.losses.len()).sum();
            // A run that is stopped has begun one more pass, after the last step that it wrote.
            let is_stopped = |last: &ExactStep| !last.rms.is_empty() && losses + 1 == passes.len();
            let is_whole = exact_steps.iter().map(|step| step.step).eq(0..exact_steps.len() as u64)
                && exact_steps
                    .last()
                    .is_some_and(|last| losses == passes.len() || is_stopped(last));
            if !is_whole || exact_steps.len() < 2 {
                return Err(format!(
                    "rank {number} ended before its last step could be read, as by `os._exit`: set `steps` below the script's own number"
                ));
            }
            if exact_steps.len() != steps {
                return Err(format!("ranks 0 and {number} made different numbers of steps"));
            }
            if exact_steps[1].state.is_empty() {
                return Err(format!("no module or parameter was found on rank {number}"));
            }
        }
        let mut recorded = Self { stored: StoredRun::default(), ranks: recording.ranks };
        let places =
            (0..steps).flat_map(|step| (0..recorded.ranks.len()).map(move |rank| (step, rank)));
        recorded.stored = StoredRun {
            digest: recorded.digest(),
            environment: recorded.environment(),
            precision: recorded.ranks[0].exact_steps[1].precision.clone(),
            settings: settings(&recorded.ranks[0].exact_steps[1]),
            rows: places.map(|(step, rank)| recorded.row(step, rank)).collect(),
            tensors: recorded.table(steps - 1),
        };
        Ok(recorded)
    }

    /// The tensors of one part of the state after a step, each with its digest.
    pub fn part(&self, step: usize, rank: usize, part: &str) -> Vec<(&StateTensor, &str)> {
        let digests = self.ranks[rank].exact_steps[step].state.iter().map(String::as_str);
        self.tensors(step, rank).iter().zip(digests).filter(|(one, _)| one.part == part).collect()
    }

    fn tensors(&self, step: usize, rank: usize) -> &[StateTensor] {
        let so_far = &self.ranks[rank].exact_steps[..=step];
        so_far.iter().rev().find_map(|step| step.tensors.as_deref()).unwrap_or_default()
    }

    fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for step in self.ranks.iter().flat_map(|rank| &rank.exact_steps) {
            for digests in flow(step).into_iter().chain([step.state.join(" ")]) {
                hasher.update(digests.as_bytes()).update(b"\n");
            }
        }
        hasher.finalize().to_hex()[..32].into()
    }

    /// Ranks may be on machines of several kinds.
    fn environment(&self) -> IndexMap<String, String> {
        let mut all = IndexMap::<String, IndexSet<String>>::new();
        for (key, value) in self.ranks.iter().flat_map(|rank| &rank.exact_steps[1].environment) {
            all.entry(key.clone()).or_default().insert(words(value));
        }
        all.into_iter().map(|(key, values)| (key, Vec::from_iter(values).join(" and "))).collect()
    }

    fn row(&self, step: usize, rank: usize) -> Row {
        let Rank { exact_steps, passes, .. } = &self.ranks[rank];
        let own = &exact_steps[step];
        let first = passes.partition_point(|pass| pass.steps + 1 < own.step);
        let losses = passes[first..].iter().take(own.losses.len()).map(|pass| pass.loss);
        let part = |part| match self.part(step, rank, part) {
            tensors if tensors.is_empty() => ABSENT.into(),
            tensors => locator::digest(&tensors),
        };
        Row {
            step: own.step,
            rank,
            figures: [
                root_mean_square(own.calls.iter().map(|call| &call.batch_rms)),
                root_mean_square(own.calls.iter().map(|call| &call.outputs_rms)),
                figure(losses.reduce(|sum, loss| Some(sum? + loss?)).flatten()),
                figure(own.rate.as_ref().and_then(|rate| rate.parse().ok())),
            ],
            flow: flow(own).map(|digests| short(&digests)),
            parts: PARTS.map(part),
        }
    }

    fn table(&self, last: usize) -> Vec<TensorLine> {
        // For each name, the ranks that have it, and its place there.
        let places = |step: usize| {
            let mut places = IndexMap::<&str, (&StateTensor, Vec<(&ExactStep, usize)>)>::new();
            for (rank, own) in self.ranks.iter().enumerate() {
                for (index, tensor) in self.tensors(step, rank).iter().enumerate() {
                    let entry = places.entry(&tensor.name).or_insert((tensor, Vec::new()));
                    entry.1.push((&own.exact_steps[step], index));
                }
            }
            places
        };
        let moments = [0, 1, last].map(places);
        // Only the first and the last step are sure to have the shapes of their own time.
        let mut all = IndexMap::new();
        for (name, (tensor, _)) in moments[1].iter().chain(&moments[2]) {
            all.entry(*name).or_insert(*tensor);
        }
        let line = |(name, tensor): (&str, &StateTensor)| {
            let at =
                |moment: usize| moments[moment].get(name).into_iter().flat_map(|found| &found.1);
            let digest = |moment| {
                let digests = at(moment).filter_map(|(step, index)| step.state.get(*index));
                short(&Vec::from_iter(digests.cloned()).join(" "))
            };
            let rms = |moment, figures: fn(&ExactStep) -> &Vec<Option<String>>| {
                root_mean_square(at(moment).filter_map(|(step, index)| figures(step).get(*index)))
            };
            TensorLine {
                name: name.into(),
                part: tensor.part.clone(),
                shape: format!("{:?}", tensor.shape).replace(' ', ""),
                digests: [0, 1].map(digest),
                rms: [
                    rms(1, |step| &step.gradients_rms),
                    rms(1, |step| &step.rms),
                    rms(2, |step| &step.rms),
                ],
            }
        };
        all.into_iter().map(line).collect()
    }
}

/// The digests of the batch, the outputs and the losses.
fn flow(step: &ExactStep) -> [String; 3] {
    let batch = step.calls.iter().flat_map(|call| call.batch.clone()).collect();
    let outputs = step.calls.iter().flat_map(|call| call.outputs.clone()).collect();
    [batch, outputs, step.losses.concat()].map(|digests: Vec<String>| digests.join(" "))
}

fn settings(step: &ExactStep) -> IndexMap<String, String> {
    let of_optimizer = |(number, settings): (usize, &BTreeMap<String, String>)| {
        let number = if number > 1 { number.to_string() } else { String::new() };
        let named = |(key, value): (_, &String)| (format!("optimizer{number}.{key}"), words(value));
        Vec::from_iter(settings.iter().map(named))
    };
    (1..).zip(&step.settings).flat_map(of_optimizer).collect()
}

/// As it reads back from a line of words.
fn words(text: &str) -> String {
    Vec::from_iter(one_line(text).split_whitespace()).join(" ")
}

fn short(digests: &str) -> String {
    if digests.is_empty() {
        ABSENT.into()
    } else {
        blake3::hash(digests.as_bytes()).to_hex()[..8].into()
    }
}

fn root_mean_square<'a>(each: impl Iterator<Item = &'a Option<String>>) -> String {
    let squares: Vec<f64> =
        each.flatten().filter_map(|text| text.parse().ok()).map(|rms: f64| rms * rms).collect();
    figure(
        (!squares.is_empty()).then(|| (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()),
    )
}

fn figure(value: Option<f64>) -> String {
    value.map_or(ABSENT.into(), |value| format!("{value:.6e}"))
}
