//! What the resumed run's calls of `load_state_dict` add to the evidence.

use super::timeline::Timeline;
use super::{SIDES, blank, convict, corroborate};
use crate::finding::wording::{clause, worst};
use crate::finding::{Cause, Finding};
use crate::resume::record::{Load, Part, Rank, Trait};
use crate::support::text::{count, list, runs};

/// The finding for a run that did not resume at all. It would otherwise have every cause at once.
pub fn fresh_start(timeline: Timeline) -> Option<Finding> {
    let beginning = Timeline::from_the_start(timeline.expected, timeline.actual);
    let (first, at) = (beginning.across_ranks(0).next()?, timeline.across_ranks(0).next()?);
    let parts = [Part::Parameters, Part::Slots, Part::State];
    let is_fresh =
        parts.iter().all(|&part| first.expected.differing(first.actual, part).next().is_none());
    let loads = |rank: &Rank| rank.loads.iter().filter(|load| load.before == 0).count();
    if !is_fresh || loads(&timeline.actual.ranks[0]) > loads(at.rank) {
        return None;
    }
    let name = format!("model.{}", at.other_parameters().next()?);
    let evidence = "The resumed run began afresh: it loaded nothing, and entered training with the state of step 0. \
                    Check --resume-args, and where the script looks for its checkpoint.";
    let mut finding = blank(timeline);
    convict(&mut finding, Cause::WEIGHTS_NOT_RESTORED, at, &name, evidence.into());
    Some(finding)
}

/// The places of the ranks that loaded no model and hold other weights, while the rest are right.
pub fn ranks_passed_over(timeline: Timeline) -> Vec<usize> {
    let has_loaded = |rank: &Rank| {
        before_start(timeline, rank).any(|load| rank.has(&load.object, Trait::Trained))
    };
    let wrong = timeline.across_ranks(0).filter(|at| at.other_parameters().next().is_some());
    let places: Vec<usize> = wrong.map(|at| at.place).collect();
    let ranks = &timeline.actual.ranks;
    let holds =
        ranks.iter().any(has_loaded) && !places.iter().any(|&place| has_loaded(&ranks[place]));
    if holds { places } else { Vec::new() }
}

pub fn explain(finding: &mut Finding, timeline: Timeline, passed_over: &[usize]) {
    if !passed_over.is_empty() {
        let ranks = format!(
            "rank{} {}",
            if passed_over.len() > 1 { "s" } else { "" },
            runs(passed_over, 4)
        );
        let evidence =
            format!("The checkpoint was not loaded on {ranks}, and no broadcast made up for it.");
        // The rule's own evidence takes what was left out of the comparison for equal.
        let how = worst(&finding.tensors).map(|tensor| clause(tensor, SIDES)).unwrap_or_default();
        for one in finding.causes.iter_mut().filter(|one| one.cause == Cause::WEIGHTS_NOT_RESTORED)
        {
            one.evidence = format!("On {ranks}, {how}.");
        }
        finding.add_cause(Cause::REPLICA_WEIGHTS_DIFFER, evidence);
    }
    let rank = &timeline.actual.ranks[0];
    let is_model_wrong = finding.tensors.iter().any(|tensor| tensor.component().is_model());
    let causes =
        [Cause::WEIGHTS_NOT_RESTORED, Cause::STATISTICS_NOT_RESTORED, Cause::EMA_NOT_RESTORED];
    let cause = causes.into_iter().find(|&cause| finding.has_cause(cause));
    for load in before_start(timeline, rank).filter(|load| !load.missing.is_empty()) {
        match (prefix_fault(load), cause) {
            (Some(evidence), _) if is_model_wrong || cause.is_some() => {
                finding.add_cause(Cause::KEY_PREFIX, evidence)
            }
            (None, Some(cause)) => {
                let (keys, some) = (count(load.missing.len(), "key"), list(&load.missing, 2));
                corroborate(
                    finding,
                    cause,
                    &format!(
                        "{} found no value for {keys} of `{}`: {some}.",
                        load.site, load.object
                    ),
                );
            }
            _ => {}
        }
    }
    finding.causes.sort_by_key(|one| one.cause != Cause::KEY_PREFIX);
    let Some(entering) = rank.passes.get(timeline.start) else { return };
    if !entering.edited.is_empty() {
        let sentence = format!(
            "After loading, and with no optimizer's step, the script changed {}, as an initialisation that runs again would.",
            list(&entering.edited, 3)
        );
        corroborate(finding, Cause::WEIGHTS_NOT_RESTORED, &sentence);
    }
    let has_strays =
        |rank: &Rank| rank.objects.values().any(|one| one.traits.contains(&Trait::Unattached));
    if has_strays(rank) && !has_strays(&timeline.expected.ranks[0]) {
        finding.causes.retain(|one| one.cause != Cause::PERMUTED);
        let evidence = "The optimizer updates tensors that are no longer the model's. Build it after \
                        `load_state_dict(assign=True)`, or after loading a pickled model.";
        corroborate(finding, Cause::OPTIMIZER_NOT_RESTORED, evidence);
        finding.add_cause(Cause::OPTIMIZER_NOT_RESTORED, evidence);
    }
}

/// Whether the resumed run loaded an object on this rank.
pub fn was_loaded(timeline: Timeline, place: usize, object: &str) -> bool {
    before_start(timeline, &timeline.actual.ranks[place]).any(|load| load.object == object)
}

fn before_start<'a>(
    timeline: Timeline,
    rank: &'a Rank,
) -> impl Iterator<Item = &'a Load> + use<'a> {
    let start = timeline.start;
    rank.loads.iter().filter(move |load| load.before <= start)
}

/// Says so, where the keys that a load dropped are the module's own but for a prefix.
fn prefix_fault(load: &Load) -> Option<String> {
    let shared = |long: &[String], short: &[String]| {
        let prefixes = long.iter().filter_map(|key| key.strip_suffix(short.first()?.as_str()));
        let prefix =
            prefixes.filter(|prefix| prefix.ends_with('.')).min_by_key(|prefix| prefix.len())?;
        Some((prefix.to_owned(), long.iter().filter(|key| key.starts_with(prefix)).count()))
    };
    let Load { site, object, skipped, missing, .. } = load;
    if let Some((prefix, keys)) = shared(skipped, missing) {
        return Some(format!(
            "{site} dropped {} with prefix `{prefix}`, which `{object}` does not have.",
            count(keys, "key")
        ));
    }
    let (prefix, _) = shared(missing, skipped)?;
    Some(format!(
        "{site} dropped {} for lack of the prefix `{prefix}`.",
        count(skipped.len(), "key")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(skipped: &[&str], missing: &[&str]) -> Option<String> {
        let [skipped, missing] =
            [skipped, missing].map(|keys| keys.iter().map(|&key| key.into()).collect());
        prefix_fault(&Load {
            object: "net".into(),
            before: 0,
            site: "t.py:7".into(),
            skipped,
            missing,
        })
    }

    #[test]
    fn a_prefix_may_be_on_either_side_and_ends_at_a_dot() {
        let (bare, wrapped) = (["w", "fc.w"], ["module.fc.w", "module.w"]);
        assert!(
            fault(&wrapped, &bare)
                .unwrap()
                .starts_with("t.py:7 dropped 2 keys with prefix `module.`")
        );
        assert!(fault(&bare, &wrapped).unwrap().ends_with("for lack of the prefix `module.`."));
        assert_eq!([fault(&["new_w"], &bare), fault(&[], &bare)], [None, None]);
    }
}
