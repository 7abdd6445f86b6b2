//! What a report holds. Every form of it is made from this alone.

use serde_json::Value;

use crate::Error;
use crate::finding::{Check, Checklist};

/// One run of one scenario.
#[derive(Clone, Debug, Default)]
pub(crate) struct ScenarioResult {
    pub name: String,
    pub description: String,
    pub path: String,
    pub engine: String,
    pub device: String,
    /// The framework that repeated every step, if one did.
    pub against: Option<FrameworkRun>,
    /// A hash of every tensor of every replica after every step.
    pub digest: String,
    /// In order of execution.
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
    /// What kept it from starting, or from finishing.
    pub error: Option<Error>,
}

impl ScenarioResult {
    pub fn passed(&self) -> bool {
        self.error.is_none() && self.checks.iter().all(|check| check.passed)
    }
}

/// A framework, and where it really ran. That can be the CPU while the native engine is on a GPU.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct FrameworkRun {
    /// `torch` or `mxnet`.
    pub engine: &'static str,
    /// "the CPU with gloo".
    pub device: String,
    /// Whether it used a GPU.
    pub on_gpu: bool,
}

/// A table that goes with a finding: a checkpoint's tree, matches by content, what was watched.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listing {
    /// Its field in the JSON, which holds an object for each row.
    pub key: &'static str,
    pub title: String,
    /// The headings, and the fields of those objects.
    pub columns: Vec<&'static str>,
    /// Strings, numbers, lists of these, or null for an empty cell.
    pub rows: Vec<Vec<Value>>,
    /// How many rows a terminal shows without `-v`.
    pub brief: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Body {
    /// The one check of `diff`, `inspect`, `resume` or `doctor`.
    Single {
        check: Box<Check>,
        listings: Vec<Listing>,
    },
    /// The checks of `check`.
    Script {
        checklist: Checklist,
        listings: Vec<Listing>,
    },
    Run {
        scenarios: Vec<ScenarioResult>,
        notes: Vec<String>,
    },
    Failure(Error),
}
