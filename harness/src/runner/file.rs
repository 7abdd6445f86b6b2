//! One scenario file with a `[model]`: its runs, and their snapshot.

use rayon::prelude::*;

use super::discovery::ScenarioFile;
use super::{RunOptions, Snapshots, dump};
use crate::compare::Verdict;
use crate::engine::{CrossCheck, Engines};
use crate::finding::{Check, CheckKind};
use crate::report::{FrameworkRun, ScenarioResult};
use crate::scenario::Plan;
use crate::scenario::sequence::{self, Extras};
use crate::scenario::snapshot::{self, Record, Snapshot, StoredRun};
use crate::support::memory::available_memory;
use crate::{Progress, Result};

/// Runs that need at most this much memory run in parallel.
const MAX_SMALL_RUN_BYTES: u64 = 256 << 20;

/// A run's record, and the same as a snapshot stores it.
type Recorded = (Record, StoredRun);

/// A scenario file that has passed every check that needs no training.
pub struct PreparedModel<'a> {
    found: &'a ScenarioFile,
    options: &'a RunOptions,
    pub plans: Vec<Plan>,
    /// None where no snapshot is to be read or written.
    recorded: Option<Snapshot>,
}

impl<'a> PreparedModel<'a> {
    pub fn new(found: &'a ScenarioFile, options: &'a RunOptions, plans: Vec<Plan>) -> Result<Self> {
        plans.iter().try_for_each(sequence::preflight)?;
        let path = found.snapshot_in_use(plans[0].has_snapshot, options)?;
        let recorded =
            path.map(|path| Snapshot::read(path, options.snapshots == Snapshots::Update));
        Ok(Self { found, options, plans, recorded: recorded.transpose()? })
    }

    pub fn is_small(&self, engines: &Engines) -> bool {
        let share = available_memory() / (4 * rayon::current_num_threads() as u64);
        self.plans.iter().all(|plan| {
            engines.runs_side_by_side(plan) && plan.memory <= MAX_SMALL_RUN_BYTES.min(share)
        })
    }

    pub fn run(&self, engines: &Engines, progress: &dyn Progress) -> Vec<ScenarioResult> {
        let run = |plan: &Plan| {
            let name = format!("{}{}", self.found.name, plan.label);
            let mut result = ScenarioResult {
                name,
                description: plan.description.clone(),
                ..self.found.blank_result()
            };
            match self.run_plan(plan, engines, progress, &mut result) {
                Ok(run) => (result, run),
                Err(error) => (ScenarioResult { error: Some(error), ..result }, None),
            }
        };
        let (mut results, runs): (Vec<_>, Vec<_>) = match self.is_small(engines) {
            true => self.plans.par_iter().with_max_len(1).map(run).unzip(),
            false => self.plans.iter().map(run).unzip(),
        };
        match &self.recorded {
            Some(recorded) if self.options.snapshots == Snapshots::Update => {
                self.update(recorded, runs, &mut results)
            }
            Some(recorded) => self.check(recorded, &runs, &mut results),
            None => results[0].notes.extend(self.found.orphan_file(self.plans[0].has_snapshot)),
        }
        for check in
            results.iter_mut().flat_map(|result| &mut result.checks).filter(|check| !check.passed)
        {
            check.replay.get_or_insert_with(|| self.options.command(&self.found.path, false));
        }
        results
    }

    /// Returns what a snapshot would keep, if one is wanted and the run has reached its end.
    fn run_plan(
        &self,
        plan: &Plan,
        engines: &Engines,
        progress: &dyn Progress,
        result: &mut ScenarioResult,
    ) -> Result<Option<Recorded>> {
        let engine = engines.start(plan)?;
        let extras = Extras { tables: self.recorded.is_some(), charts: self.options.charts };
        let outcome = sequence::run(plan, &*engine, extras, progress);
        (result.engine, result.device, result.digest) =
            (engine.name(), engine.device(), outcome.record.digest());
        if let Some(CrossCheck::Framework(info, _)) = engine.cross_check() {
            let (engine, device) = (info.framework.name(), info.device);
            result.against = Some(FrameworkRun { engine, device, on_gpu: info.on_gpu });
        }
        (result.checks, result.notes) = (outcome.checks, outcome.notes);
        outcome.error.map_or(Ok(()), Err)?;
        if !outcome.record.is_complete {
            return Ok(None);
        }
        self.options
            .dump
            .iter()
            .try_for_each(|folder| dump::write(folder, &result.name, &outcome.states, plan))?;
        if !extras.tables {
            return Ok(None);
        }
        let stored = StoredRun::new(&outcome.record, plan.fingerprint()?);
        Ok(Some((outcome.record, stored)))
    }

    fn check(
        &self,
        recorded: &Snapshot,
        runs: &[Option<Recorded>],
        results: &mut [ScenarioResult],
    ) {
        for ((plan, run), result) in self.plans.iter().zip(runs).zip(results.iter_mut()) {
            let Some((record, run)) = run else { continue };
            let recorded = recorded.0.get(&plan.label);
            let finding = snapshot::compare(record, run, recorded);
            let passed = finding.verdict == Verdict::Equal;
            let outdated =
                !passed && recorded.is_none_or(|recorded| !run.has_same_scenario(recorded));
            let replay = outdated.then(|| self.options.command(&self.found.path, true));
            result.checks.push(Check {
                replay,
                ..Check::new(
                    CheckKind::Snapshot,
                    self.found.snapshot.display().to_string(),
                    finding,
                    passed,
                )
            });
        }
        let is_planned = |label: &str| self.plans.iter().any(|plan| plan.label == label);
        results[0].notes.extend(self.found.orphan_runs(recorded.0.keys(), is_planned));
    }

    fn update(
        &self,
        recorded: &Snapshot,
        runs: Vec<Option<Recorded>>,
        results: &mut [ScenarioResult],
    ) {
        let runs = self.plans.iter().zip(runs);
        let runs =
            runs.map(|(plan, run)| Some((plan.label.clone(), run?.1))).collect::<Option<_>>();
        let snapshot = runs.map(Snapshot).filter(|_| results.iter().all(ScenarioResult::passed));
        let Some(snapshot) = snapshot else {
            return results[0].notes.push(self.found.not_updated());
        };
        let has_changed = |(label, run): (&String, &StoredRun)| {
            recorded.0.get(label).is_some_and(|old| old.has_same_scenario(run) && old != run)
        };
        let warning = if snapshot.0.iter().any(has_changed) {
            "; the scenario is unchanged, but its results have changed"
        } else {
            ""
        };
        self.found
            .update_snapshot(results, snapshot == *recorded, warning, |path| snapshot.write(path));
    }
}
