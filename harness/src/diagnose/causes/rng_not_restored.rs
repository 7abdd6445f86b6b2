//! The random generators lost their place.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::restoration::not_restored;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const RNG_NOT_RESTORED: Self = Self::new(&Description {
        id: "rng-not-restored",
        title: "the random generators lost their place",
        signature: "A generator's state is absent, as in a fresh start, or otherwise not what was \
            saved.",
        meaning: "Seeding again replays the first steps' dropout masks and augmentations; not \
            seeding gives new ones. The run is usually as good, but it is another run, and that \
            hides any real fault from a comparison. Each rank, and each of Python, NumPy, torch \
            and CUDA, has its own generator.",
        fix: Fix::ByFramework {
            torch: "On each rank, save `torch.get_rng_state()`, `torch.cuda.get_rng_state()`, \
                `np.random.get_state()` and `random.getstate()`. Set them last of all when you \
                resume.",
            mxnet: "MXNet's generator cannot be saved. Call `mx.random.seed` with a seed made \
                from the epoch, at every epoch of every run, and save NumPy's and Python's states.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    not_restored(case, Component::Rng)
}
