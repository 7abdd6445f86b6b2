//! Where the bits of two runs first differ, and in which tensors.

use indexmap::IndexMap;

use super::locator::{self, Place};
use super::recorded::Recorded;
use super::stored::{ABSENT, FIGURES, FLOW, PARTS, Row, StoredRun, TensorLine};
use crate::compare::{Difference, Gap, Verdict};
use crate::finding::{Finding, First};
use crate::state::history::Event;
use crate::state::{Component, Name, TensorInfo};
use crate::support::text::{count, list};

/// `None` if every digest is the same. The runs have the same number of ranks.
pub fn difference(run: &Recorded, earlier: &StoredRun) -> Option<Finding> {
    let pairs = || run.stored.rows.iter().zip(&earlier.rows);
    let Some(step) = pairs().find(|(now, then)| !now.has_same_bits(then)).map(|pair| pair.0.step)
    else {
        let edited = "Every step matches, but the digest of the whole run does not: the snapshot may have been edited.";
        let note = other_length(&run.stored, earlier)
            .or_else(|| (run.stored.digest != earlier.digest).then(|| edited.into()))?;
        return Some(Finding { notes: vec![note], ..Finding::new(Verdict::Different) });
    };
    let pairs = Vec::from_iter(pairs().filter(|(now, _)| now.step == step));
    let mut finding = in_flow(&pairs).unwrap_or_else(|| in_state(run, earlier, &pairs));
    finding.replicas = pairs.len();
    finding.notes.extend(other_length(&run.stored, earlier));
    Some(finding)
}

pub fn other_length(run: &StoredRun, earlier: &StoredRun) -> Option<String> {
    let (now, then) = (run.steps(), earlier.steps());
    (now != then).then(|| format!("The run has {}, and had {then}.", count(now as usize, "step")))
}

/// The state after a step that read or computed something else says nothing more.
fn in_flow(pairs: &[(&Row, &Row)]) -> Option<Finding> {
    let differing =
        |at: usize| pairs.iter().filter(move |(now, then)| now.flow[at] != then.flow[at]);
    let (at, (now, then)) = (0..FLOW.len()).find_map(|at| Some((at, differing(at).next()?)))?;
    let figure = FIGURES.iter().position(|name| *name == FLOW[at])?;
    let what = if FLOW[at] == "loss" { "" } else { "rms " };
    let gap = moved(what, &now.figures[figure], &then.figures[figure]);
    let ranks = differing(at).map(|(now, _)| now.rank);
    let mut finding = Finding::of(vec![Difference::new(FLOW[at], ranks, gap)]);
    finding.first = finding.first.map(|first| in_step(first, now.step));
    finding.notes.push(
        [
            "The model was given other inputs, though the state before this step was the same.",
            "The inputs and the state were the same, so the forward has changed, or the random numbers that it draws.",
            "The model's outputs were the same, so the targets or the loss function have changed.",
        ][at]
            .into(),
    );
    Some(finding)
}

fn in_state(run: &Recorded, earlier: &StoredRun, pairs: &[(&Row, &Row)]) -> Finding {
    let step = pairs[0].0.step;
    let listed = in_table(&run.stored, earlier, step);
    let mut found = IndexMap::<Name, (Vec<usize>, Gap)>::new();
    for (at, part) in PARTS.into_iter().enumerate() {
        for (now, then) in pairs.iter().filter(|(now, then)| now.parts[at] != then.parts[at]) {
            let tensors = run.part(step as usize, now.rank, part);
            let in_part = Vec::from_iter(listed.iter().filter(|(line, _)| line.part == part));
            let described =
                |name: &str, text: &str| vec![(name.into(), Gap::Described(text.into()))];
            let differences: Vec<(String, Gap)> = match locator::locate(&tensors, &then.parts[at]) {
                _ if !in_part.is_empty() => {
                    in_part.iter().map(|(line, gap)| (line.name.clone(), gap.clone())).collect()
                }
                _ if tensors.is_empty() => vec![(part.into(), Gap::OnlyInReference)],
                _ if then.parts[at] == ABSENT => vec![(part.into(), Gap::OnlyInSubject)],
                Place::Tensor(name) => described(name, "different bits"),
                Place::Layer(name) => described(name, "different bits in several of its tensors"),
                Place::Several => described(part, "different bits in several layers"),
            };
            for (name, gap) in differences {
                found.entry(named(&name, part)).or_insert((Vec::new(), gap)).0.push(now.rank);
            }
        }
    }
    let tensors = found.into_iter().map(|(name, (ranks, gap))| Difference::new(name, ranks, gap));
    let mut finding = Finding::of(tensors.collect());
    let event = (step == 0).then_some(Event::Build);
    finding.first = finding.first.map(|first| First { step: Some(step), event, ..first });
    if step > 0 {
        finding.notes.push(format!(
            "The batch, the outputs and the loss of step {step} were the same. The change came after them, and before the next forward."
        ));
    }
    let rates = pairs.iter().map(|(now, then)| [now, then].map(|row| &row.figures[3]));
    if let Some([now, then]) = rates.into_iter().find(|[now, then]| now != then) {
        finding.notes.push(format!("The learning rate of that step is {now}, and was {then}."));
    }
    finding
}

pub fn in_step(first: First, step: u64) -> First {
    First { step: Some(step), event: Some(Event::Train), ..first }
}

pub fn named(name: &str, part: &str) -> Name {
    let component = match part {
        "parameters" => Component::Parameters,
        "buffers" => Component::Statistics,
        "optimizer" => Component::Optimizer,
        "averages" => Component::Ema,
        _ => Component::Other,
    };
    Name::new(name, TensorInfo::new(component, name))
}

/// The tensors that differ at the start or after the first step, of which the table has each.
fn in_table<'a>(
    run: &'a StoredRun,
    earlier: &'a StoredRun,
    step: u64,
) -> Vec<(&'a TensorLine, Gap)> {
    if step > 1 {
        return Vec::new();
    }
    let exists = |line: &&TensorLine| line.digests[step as usize] != ABSENT;
    let differs = |(now, then): (Option<&'a TensorLine>, Option<&'a TensorLine>)| match (
        now.filter(exists),
        then.filter(exists),
    ) {
        (Some(now), Some(then)) if now.shape != then.shape => {
            Some((now, Gap::Described(format!("shape {}, was {}", now.shape, then.shape))))
        }
        (Some(now), Some(then)) if now.digests[step as usize] == then.digests[step as usize] => {
            None
        }
        (Some(now), Some(_)) if step == 0 => Some((now, Gap::Described("different bits".into()))),
        (Some(now), Some(then)) => Some((now, moved("rms ", &now.rms[1], &then.rms[1]))),
        (Some(now), None) => Some((now, Gap::OnlyInSubject)),
        (None, then) => Some((then?, Gap::OnlyInReference)),
    };
    paired(run, earlier).into_iter().filter_map(differs).collect()
}

/// By position if the shapes allow it, so that a renamed layer is the same layer.
pub fn paired<'a>(
    run: &'a StoredRun,
    earlier: &'a StoredRun,
) -> Vec<(Option<&'a TensorLine>, Option<&'a TensorLine>)> {
    if run.has_same_shapes(earlier) {
        return run.tensors.iter().map(Some).zip(earlier.tensors.iter().map(Some)).collect();
    }
    let mut by_name: IndexMap<_, _> =
        run.tensors.iter().map(|line| (&line.name, (Some(line), None))).collect();
    earlier.tensors.iter().for_each(|line| by_name.entry(&line.name).or_default().1 = Some(line));
    by_name.into_values().collect()
}

pub fn moved(what: &str, now: &str, then: &str) -> Gap {
    Gap::Described(match now == then {
        true if now == ABSENT => "different bits".into(),
        true => format!("different bits, with the same {what}value to 7 digits"),
        false => format!("{what}{now}, was {then}"),
    })
}

/// Such as "`threads` is 1 (was 2)", for each key that both have.
pub fn changes<'a>(
    now: &'a IndexMap<String, String>,
    then: &'a IndexMap<String, String>,
) -> IndexMap<&'a str, String> {
    let change = |(key, now): (&'a String, &String)| {
        let then = then.get(key).filter(|then| *then != now)?;
        Some((key.as_str(), format!("`{key}` is {now} (was {then})")))
    };
    now.iter().filter_map(change).collect()
}

pub fn sentence(changes: &IndexMap<&str, String>) -> String {
    list(changes.values(), 8)
}
