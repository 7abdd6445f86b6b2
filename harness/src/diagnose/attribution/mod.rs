//! Causes from a history: where each difference arose, and which of them lasted.
//!
//! The two histories are aligned by step. Digests show at which stages a new difference appeared, and
//! only those are replayed for the rules. Each claim becomes an `Origin`. It is blamed for what later
//! steps compute from its tensors, until the sides match again.
//!
//! A load or a copy continues its source's history. A change on one side is compared with the state
//! that it started from, so an earlier fault does not hide it. In a step that both sides took, the
//! rules get only what earlier differences do not account for.

mod changes;
mod flow;
mod pass;
mod replay;
pub(super) mod timeline;

pub(super) use replay::Replay;

use std::collections::{BTreeSet, HashSet};

use super::Label;
use super::case::{Case, Claim, Occasion};
use super::effects::MaxDifferences;
use crate::Result;
use crate::compare::{Criteria, Difference, Pairing, Side};
use crate::finding::{Cause, Explanation, First};
use crate::state::history::{Event, MomentId};
use crate::state::{Component, Name, Role, State, names};
use crate::support::text;
use flow::{Blame, Flow};
use timeline::{Kind, Stage, differing};

/// The maximum number of stages in memory. Beyond it, only the first and the last ones are examined.
const MAX_EXAMINED: usize = 24;

/// Where a difference arose, and why.
pub(super) struct Origin {
    pub cause: Cause,
    pub claim: Claim,
    pub first: First,
    /// It affects only its own tensors, for example because no pass came after it.
    is_local: bool,
}

/// The explanation that a history gives for some differences.
#[derive(Default)]
pub(super) struct Attribution {
    /// Their causes, earliest first.
    pub causes: Vec<Origin>,
    /// Other faults, which did not affect them.
    pub remarks: Vec<Explanation>,
    /// The differences that no origin explains.
    pub unattributed: Vec<Difference>,
    /// The largest differences at each step that was examined.
    pub sizes: Vec<(u64, MaxDifferences)>,
    /// The sides split a step into different batches, so their last losses cannot be compared.
    pub different_batches: bool,
}

/// Follows two histories to `ends`, and explains the differences there. With the `same_rate` at the
/// end, a scheduler that lost its position is not blamed for the steps.
pub(super) fn attribute(
    replay: &mut Replay,
    ends: [MomentId; 2],
    same_rate: bool,
    labels: [Label; 2],
    differences: &[Difference],
    criteria: &Criteria,
) -> Result<Attribution> {
    let criteria = &Criteria { only: Vec::new(), except: Vec::new(), ..criteria.clone() };
    // Outputs and gradients belong to the pass that made them.
    let passes = timeline::last_passes(&replay.moments, ends);
    let (of_passes, of_ends): (Vec<_>, Vec<_>) = differences.iter().cloned().partition(|tensor| {
        passes.is_some_and(|passes| tensor.component().is_result() || passes == ends)
    });
    let mut attribution = Attribution::default();
    let by_ends = (timeline::align(&replay.moments, ends), of_ends);
    let by_passes =
        passes.map(|passes| (timeline::align_passes(&replay.moments, passes), of_passes));
    for (stages, differences) in [by_ends].into_iter().chain(by_passes) {
        if differences.is_empty() {
            continue;
        }
        let outputs = differences.iter().filter(|tensor| tensor.component() == Component::Outputs);
        let outputs: Vec<_> = outputs.filter(|_| passes.is_some()).cloned().collect();
        let has_results =
            passes.is_some() && differences.iter().any(|tensor| tensor.component().is_result());
        let stages = since_last_agreement(replay, &stages, has_results);
        let examined = stages_to_examine(replay, stages, has_results);
        let wanted: Vec<_> =
            examined.iter().flat_map(|&at| moments_of(replay, &stages[at])).collect();
        replay.fetch(wanted)?;
        let inactive = same_rate.then_some(Component::Scheduler).into_iter().collect();
        let (origins, flow) = (Vec::new(), Flow { inactive, ..Flow::default() });
        let mut walk =
            Walk { replay, labels, criteria, origins, flow, attribution: &mut attribution };
        for (at, stage) in stages.iter().enumerate() {
            let outputs = if at + 1 == stages.len() { outputs.as_slice() } else { &[] };
            match &stage.kind {
                Kind::Start => walk.start(stage)?,
                Kind::Changes(changes) => walk.changes(stage, changes)?,
                Kind::Pass => walk.pass(stage, outputs, examined.contains(&at))?,
                Kind::ExtraSteps => walk.extra_steps(stage)?,
            }
        }
        walk.finish(differences);
    }
    Ok(attribution)
}

/// What happened before the sides last agreed explains nothing.
fn since_last_agreement<'a>(replay: &Replay, stages: &'a [Stage], keep_last: bool) -> &'a [Stage] {
    let candidates = &stages[..stages.len().saturating_sub(usize::from(keep_last))];
    let agreed = |stage: &Stage| differing(&replay.moments, stage.after).is_empty();
    &stages[candidates.iter().rposition(agreed).map_or(0, |at| at + 1)..]
}

/// All stages, except passes in which no new component begins to differ.
fn stages_to_examine(replay: &Replay, stages: &[Stage], last_too: bool) -> Vec<usize> {
    let (mut examined, mut just_changed) = (Vec::new(), true);
    for (at, stage) in stages.iter().enumerate() {
        let spread = || {
            let [before, after] =
                [stage.before, stage.after].map(|pair| differing(&replay.moments, pair));
            !after.is_subset(&before)
        };
        if just_changed
            || stage.kind != Kind::Pass
            || spread()
            || last_too && at + 1 == stages.len()
        {
            examined.push(at);
        }
        // A job may train differently from the one that it was loaded from.
        let trained = replay.moments[stage.after[0]].event == Event::Train;
        just_changed = stage.kind != Kind::Pass || just_changed && !trained;
    }
    first_and_last(examined)
}

fn first_and_last<T>(mut items: Vec<T>) -> Vec<T> {
    if items.len() > MAX_EXAMINED {
        items.drain(MAX_EXAMINED / 2..items.len() - MAX_EXAMINED / 2);
    }
    items
}

/// The moments whose values the rules need at a stage.
fn moments_of(replay: &Replay, stage: &Stage) -> Vec<MomentId> {
    let mut moments = stage.after.to_vec();
    match &stage.kind {
        Kind::Changes(changes) => {
            let each = first_and_last(changes.iter().collect()).into_iter();
            moments.extend(
                each.flat_map(|&(_, id)| [Some(id), replay.moments[id].parent()]).flatten(),
            );
        }
        Kind::Pass if differing(&replay.moments, stage.before).contains(&Component::Statistics) => {
            moments.extend(stage.before);
        }
        _ => {}
    }
    moments
}

/// The state of a walk along two histories.
struct Walk<'a> {
    replay: &'a Replay<'a>,
    labels: [Label<'a>; 2],
    criteria: &'a Criteria,
    origins: Vec<Origin>,
    flow: Flow,
    attribution: &'a mut Attribution,
}

impl Walk<'_> {
    /// The differences between two states, without their outputs.
    fn compare(&self, [a, b]: [&State; 2], gradients: bool) -> Result<Vec<Difference>> {
        let wanted = |name: &Name| match name.component() {
            Component::Gradients => gradients,
            part => !part.is_result(),
        };
        Ok(Pairing::between(a, b).compare_names(wanted, self.criteria, &())?.differences)
    }

    /// The differences between the sides after a stage. Their size is recorded.
    fn compare_after(&mut self, stage: &Stage, gradients: bool) -> Result<Option<Vec<Difference>>> {
        let Some(states) = self.replay.states(stage.after) else { return Ok(None) };
        let differences = self.compare(states, gradients)?;
        let step = self.replay.moments[stage.after[0]].step;
        self.attribution.sizes.push((step, MaxDifferences::of(&differences)));
        Ok(Some(differences))
    }

    /// Adds a claim as an origin at `moment`, and blames it for the claim's tensors.
    fn add(&mut self, blame: &mut Blame, moment: MomentId, cause: Cause, claim: Claim) {
        let mut tensors = claim.tensors.iter();
        let tensor =
            tensors.clone().find(|tensor| !tensor.component().is_result()).or(tensors.next());
        let Some(tensor) = tensor else { return };
        let first =
            First::at(tensor).in_moment(&self.replay.moments[moment], self.replay.event(moment));
        if claim.tensors.iter().any(|tensor| names::is_scheduled(&tensor.name)) {
            self.flow.inactive.remove(&Component::Scheduler);
        }
        for tensor in &claim.tensors {
            blame.entry(tensor.component()).or_default().insert(self.origins.len());
        }
        self.origins.push(Origin { cause, claim, first, is_local: true });
    }

    /// Adds origins that arose outside a pass, and clears the blame for what matches again.
    fn add_origins(&mut self, stage: &Stage, claims: Vec<(MomentId, Cause, Claim)>) {
        let mut blame = std::mem::take(&mut self.flow.blame);
        for (moment, cause, claim) in claims {
            self.add(&mut blame, moment, cause, claim);
        }
        let differing = differing(&self.replay.moments, stage.after);
        blame.retain(|part, _| part.is_result() || differing.contains(part));
        self.flow.blame = blame;
        self.clear_blame_after_broadcast(stage.after);
    }

    fn start(&mut self, stage: &Stage) -> Result<()> {
        let Some(states) = self.replay.states(stage.after) else { return Ok(()) };
        let events = stage.after.map(|id| &self.replay.moments[id].event);
        let skipped_keys = Side::find(
            |side| matches!(events[side], Event::Load { skipped } if !skipped.is_empty()),
        );
        let claims = if let Some(side) = skipped_keys {
            let labels = [self.labels[side], self.labels[side.other()]];
            self.change([stage.after[side], stage.after[side.other()]], labels)?
        } else {
            let differences = self.compare_after(stage, false)?.unwrap_or_default();
            let occasion =
                if events == [&Event::Build; 2] { Occasion::Start } else { Occasion::Unknown };
            let pairing = Pairing::between(states[0], states[1]);
            Case::new(&pairing, self.labels, self.criteria, occasion, &differences).solve()?
        };
        let moment = stage.after[skipped_keys.unwrap_or(Side::Subject)];
        self.add_origins(
            stage,
            claims.into_iter().map(|(cause, claim)| (moment, cause, claim)).collect(),
        );
        Ok(())
    }

    fn extra_steps(&mut self, stage: &Stage) -> Result<()> {
        let Some(states) = self.replay.states(stage.after) else { return Ok(()) };
        let [ours, theirs] = stage.after.map(|id| self.replay.moments[id].step as usize);
        let [subject, reference] = self.labels;
        let evidence = format!(
            "They are at different steps: {subject} has done {}, and {reference} {}.",
            text::count(ours, "step"),
            text::grouped(theirs),
        );
        let claim = Claim { evidence, tensors: self.compare(states, false)? };
        // The first step that only one of them took.
        let ancestry = timeline::ancestry(
            &self.replay.moments,
            stage.after[Side::with_larger([ours, theirs])],
        );
        let beyond = |id: &MomentId| self.replay.moments[*id].step as usize > ours.min(theirs);
        let moment = ancestry.into_iter().find(beyond).unwrap_or(stage.after[0]);
        self.origins.iter_mut().for_each(Origin::spread);
        self.add_origins(stage, vec![(moment, Cause::UNEXPLAINED, claim)]);
        Ok(())
    }

    /// Once each side's replicas share their statistics, only replica 0's still matter.
    fn clear_blame_after_broadcast(&mut self, moments: [MomentId; 2]) {
        let shared = |id: MomentId| {
            timeline::digests(&self.replay.moments[id], Component::Statistics).len() == 1
        };
        if moments.into_iter().all(shared) {
            self.clear_blame(Component::Statistics, Origin::leaves_replica_0_intact);
        }
    }

    /// Stops blaming some origins for a component, since their effect on it was overwritten.
    fn clear_blame(&mut self, part: Component, overwritten: impl Fn(&Origin) -> bool) {
        if let Some(blamed) = self.flow.blame.get_mut(&part) {
            blamed.retain(|&origin| !overwritten(&self.origins[origin]));
            if blamed.is_empty() {
                self.flow.blame.remove(&part);
            }
        }
    }

    /// Origins that affect `differences` become causes. Others that lasted become remarks.
    fn finish(self, differences: Vec<Difference>) {
        let names: HashSet<_> = differences.iter().map(|tensor| &tensor.name).collect();
        let reaches = |origin: &usize| {
            let origin = &self.origins[*origin];
            let compared = |tensor: &Difference| names.contains(&tensor.name);
            (!origin.is_local || origin.claim.tensors.iter().any(compared))
                && self.criteria.replica.is_none_or(|replica| origin.can_reach(replica))
        };
        let mut reaching = BTreeSet::new();
        for tensor in &differences {
            let mut origins = self.flow.origins(tensor.component()).filter(reaches).peekable();
            if origins.peek().is_none() {
                self.attribution.unattributed.push(tensor.clone());
            }
            reaching.extend(origins);
        }
        let lasting: BTreeSet<_> = self.flow.blame.values().flatten().collect();
        for (at, origin) in self.origins.into_iter().enumerate() {
            if reaching.contains(&at) {
                self.attribution.causes.push(origin);
            } else if lasting.contains(&at) && origin.is_worth_a_remark() {
                self.attribution.remarks.push(origin.claim.explanation(origin.cause));
            }
        }
    }
}

impl Origin {
    /// Records that a pass came after it. A missing `num_batches_tracked` affects nothing else.
    fn spread(&mut self) {
        let counter = |tensor: &Difference| tensor.name.role() == Role::BatchCount;
        self.is_local &=
            self.cause == Cause::MISSING_TENSORS && self.claim.tensors.iter().all(counter);
    }

    /// Whether to report it even if it explains nothing. A copy is meant to leave things out.
    fn is_worth_a_remark(&self) -> bool {
        self.cause != Cause::UNEXPLAINED && self.first.event != Some(Event::Copy)
    }

    /// Whether it can have affected a replica. Only replica 0 broadcasts its statistics.
    fn can_reach(&self, replica: usize) -> bool {
        self.claim.tensors.iter().any(|tensor| {
            !tensor.name.role().is_statistic()
                || tensor.replicas().iter().any(|&one| one == 0 || one == replica)
        })
    }

    /// Whether it left replica 0's running statistics unchanged.
    fn leaves_replica_0_intact(&self) -> bool {
        let outside_first = |tensor: &Difference| {
            tensor.component() == Component::Statistics && !tensor.pairs.contains(&[0, 0])
        };
        let of_model = self.claim.tensors.iter().filter(|tensor| tensor.component().is_model());
        let mut of_model = of_model.peekable();
        of_model.peek().is_some()
            && of_model.all(|tensor| {
                outside_first(tensor)
                    || self.cause == Cause::ONE_REPLICA_KEPT
                        && tensor.component() == Component::Statistics
            })
    }
}
