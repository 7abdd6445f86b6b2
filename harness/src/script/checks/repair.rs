//! Proof by repair: resumes again with state put back from the straight run, to see which state
//! removes the difference. A fault that another one hid shows in the same way.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::runs::Runs;
use crate::Result;
use crate::compare::Verdict;
use crate::diagnose::observations::LostVariable;
use crate::diagnose::repairs::{Proof, Repairs};
use crate::finding::Finding;
use crate::script::alignment::Alignment;
use crate::script::launch::{Plan, Repair, Run};
use crate::script::observe::{self, RankPair, Repeatable};
use crate::script::recording::Recording;
use crate::script::recording::saves::Save;
use crate::script::recording::variables::{Moment, Place, Variable};

/// The search ends without a result after this many runs.
const MAX_RUNS: usize = 48;

/// The runs around one save.
#[derive(Clone, Copy)]
pub struct Resume<'a> {
    /// The resumed run, with the straight one; or with the saver, if fresh runs differ.
    pub alignment: Alignment<'a>,
    /// A fresh run that stored its variables where the resumed run continues.
    pub saver: &'a Recording,
    pub save: &'a Save,
    /// The straight run and what repeats in it, if fresh runs agree.
    pub straight: Option<(&'a Run, &'a Repeatable)>,
    /// How many passes after the first comes the backward at which variables were read.
    pub backward: usize,
}

/// When the state is put back, and how much of the run is then compared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Method {
    /// At the first call of a module, which needs the right inputs.
    AtResume,
    /// After the first backward. By then a wrong batch has been used up, and cannot be blamed.
    AfterBackward,
    /// The same, with the saver's next few batches, since no loader's position can be put back.
    WithBatches,
}

type Places<'a> = Vec<Place<'a>>;

pub struct Repairer<'a, 'b> {
    resume: Resume<'a>,
    ranks: Vec<RankPair<'a>>,
    runs: &'a mut Runs<'b>,
    /// The result of each repair. `None` if the run did not come as far as the repair.
    tried: HashMap<(Method, Places<'a>, bool), Option<Finding>>,
    runs_made: usize,
}

impl<'a, 'b> Repairer<'a, 'b> {
    pub fn new(resume: Resume<'a>, runs: &'a mut Runs<'b>) -> Self {
        let ranks = RankPair::all(resume.saver, resume.alignment.actual);
        Self { resume, ranks, runs, tried: HashMap::new(), runs_made: 0 }
    }

    /// `is_different` says whether the resumed run differed. If not, only its model is in doubt.
    pub fn search(&mut self, is_different: bool) -> Result<Repairs> {
        let mut repairs = Repairs::new(self.resume.alignment.at_start());
        let is_recorded = self.ranks.iter().all(|rank| rank.at(Moment::Backward).is_some());
        if is_different && is_recorded {
            self.search_training(&mut repairs)?;
        }
        let is_new = |place: &Place<'a>| {
            let name = self.describe(*place).name;
            repairs.proofs.iter().all(|proof| proof.variable.name != name)
        };
        let suspects = self.ranks.iter().flat_map(|rank| {
            rank.model_suspects().into_iter().filter(|one| rank.is_set_by_training(one))
        });
        let suspects: Places = places(suspects).into_iter().filter(is_new).collect();
        for place in self.read_by_evaluation(&suspects)? {
            repairs.proofs.push(Proof { variable: self.describe(place), without_it: None });
        }
        Ok(repairs)
    }

    fn search_training(&mut self, repairs: &mut Repairs) -> Result<()> {
        let same_inputs = self.ranks.iter().all(|rank| {
            rank.at(rank.earliest()).is_some_and(|[right, own]| right.inputs == own.inputs)
        });
        let same_loader = !self.resume.alignment.across_ranks(0).any(|pair| pair.fetch_differs());
        let methods = [Method::AtResume, Method::AfterBackward, Method::WithBatches];
        for method in methods.into_iter().skip(usize::from(!same_inputs)) {
            let suspects =
                places(self.ranks.iter().flat_map(|&rank| self.stored(rank, method)[0].clone()));
            let lost = if self.agrees(method, &[])? {
                Vec::new()
            } else if self.agrees(method, &suspects)? {
                needed(&[], &suspects, &mut |places| self.agrees(method, places))?
            } else {
                // After a wrong batch, the rest of the loader's epoch is bound to differ.
                let is_telling = (method == Method::AfterBackward && same_loader)
                    || (method == Method::WithBatches && !same_loader);
                if is_telling && self.resume.straight.is_some() {
                    repairs.remaining = self.trial(method, &suspects, true)?;
                }
                continue;
            };
            return self.prove(repairs, method, &lost);
        }
        Ok(())
    }

    /// Shows what each of the variables does alone, and whether the generators matter too.
    fn prove(&mut self, repairs: &mut Repairs, method: Method, lost: &[Place<'a>]) -> Result<()> {
        let mut proofs = Vec::new();
        for &place in lost {
            let others: Places = lost.iter().copied().filter(|&other| other != place).collect();
            let without_it = self.trial(method, &others, true)?;
            if without_it.as_ref().is_some_and(|finding| finding.verdict == Verdict::Different) {
                proofs.push(Proof { variable: self.describe(place), without_it });
            }
        }
        if self.runs_made >= MAX_RUNS {
            return Ok(());
        }
        repairs.proofs = proofs;
        if method != Method::WithBatches {
            let generators = self.ranks.iter().flat_map(|rank| rank.different_generators());
            let generators: IndexSet<_> = generators.map(String::from).collect();
            let matter = !generators.is_empty() && !is_equal(&self.trial(method, lost, false)?);
            repairs.generators = Some(generators.into_iter().filter(|_| matter).collect());
        }
        Ok(())
    }

    fn agrees(&mut self, method: Method, places: &[Place<'a>]) -> Result<bool> {
        Ok(is_equal(&self.trial(method, places, true)?))
    }

    /// Puts back the watched objects and these variables, and compares the rest of the run.
    fn trial(
        &mut self,
        method: Method,
        places: &[Place<'a>],
        generators: bool,
    ) -> Result<Option<Finding>> {
        let mut key = (method, places.to_vec(), generators);
        key.1.sort_unstable();
        if !self.tried.contains_key(&key) && self.runs_made < MAX_RUNS {
            let repair = |&rank: &RankPair<'a>| self.repair(rank, method, places, generators);
            let repairs = self.ranks.iter().map(repair).collect();
            let finding = self.compare(method, repairs)?;
            self.tried.insert(key.clone(), finding);
        }
        Ok(self.tried.get(&key).cloned().flatten())
    }

    /// The suspects and the effects that a method can put back.
    fn stored(&self, rank: RankPair<'a>, method: Method) -> [Vec<&'a Variable>; 2] {
        rank.suspects_and_effects(moment(rank, method))
    }

    fn repair(
        &self,
        rank: RankPair<'a>,
        method: Method,
        places: &[Place<'a>],
        generators: bool,
    ) -> Repair {
        let [suspects, effects] = self.stored(rank, method);
        let chosen = suspects.into_iter().filter(|one| places.contains(&one.place()));
        let [right, own] = rank.at(moment(rank, method)).map_or([None; 2], |at| at.map(Some));
        let is_early = method == Method::AtResume;
        let batches = rank.saver.stored_batches.iter().filter(|_| method == Method::WithBatches);
        Repair {
            call: own.map(|own| own.call).filter(|_| is_early),
            backward: (!is_early).then_some(self.resume.backward),
            objects: right.and_then(|right| right.objects.clone()),
            generators,
            variables: chosen.chain(effects).cloned().collect(),
            batches: batches.cloned().collect(),
            evaluates: false,
        }
    }

    fn compare(&mut self, method: Method, repairs: Vec<Repair>) -> Result<Option<Finding>> {
        let Resume { alignment, saver, straight, backward, .. } = self.resume;
        let is_early = method == Method::AtResume;
        let start = if is_early { 0 } else { backward };
        let last_of = |recording: &Recording| recording.passes() - 1 - alignment.from;
        let stop_at_pass = match straight {
            // Where fresh runs differ, one forward can still be compared: it starts from one state.
            None => Some(start + usize::from(!is_early)),
            Some(_) if method == Method::WithBatches => Some(last_of(saver)),
            Some((straight, _)) => straight.halted.then(|| last_of(&straight.recording)),
        };
        let full_state_at = if is_early { vec![0] } else { Vec::new() };
        let plan = Plan {
            repairs,
            stop_at_pass,
            full_state_at,
            final_parameters: true,
            ..Plan::default()
        };
        let mut run = self.run(&plan)?;
        let from = alignment.from + start;
        let recording = &mut run.recording;
        let is_repaired = recording.ranks.iter().all(|rank| rank.is_repaired);
        if !is_repaired || recording.incomplete.is_some() || recording.passes() <= start {
            return Ok(None);
        }
        recording.rename_like(alignment.expected);
        if !is_early {
            recording.take_forward(start, alignment.expected, from);
        }
        let repaired = Alignment { actual: &run.recording, from, start, ..alignment };
        let whole = straight.filter(|_| method != Method::WithBatches);
        let runs = whole.map(|(straight, _)| [&run, straight]);
        let mut evidence = observe::of_repaired(repaired, saver, runs)?;
        if let Some((runs, (_, repeatable))) = runs.zip(whole) {
            repeatable.add_differences(
                &mut evidence,
                repaired,
                runs,
                self.resume.save.completed_at,
            );
        }
        let finding = evidence.diagnose()?;
        let is_cut_short = (run.failure.is_some() && finding.verdict != Verdict::Different)
            || repaired.len() < 1 + usize::from(!is_early);
        Ok((!is_cut_short).then_some(finding))
    }

    /// Those of a model's attributes that change its outputs in evaluation mode, as it was loaded.
    fn read_by_evaluation(&mut self, suspects: &[Place<'a>]) -> Result<Places<'a>> {
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let right = self.outputs(suspects)?;
        if right.iter().all(Option::is_none) {
            return Ok(Vec::new());
        }
        needed(&[], suspects, &mut |places| Ok(self.outputs(places)? == right))
    }

    /// Each rank's outputs with these attributes put back, if that changes them.
    fn outputs(&mut self, places: &[Place<'a>]) -> Result<Vec<Option<String>>> {
        let repair = |rank: &RankPair| {
            let chosen = rank.model_suspects().into_iter();
            Repair {
                call: rank.resumed.variables_at(Moment::Forward).map(|own| own.call),
                variables: chosen.filter(|one| places.contains(&one.place())).cloned().collect(),
                evaluates: true,
                ..Repair::default()
            }
        };
        let repairs = self.ranks.iter().map(repair).collect();
        let run = self.run(&Plan { repairs, stop_at_pass: Some(0), ..Plan::default() })?;
        let outputs = run.recording.ranks.into_iter().map(|rank| {
            let outputs = rank.trial_outputs?;
            let [first, second] = outputs.before;
            (first == second && outputs.after != first).then_some(outputs.after)
        });
        Ok(outputs.collect())
    }

    fn run(&mut self, plan: &Plan) -> Result<Run> {
        self.runs_made += 1;
        self.runs.progress.expect(1);
        self.runs.launcher.repaired(plan, self.resume.save)
    }

    fn describe(&self, place: Place) -> LostVariable {
        let describe = |&rank: &RankPair<'a>| {
            let [suspects, _] = rank.suspects_and_effects(rank.earliest());
            suspects.into_iter().find(|one| one.place() == place).map(|one| rank.describe(one))
        };
        self.ranks.iter().find_map(describe).expect("a suspect differs at the earliest moment")
    }
}

fn moment(rank: RankPair, method: Method) -> Moment {
    if method == Method::AtResume { rank.earliest() } else { Moment::Backward }
}

fn places<'a>(variables: impl Iterator<Item = &'a Variable>) -> Places<'a> {
    variables.map(Variable::place).collect::<IndexSet<_>>().into_iter().collect()
}

fn is_equal(finding: &Option<Finding>) -> bool {
    finding.as_ref().is_some_and(|finding| finding.verdict <= Verdict::Close)
}

/// A smallest part of `candidates` that `is_enough` together with `kept`, found by halving. All of
/// them are enough, and `kept` alone is not.
fn needed<T: Copy>(
    kept: &[T],
    candidates: &[T],
    is_enough: &mut dyn FnMut(&[T]) -> Result<bool>,
) -> Result<Vec<T>> {
    if candidates.len() <= 1 {
        return Ok(candidates.to_vec());
    }
    let (left, right) = candidates.split_at(candidates.len() / 2);
    for half in [left, right] {
        if is_enough(&[kept, half].concat())? {
            return needed(kept, half, is_enough);
        }
    }
    let of_left = needed(&[kept, right].concat(), left, is_enough)?;
    let of_right = needed(&[kept, &of_left].concat(), right, is_enough)?;
    Ok([of_left, of_right].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halving_finds_exactly_what_is_needed() {
        let all = [0, 1, 2, 3, 4, 5, 6];
        for bits in 1..128 {
            let lost: Vec<_> = all.into_iter().filter(|one| bits >> one & 1 == 1).collect();
            let mut is_enough = |some: &[i32]| Ok(lost.iter().all(|one| some.contains(one)));
            assert_eq!(needed(&[], &all, &mut is_enough).unwrap(), lost);
        }
    }
}
