//! How the two runs end: after how many steps, and with which checkpoint. State that the probe
//! cannot recognise shows only here.

use std::path::PathBuf;

use super::timeline::Timeline;
use super::{SIDES, convict, counters, entry, states};
use crate::Result;
use crate::checkpoint::roles::has_word;
use crate::checkpoint::{Input, align};
use crate::compare::{Criteria, Difference, Gap, Pairing, Verdict};
use crate::finding::{Cause, Finding, First, wording};
use crate::resume::record::Record;
use crate::resume::run::Run;
use crate::resume::saves::unnumbered;
use crate::state::history::Event;
use crate::state::{Component, State, Tensors};
use crate::support::text::{count, list};

/// Words in the names of what a checkpoint says about its own making.
const CIRCUMSTANCES: [&str; 14] = [
    "time",
    "times",
    "timestamp",
    "date",
    "elapsed",
    "duration",
    "seconds",
    "args",
    "config",
    "cfg",
    "hparams",
    "hyper",
    "loops",
    "history",
];
const PROGRESS: [&str; 12] = [
    "step",
    "steps",
    "epoch",
    "epochs",
    "iter",
    "it",
    "iteration",
    "updates",
    "seen",
    "tokens",
    "samples",
    "best",
];

/// `runs` are the resumed and the straight one.
pub fn compare(finding: &mut Finding, timeline: Timeline, runs: [&Run; 2]) -> Result<()> {
    let [own, right] = timeline.lengths();
    if !runs[0].halted && own != right && !(runs[1].halted && own > right) {
        other_length(finding, timeline);
    }
    let states = match final_states(timeline, runs) {
        Ok(states) => states,
        Err(reason) => {
            finding.notes.push(format!("The final checkpoints were not compared: {reason}."));
            return last_parameters(finding, timeline, runs);
        }
    };
    let criteria = Criteria { with_results: true, ..Criteria::default() };
    let comparison = Pairing::between(&states[0], &states[1]).compare(&criteria, &())?;
    let (mut faults, others): (Vec<_>, Vec<_>) =
        comparison.differences.into_iter().filter(has_other_values).partition(is_training_state);
    // Rounding moves no count.
    let is_count = |tensor: &Difference| cause_of(tensor) == Cause::DATA_POSITION_NOT_RESTORED;
    if finding.verdict == Verdict::Close && faults.iter().any(is_count) {
        finding.remarks.append(&mut finding.causes);
        faults.retain(is_count);
    } else if finding.verdict != Verdict::Equal {
        let weights = faults.iter().filter(|tensor| tensor.component() == Component::Parameters);
        finding.effects.push(match wording::worst(weights).or(wording::worst(&faults)) {
            Some(widest) => format!(
                "The final checkpoints differ in {}; {}.",
                wording::tensors(&faults),
                wording::clause(widest, SIDES)
            ),
            None => "The final checkpoints do not show it.".into(),
        });
        return Ok(());
    }
    finding.compared += comparison.compared;
    if !others.is_empty() && finding.verdict == Verdict::Equal {
        let names = list(others.iter().map(|tensor| &tensor.name), 4);
        finding.notes.push(format!(
            "The final checkpoints differ in {names}, on which this run's training did not depend."
        ));
    }
    for tensor in &mut faults {
        // The probe has seen the model's own parameters agree.
        if tensor.component() == Component::Parameters
            && mirrors_another(&tensor.name, &states[1].replicas[0])
        {
            tensor.name.info.component = Component::Ema;
        }
    }
    blame(finding, timeline, faults);
    last_parameters(finding, timeline, runs)
}

fn other_length(finding: &mut Finding, timeline: Timeline) {
    let made = |record: &Record, from| record.steps_before(usize::MAX) - record.steps_before(from);
    let [own, right] =
        [made(timeline.actual, timeline.start), made(timeline.expected, timeline.from)];
    let mut sentence = format!(
        "The resumed run made {}, where the straight run had {right} to go.",
        count(own as usize, "step")
    );
    match timeline.across_ranks(timeline.len() - 1).next() {
        Some(at) if finding.verdict < Verdict::Different => {
            sentence += &counters::evidence(timeline);
            convict(finding, Cause::DATA_POSITION_NOT_RESTORED, at, "data.steps", sentence);
        }
        _ => finding.effects.push(sentence),
    }
}

fn cause_of(tensor: &Difference) -> Cause {
    match tensor.component() {
        Component::Other if !has_word(&tensor.name, &["best"]) => Cause::DATA_POSITION_NOT_RESTORED,
        Component::Parameters => Cause::UNEXPLAINED,
        component => Cause::not_restored(component).unwrap_or(Cause::UNEXPLAINED),
    }
}

fn blame(finding: &mut Finding, timeline: Timeline, faults: Vec<Difference>) {
    for cause in Cause::all() {
        let tensors: Vec<_> =
            faults.iter().filter(|tensor| cause_of(tensor) == cause).cloned().collect();
        if let Some(widest) = wording::worst(&tensors) {
            let (names, how) = (wording::tensors(&tensors), wording::clause(widest, SIDES));
            finding.add_cause(
                cause,
                format!("It shows only in the final checkpoints, in {names}; {how}."),
            );
        }
    }
    if let Some(first) = faults.first() {
        let step = Some(timeline.expected.steps_before(usize::MAX));
        finding.first = Some(First { step, event: Some(Event::Save), ..First::at(first) });
        (finding.verdict, finding.tensors) = (Verdict::Different, faults);
    }
}

/// Where both runs were stopped, their parameters there stand for a final checkpoint.
fn last_parameters(finding: &mut Finding, timeline: Timeline, runs: [&Run; 2]) -> Result<()> {
    let [actual, expected] = runs.map(|run| &run.record.ranks[0]);
    let [own, right] = timeline.lengths();
    if finding.verdict == Verdict::Equal
        && own == right
        && !actual.last.is_empty()
        && !expected.last.is_empty()
    {
        let states = states::of_values(timeline.expected, expected, [&actual.last, &expected.last]);
        let [actual, expected] = entry::sides(&states).map(|side| side.state);
        blame(
            finding,
            timeline,
            Pairing::between(actual, expected).compare(&Criteria::default(), &())?.differences,
        );
    }
    Ok(())
}

/// The runs' last saves, or why they cannot be compared.
fn final_states(timeline: Timeline, runs: [&Run; 2]) -> std::result::Result<[State; 2], String> {
    let [own, right] = runs.map(|run| run.saves.last().map_or(0, |save| save.landed));
    if own <= timeline.start {
        return Err("the resumed run saved nothing".into());
    }
    if runs.iter().any(|run| run.halted) && own - timeline.start + timeline.from != right {
        return Err("the runs were stopped, and had last saved at other steps".into());
    }
    let (mut states, mut refusal) = ([Vec::new(), Vec::new()], None);
    let mut others: Vec<_> = runs[0].last_files.iter().collect();
    // A distributed checkpoint's shards are read through its `.metadata`.
    let is_shard = |name: &PathBuf| name.extension().is_some_and(|end| end == "distcp");
    for (name, right) in runs[1].last_files.iter().filter(|(name, _)| !is_shard(name)) {
        let text = |name: &PathBuf| unnumbered(&name.to_string_lossy());
        let place = others
            .iter()
            .position(|other| other.0 == *name)
            .or_else(|| others.iter().position(|other| text(&other.0) == text(name)));
        let Some((_, own)) = place.map(|place| others.remove(place)) else { continue };
        match (Input::open(own), Input::open(right)) {
            (Ok(own), Ok(right)) => {
                // In a folder, a file's name says what it holds.
                let stem = name
                    .file_stem()
                    .filter(|&stem| runs[1].last_files.len() > 1 && stem != ".metadata")
                    .unwrap_or_default()
                    .to_string_lossy();
                states[0].push((stem.to_string(), own));
                states[1].push((stem.to_string(), right));
            }
            (Err(error), _) | (_, Err(error)) => refusal = refusal.or(Some(error.to_string())),
        }
    }
    if states[1].is_empty() {
        return Err(refusal.unwrap_or("they have no file in common".into()));
    }
    Ok(align(states.map(|parts| Input::from_parts("", parts)).each_ref()).states)
}

/// A number may come back as a float where it was an integer.
fn has_other_values(tensor: &Difference) -> bool {
    !matches!(&tensor.gap, Gap::Values { distance, .. } if distance.differing == 0 && distance.elements == 1)
}

/// A generator or a loader that mattered would have shown in the training.
fn is_training_state(tensor: &Difference) -> bool {
    let name = &*tensor.name;
    let is_number = matches!(&tensor.gap, Gap::Values { distance, .. } if distance.elements == 1);
    let is_tensor = matches!(&tensor.gap, Gap::Values { .. }) && !is_number;
    let outer = name.split('.').next().unwrap_or(name);
    match tensor.component() {
        Component::Rng | Component::Data => false,
        // The probe compares a scheduler's state, and leaves out its private counts.
        Component::Scheduler => false,
        Component::Optimizer if name.contains("param_groups") => false,
        Component::Other => {
            let last = name.rsplit('.').next().unwrap_or(name);
            is_number
                && name.matches('.').count() < 2
                && has_word(last, &PROGRESS)
                && !has_word(name, &CIRCUMSTANCES)
        }
        Component::Parameters => (is_tensor || is_number) && !has_word(outer, &CIRCUMSTANCES),
        _ => true,
    }
}

/// Whether the checkpoint has a tensor of this one's shape under another outer key, as a model and
/// its average do.
fn mirrors_another(name: &str, tensors: &Tensors) -> bool {
    let outer = |name: &'_ str| name.split('.').next().map(String::from);
    let Some(own) = tensors.get(name) else { return false };
    tensors.iter().any(|(other, array)| {
        outer(other) != outer(name) && array.shape() == own.shape() && other.component().is_model()
    })
}
