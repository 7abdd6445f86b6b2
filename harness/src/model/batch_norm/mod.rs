//! BatchNorm, local or synchronised: a group of replicas normalises with its samples' statistics.

mod by_batch;
mod by_running;
mod common;
mod keys;
mod running;

pub use common::{Backward, BatchNorm};
pub use keys::{Momentum, check_eps};
pub use running::Running;

use replicheck_kernels::collective::Batch;

use super::pass::Pass;
use crate::Result;

impl BatchNorm {
    /// `tracked` says whether `x` requires a gradient.
    pub fn forward(self, pass: &mut Pass, x: Batch, tracked: bool) -> Result<(Batch, Backward)> {
        match self.running.filter(|_| self.fixed) {
            Some(running) => by_running::forward(self, running, pass, x, tracked),
            None => by_batch::forward(self, pass, x),
        }
    }

    /// Whether it can do the work of a ReLU that follows it, which changes no bit.
    pub fn can_fuse(&self, pass: &Pass) -> bool {
        !pass.mode.training || !(self.fixed || self.differs_within_a_group(pass))
    }
}
