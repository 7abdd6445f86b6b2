//! What a check found: the verdict, the causes, the first difference and its effects.

use std::fmt;

use indexmap::IndexSet;

use super::{Cause, Charts};
use crate::compare::{Difference, Verdict};
use crate::state::Name;
use crate::state::history::{Event, Moment};

/// The result of one comparison. Start from [`Finding::new`] or [`Finding::of`].
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub verdict: Verdict,
    /// What the subject and the reference are called.
    pub sides: [String; 2],
    /// How many tensors were compared. Reports omit it if it is 0.
    pub compared: usize,
    /// The number of replicas on the side that has more.
    pub replicas: usize,
    /// One state was inspected, not two compared. `Equal` then means that it has no fault.
    pub alone: bool,
    /// Something was not read, so it cannot pass, even if its causes are allowed.
    pub is_incomplete: bool,
    pub causes: Vec<Explanation>,
    /// Faults that were seen, but do not explain the compared tensors.
    pub remarks: Vec<Explanation>,
    /// The causes and remarks that the user accepts.
    pub allowed: Vec<Cause>,
    /// The variables, layers, calls or settings to blame, such as `encoder.bn1`.
    pub sources: IndexSet<String>,
    pub first: Option<First>,
    /// The tensors that differ.
    pub tensors: Vec<Difference>,
    /// What follows from the difference, a sentence each.
    pub effects: Vec<String>,
    /// Why the check may say less than the user thinks. They change no verdict, and are always shown.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// The framework to give advice for, such as "PyTorch", if it is known.
    pub framework: Option<&'static str>,
    /// For the HTML page.
    pub charts: Option<Charts>,
}

/// A cause, and its evidence.
#[derive(Clone, Debug)]
pub(crate) struct Explanation {
    pub cause: Cause,
    /// A sentence or two, with the numbers.
    pub evidence: String,
    /// The tensors that it explains.
    pub tensors: Vec<Name>,
}

/// Where a difference first appeared.
#[derive(Clone, Debug, Default)]
pub(crate) struct First {
    pub job: Option<String>,
    pub entry: Option<usize>,
    /// Training steps done by then.
    pub step: Option<u64>,
    pub replica: usize,
    pub tensor: String,
    /// What the job was doing.
    pub event: Option<Event>,
    /// The first layer with matching inputs and a different output.
    pub layer: Option<Layer>,
}

/// A layer in one direction.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub name: String,
    pub backward: bool,
}

impl Layer {
    pub fn pass(&self) -> &'static str {
        if self.backward { "backward" } else { "forward" }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the {} pass of `{}`", self.pass(), self.name)
    }
}

impl Finding {
    /// A verdict and nothing more.
    pub fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            sides: ["the subject".into(), "the reference".into()],
            compared: 0,
            replicas: 1,
            alone: false,
            is_incomplete: false,
            causes: Vec::new(),
            remarks: Vec::new(),
            allowed: Vec::new(),
            sources: IndexSet::new(),
            first: None,
            tensors: Vec::new(),
            effects: Vec::new(),
            warnings: Vec::new(),
            notes: Vec::new(),
            framework: None,
            charts: None,
        }
    }

    /// The finding that these tensors differ. The verdict and `first` come from them.
    pub fn of(tensors: Vec<Difference>) -> Self {
        let verdict = tensors.iter().map(|tensor| tensor.verdict).max().unwrap_or(Verdict::Equal);
        let first = tensors.iter().find(|tensor| tensor.verdict == verdict).map(First::at);
        let replicas =
            tensors.iter().flat_map(Difference::replicas).max().map_or(1, |last| last + 1);
        Self { first, tensors, replicas, ..Self::new(verdict) }
    }

    /// Adds a cause, unless it is there already.
    pub fn add_cause(&mut self, cause: Cause, evidence: impl Into<String>) {
        Explanation::new(cause, evidence).add_to(&mut self.causes);
    }

    /// Adds a remark, unless it is there already.
    pub fn add_remark(&mut self, cause: Cause, evidence: impl Into<String>) {
        Explanation::new(cause, evidence).add_to(&mut self.remarks);
    }

    pub fn has_cause(&self, cause: Cause) -> bool {
        self.causes.iter().any(|explanation| explanation.cause == cause)
    }

    /// Whether the steps before the difference are known.
    pub fn has_history(&self) -> bool {
        self.first.as_ref().is_some_and(|first| first.step.is_some())
    }

    /// Whether it is worse than `other`: by verdict, and then by the largest relative gap.
    pub fn is_worse_than(&self, other: &Self) -> bool {
        let badness = |finding: &Self| {
            let gaps = finding.tensors.iter().map(|tensor| tensor.gap.relative());
            (finding.verdict, gaps.fold(0.0, f64::max))
        };
        badness(self) > badness(other)
    }
}

impl Explanation {
    pub fn new(cause: Cause, evidence: impl Into<String>) -> Self {
        Self { cause, evidence: evidence.into(), tensors: Vec::new() }
    }

    pub fn add_to(self, explanations: &mut Vec<Self>) {
        if explanations.iter().all(|known| known.cause != self.cause) {
            explanations.push(self);
        }
    }
}

impl First {
    /// At a tensor, with no history.
    pub fn at(difference: &Difference) -> Self {
        let replica = difference.replicas().first().copied().unwrap_or(0);
        Self { replica, tensor: difference.name.to_string(), ..Self::default() }
    }

    pub fn in_moment(self, moment: &Moment, event: &Event) -> Self {
        Self {
            job: Some(moment.job.to_string()),
            entry: Some(moment.entry),
            step: Some(moment.step),
            event: Some(event.clone()),
            ..self
        }
    }
}
