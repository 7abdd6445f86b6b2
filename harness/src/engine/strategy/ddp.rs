//! PyTorch's DistributedDataParallel.

use super::{Forward, Strategy};
use crate::engine::{Framework, Replicas};
use crate::scenario::format::Training;
use crate::state::Component;

pub struct Ddp;

impl Strategy for Ddp {
    fn framework(&self) -> Framework {
        Framework::Torch
    }

    fn is_distributed(&self) -> bool {
        true
    }

    /// The wrapper broadcasts rank 0's buffers if its previous forward had gradients enabled and
    /// was outside `no_sync`. A forward that does not go through the wrapper changes nothing.
    fn before_forward(&self, settings: &Training, replicas: &mut Replicas, forward: Forward) {
        let (uses_wrapper, broadcast_next) = match forward {
            Forward::Training { no_sync } => (settings.sync_gradients, !no_sync),
            Forward::Eval(eval) => (eval.wrapped && !eval.ema, false),
        };
        if uses_wrapper {
            if replicas.broadcast_next && settings.broadcast_buffers {
                replicas.state.broadcast(|name| name.component() == Component::Statistics);
            }
            replicas.broadcast_next = broadcast_next;
        }
    }
}
