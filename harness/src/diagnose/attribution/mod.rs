//! Causes from a history: where each difference arose, and which of them lasted.
//!
//! The two lineages are aligned by step. Digests say at which stages something new went wrong, and
//! only those are replayed and put before the rules. Each claim is an *origin*, whose blame flows
//! on through later steps and ends where the sides agree again.

mod changes;
mod flow;
mod pass;
mod record;
pub(super) mod timeline;

pub(super) use record::Record;

use std::collections::{BTreeSet, HashSet};

use super::Label;
use super::case::{Case, Claim, Occasion};
use super::effects::Widths;
use crate::Result;
use crate::compare::{Criteria, Difference, Pairing, Side};
use crate::finding::{Cause, Explanation, First};
use crate::state::history::{Event, MomentId};
use crate::state::{Component, Name, State, names};
use crate::support::text;
use flow::{Blame, Flow};
use timeline::{Kind, Stage, differing};

/// The most stages whose states are held at once. Past that, the first and the last are looked at.
const MAX_EXAMINED: usize = 24;

/// Where a difference arose, and why.
pub(super) struct Origin {
    pub cause: Cause,
    pub claim: Claim,
    pub first: First,
    /// It has reached no tensor but its own, as where no pass came after it.
    contained: bool,
}

/// What the history says of some differences.
#[derive(Default)]
pub(super) struct Story {
    /// What they are owed to, earliest first.
    pub causes: Vec<Origin>,
    /// What else went wrong, and did not reach them.
    pub remarks: Vec<Explanation>,
    /// The differences that no origin reached.
    pub orphans: Vec<Difference>,
    /// How far apart the sides were at each step that was looked at.
    pub widths: Vec<(u64, Widths)>,
    /// They cut a step into other batches, so that the losses of their last ones do not compare.
    pub other_batches: bool,
}

/// Follows two lineages to `ends`, and accounts for the differences found there. With the
/// `same_rate` there, a schedule that lost its place is not taken to have steered the steps.
pub(super) fn tell(
    record: &mut Record,
    ends: [MomentId; 2],
    same_rate: bool,
    labels: [Label; 2],
    differences: &[Difference],
    criteria: &Criteria,
) -> Result<Story> {
    let criteria = &Criteria { only: Vec::new(), except: Vec::new(), ..criteria.clone() };
    // Results are as old as the passes that made them.
    let passes = timeline::last_passes(&record.moments, ends);
    let (of_passes, of_ends): (Vec<_>, Vec<_>) = differences.iter().cloned().partition(|tensor| {
        passes.is_some_and(|passes| tensor.component().is_result() || passes == ends)
    });
    let mut story = Story::default();
    let by_ends = (timeline::align(&record.moments, ends), of_ends);
    let by_passes =
        passes.map(|passes| (timeline::align_passes(&record.moments, passes), of_passes));
    for (stages, differences) in [by_ends].into_iter().chain(by_passes) {
        if differences.is_empty() {
            continue;
        }
        let outputs = differences.iter().filter(|tensor| tensor.component() == Component::Outputs);
        let outputs: Vec<_> = outputs.filter(|_| passes.is_some()).cloned().collect();
        let has_results =
            passes.is_some() && differences.iter().any(|tensor| tensor.component().is_result());
        let stages = since_last_agreement(record, &stages, has_results);
        let examined = worth_examining(record, stages, has_results);
        let wanted: Vec<_> =
            examined.iter().flat_map(|&at| moments_of(record, &stages[at])).collect();
        record.fetch(wanted)?;
        let idle = same_rate.then_some(Component::Scheduler).into_iter().collect();
        let (origins, flow) = (Vec::new(), Flow { idle, ..Flow::default() });
        let mut walk = Walk { record, labels, criteria, origins, flow, story: &mut story };
        for (at, stage) in stages.iter().enumerate() {
            let outputs = if at + 1 == stages.len() { outputs.as_slice() } else { &[] };
            match &stage.kind {
                Kind::Start => walk.start(stage)?,
                Kind::Changes(changes) => walk.changes(stage, changes)?,
                Kind::Pass => walk.pass(stage, outputs, examined.contains(&at))?,
                Kind::Surplus => walk.surplus(stage)?,
            }
        }
        walk.conclude(differences);
    }
    Ok(story)
}

/// What happened before the sides last agreed explains nothing.
fn since_last_agreement<'a>(record: &Record, stages: &'a [Stage], keep_last: bool) -> &'a [Stage] {
    let candidates = &stages[..stages.len().saturating_sub(usize::from(keep_last))];
    let agreed = |stage: &Stage| differing(&record.moments, stage.after).is_empty();
    &stages[candidates.iter().rposition(agreed).map_or(0, |at| at + 1)..]
}

/// All stages but the passes in which what differed before merely goes on differing.
fn worth_examining(record: &Record, stages: &[Stage], last_too: bool) -> Vec<usize> {
    let (mut examined, mut unsettled) = (Vec::new(), true);
    for (at, stage) in stages.iter().enumerate() {
        let spread = || {
            let [before, after] =
                [stage.before, stage.after].map(|pair| differing(&record.moments, pair));
            !after.is_subset(&before)
        };
        if unsettled || stage.kind != Kind::Pass || spread() || last_too && at + 1 == stages.len() {
            examined.push(at);
        }
        // A job may train otherwise than the one that it was loaded from.
        let trained = record.moments[stage.after[0]].event == Event::Train;
        unsettled = stage.kind != Kind::Pass || unsettled && !trained;
    }
    first_and_last(examined)
}

fn first_and_last<T>(mut items: Vec<T>) -> Vec<T> {
    if items.len() > MAX_EXAMINED {
        items.drain(MAX_EXAMINED / 2..items.len() - MAX_EXAMINED / 2);
    }
    items
}

/// The moments whose values the rules want at a stage.
fn moments_of(record: &Record, stage: &Stage) -> Vec<MomentId> {
    let mut moments = stage.after.to_vec();
    match &stage.kind {
        Kind::Changes(changes) => {
            let each = first_and_last(changes.iter().collect()).into_iter();
            moments.extend(
                each.flat_map(|&(_, id)| [Some(id), record.moments[id].parent()]).flatten(),
            );
        }
        Kind::Pass if differing(&record.moments, stage.before).contains(&Component::Statistics) => {
            moments.extend(stage.before);
        }
        _ => {}
    }
    moments
}

/// The state of a walk along two lineages.
struct Walk<'a> {
    record: &'a Record<'a>,
    labels: [Label<'a>; 2],
    criteria: &'a Criteria,
    origins: Vec<Origin>,
    flow: Flow,
    story: &'a mut Story,
}

impl Walk<'_> {
    /// The differences between two states, outside their outputs.
    fn compare(&self, [a, b]: [&State; 2], gradients: bool) -> Result<Vec<Difference>> {
        let wanted = |name: &Name| match name.component() {
            Component::Gradients => gradients,
            part => !part.is_result(),
        };
        Ok(Pairing::between(a, b).compare_names(wanted, self.criteria, &())?.differences)
    }

    /// The differences between the sides after a stage, whose width is noted.
    fn survey(&mut self, stage: &Stage, gradients: bool) -> Result<Option<Vec<Difference>>> {
        let Some(states) = self.record.states(stage.after) else { return Ok(None) };
        let differences = self.compare(states, gradients)?;
        let step = self.record.moments[stage.after[0]].step;
        self.story.widths.push((step, Widths::of(&differences)));
        Ok(Some(differences))
    }

    /// Makes a claim an origin that arose at `moment`, and blames it for the claim's tensors.
    fn add(&mut self, blame: &mut Blame, moment: MomentId, cause: Cause, claim: Claim) {
        let mut tensors = claim.tensors.iter();
        let tensor =
            tensors.clone().find(|tensor| !tensor.component().is_result()).or(tensors.next());
        let Some(tensor) = tensor else { return };
        let first =
            First::at(tensor).in_moment(&self.record.moments[moment], self.record.event(moment));
        if claim.tensors.iter().any(|tensor| &*tensor.name == names::RATE) {
            self.flow.idle.remove(&Component::Scheduler);
        }
        for tensor in &claim.tensors {
            blame.entry(tensor.component()).or_default().insert(self.origins.len());
        }
        self.origins.push(Origin { cause, claim, first, contained: true });
    }

    /// Adds origins that arose outside a pass, and forgets the blame for what agrees again.
    fn settle(&mut self, stage: &Stage, claims: Vec<(MomentId, Cause, Claim)>) {
        let mut blame = std::mem::take(&mut self.flow.blame);
        for (moment, cause, claim) in claims {
            self.add(&mut blame, moment, cause, claim);
        }
        let differing = differing(&self.record.moments, stage.after);
        blame.retain(|part, _| part.is_result() || differing.contains(part));
        self.flow.blame = blame;
        self.heal_replicas(stage.after);
    }

    fn start(&mut self, stage: &Stage) -> Result<()> {
        let Some(states) = self.record.states(stage.after) else { return Ok(()) };
        let events = stage.after.map(|id| &self.record.moments[id].event);
        let skipped_keys = Side::find(
            |side| matches!(events[side], Event::Load { skipped } if !skipped.is_empty()),
        );
        let claims = if let Some(side) = skipped_keys {
            let labels = [self.labels[side], self.labels[side.other()]];
            self.change([stage.after[side], stage.after[side.other()]], labels)?
        } else {
            let differences = self.survey(stage, false)?.unwrap_or_default();
            let occasion =
                if events == [&Event::Build; 2] { Occasion::Start } else { Occasion::Unknown };
            let pairing = Pairing::between(states[0], states[1]);
            Case::new(&pairing, self.labels, self.criteria, occasion, &differences).solve()?
        };
        let moment = stage.after[skipped_keys.unwrap_or(Side::Subject)];
        self.settle(
            stage,
            claims.into_iter().map(|(cause, claim)| (moment, cause, claim)).collect(),
        );
        Ok(())
    }

    fn surplus(&mut self, stage: &Stage) -> Result<()> {
        let Some(states) = self.record.states(stage.after) else { return Ok(()) };
        let [ours, theirs] = stage.after.map(|id| self.record.moments[id].step as usize);
        let [subject, reference] = self.labels;
        let evidence = format!(
            "They are at different steps: {subject} has done {}, and {reference} {}.",
            text::count(ours, "step"),
            text::grouped(theirs),
        );
        let claim = Claim { evidence, tensors: self.compare(states, false)? };
        // The first step that only one of them took.
        let lineage =
            timeline::lineage(&self.record.moments, stage.after[Side::with_larger([ours, theirs])]);
        let beyond = |id: &MomentId| self.record.moments[*id].step as usize > ours.min(theirs);
        let moment = lineage.into_iter().find(beyond).unwrap_or(stage.after[0]);
        self.origins.iter_mut().for_each(Origin::spread);
        self.settle(stage, vec![(moment, Cause::UNEXPLAINED, claim)]);
        Ok(())
    }

    /// Where each side's replicas hold one set of statistics, what only the later ones lost is moot.
    fn heal_replicas(&mut self, moments: [MomentId; 2]) {
        let shared = |id: MomentId| {
            timeline::digests(&self.record.moments[id], Component::Statistics).len() == 1
        };
        if moments.into_iter().all(shared) {
            self.forgive(Component::Statistics, Origin::spares_first_replica);
        }
    }

    /// Stops blaming some origins for a part, as what they did to it has been written over.
    fn forgive(&mut self, part: Component, overwritten: impl Fn(&Origin) -> bool) {
        if let Some(blamed) = self.flow.blame.get_mut(&part) {
            blamed.retain(|&origin| !overwritten(&self.origins[origin]));
            if blamed.is_empty() {
                self.flow.blame.remove(&part);
            }
        }
    }

    /// Sorts the origins by whether they reach `differences`.
    fn conclude(self, differences: Vec<Difference>) {
        let names: HashSet<_> = differences.iter().map(|tensor| &tensor.name).collect();
        let reaches = |origin: &usize| {
            let origin = &self.origins[*origin];
            let compared = |tensor: &Difference| names.contains(&tensor.name);
            (!origin.contained || origin.claim.tensors.iter().any(compared))
                && self.criteria.replica.is_none_or(|replica| origin.concerns(replica))
        };
        let mut reaching = BTreeSet::new();
        for tensor in &differences {
            let mut origins = self.flow.origins(tensor.component()).filter(reaches).peekable();
            if origins.peek().is_none() {
                self.story.orphans.push(tensor.clone());
            }
            reaching.extend(origins);
        }
        let lasting: BTreeSet<_> = self.flow.blame.values().flatten().collect();
        for (at, origin) in self.origins.into_iter().enumerate() {
            if reaching.contains(&at) {
                self.story.causes.push(origin);
            } else if lasting.contains(&at) && origin.is_remarkable() {
                self.story.remarks.push(origin.claim.explanation(origin.cause));
            }
        }
    }
}

impl Origin {
    /// Notes that a pass came after it. A counter that one side does not keep feeds nothing.
    fn spread(&mut self) {
        let counter = |tensor: &Difference| tensor.name.ends_with("num_batches_tracked");
        self.contained &=
            self.cause == Cause::MISSING_TENSORS && self.claim.tensors.iter().all(counter);
    }

    /// Whether it is worth telling where it explains nothing. A copy is meant to leave much behind.
    fn is_remarkable(&self) -> bool {
        self.cause != Cause::UNEXPLAINED && self.first.event != Some(Event::Copy)
    }

    /// Whether it can have reached a replica. Only replica 0 hands its statistics to the others.
    fn concerns(&self, replica: usize) -> bool {
        self.claim.tensors.iter().any(|tensor| {
            !tensor.name.role().is_statistic()
                || tensor.replicas().iter().any(|&one| one == 0 || one == replica)
        })
    }

    /// Whether replica 0's running statistics came through it unharmed.
    fn spares_first_replica(&self) -> bool {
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
