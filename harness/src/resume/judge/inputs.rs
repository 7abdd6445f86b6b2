//! What a forward pass reads besides the model: its batch, and random numbers.

use super::timeline::{Moment, Timeline};
use super::{convict, counters};
use crate::compare::Verdict;
use crate::finding::{Cause, Finding};
use crate::resume::record::{Part, Pass, Trait};
use crate::support::text::list;

const GLOBAL_GENERATORS: [&str; 4] = ["python", "numpy", "torch", "cuda"];

/// Explains a forward pass that came out otherwise, if its batch or its random numbers did.
pub fn explain(finding: &mut Finding, timeline: Timeline, parting: Moment) {
    for at in timeline.across_ranks(parting.offset) {
        let lost = lost_generators(timeline, at);
        let (has_other_batch, is_misplaced) = (at.has_other_batch(), is_misplaced(at));
        // No generator sets a loader's place or a sampler's epoch.
        let is_suspect =
            |name: &&str| at.expected.has_drawn(name) || has_other_batch && !is_misplaced;
        let suspects: Vec<&str> = lost.into_iter().filter(is_suspect).collect();
        if has_other_batch
            && has_same_samples(at) != Some(true)
            && !is_due_to(&suspects, timeline, at)
        {
            convict(
                finding,
                Cause::DATA_POSITION_NOT_RESTORED,
                at,
                "data.batch",
                other_samples(timeline, at),
            );
        }
        if !suspects.is_empty() {
            blame_generators(finding, timeline, at, &suspects);
        } else if has_other_batch && has_same_samples(at) == Some(true) && finding.causes.is_empty()
        {
            let evidence = format!(
                "In {}, the same samples came out with other contents, though the generators that were watched agree.{}",
                at.when(),
                on_workers(at)
            );
            convict(finding, Cause::RNG_NOT_RESTORED, at, "data.batch", evidence);
        }
    }
}

/// Whether a pass read other data or random numbers, for a reason that cannot lie in the weights.
pub fn are_other(at: Moment) -> bool {
    let mut generators = at.expected.differing(at.actual, Part::Generator);
    generators.any(|name| at.expected.has_drawn(name) && at.actual.has_drawn(name))
        || match (&at.actual.fetch, &at.expected.fetch) {
            (Some(actual), Some(expected)) => {
                actual.batch != expected.batch && at.actual.batch != at.expected.batch
            }
            // With no loader, what the model was given may come from another model.
            _ => {
                let is_repeated =
                    || at.rank.passes.iter().any(|pass| pass.batch == at.actual.batch);
                at.actual.batch != at.expected.batch && (is_repeated() || moves_otherwise(at))
            }
        }
}

/// Whether a generator that differs has been drawn from since the pass before.
fn moves_otherwise(at: Moment) -> bool {
    let before = &at.rank.passes[at.expected.index.saturating_sub(1)];
    let mut differing = at.expected.differing(at.actual, Part::Generator);
    differing
        .any(|name| before.mark(Part::Generator, name) != at.expected.mark(Part::Generator, name))
}

/// Blames the generators that differ, if any is in use. For a difference that nothing else explains.
pub fn blame_any_generator(finding: &mut Finding, timeline: Timeline, at: Moment) {
    let lost = lost_generators(timeline, at);
    if !lost.is_empty() {
        blame_generators(finding, timeline, at, &lost);
    }
}

pub fn remark_on_generators(finding: &mut Finding, timeline: Timeline) {
    let mut lost = timeline.across_ranks(0).map(|at| lost_generators(timeline, at));
    if let Some(lost) =
        lost.find(|lost| !lost.is_empty()).filter(|_| finding.verdict < Verdict::Different)
    {
        let evidence = format!(
            "The state of {} differs after the resume, with no effect on this run's training.",
            generators(&lost)
        );
        finding.add_remark(Cause::RNG_NOT_RESTORED, evidence);
    }
}

/// Those that differ, and that the straight run draws from around this pass or later.
pub fn lost_generators<'a>(timeline: Timeline, at: Moment<'a>) -> Vec<&'a str> {
    let passes = &at.rank.passes[timeline.from.saturating_sub(1)..];
    let is_used = |name: &&str| {
        let moves = |pass: &Pass| {
            pass.mark(Part::Generator, name) != at.expected.mark(Part::Generator, name)
        };
        passes.iter().any(|pass| moves(pass) || pass.has_drawn(name))
    };
    at.expected.differing(at.actual, Part::Generator).filter(is_used).collect()
}

fn blame_generators(finding: &mut Finding, timeline: Timeline, at: Moment, names: &[&str]) {
    let tensor = format!("rng.{}", names[0]);
    let what = generators(names);
    let first = timeline.across_ranks(at.offset).next().map_or(at.expected, |first| first.expected);
    let is_rank_0s =
        |name: &&str| at.actual.mark(Part::Generator, name) == first.mark(Part::Generator, name);
    if at.place > 0 && names.iter().all(is_rank_0s) {
        let evidence = format!(
            "Entering {}, the state of {what} is rank 0's. In the straight run each rank has its own.",
            at.when()
        );
        return convict(finding, Cause::ONE_REPLICA_KEPT, at, &tensor, evidence);
    }
    let mut evidence = format!("Entering {}, the state of {what} differs", at.when());
    evidence += if at.has_other_batch() { ", and so does the batch." } else { "." };
    evidence += &match names.iter().find_map(|name| Some((name, where_set(timeline, at, name)?))) {
        Some((name, site)) => format!(
            " {site} did set `{name}`: to another state, or before something else drew from it. \
             Building a model does, and so does each new iterator of a DataLoader."
        ),
        None if names.iter().all(|name| is_as_at_first(at, name)) => {
            " It is as in a fresh start.".into()
        }
        None => String::new(),
    };
    convict(finding, Cause::RNG_NOT_RESTORED, at, &tensor, evidence + on_workers(at));
}

fn on_workers(at: Moment) -> &'static str {
    if at.expected.fetch.as_ref().is_some_and(|fetch| fetch.persistent) {
        " The loader's persistent workers are seeded once, when it starts, and no checkpoint holds \
         their generators. Turn `persistent_workers` off, or seed each sample from its index and epoch."
    } else {
        ""
    }
}

fn is_as_at_first(at: Moment, name: &str) -> bool {
    at.actual.mark(Part::Generator, name) == at.rank.passes[0].mark(Part::Generator, name)
}

fn where_set<'a>(timeline: Timeline<'a>, at: Moment, name: &str) -> Option<&'a String> {
    timeline.actual.ranks[at.place].passes[timeline.start].positioned.get(name)
}

/// "the generators `torch` and `numpy`".
pub fn generators(names: &[&str]) -> String {
    let quoted = names.iter().map(|name| format!("`{name}`"));
    format!("the generator{} {}", if names.len() > 1 { "s" } else { "" }, list(quoted, 4))
}

/// `None` where no DataLoader tells.
fn has_same_samples(at: Moment) -> Option<bool> {
    let [actual, expected] =
        [at.actual, at.expected].map(|pass| pass.fetch.as_ref()?.indices.as_ref());
    Some(actual? == expected?)
}

/// Whether other samples came from another place in the loader, or another epoch of the sampler.
fn is_misplaced(at: Moment) -> bool {
    let (Some(actual), Some(expected)) = (&at.actual.fetch, &at.expected.fetch) else {
        return false;
    };
    has_same_samples(at) != Some(true)
        && (actual.position, actual.epoch) != (expected.position, expected.epoch)
}

/// Whether restoring these generators would bring back the order of the samples. It would not inside
/// an epoch, whose order was drawn long before the save. A generator of the data's own is a part of
/// the data's position.
fn is_due_to(suspects: &[&str], timeline: Timeline, at: Moment) -> bool {
    let are_global =
        !suspects.is_empty() && suspects.iter().all(|name| GLOBAL_GENERATORS.contains(name));
    let shuffles = |name: &&str| at.rank.has(name, Trait::Shuffles);
    match has_same_samples(at) {
        Some(_) => {
            are_global
                && !is_misplaced(at)
                && !at.rank.is_inside_epoch(at.expected.index)
                && !suspects.iter().any(shuffles)
        }
        None => {
            are_global
                && !is_misplaced(at)
                && suspects.iter().any(|name| where_set(timeline, at, name).is_none())
        }
    }
}

fn other_samples(timeline: Timeline, at: Moment) -> String {
    let mut evidence = format!("In {}, the resumed run took other samples", at.when());
    if let (Some(actual), Some(expected)) = (&at.actual.fetch, &at.expected.fetch) {
        if actual.opening != expected.opening {
            evidence += &format!(": {}… instead of {}…", actual.opening, expected.opening);
        }
        if let (Some(own), Some(right)) = (actual.epoch, expected.epoch)
            && own != right
        {
            evidence += &format!(". Its sampler's epoch is {own}, and should be {right}");
        } else if actual.position != expected.position {
            evidence += &format!(
                ". It is at batch {} of its loader, and the straight run at batch {}",
                actual.position + 1,
                expected.position + 1
            );
        }
    }
    let indices = |pass: &'_ Pass| pass.fetch.as_ref().and_then(|fetch| fetch.indices.clone());
    let is_same = |pass: &&Pass| {
        pass.batch == at.actual.batch && pass.index != at.expected.index
            || indices(pass).is_some() && indices(pass) == indices(at.actual)
    };
    let nearest = at
        .rank
        .passes
        .iter()
        .filter(is_same)
        .min_by_key(|pass| pass.index.abs_diff(at.expected.index));
    evidence += &nearest.map_or(".".into(), |pass| {
        format!(". The straight run took them in step {}.", pass.steps + 1)
    });
    if at.expected.fetch.is_none() {
        evidence += &counters::evidence(timeline);
    }
    evidence
}
