//! Holds a run with other values of the varied placeholders against the first, step by step.
//!
//! The first run leads: it stores its weights and gradients. The other follows: it measures its own
//! against those, and then takes them. More runs are made only to explain a difference.

use std::rc::Rc;

use super::findings::{inconclusive, joined, of_one_run};
use super::repeat;
use super::runs::Runs;
use crate::Result;
use crate::compare::{Verdict, tolerance};
use crate::diagnose::between_runs;
use crate::diagnose::observations::{At, Draw, How};
use crate::finding::{Cause, Charts, Finding};
use crate::script::launch::{Lockstep, Plan, Run};
use crate::script::observe::varied::{Outcome, Seen, Suspect};
use crate::script::observe::{of_replicas, of_training};
use crate::script::recording::saves::Save;
use crate::support::text::{count, fraction};

/// The steps of the first second look. A fault mostly shows there, and the runs stay short.
const FIRST_LOOK: usize = 3;

/// A run that has stored its steps.
#[derive(Clone)]
pub struct Leader {
    pub run: Rc<Run>,
    /// Its own plan.
    pub plan: Lockstep,
}

impl Leader {
    /// The plan of one that stores up to about `bytes` from step `first` on.
    pub fn plan(name: &str, first: u64, bytes: u64) -> Lockstep {
        Lockstep { lead: Some(name.into()), first, bytes, ..Lockstep::default() }
    }

    pub fn start(runs: &mut Runs, plan: Lockstep, stop_at_step: Option<u64>) -> Result<Self> {
        let lockstep = Some(plan.clone());
        let run = runs.fresh(&Plan { lockstep, stop_at_step, ..Plan::default() })?.succeeded()?;
        Ok(Self { run: Rc::new(run), plan })
    }

    /// Frees the disk.
    pub fn discard(&self) {
        let _ = std::fs::remove_dir_all(self.run.recording.store.join(self.folder()));
    }

    fn folder(&self) -> String {
        self.plan.lead.clone().unwrap_or_default()
    }
}

/// Where a following run continues from a checkpoint.
#[derive(Clone, Copy)]
pub struct Resume<'a> {
    pub save: &'a Save,
    /// The steps that it makes before it loads.
    pub warm_up: u64,
}

pub struct Comparison<'a, 'b> {
    pub runs: &'a mut Runs<'b>,
    pub leader: &'a Leader,
    pub setting: usize,
    pub resume: Option<Resume<'a>>,
}

impl Comparison<'_, '_> {
    /// The run with the other values. With a `name`, its folder can be kept.
    pub fn follow(
        &mut self,
        leaders: &[&Leader],
        stop: Option<u64>,
        name: Option<&str>,
    ) -> Result<Run> {
        let Lockstep { first, layers_at, without_split_effects, .. } = leaders[0].plan;
        let skip = self.resume.map_or(0, |resume| resume.warm_up);
        let offset = self.resume.map_or(0, |_| first as i64 - skip as i64);
        let follow = leaders.iter().map(|leader| leader.folder()).collect();
        let lockstep = Lockstep {
            follow,
            rtol: tolerance::SCALAR_RTOL,
            first,
            skip,
            offset,
            layers_at,
            without_split_effects,
            ..Lockstep::default()
        };
        let stop_at_step = stop.map(|step| step.saturating_add_signed(-offset));
        let plan = Plan {
            setting: self.setting,
            lockstep: Some(lockstep),
            stop_at_step,
            ..Plan::default()
        };
        self.runs.progress.expect(1);
        let launcher = &mut self.runs.launcher;
        let mut run = match (self.resume, name) {
            (Some(resume), _) => {
                launcher.resumed_again(name.unwrap_or("resumed-again"), &plan, resume.save)?
            }
            (None, Some(name)) => launcher.fresh(name, &plan)?,
            (None, None) => launcher.unnamed(&plan)?,
        };
        launcher.discard(name.unwrap_or("resumed-again"));
        run.recording.rename_like(&self.leader.run.recording);
        run.succeeded()
    }

    /// What differs between the leader and `run`, which followed it. An error says why a run gives no verdict.
    pub fn see(&mut self, run: &Run) -> Result<Seen> {
        let leader = self.leader;
        let mut seen = self.see_pair(leader, run)?;
        if seen.has(How::is_split_effect) {
            self.see_without_split_effects(&mut seen)?;
        }
        let is_blind =
            |how: &How| matches!(how, How::Samples { .. } | How::Random(Draw::Batch { .. }));
        if seen.has(is_blind) {
            seen.warnings.push(
                "The gradients of steps with different batches could not be compared.".into(),
            );
        }
        Ok(seen)
    }

    fn see_pair(&mut self, leader: &Leader, run: &Run) -> Result<Seen> {
        if let Some(reason) =
            [run, &leader.run].iter().find_map(|run| run.recording.incomplete.as_ref())
        {
            return Ok(Seen {
                doubts: vec![format!("In one of the runs, {reason}.")],
                ..Seen::default()
            });
        }
        let mut seen = Seen::between([&run.recording, &leader.run.recording]);
        let suspects = std::mem::take(&mut seen.suspects);
        let (first, rest) = suspects.split_at(FIRST_LOOK.min(suspects.len()));
        for suspects in [first, rest].into_iter().filter(|some| !some.is_empty()) {
            if self.look_again(leader, suspects, &mut seen)? {
                break;
            }
        }
        let tiny = std::mem::take(&mut seen.tiny);
        if !tiny.is_empty() && !seen.has(How::is_in_pass) {
            self.look_again(leader, &tiny, &mut seen)?;
        }
        Ok(seen)
    }

    /// Dropout and BatchNorm change every gradient, and so would hide any other fault.
    fn see_without_split_effects(&mut self, seen: &mut Seen) -> Result<()> {
        let original = self.leader;
        let plan = Lockstep {
            lead: Some("plain".into()),
            follow: vec![original.folder()],
            without_split_effects: true,
            ..original.plan.clone()
        };
        let stop = self.runs.options.steps.map(u64::from);
        let again = Leader::start(self.runs, plan, stop).and_then(|leader| {
            let again =
                self.follow(&[&leader], stop, None).and_then(|run| self.see_pair(&leader, &run));
            leader.discard();
            again
        });
        let again = match again {
            Ok(again) => again,
            Err(error) => {
                let reason = error.to_string().lines().next().unwrap_or_default().to_owned();
                seen.doubts.push(format!("The gradients could not be compared: without dropout and batch statistics, {reason}"));
                return Ok(());
            }
        };
        if again.has(How::is_split_effect) {
            seen.warnings.push("The random numbers differ without dropout too, so only the size of the gradients was compared.".into());
        } else if !again.has(How::is_in_pass) && again.doubts.is_empty() {
            seen.notes.push("Both runs were made again without dropout and batch statistics. Their gradients then match.".into());
        }
        seen.doubts.extend(again.doubts);
        for (at, one) in again.differences.into_iter().filter(|(_, one)| one.how.is_in_pass()) {
            seen.add(at, Some(one));
        }
        Ok(())
    }

    /// Makes both runs again, and moves the weights in these steps. Whether that shows a fault.
    fn look_again(
        &mut self,
        leader: &Leader,
        suspects: &[Suspect],
        seen: &mut Seen,
    ) -> Result<bool> {
        let half = suspects.iter().find_map(|one| one.half);
        let only = Vec::from_iter(suspects.iter().map(|one| one.step));
        let stop = only.last().map(|last| last + 1);
        let plan = Lockstep {
            lead: Some("moved".into()),
            follow: vec![leader.folder()],
            nudge: half.map_or(tolerance::RTOL, |dtype| 2.0 * tolerance::ulp(dtype).0),
            // A hook in each layer would change what is compiled.
            layers_at: Some(only[0]).filter(|_| !seen.is_compiled),
            only,
            ..leader.plan.clone()
        };
        let moved = Leader::start(self.runs, plan, stop)?;
        let run = self.follow(&[&moved, leader], stop, None);
        moved.discard();
        let both = [&run?.recording, &moved.run.recording];
        let outcomes = Vec::from_iter(suspects.iter().map(|one| (one, one.outcome(both))));
        // Small noise may look the same twice by chance.
        let small = outcomes.iter().filter(|(one, _)| !one.is_large);
        let is_steady = small.clone().filter(|one| one.1 == Outcome::Fault).count()
            >= small.count().min(FIRST_LOOK);
        let is_fault = |(one, outcome): &&(&Suspect, _)| {
            *outcome == Outcome::Fault && (one.is_large || is_steady)
        };
        let Some((fault, _)) = outcomes.iter().find(is_fault) else {
            let unknown = outcomes.iter().find(|one| one.1 == Outcome::Unknown);
            seen.doubts.extend(unknown.map(|(one, _)| {
                format!("The gradients differ in step {}. A second look could not tell a fault from rounding.", one.step + 1)
            }));
            seen.jumps += suspects.iter().filter(|one| !one.is_tiny).count();
            return Ok(false);
        };
        // Only the first step has its layers recorded.
        if fault.step != suspects[0].step
            && !seen.is_compiled
            && self.look_again(leader, &[(*fault).clone()], seen)?
        {
            return Ok(true);
        }
        seen.add(At { steps_done: fault.step, rank: 0, has_ranks: false }, fault.difference(both));
        Ok(true)
    }

    /// `sides` are what the two runs are called.
    pub fn finding(&mut self, run: &Run, mut seen: Seen, sides: [String; 2]) -> Result<Finding> {
        if seen.steps[0] == 0 {
            return Ok(inconclusive(seen.doubts.concat()));
        }
        let own = self.of_single_runs(run, &mut seen, &sides)?;
        let unrepeatable = self.unrepeatable(&mut seen)?;
        let finding = between_runs(&seen.differences, sides)?;
        let mut finding = match (unrepeatable, own) {
            (Some(first), _) => joined(Finding { sides: finding.sides.clone(), ..first }, finding),
            (None, own) => own.into_iter().fold(finding, joined),
        };
        if finding.causes.is_empty() && !seen.doubts.is_empty() {
            finding.verdict = Verdict::Inconclusive;
        } else if let Some(step) = seen.first_rounded.filter(|_| finding.causes.is_empty()) {
            finding.verdict = Verdict::Close;
            finding.add_cause(Cause::ROUNDING, rounding(&seen, step));
        }
        Ok(Finding {
            compared: seen.compared,
            replicas: finding.replicas.max(run.recording.ranks.len()),
            is_incomplete: !seen.doubts.is_empty(),
            notes: [seen.doubts, seen.notes, finding.notes].concat(),
            warnings: seen.warnings,
            charts: Some(Charts { losses: seen.losses.into(), ..Charts::default() }),
            framework: Some("PyTorch"),
            alone: false,
            ..finding
        })
    }

    /// The faults that each run shows by itself, where they make the runs differ. A difference
    /// that they explain is dropped.
    fn of_single_runs(
        &self,
        run: &Run,
        seen: &mut Seen,
        sides: &[String; 2],
    ) -> Result<Vec<Finding>> {
        let explains = |cause: Cause, how: &How| match how {
            How::Samples { .. } => cause == Cause::SAME_BATCH_ON_RANKS,
            How::Pass(_) | How::RankGradients => cause == Cause::REPLICA_WEIGHTS_DIFFER,
            How::Buffers => {
                [Cause::STATISTICS_UPDATED_TWICE, Cause::STATISTICS_UPDATED_BY_EVALUATION]
                    .contains(&cause)
            }
            How::Update => cause == Cause::EXTRA_OPTIMIZER_STEP,
            _ => false,
        };
        let of_run = |run: &Run| -> Result<_> {
            let mut evidence = of_replicas(&run.recording)?;
            evidence.observations.extend(of_training(run).observations);
            let each = std::mem::take(&mut evidence.observations).into_iter().map(|one| {
                evidence.observations = vec![one];
                of_one_run(&evidence)
            });
            each.collect::<Result<Vec<_>>>()
        };
        let all = [of_run(run)?, of_run(&self.leader.run)?];
        let has_other_ranks = run.recording.ranks.len() != self.leader.run.recording.ranks.len();
        let mut found = Vec::<Finding>::new();
        for side in 0..2 {
            for finding in &all[side] {
                let Some(cause) = finding.causes.first().map(|one| one.cause) else { continue };
                let is_shared = all[1 - side].iter().any(|other| other.has_cause(cause));
                let by_ranks =
                    [Cause::SAME_BATCH_ON_RANKS, Cause::PADDED_EVALUATION].contains(&cause);
                let counts = match by_ranks {
                    true => has_other_ranks || !is_shared,
                    false => {
                        (has_other_ranks || !is_shared) && seen.has(|how| explains(cause, how))
                    }
                };
                if counts && !found.iter().any(|known| known.has_cause(cause)) {
                    let mut finding = finding.clone();
                    finding.causes[0].evidence += &format!(" That is in {}.", sides[side]);
                    // With the same batch on all ranks, the samples still say what is missing.
                    seen.differences.retain(|(_, one)| by_ranks || !explains(cause, &one.how));
                    found.push(finding);
                }
            }
        }
        Ok(found)
    }

    /// The finding, if the first run differs from itself in the same way. Later differences are dropped.
    fn unrepeatable(&mut self, seen: &mut Seen) -> Result<Option<Finding>> {
        let may_be_chance = |how: &How| match how {
            How::Samples { sizes, .. } => sizes[0] == sizes[1],
            How::Random(draw) => !matches!(draw, Draw::Split | Draw::Compiled | Draw::Backward),
            _ => matches!(how, How::Start | How::Pass(_)),
        };
        let first = seen.differences.iter().position(|(_, one)| may_be_chance(&one.how));
        let Some(first) = first.filter(|_| self.resume.is_none()) else { return Ok(None) };
        let stop_at_step = Some(seen.differences[first].0.steps_done + 1);
        let lockstep = Some(Lockstep { follow: vec![self.leader.folder()], ..Lockstep::default() });
        let control =
            self.runs.fresh(&Plan { lockstep, stop_at_step, ..Plan::default() })?.succeeded()?;
        if control.recording.incomplete.is_some() {
            return Ok(None);
        }
        let again = Seen::between([&control.recording, &self.leader.run.recording]);
        if !again.has(may_be_chance) && !again.suspects.iter().any(|one| one.is_large) {
            return Ok(None);
        }
        let second = self.runs.fresh(&Plan { stop_at_step, ..Plan::default() })?.succeeded()?;
        let finding = repeat::difference(self.runs, &second.recording)?;
        if finding.is_some() {
            let later = seen.differences.split_off(first + 1);
            seen.differences.retain(|(_, one)| !matches!(one.how, How::Pass(_)));
            seen.differences.extend(later.into_iter().filter(|(_, one)| !may_be_chance(&one.how)));
            seen.doubts.push(
                "The first run does not repeat itself, so other faults may be hidden.".into(),
            );
        }
        Ok(finding)
    }
}

fn rounding(seen: &Seen, first: u64) -> String {
    let mut evidence = format!(
        "The bits first differ in step {}. Each of {} began with the same weights in both runs",
        first + 1,
        count(seen.steps[1], "step")
    );
    if seen.largest_rounding > 0.0 {
        evidence += &format!(
            ", and the gradients differ by up to {} of their norm",
            fraction(seen.largest_rounding)
        );
    }
    if seen.jumps > 0 {
        evidence += &format!(
            ". A larger difference in {} did not come again with the weights moved a little, as at the corner of a ReLU",
            count(seen.jumps, "step")
        );
    }
    evidence + "."
}
