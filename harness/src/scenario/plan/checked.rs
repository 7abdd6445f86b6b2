//! One run of a scenario, with everything checked that can be before it starts.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Data, Job, PlannedEntry};
use crate::Result;
use crate::model::{Model, Source};
use crate::scenario::ScenarioText;
use crate::state::history::{named_digest, short};
use crate::state::{State, Tensors};

pub struct Plan {
    /// Its values of the matrix, `[gpus=2]`, or nothing.
    pub label: String,
    pub description: String,
    pub seed: u64,
    pub has_snapshot: bool,
    pub source: Arc<ScenarioText>,
    pub model: Arc<Model>,
    pub data: Data,
    pub eval_data: Option<Data>,
    /// In the order in which the sequence names them.
    pub jobs: Vec<Job>,
    pub entries: Vec<PlannedEntry>,
    /// The checkpoints that entries name. Their elements stay on disk until they are needed.
    pub files: Vec<State>,
    /// Every file that the scenario names.
    pub inputs: Vec<PathBuf>,
    /// Training steps and forwards in all.
    pub work: u64,
    /// An estimate of the peak memory, in bytes.
    pub memory: u64,
    /// The starting tensors that are not drawn.
    pub(super) given: Tensors,
    /// A digest of the scenario's keys.
    pub(super) text_digest: u64,
}

impl Plan {
    pub fn evaluation_data(&self) -> &Data {
        self.eval_data.as_ref().unwrap_or(&self.data)
    }

    /// A digest of the scenario and of the files that it reads.
    pub fn fingerprint(&self) -> Result<u64> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.text_digest.to_le_bytes());
        let mut of_model = vec![&self.given];
        if let Source::File { graph, constants, .. } = &self.model.source {
            hasher.update(graph.as_bytes());
            of_model.push(constants);
        }
        let data = [&self.data].into_iter().chain(&self.eval_data).map(|data| &data.from_file);
        for tensors in data.chain(of_model).chain(self.files.iter().flat_map(|file| &file.replicas))
        {
            let sum = tensors.iter().try_fold(0_u64, |sum, (name, array)| {
                named_digest(name, array).map(|term| sum.wrapping_add(term))
            })?;
            hasher.update(&sum.to_le_bytes());
        }
        Ok(short(&hasher))
    }
}
