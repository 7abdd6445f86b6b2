//! What all checks of one command share: its straight run, and the means to make more runs.

use std::rc::Rc;

use crate::compare::Verdict;
use crate::finding::Finding;
use crate::script::Options;
use crate::script::launch::{Launcher, Plan, Run};
use crate::script::recording::saves::Save;
use crate::{Progress, Result};

pub struct Runs<'a> {
    pub options: &'a Options,
    pub progress: &'a dyn Progress,
    pub launcher: Launcher<'a>,
    /// From the start, with no interruption.
    pub straight: Rc<Run>,
    /// Another such run, once it was needed.
    pub second: Option<Rc<Run>>,
    /// Whether an interrupted run and the one that resumed it have together given the same bits.
    pub was_repeated: bool,
    /// Why fresh runs differ, once two have.
    pub unrepeatable: Option<Finding>,
    /// Whether `save` has seen the training change what another thread was saving.
    pub has_torn_saves: bool,
}

/// What a check returns.
#[expect(clippy::large_enum_variant, reason = "there is one for each check")]
pub enum Outcome {
    Ran(Finding),
    /// Why not, and the option that would let it run.
    NotRun(String),
}

impl<'a> Runs<'a> {
    /// Makes the straight run.
    pub fn start(options: &'a Options, progress: &'a dyn Progress) -> Result<Self> {
        options.validate_vary_for_resume()?;
        let plan = Plan { final_parameters: true, ..Plan::default() };
        Self::start_with(options, progress, "straight", plan)
    }

    /// The same with another plan, in a folder called `name`.
    pub fn start_with(
        options: &'a Options,
        progress: &'a dyn Progress,
        name: &str,
        plan: Plan,
    ) -> Result<Self> {
        let mut launcher = Launcher::new(options, progress)?;
        progress.expect(1);
        let plan = Plan { stop_at_step: options.steps.map(u64::from), ..plan };
        let straight = Rc::new(launcher.fresh(name, &plan)?.succeeded()?);
        Ok(Self {
            options,
            progress,
            launcher,
            straight,
            second: None,
            was_repeated: false,
            unrepeatable: None,
            has_torn_saves: false,
        })
    }

    /// One more run from the start, whose objects have the straight run's names.
    pub fn fresh(&mut self, plan: &Plan) -> Result<Run> {
        self.progress.expect(1);
        let mut run = self.launcher.unnamed(plan)?;
        run.recording.rename_like(&self.straight.recording);
        Ok(run)
    }

    /// A run from the start that stops after `save`, or in it, and leaves its files in `{out}`.
    pub fn interrupt(&mut self, name: &str, save: &Save, plan: &Plan) -> Result<Run> {
        self.progress.expect(1);
        let mut run = self.launcher.interrupted(name, plan, save)?;
        run.recording.rename_like(&self.straight.recording);
        Ok(run)
    }

    /// A run from those files. Its own are not needed.
    pub fn resume(&mut self, name: &str, save: &Save, plan: &Plan) -> Result<Run> {
        self.progress.expect(1);
        let mut run = self.launcher.resumed(name, plan, save)?;
        self.launcher.discard(name);
        run.recording.rename_like(&self.straight.recording);
        Ok(run)
    }

    /// Both, each with its plan, in folders that are named after a check.
    pub fn resume_briefly(
        &mut self,
        check: &str,
        save: &Save,
        plans: [&Plan; 2],
    ) -> Result<(Run, Run)> {
        let saver = self.interrupt(&format!("interrupted-{check}"), save, plans[0])?.succeeded()?;
        let resumed =
            self.resume(&format!("resumed-{check}"), saver.saves.last().unwrap_or(save), plans[1])?;
        Ok((saver, resumed))
    }

    /// Why the straight run supports no verdict, if it does not.
    pub fn unusable(&self) -> Option<String> {
        let reason = self.straight.recording.incomplete.as_ref()?;
        Some(format!("In the straight run, {reason}."))
    }

    pub fn worst_passing(&self) -> Verdict {
        if self.options.exact { Verdict::Equal } else { Verdict::Close }
    }

    /// What every report says about the runs themselves.
    pub fn notes(&self) -> Vec<String> {
        let failures = self.straight.recording.failures.iter();
        let failures = failures.map(|text| format!("The probe could not read everything: {text}"));
        let kept = self.options.keep.iter();
        let kept = kept.map(|keep| format!("The runs' folders are in {}.", keep.display()));
        failures.chain(kept).collect()
    }
}
