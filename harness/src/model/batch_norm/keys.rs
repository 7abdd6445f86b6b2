//! The settings that a typed layer and a graph file write alike.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::keys::{self, Checked};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number between 0 and 1, or \"cumulative\"")]
pub enum Momentum {
    Weight(f64),
    Cumulative(Cumulative),
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cumulative {
    Cumulative,
}

impl Momentum {
    /// The new batch's weight; none for a plain mean over batches.
    pub fn checked(self) -> Checked<Option<f64>> {
        match self {
            Self::Weight(weight) => keys::fraction("momentum", weight).map(|()| Some(weight)),
            Self::Cumulative(_) => Ok(None),
        }
    }
}

pub fn check_eps(eps: f64) -> Checked<f32> {
    let eps = eps as f32;
    keys::require(eps > 0.0 && eps.is_finite(), "eps", "be a finite number above 0").map(|()| eps)
}
