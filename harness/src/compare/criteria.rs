//! What is compared, and how near counts as close.

use super::{Distance, tolerance};
use crate::state::{Array, Component, Name};
use crate::support::pattern::Pattern;

/// The terms of a comparison. The default is a scenario's `compare` with no keys.
#[derive(Clone, Debug)]
pub struct Criteria {
    /// Where there are any, only the tensors that match one.
    pub only: Vec<Pattern>,
    pub except: Vec<Pattern>,
    /// Just this replica.
    pub replica: Option<usize>,
    pub rtol: f64,
    pub atol: f64,
    /// Gradients and outputs are compared even if `only` does not ask for them.
    pub with_results: bool,
    /// A real framework did the training, and its sums keep no one order. A difference that began
    /// in a step as rounding is then `reduction-order`, and `close` however far it has grown.
    pub unordered_sums: bool,
}

impl Default for Criteria {
    fn default() -> Self {
        Self {
            only: Vec::new(),
            except: Vec::new(),
            replica: None,
            rtol: tolerance::RTOL,
            atol: 0.0,
            with_results: false,
            unordered_sums: false,
        }
    }
}

impl Criteria {
    /// Whether the tensor of this name is compared.
    pub fn selects(&self, name: &Name) -> bool {
        let wanted = if self.only.is_empty() {
            self.with_results || !name.component().is_result()
        } else {
            Pattern::any(&self.only, name)
        };
        wanted && !Pattern::any(&self.except, name)
    }

    /// Whether two tensors that lie `distance` apart are close. `array` is either of them.
    pub(super) fn tolerates(&self, name: &Name, array: &Array, distance: &Distance) -> bool {
        let counts = !array.dtype().is_float()
            || name.role().is_counter()
            || matches!(name.component(), Component::Rng | Component::Data | Component::Mode);
        if counts {
            return distance.differing == 0;
        }
        distance.largest.is_finite() && distance.largest <= self.atol + self.rtol * distance.scale
    }
}
