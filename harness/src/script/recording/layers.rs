//! Digests of every element that each layer read and returned in one pass.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Layers {
    /// In the order in which the calls returned, so a layer comes before the one that holds it.
    pub forward: Vec<LayerCall>,
    /// In the order in which they ran.
    pub backward: Vec<BackwardOperation>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LayerCall {
    pub layer: String,
    pub inputs: String,
    pub outputs: String,
}

/// A node of the autograd graph.
#[derive(Clone, Debug, Deserialize)]
pub struct BackwardOperation {
    /// The innermost module whose forward made it, if any did.
    pub layer: Option<String>,
    pub operation: String,
    /// Those that it computed.
    pub gradients: String,
}
