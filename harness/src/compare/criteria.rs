//! What is compared, and with which tolerance.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Distance, tolerance};
use crate::state::{Array, Component, Name};
use crate::support::pattern::Pattern;

/// The settings of a comparison. The default is a scenario's `compare` with no keys.
#[derive(Clone, Debug)]
pub struct Criteria {
    /// If not empty, only the tensors that match one of these.
    pub only: Vec<Pattern>,
    pub except: Vec<Pattern>,
    /// The other names that tensors have in their files. Patterns match these too.
    pub aliases: Arc<HashMap<String, Vec<Name>>>,
    /// Only this replica.
    pub replica: Option<usize>,
    pub rtol: f64,
    pub atol: f64,
    /// Gradients and outputs are compared even if `only` does not ask for them.
    pub with_results: bool,
    /// A real framework did the training, and the order of its sums is not fixed. A difference that
    /// began as rounding in a step is then `reduction-order`, and stays `close` as it grows.
    pub unordered_sums: bool,
}

impl Default for Criteria {
    fn default() -> Self {
        Self {
            only: Vec::new(),
            except: Vec::new(),
            aliases: Arc::default(),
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
            self.matches(&self.only, name)
        };
        wanted && !self.matches(&self.except, name)
    }

    /// Whether one of `patterns` matches any name of a tensor.
    pub fn matches(&self, patterns: &[Pattern], name: &str) -> bool {
        let mut aliases = self.aliases.get(name).into_iter().flatten();
        Pattern::any(patterns, name) || aliases.any(|alias| Pattern::any(patterns, alias))
    }

    /// Whether two tensors at this `distance` are close. `array` is either of them.
    pub(super) fn tolerates(&self, name: &Name, array: &Array, distance: &Distance) -> bool {
        let must_be_exact = !array.dtype().is_float()
            || name.role().is_counter()
            || matches!(name.component(), Component::Rng | Component::Data | Component::Mode);
        if must_be_exact {
            return distance.differing == 0;
        }
        distance.largest.is_finite() && distance.largest <= self.atol + self.rtol * distance.scale
    }
}
