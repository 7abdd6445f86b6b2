//! The weights and bias of `conv2d` and `linear`.

use super::builder::Builder;
use crate::model::builder::Value;
use crate::model::operations;
use crate::model::tensor::Start;
use crate::support::keys::Checked;

/// Declares the tensors in PyTorch's order, and gives the operands: x, the weights and any bias.
pub fn operands(
    builder: &mut Builder,
    x: &Value,
    shape: &[usize],
    bias: bool,
    weight_norm: bool,
) -> Checked<Vec<Value>> {
    let drawn = Start::Uniform {
        fan_in: shape[1..].iter().fold(1, |product, &size| size.saturating_mul(product)),
    };
    let mut parameter = |name: &str, shape: &[usize], start| {
        let slot = builder.parameter(name, shape, start)?;
        builder.graph.tensor(slot, shape)
    };
    let plain = (!weight_norm).then(|| parameter("weight", shape, drawn)).transpose()?;
    let bias = bias.then(|| parameter("bias", &shape[..1], drawn)).transpose()?;
    let weights = match plain {
        Some(weights) => weights,
        None => {
            let g = parameter("weight_g", &[shape[0], 1, 1, 1][..shape.len()], Start::NormsOfNext)?;
            let v = parameter("weight_v", shape, drawn)?;
            operations::weight_norm(&mut builder.graph, &v, &g)?
        }
    };
    Ok([x.clone(), weights].into_iter().chain(bias).collect())
}
