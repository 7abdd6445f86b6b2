//! A layer as it was written, for an engine that builds the model again from a framework's parts.

use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
pub struct Outline {
    pub name: String,
    /// One sample's shape.
    pub input: Vec<usize>,
    /// `{TYPE: KEYS}`.
    pub(super) kind: Value,
}

impl Outline {
    /// The probability that it drops an element, if it is a dropout layer.
    pub fn dropout(&self) -> Option<f64> {
        self.kind["dropout"]["p"].as_f64()
    }
}
