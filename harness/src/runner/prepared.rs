//! A scenario file of either kind, read and checked.

use super::RunOptions;
use super::discovery::ScenarioFile;
use super::file::PreparedModel;
use super::script_file::PreparedScript;
use crate::engine::Engines;
use crate::report::ScenarioResult;
use crate::scenario::{self, Plan};
use crate::{Progress, Result};

pub enum Prepared<'a> {
    Model(PreparedModel<'a>),
    Script(PreparedScript<'a>),
}

impl<'a> Prepared<'a> {
    pub fn new(found: &'a ScenarioFile, options: &'a RunOptions) -> Result<Self> {
        let (source, file) = scenario::open(&found.path, &options.settings)?;
        if scenario::has_script(&file) {
            PreparedScript::new(found, options, &source, &file).map(Self::Script)
        } else {
            PreparedModel::new(found, options, scenario::plans(source, file)?).map(Self::Model)
        }
    }

    /// What an engine is to train.
    pub fn plans(&self) -> &[Plan] {
        match self {
            Self::Model(model) => &model.plans,
            Self::Script(_) => &[],
        }
    }

    /// Whether it may run beside others.
    pub fn is_small(&self, engines: &Engines) -> bool {
        matches!(self, Self::Model(model) if model.is_small(engines))
    }

    pub fn run(&self, engines: &Engines, progress: &dyn Progress) -> Vec<ScenarioResult> {
        match self {
            Self::Model(model) => model.run(engines, progress),
            Self::Script(script) => script.run(progress),
        }
    }
}
