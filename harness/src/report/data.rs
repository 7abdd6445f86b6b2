//! What a report found, as typed data. The JSON report is these types, serialized, and
//! docs/reports.md describes the fields. Later versions may add fields and variants.

#![expect(missing_docs, reason = "the names are those of the JSON fields, which the manual lists")]

use serde::Serialize;

pub use super::model::FrameworkRun;
pub use crate::compare::Verdict;
pub use crate::finding::{Cause, Status};

use super::model::ScenarioResult;
use crate::{Error, compare, finding};

/// One run of one scenario.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scenario {
    pub name: String,
    pub passed: bool,
    pub description: String,
    pub path: String,
    pub engine: String,
    pub device: String,
    /// The framework that repeated every step, if one did.
    pub against: Option<FrameworkRun>,
    /// A hash of every tensor of every replica after every step.
    pub digest: String,
    /// In the order in which they ran.
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
    /// What kept it from starting, or from finishing.
    pub error: Option<Error>,
}

/// One expectation of a scenario, and its result.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// Such as `compare` or `snapshot`.
    pub kind: &'static str,
    /// The sequence entry, counted from 1.
    pub entry: Option<usize>,
    pub line: Option<usize>,
    pub passed: bool,
    pub title: String,
    pub expected: Option<String>,
    /// The command that shows a failure again.
    pub replay: Option<String>,
    #[serde(flatten)]
    pub finding: Finding,
}

/// One check of a training script.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScriptCheck {
    /// Such as `ranks` or `resume`.
    pub name: &'static str,
    /// In `compare`, the values of the run that is held against the first, such as `ranks=4`.
    pub run: Option<String>,
    pub status: Status,
    pub passed: bool,
    /// The question that it asks.
    pub title: String,
    /// How the command failed, if it did in one of this check's runs.
    pub error: Option<Error>,
    #[serde(flatten)]
    pub finding: Finding,
}

/// The result of one comparison.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub verdict: Verdict,
    /// Why the two sides differ, earliest first.
    pub causes: Vec<Cause>,
    /// Faults that were seen, but do not explain the compared tensors.
    pub remarks: Vec<Cause>,
    /// The causes and remarks that were [allowed](super::Report::allow).
    pub allowed: Vec<Cause>,
    /// One for each cause and remark.
    pub evidence: Vec<Evidence>,
    /// The variables, layers, calls or settings to blame.
    pub sources: Vec<String>,
    pub first: Option<FirstDifference>,
    pub effects: Vec<String>,
    /// Why the check may say less than expected, such as a pattern that matched nothing.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// How many tensors were compared.
    pub compared: usize,
    /// The tensors that differ.
    pub tensors: Vec<Tensor>,
}

/// Why a cause was named.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Evidence {
    #[serde(rename = "id")]
    pub cause: Cause,
    pub text: String,
    pub tensors: Vec<String>,
}

/// Where the two sides began to differ.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FirstDifference {
    pub job: Option<String>,
    pub entry: Option<usize>,
    /// The training steps done by then, if there is a history.
    pub step: Option<u64>,
    pub replica: usize,
    pub tensor: String,
    pub layer: Option<Layer>,
}

/// The first layer with matching inputs and a different output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Layer {
    pub name: String,
    /// `forward` or `backward`.
    pub pass: &'static str,
}

/// A tensor that differs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tensor {
    pub name: String,
    /// Such as `parameters` or `optimizer`.
    pub component: &'static str,
    pub verdict: Verdict,
    pub replicas: Vec<usize>,
    #[serde(flatten)]
    pub gap: Gap,
}

/// How a tensor differs. A pair holds the first side's value, then the second's.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "gap", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Gap {
    #[non_exhaustive]
    Values {
        dtypes: [&'static str; 2],
        elements: usize,
        differing: usize,
        /// The largest difference.
        largest: f64,
        /// The largest magnitude.
        scale: f64,
        /// The flat index of the first element that differs.
        index: Option<usize>,
    },
    #[non_exhaustive]
    Text {
        texts: [String; 2],
    },
    #[non_exhaustive]
    Shape {
        shapes: [Vec<usize>; 2],
    },
    OnlyInFirst,
    OnlyInSecond,
    #[non_exhaustive]
    Other {
        text: String,
    },
}

impl Scenario {
    pub(super) fn of(result: &ScenarioResult) -> Self {
        Self {
            name: result.name.clone(),
            passed: result.passed(),
            description: result.description.clone(),
            path: result.path.clone(),
            engine: result.engine.clone(),
            device: result.device.clone(),
            against: result.against.clone(),
            digest: result.digest.clone(),
            checks: result.checks.iter().map(Check::of).collect(),
            notes: result.notes.clone(),
            error: result.error.clone(),
        }
    }
}

impl Check {
    fn of(check: &finding::Check) -> Self {
        Self {
            kind: check.kind.name(),
            entry: check.entry,
            line: check.line,
            passed: check.passed,
            title: check.title.clone(),
            expected: check.expected.clone(),
            replay: check.replay.clone(),
            finding: Finding::of(&check.finding),
        }
    }
}

impl ScriptCheck {
    pub(super) fn of(item: &finding::Item) -> Self {
        Self {
            name: item.name,
            run: item.run.clone(),
            status: item.status(),
            passed: item.status() == Status::Passed,
            title: item.check.title.clone(),
            error: item.error.clone(),
            finding: Finding::of(&item.check.finding),
        }
    }
}

impl Finding {
    pub(super) fn of(finding: &finding::Finding) -> Self {
        let evidence = finding.causes.iter().chain(&finding.remarks).map(|one| Evidence {
            cause: one.cause,
            text: one.evidence.clone(),
            tensors: one.tensors.iter().map(ToString::to_string).collect(),
        });
        let first = finding.first.clone().map(|first| FirstDifference {
            job: first.job,
            entry: first.entry,
            step: first.step,
            replica: first.replica,
            tensor: first.tensor,
            layer: first.layer.map(|layer| Layer { pass: layer.pass(), name: layer.name }),
        });
        Self {
            verdict: finding.verdict,
            causes: finding.causes.iter().map(|one| one.cause).collect(),
            remarks: finding.remarks.iter().map(|one| one.cause).collect(),
            allowed: finding.allowed.clone(),
            evidence: evidence.collect(),
            sources: finding.sources.iter().cloned().collect(),
            first,
            effects: finding.effects.clone(),
            warnings: finding.warnings.clone(),
            notes: finding.notes.clone(),
            compared: finding.compared,
            tensors: finding.tensors.iter().map(Tensor::of).collect(),
        }
    }
}

impl Tensor {
    fn of(tensor: &compare::Difference) -> Self {
        let gap = match tensor.gap.clone() {
            compare::Gap::Values { dtypes, distance } => Gap::Values {
                dtypes: dtypes.map(|dtype| dtype.name()),
                elements: distance.elements,
                differing: distance.differing,
                largest: distance.largest,
                scale: distance.scale,
                index: distance.first.map(|(index, _)| index),
            },
            compare::Gap::Texts(texts) => Gap::Text { texts },
            compare::Gap::Shapes(shapes) => Gap::Shape { shapes },
            compare::Gap::OnlyInSubject => Gap::OnlyInFirst,
            compare::Gap::OnlyInReference => Gap::OnlyInSecond,
            compare::Gap::Described(text) => Gap::Other { text },
        };
        let (name, component) = (tensor.name.to_string(), tensor.component().name());
        Self { name, component, verdict: tensor.verdict, replicas: tensor.replicas(), gap }
    }
}
