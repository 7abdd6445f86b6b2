//! One scenario file with a `[script]`: its runs, and their snapshot.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use toml::Table;

use super::discovery::ScenarioFile;
use super::{RunOptions, Snapshots};
use crate::compare::Verdict;
use crate::devices::DeviceChoice;
use crate::finding::{Check, CheckKind, Finding};
use crate::report::ScenarioResult;
use crate::scenario::ScenarioText;
use crate::script_scenario::snapshot::{self, Recorded, Snapshot};
use crate::script_scenario::{self, Host, Plan};
use crate::{Progress, Result};

/// `cargo test` runs scenarios side by side, but two commands would share the GPUs and the ports.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// A file that has passed every check that needs no run.
pub struct PreparedScript<'a> {
    found: &'a ScenarioFile,
    options: &'a RunOptions,
    plans: Vec<Plan>,
    /// None where no snapshot is to be read or written.
    stored: Option<Snapshot>,
}

impl<'a> PreparedScript<'a> {
    pub fn new(
        found: &'a ScenarioFile,
        options: &'a RunOptions,
        source: &ScenarioText,
        file: &Table,
    ) -> Result<Self> {
        let host =
            Host { python: options.engine.python.as_deref(), shared: options.shared.as_deref() };
        let plans = script_scenario::plans(source, file, &host)?;
        let stored = found.snapshot_in_use(plans[0].has_snapshot, options)?;
        let stored =
            stored.map(|path| Snapshot::read(path, options.snapshots == Snapshots::Update));
        Ok(Self { found, options, plans, stored: stored.transpose()? })
    }

    pub fn run(&self, progress: &dyn Progress) -> Vec<ScenarioResult> {
        let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut results, mut new) = (Vec::new(), Snapshot::default());
        let progress = Uncounted { outer: progress, shown: Mutex::default() };
        for plan in &self.plans {
            let mut result = ScenarioResult {
                name: format!("{}{}", self.found.name, plan.label),
                description: plan.description.clone(),
                notes: self.unused_flags(plan),
                ..self.found.blank_result()
            };
            match self.run_plan(plan, &progress, &mut result) {
                Ok(run) => new.0.extend(run.map(|run| (plan.label.clone(), run.stored))),
                Err(error) => result.error = Some(error),
            }
            for check in result.checks.iter_mut().filter(|check| !check.passed) {
                check.replay.get_or_insert_with(|| self.options.command(&self.found.path, false));
            }
            results.push(result);
        }
        match &self.stored {
            Some(stored) if self.options.snapshots == Snapshots::Update => {
                self.found
                    .update_snapshot(&mut results, new == *stored, "", |path| new.write(path));
            }
            Some(stored) => {
                let is_planned = |label: &str| self.plans.iter().any(|plan| plan.label == label);
                results[0].notes.extend(self.found.orphan_runs(stored.0.keys(), is_planned));
            }
            None => results[0].notes.extend(self.found.orphan_file(self.plans[0].has_snapshot)),
        }
        results
    }

    /// Returns the run that a snapshot would keep, if one is wanted.
    fn run_plan(
        &self,
        plan: &Plan,
        progress: &dyn Progress,
        result: &mut ScenarioResult,
    ) -> Result<Option<Recorded>> {
        (result.engine, result.device) = ("script".into(), "its own devices".into());
        for entry in &plan.entries {
            script_scenario::run_entry(entry, progress, result)?;
        }
        let is_update = self.options.snapshots == Snapshots::Update;
        let earlier = self.stored.as_ref().map(|stored| stored.0.get(&plan.label));
        if earlier.is_none() && !plan.entries.is_empty() || is_update && !result.passed() {
            return Ok(None);
        }
        if earlier == Some(None) && !is_update {
            let notes = vec!["there is no snapshot of this run yet".into()];
            result
                .checks
                .push(self.check(plan, Finding { notes, ..Finding::new(Verdict::Different) }));
            return Ok(None);
        }
        let run = match snapshot::record(&plan.options, progress)? {
            Ok(run) => run,
            Err(finding) => {
                result.checks.push(Check { replay: None, ..self.check(plan, *finding) });
                return Ok(None);
            }
        };
        result.device = run.stored.environment.get("device").cloned().unwrap_or_default();
        result.digest = run.stored.digest.clone();

        let compared = earlier.flatten().filter(|_| !is_update);
        let check = compared.map(|earlier| self.check(plan, snapshot::compare(&run, earlier)));
        // A run that differs from its snapshot may differ from itself too.
        if (is_update || check.as_ref().is_some_and(|check| !check.passed))
            && let Some(finding) = snapshot::why_unrepeatable(&run, &plan.options, progress)?
        {
            result.checks.push(Check { replay: None, ..self.check(plan, finding) });
            return Ok(None);
        }
        result.checks.extend(check);
        if is_update {
            let title = "a second run with the first";
            result.checks.push(Check::new(
                CheckKind::Snapshot,
                title,
                Finding::new(Verdict::Equal),
                true,
            ));
        }
        Ok(Some(run))
    }

    fn check(&self, plan: &Plan, finding: Finding) -> Check {
        let worst_passing = if plan.options.exact { Verdict::Equal } else { Verdict::Close };
        let (title, passed) =
            (self.found.snapshot.display().to_string(), finding.verdict <= worst_passing);
        Check {
            replay: (!passed).then(|| self.options.command(&self.found.path, true)),
            ..Check::new(CheckKind::Snapshot, title, finding, passed)
        }
    }

    fn unused_flags(&self, plan: &Plan) -> Vec<String> {
        let engine = &self.options.engine;
        let flags = [
            ("--device", matches!(engine.device, DeviceChoice::Cuda(_))),
            ("--engine", engine.framework.is_some()),
            ("--against", engine.against.is_some()),
            ("--timeout", engine.timeout.is_some()),
            ("--dump", self.options.dump.is_some()),
            ("--python", engine.python.is_some() && !plan.uses_python),
        ];
        let given = flags.into_iter().filter(|(_, is_given)| *is_given);
        given.map(|(flag, _)| format!("{flag} has no effect on this scenario's command")).collect()
    }
}

/// The progress of scenarios is counted in steps, and that of a command in runs.
struct Uncounted<'a> {
    outer: &'a dyn Progress,
    /// Several entries run one command, which is shown once.
    shown: Mutex<HashSet<String>>,
}

impl Progress for Uncounted<'_> {
    fn describe(&self, activity: &str) {
        self.outer.describe(activity);
    }

    fn announce(&self, command: &str, folder: &Path) {
        if self.shown.lock().unwrap_or_else(PoisonError::into_inner).insert(command.into()) {
            self.outer.announce(command, folder);
        }
    }
}
