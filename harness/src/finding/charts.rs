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

impl Charts {
    /// How far apart the two sides' losses are, at the steps that both have. Empty if they never differ.
    pub fn loss_differences(&self) -> Vec<(u64, f64)> {
        let [ours, theirs] = &self.losses[..] else { return Vec::new() };
        let theirs = IndexMap::<u64, f64>::from_iter(theirs.iter().copied());
        let distance = |&(step, loss): &(u64, f64)| Some((step, (loss - theirs.get(&step)?).abs()));
        let distances = Vec::from_iter(ours.iter().filter_map(distance));
        if distances.iter().any(|&(_, distance)| distance > 0.0) { distances } else { Vec::new() }
    }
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
