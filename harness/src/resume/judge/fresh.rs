//! Faults that need no resume: a run that does not repeat itself, and ranks that part.

use super::timeline::{Stage, Timeline};
use super::{blank, convict, inputs};
use crate::compare::Verdict;
use crate::finding::{Cause, Finding};
use crate::resume::record::{Part, Record, Trait};

/// The finding, if two runs from the start differ.
pub fn between_fresh_runs(first: &Record, second: &Record) -> Option<Finding> {
    let timeline = Timeline::from_the_start(first, second);
    let unseeded =
        timeline.across_ranks(0).find_map(|at| Some((at, at.other_parameters().next()?)));
    let (at, name, mut evidence) = match unseeded {
        Some((at, model)) => {
            (at, "model", format!("Two fresh runs begin with other weights in `{model}`."))
        }
        None => {
            let parting = timeline.parting()?;
            let at = parting.at;
            let (name, what) = match parting.stage {
                _ if at.has_other_batch() => ("data.batch", "took other batches"),
                Stage::Forward => ("loss", "got other losses from the same weights and batch"),
                Stage::Gradients => ("grad", "got other gradients from the same loss"),
                _ => ("model", "updated their weights otherwise"),
            };
            (at, name, format!("In {}, two fresh runs {what}.", at.when()))
        }
    };
    let lost = inputs::lost_generators(timeline, at);
    if !lost.is_empty() {
        evidence += &format!(
            " The state of {} differs too: no seed has been set.",
            inputs::generators(&lost)
        );
    }
    let mut finding =
        Finding { sides: ["the second run".into(), "the first run".into()], ..blank(timeline) };
    convict(&mut finding, Cause::NONDETERMINISTIC, at, name, evidence);
    Some(finding)
}

/// The finding, if a model that DDP wraps is not the same on all ranks.
pub fn replicas_of_ddp(record: &Record) -> Option<Finding> {
    let mut finding =
        parted_replicas(record, |object| record.ranks[0].has(object, Trait::Replicated))?;
    finding
        .effects
        .push("A checkpoint of one rank cannot resume this run, so no resume was tried.".into());
    Some(finding)
}

/// Without DDP, ranks may differ by design. That is the fault only if the checkpoint took them for one.
pub fn replicas_by_hand(finding: &mut Finding, record: &Record) {
    let Some(mut parted) =
        parted_replicas(record, |object| !record.ranks[0].has(object, Trait::Sharded))
    else {
        return;
    };
    let merging = [Cause::ONE_REPLICA_KEPT, Cause::REPLICAS_AVERAGED, Cause::REPLICAS_MIXED];
    if finding.verdict == Verdict::Different
        && merging.into_iter().any(|cause| finding.has_cause(cause))
    {
        finding.causes.retain(|one| merging.contains(&one.cause));
        finding.causes.splice(..0, parted.causes);
        finding.first = parted.first;
    } else {
        finding.remarks.append(&mut parted.causes);
    }
}

fn parted_replicas(record: &Record, counts: impl Fn(&str) -> bool) -> Option<Finding> {
    let (timeline, first) = (Timeline::from_the_start(record, record), &record.ranks[0]);
    let (at, model) = timeline.moments().filter(|at| at.place > 0).find_map(|at| {
        let mut differing = at.actual.differing(&first.passes[at.offset], Part::Parameters);
        Some((at, differing.find(|object| first.has(object, Trait::Trained) && counts(object))?))
    })?;
    let mut evidence = format!(
        "With no interruption, `{model}` enters {} with other parameters than on rank 0.",
        at.when()
    );
    evidence += match at
        .offset
        .checked_sub(1)
        .map(|before| [at.rank, first].map(|rank| &rank.passes[before].updates))
    {
        None => " The ranks began apart.",
        Some([own, others]) if own.len() != others.len() => {
            " Only one of the two had stepped its optimizer."
        }
        Some([own, others]) if own.iter().zip(others).any(|(a, b)| a.gradients != b.gradients) => {
            " The gradients before that were not averaged."
        }
        Some([own, others]) if own.iter().zip(others).any(|(a, b)| a.settings != b.settings) => {
            " The two had stepped with other hyperparameters."
        }
        Some(_) => "",
    };
    let mut finding =
        Finding { sides: [format!("rank {}", at.rank.number), "rank 0".into()], ..blank(timeline) };
    convict(&mut finding, Cause::REPLICA_WEIGHTS_DIFFER, at, &format!("model.{model}"), evidence);
    Some(finding)
}
