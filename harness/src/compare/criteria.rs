//! What is compared, and how near counts as close.

use super::{Distance, Naming};
use crate::state::{Array, Component};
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
    pub naming: Naming,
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
            rtol: 1e-4,
            atol: 0.0,
            naming: Naming::Scenario,
            unordered_sums: false,
        }
    }
}

impl Criteria {
    /// Whether the tensor of this name is compared.
    pub fn selects(&self, name: &str) -> bool {
        let wanted = if self.only.is_empty() {
            self.naming == Naming::Checkpoint || !Component::of(name).is_result()
        } else {
            Pattern::any(&self.only, name)
        };
        wanted && !Pattern::any(&self.except, name)
    }

    /// Whether two tensors that lie `distance` apart are close. `array` is either of them.
    pub(super) fn tolerates(&self, name: &str, array: &Array, distance: &Distance) -> bool {
        let counts = !array.dtype().is_float()
            || Naming::is_counter(name)
            || matches!(
                self.naming.component(name, array),
                Component::Rng | Component::Data | Component::Mode
            );
        if counts {
            return distance.differing == 0;
        }
        distance.largest.is_finite() && distance.largest <= self.atol + self.rtol * distance.scale
    }
}
