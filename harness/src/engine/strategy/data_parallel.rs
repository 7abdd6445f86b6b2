//! PyTorch's nn.DataParallel: one model, which is copied to the other GPUs for each forward.

use super::{Forward, Owner, Strategy};
use crate::engine::{Framework, Replicas};
use crate::scenario::format::Training;
use crate::state::Component;

pub struct DataParallel;

impl Strategy for DataParallel {
    fn framework(&self) -> Framework {
        Framework::Torch
    }

    /// As `torch.chunk`, which can leave the last replicas with no samples.
    fn split(&self, samples: usize, replicas: usize) -> Vec<usize> {
        let chunk = samples.div_ceil(replicas);
        (0..replicas).map(|replica| samples.saturating_sub(replica * chunk).min(chunk)).collect()
    }

    /// A copy keeps only the buffers and outputs of its last forward.
    fn owner(&self, component: Component) -> Owner {
        match component {
            Component::Statistics | Component::Outputs => Owner::EachReplica,
            _ => Owner::FirstReplica,
        }
    }

    fn before_forward(&self, _: &Training, replicas: &mut Replicas, _: Forward) {
        replicas.state.broadcast(|name| name.component().is_model());
    }
}
