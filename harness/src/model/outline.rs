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
