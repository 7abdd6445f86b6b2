//! Goes through the steps of two runs, and keeps the first difference of each kind.

use super::gaps::{self, Gradients};
use super::second_look::Suspect;
use super::step::{Joined, StepPair};
use super::{factors, hyperparameters, inputs, state};
use crate::compare::tolerance;
use crate::diagnose::observations::{At, Draw, How, RunDifference};
use crate::script::recording::lockstep::{Measure, Role};
use crate::script::recording::{Kind, Recording};
use crate::support::text::count;

/// A small difference in so many steps in a row is no single jump.
const IN_A_ROW: usize = 4;

#[derive(Default)]
pub struct Seen {
    pub differences: Vec<(At, RunDifference)>,
    /// The steps that need a second look.
    pub suspects: Vec<Suspect>,
    /// The steps in which a tiny gradient first differs.
    pub tiny: Vec<Suspect>,
    /// Why the runs cannot be said to agree.
    pub doubts: Vec<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// The steps that a second look showed to be rounding.
    pub jumps: usize,
    /// The steps that both runs made, and those of them whose tensors were compared.
    pub steps: [usize; 2],
    /// The most tensors that were compared in a step.
    pub compared: usize,
    /// The first step in which any bit differs.
    pub first_rounded: Option<u64>,
    /// The largest difference that passed as rounding, as a fraction of the whole gradient's norm.
    pub largest_rounding: f64,
    pub is_compiled: bool,
    /// The loss in each step, for the subject and the reference.
    pub losses: [Vec<(u64, f64)>; 2],
}

impl Seen {
    /// `runs` are the one that followed and the one that led.
    pub fn between(runs: [&Recording; 2]) -> Self {
        let numbers = runs[0].ranks[0].steps.keys();
        let pairs = Vec::from_iter(numbers.filter_map(|&number| StepPair::of(runs, number)));
        let mut scan = Scan { is_unbroken: true, ..Scan::default() };
        for (index, pair) in pairs.iter().enumerate() {
            if index == 0 {
                scan.seen.add(pair.at(), state::start(&pair.actual));
            }
            scan.step(pair, Joined::of(runs[0], pair.number + 1));
        }
        scan.finish(runs, &pairs)
    }

    /// Unless it has one of that kind from an earlier step.
    pub fn add(&mut self, at: At, difference: Option<RunDifference>) {
        let Some(new) = difference else { return };
        let is_same = |(_, known): &(At, RunDifference)| {
            known.how.is_same_kind(&new.how)
                && known.how.is_split_effect() == new.how.is_split_effect()
        };
        if !self.differences.iter().any(is_same) {
            let place =
                self.differences.partition_point(|(own, _)| own.steps_done <= at.steps_done);
            self.differences.insert(place, (at, new));
        }
    }

    pub fn has(&self, fits: impl Fn(&How) -> bool) -> bool {
        self.differences.iter().any(|(_, one)| fits(&one.how))
    }
}

#[derive(Default)]
struct Scan<'a> {
    seen: Seen,
    peak: f64,
    /// Every step so far was taken from the leading run, so the optimizers' states are the same.
    is_unbroken: bool,
    /// A hyperparameter that has differed in an update.
    not_taken: Option<&'a str>,
    /// Why the updates cannot be said to agree.
    update_doubt: Option<String>,
    /// Whether different inputs mean different gradients, once a step has shown it.
    inputs_matter: Option<bool>,
    /// The outputs have differed in a step whose gradients matched.
    has_other_outputs: bool,
    /// For each step whose gradients were compared.
    suspects: Vec<Option<Suspect>>,
    /// The steps that 16-bit rounding may explain, and those with other random numbers.
    rounded: Vec<Gradients<'a>>,
    random: Vec<Gradients<'a>>,
    /// For each step whose gradients no optimizer showed, how its update differs.
    by_hand: Vec<Option<(At, RunDifference)>>,
}

impl<'a> Scan<'a> {
    /// `next` is the subject's next step.
    fn step(&mut self, pair: &StepPair<'a>, next: Option<Joined<'a>>) {
        let at = pair.at();
        self.count(pair);
        self.seen.add(at, hyperparameters::difference(pair));
        self.not_taken = self.not_taken.or(hyperparameters::not_taken(pair));
        if let Some(key) = hyperparameters::between_ranks(pair) {
            let doubt = || format!("In {at}, `{key}` also differs between the ranks of one run.");
            self.update_doubt.get_or_insert_with(doubt);
        }
        let unpaired = state::unpaired(&pair.actual);
        if !unpaired.is_empty() && self.seen.steps[0] > 1 {
            self.seen.add(at, Some(RunDifference::new(How::Trained, unpaired)));
        }
        let gradients = Gradients::of(pair, self.peak);
        let [own, right] = pair.both(|step| step.updates().count());
        if self.is_unbroken && own != right && pair.actual.ranks[0].0.has_any(Kind::Scaler) {
            self.is_unbroken = false;
            self.seen.warnings.push(format!(
                "The gradient scaler of only one run skipped {at}. The optimizers' updates were not compared after that."
            ));
        }
        self.is_unbroken &= pair.actual.state().is_some();
        let next = next.filter(|next| self.is_unbroken && next.state().is_some());
        let has_gradients = gradients.is_some();
        let is_sound = match (gradients, &next) {
            (Some(gradients), _) => self.gradients(pair, gradients),
            (None, Some(next)) => self.update_by_hand(pair, next),
            (None, None) => {
                self.explain_by_inputs(pair, None);
                false
            }
        };
        if let Some(next) = next {
            self.result(pair, &next, has_gradients, is_sound);
        }
    }

    fn count(&mut self, pair: &StepPair) {
        let seen = &mut self.seen;
        let state = pair.actual.state();
        seen.steps[0] += 1;
        seen.steps[1] += usize::from(state.is_some());
        seen.is_compiled |=
            pair.both(|step| step.parts().any(|part| part.is_compiled)) != [false; 2];
        for (losses, loss) in seen.losses.iter_mut().zip(pair.both(Joined::loss)) {
            losses.extend(loss.map(|loss| (pair.number + 1, loss)));
        }
        let all = Vec::from_iter(state.iter().flatten().copied().chain(pair.actual.gradients()));
        let compared = all.iter().filter(|(rank, _)| *rank == 0).map(|(_, one)| one.compared);
        seen.compared = seen.compared.max(compared.sum());
        if seen.first_rounded.is_some() {
            return;
        }
        let [own, right] =
            pair.both(|step| Vec::from_iter(step.passes().map(|pass| &pass.loss_digest)));
        let is_after_gap =
            !self.is_unbroken && state.iter().flatten().any(|(_, one)| !one.different.is_empty());
        let is_unseen =
            is_after_gap || state.is_none() && !pair.is_split_differently() && own != right;
        if is_unseen && seen.steps[1] > 0 {
            seen.doubts.push(format!(
                "The runs had the same bits at first, and by {} they do not. The step in which that began was not stored: raise --disk.",
                pair.at()
            ));
        }
        if is_unseen || all.iter().any(|(_, one)| !one.different.is_empty()) {
            seen.first_rounded = Some(pair.number);
        }
    }

    /// Whether they match.
    fn gradients(&mut self, pair: &StepPair<'a>, gradients: Gradients<'a>) -> bool {
        let (at, found) = (pair.at(), gradients.beyond_rounding());
        self.peak = gradients.peak;
        let is_hidden = self.seen.has(How::is_split_effect);
        let tensors = gaps::differences(&found);
        // Only a factor that no rounding reaches needs no second look.
        let is_clear = |one: &RunDifference| {
            let limit = (4.0 * gradients.limit()).max(0.05);
            matches!(&one.how, How::Scale(scale) if scale.factors.iter().any(|one| (one - 1.0).abs() > limit))
                && found.iter().any(|(_, one)| gradients.is_large(one))
        };
        let scale = factors::scale(&gradients).filter(is_clear);
        let mut suspect = None;
        if let Some(own) = factors::between_ranks(pair, &gradients) {
            self.seen.add(at, Some(own));
        } else if let Some(cause) =
            self.explain_by_inputs(pair, Some(!found.is_empty() && scale.is_none()))
        {
            if matches!(cause, How::Random(Draw::Batch { .. } | Draw::Split | Draw::Compiled)) {
                self.random.push(gradients);
            }
            self.suspects.push(None);
            return false;
        } else if found.is_empty() {
            let sum = |term: fn(&Measure) -> f64| {
                gradients.different.iter().map(|(_, one)| term(one)).sum::<f64>()
            };
            let share = (sum(|one| one.gap) / sum(|one| one.size)).sqrt();
            if gradients.size > 0.1 * gradients.peak && share < gradients.limit() {
                self.seen.largest_rounding = self.seen.largest_rounding.max(share);
            }
            let tiny = Suspect::of_tiny(pair.number, &gradients, &self.seen.tiny);
            self.seen.tiny.extend(tiny.filter(|_| !is_hidden));
            self.has_other_outputs |= pair.outputs_match() == Some(false);
            self.rounded.extend(Some(gradients).filter(|one| one.half.is_some()));
        } else if let Some(known) = inputs::weighting(pair, tensors).or(scale) {
            self.seen.add(at, Some(known));
        } else if !is_hidden {
            suspect = Suspect::of(pair.number, &gradients);
        }
        self.suspects.push(suspect);
        found.is_empty()
    }

    /// Adds what the step read differently, and returns the first of that. `differs` says whether
    /// its result differs, if that is known.
    fn explain_by_inputs(&mut self, pair: &StepPair, differs: Option<bool>) -> Option<How> {
        let at = pair.at();
        if let Some(batch) = inputs::batch(pair) {
            self.inputs_matter = self.inputs_matter.or(differs);
            if self.inputs_matter != Some(false) && differs != Some(false) {
                let how = batch.how.clone();
                // Other dropout masks leave the generator elsewhere, and so change later batches.
                let is_news =
                    !self.seen.has(|one| matches!(one, How::Samples { .. } | How::Random(_)));
                self.seen.add(at, Some(batch).filter(|_| is_news));
                return Some(how);
            }
        }
        let random = inputs::random(pair).filter(|_| differs == Some(true));
        // A 16-bit type may hide it in the gradients.
        let counts = differs == Some(true) || differs.is_some() && pair.half().is_some();
        let statistics = inputs::batch_statistics(pair).filter(|_| counts);
        let how = random.as_ref().or(statistics.as_ref()).map(|one| one.how.clone());
        self.seen.add(at, statistics);
        self.seen.add(at, random);
        how
    }

    /// Whether it matches. With no gradients, only the next weights show what a step did.
    fn update_by_hand(&mut self, pair: &StepPair, next: &Joined) -> bool {
        let limit = tolerance::one_call(pair.half()).max(tolerance::GRADIENT_JUMP);
        let found = gaps::in_state(next, &[Role::Trained], limit);
        let is_explained = self.explain_by_inputs(pair, Some(!found.is_empty())).is_some();
        let difference = state::changed(How::UpdateByHand, &found).filter(|_| !is_explained);
        self.by_hand.push(difference.map(|one| (pair.at(), one)));
        found.is_empty()
    }

    /// The state after a step. `is_sound` says that its passes matched.
    fn result(&mut self, pair: &StepPair, next: &Joined, has_gradients: bool, is_sound: bool) {
        let (at, seen) = (pair.at(), &mut self.seen);
        // The optimizer's state keeps the first difference.
        if has_gradients && !seen.has(|how| matches!(how, How::Trained)) {
            let found = gaps::in_state(next, &[Role::Trained], tolerance::UPDATE);
            match self.not_taken {
                None => seen.add(at, state::changed(How::Update, &found)),
                Some(key) if !found.is_empty() => {
                    let doubt =
                        || format!("With a different `{key}`, the updates could not be compared.");
                    self.update_doubt.get_or_insert_with(doubt);
                }
                Some(_) => {}
            }
        }
        if !is_sound {
            return;
        }
        let limit = tolerance::one_call(pair.half()).max(tolerance::CLEAR_MARGIN * tolerance::RTOL);
        if let Some(buffers) =
            state::changed(How::Buffers, &gaps::in_state(next, &[Role::Buffer], limit))
        {
            seen.add(at, inputs::running_statistics(pair, &buffers.tensors).or(Some(buffers)));
        }
        let is_undone = |how: &How| matches!(how, How::Start | How::Hyperparameters(_));
        if self.not_taken.is_none() && seen.differences.iter().all(|(_, one)| is_undone(&one.how)) {
            seen.add(
                at,
                state::changed(How::Average, &gaps::in_state(next, &[Role::Average], limit)),
            );
            seen.add(at, state::evaluation(pair).filter(|_| !self.has_other_outputs));
        }
    }

    fn finish(mut self, runs: [&Recording; 2], pairs: &[StepPair]) -> Seen {
        let Some((first, last)) = pairs.first().zip(pairs.last()) else {
            self.seen.doubts.push("The runs have no training step in common.".into());
            return self.seen;
        };
        let seen = &mut self.seen;
        let made = runs.map(|run| {
            let last = run.ranks[0].steps.iter().rfind(|(_, step)| !step.parts.is_empty());
            last.map_or(0, |(number, _)| number + 1)
        });
        if made[0] != made[1] && !seen.has(|how| matches!(how, How::Samples { .. })) {
            seen.add(
                last.at(),
                Some(RunDifference::new(How::Steps(made), last.differs_in("data.steps"))),
            );
        }
        if !seen.has(How::is_in_pass) {
            seen.add(first.at(), factors::below_rounding(&self.rounded));
        }
        if !seen.has(How::is_split_effect) {
            seen.add(first.at(), factors::between_norms(&self.random));
        }
        seen.doubts.extend(self.update_doubt);
        let end = Joined::of(runs[0], last.number + 1).and_then(|next| next.state());
        if end.iter().flatten().any(|(_, one)| !one.different.is_empty()) {
            seen.first_rounded.get_or_insert(last.number + 1);
        }
        let is_in_end = |(at, one): &(At, RunDifference)| {
            at.steps_done == last.number
                && matches!(one.how, How::Update | How::Buffers | How::Average)
        };
        if seen.differences.iter().any(is_in_end) {
            seen.notes.push(
                "That is the last step, so what the script does to the model afterwards counts too."
                    .into(),
            );
        }
        if self.is_unbroken && end.is_none() && made[0] == made[1] {
            seen.warnings.push(
                "The last step's update was not compared: a run did not show the state that it left."
                    .into(),
            );
        }
        let updates = Vec::from_iter(self.by_hand.iter().flatten());
        if let Some((at, difference)) = updates.first() {
            if 2 * updates.len() > self.by_hand.len() || seen.first_rounded > Some(at.steps_done) {
                seen.add(*at, Some(difference.clone()));
            } else {
                seen.doubts.push(format!(
                    "The update differs in {}, first in {at}. No optimizer shows the gradients, so that may be rounding.",
                    count(updates.len(), "step")
                ));
            }
        }
        seen.first_rounded = seen.first_rounded.map(|step| step.min(last.number));
        if first.actual.first().entry.has_parts {
            seen.doubts.push(
                "The ranks hold parts of the model that cannot be joined, as under ZeRO, FSDP1 or \
                 pipeline parallelism. Only the samples and the schedule were compared."
                    .into(),
            );
        } else if self.suspects.is_empty() && self.by_hand.is_empty() {
            seen.doubts.push("No step's gradients could be compared.".into());
        } else if seen.steps[1] < seen.steps[0] {
            seen.warnings.push(format!(
                "Weights and gradients were compared in {} of the {} steps, and samples and hyperparameters in all. A larger --disk stores more.",
                seen.steps[1], seen.steps[0]
            ));
        }
        let in_a_row = IN_A_ROW.min(self.suspects.len());
        for run in self.suspects.split(Option::is_none) {
            let is_due = |(index, one): &(usize, &Suspect)| {
                one.is_large || run.len() >= in_a_row && *index < 3
            };
            seen.suspects.extend(
                run.iter().flatten().enumerate().filter(is_due).map(|(_, one)| one.clone()),
            );
        }
        self.seen
    }
}
