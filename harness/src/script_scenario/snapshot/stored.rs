//! What the snapshot of a script holds. Every value is the text that is written.

use indexmap::IndexMap;

/// In place of a digest or a figure of something that does not exist.
pub const ABSENT: &str = "-";

/// What goes through a step, in the order in which it arises.
pub const FLOW: [&str; 3] = ["batch", "outputs", "loss"];
/// The parts of the state after a step.
pub const PARTS: [&str; 4] = ["parameters", "buffers", "optimizer", "averages"];
/// The figures of a step. Those of the batch and the outputs are root mean squares.
pub const FIGURES: [&str; 4] = ["batch", "outputs", "loss", "lr"];

/// One scenario's runs, by their matrix labels.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Snapshot(pub IndexMap<String, StoredRun>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredRun {
    /// Of every tensor's digest, in every step and on every rank.
    pub digest: String,
    pub environment: IndexMap<String, String>,
    /// `f32`, `f16` or `bf16`.
    pub precision: String,
    /// The optimizers' hyperparameters after the first step, such as `optimizer.weight_decay`.
    pub settings: IndexMap<String, String>,
    /// By step, and then by rank.
    pub rows: Vec<Row>,
    pub tensors: Vec<TensorLine>,
}

/// One step on one rank. Step 0 is the start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub step: u64,
    pub rank: usize,
    pub figures: [String; 4],
    pub flow: [String; 3],
    pub parts: [String; 4],
}

/// One tensor, over all ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorLine {
    pub name: String,
    pub part: String,
    pub shape: String,
    /// At the start, and after the first step.
    pub digests: [String; 2],
    /// Of its gradient in the first step, of itself after that step, and of itself at the end.
    pub rms: [String; 3],
}

impl StoredRun {
    pub fn steps(&self) -> u64 {
        self.rows.last().map_or(0, |row| row.step)
    }

    pub fn ranks(&self) -> usize {
        self.rows.iter().take_while(|row| row.step == 0).count()
    }

    /// Whether the tensors are the same, whatever they are called.
    pub fn has_same_shapes(&self, other: &Self) -> bool {
        let [own, other] =
            [self, other].map(|run| run.tensors.iter().map(|one| (&one.part, &one.shape)));
        own.eq(other)
    }
}

impl Row {
    pub fn has_same_bits(&self, other: &Self) -> bool {
        (self.step, self.rank, &self.flow, &self.parts)
            == (other.step, other.rank, &other.flow, &other.parts)
    }
}
