//! One parameter's optimizer step: its scalars on the host, and one kernel on the device.

use replicheck_kernels::math::power;
use replicheck_kernels::{Kernel, Map, Method, Tensor, Update};

use super::transfer::tensor;
use crate::Result;
use crate::model::Declared;
use crate::scenario::Hyperparameters;
use crate::scenario::format::{Optimizer, Rule};
use crate::state::{Array, Changes, DType, Name, Tensors, resident};

/// `keys` names the parameter's state. Missing state starts from zero, as in PyTorch.
pub fn step(
    optimizer: &Optimizer,
    current: &Hyperparameters,
    declared: &Declared,
    keys: &[Name],
    tensors: &Tensors,
    gradient: &Tensor,
) -> Result<Changes> {
    let (slots, counter) = keys.split_at(keys.len() - usize::from(optimizer.counts_steps()));
    // A scheduled momentum of 0 leaves its buffer, which is the last slot, as it is.
    let slots = &slots[..current.rule.slots().len()];
    let taken = counter.first().and_then(|key| tensors.get(key)).map_or(Ok(0.0), Array::number)?;
    let is_first = slots.first().is_none_or(|key| !tensors.contains_key(key));
    let update = scalars(optimizer, current, (taken as u64).saturating_add(1), is_first);

    let (device, len) = (gradient.device(), gradient.len());
    let gradient =
        if optimizer.maximize { gradient.map(Map::Scale(-1.0))? } else { gradient.clone() };
    let mut inputs = vec![tensor(tensors, &declared.model_key)?.clone(), gradient.clone()];
    for key in slots {
        inputs.push(if tensors.contains_key(key) {
            tensor(tensors, key)?.clone()
        } else {
            device.upload(&vec![0.0; len])?
        });
    }
    let outputs =
        device.launch(&Kernel::Update { update, len }, &inputs.iter().collect::<Vec<_>>())?;
    let named = [&declared.model_key].into_iter().chain(slots).zip(outputs);
    let changes =
        named.map(|(key, tensor)| (key.clone(), resident::array(&declared.shape, tensor)));
    Ok(changes
        .chain(counter.iter().map(|key| (key.clone(), Array::scalar(DType::F32, taken + 1.0))))
        .collect())
}

fn scalars(optimizer: &Optimizer, current: &Hyperparameters, step: u64, is_first: bool) -> Update {
    let Hyperparameters { rule, rate, weight_decay: decay } = *current;
    let gain = |decay: f64| (1.0 - decay) as f32;
    let corrected = |beta: f64| rate / (1.0 - power(beta, step));
    let (step_size, method) = match rule {
        Rule::Sgd(sgd) if sgd.momentum == 0.0 => (rate, Method::Sgd),
        Rule::Sgd(sgd) => {
            // PyTorch's first buffer is the gradient itself, with no dampening.
            let gain = if is_first { 1.0 } else { gain(sgd.dampening) };
            (rate, Method::Momentum { momentum: sgd.momentum as f32, gain, nesterov: sgd.nesterov })
        }
        Rule::RmsProp(rms) => {
            let (alpha, eps, momentum) = (rms.alpha as f32, rms.eps as f32, rms.momentum as f32);
            (
                rate,
                Method::RmsProp {
                    alpha,
                    gain: gain(rms.alpha),
                    eps,
                    centered: rms.centered,
                    momentum,
                },
            )
        }
        Rule::Adam(adam) | Rule::AdamW(adam) => {
            let ([beta1, beta2], eps, amsgrad) = (adam.betas, adam.eps as f32, adam.amsgrad);
            let correction = (1.0 - power(beta2, step)).sqrt() as f32;
            (
                corrected(beta1),
                Method::Adam {
                    gain1: gain(beta1),
                    beta2: beta2 as f32,
                    gain2: gain(beta2),
                    correction,
                    eps,
                    amsgrad,
                },
            )
        }
        Rule::Adamax(adamax) => {
            let [beta1, beta2] = adamax.betas;
            (
                corrected(beta1),
                Method::Adamax { gain1: gain(beta1), beta2: beta2 as f32, eps: adamax.eps as f32 },
            )
        }
    };
    let (weight_decay, shrink) =
        if optimizer.decouples_decay() { (0.0, 1.0 - rate * decay) } else { (decay, 1.0) };
    Update {
        rate: step_size as f32,
        weight_decay: weight_decay as f32,
        shrink: shrink as f32,
        method,
    }
}
