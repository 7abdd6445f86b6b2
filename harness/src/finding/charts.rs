//! The series behind the plots of the HTML report.

use indexmap::IndexMap;

use crate::state::Name;
use crate::state::history::Event;

/// What the HTML page draws.
#[derive(Clone, Debug, Default)]
pub(crate) struct Charts {
    /// The points of the history at which the sides were compared.
    pub columns: Vec<Mark>,
    /// For each tensor and column, the largest difference as a fraction of the largest value.
    pub gaps: IndexMap<Name, Vec<Option<f64>>>,
    pub statistics: Vec<Channel>,
    /// Each side's training loss by step.
    pub losses: Vec<Vec<(u64, f64)>>,
    /// Saves, loads, copies and edits.
    pub marks: Vec<Mark>,
}

/// An event, and after how many steps it happened.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mark {
    pub step: u64,
    pub event: Event,
}

/// One channel of a running mean or variance: the one in which the layer differs most.
#[derive(Clone, Debug)]
pub(crate) struct Channel {
    pub tensor: Name,
    pub index: usize,
    /// The values by step, for each side and replica.
    pub curves: IndexMap<[usize; 2], Vec<(u64, f64)>>,
}
