//! Guesses from a name in a user's checkpoint what the tensor is for.

use crate::state::{Array, Component, DType, Name, Role, TensorInfo};

const MODELS: &[&str] = &["model", "models", "net", "network", "module", "weights", "arg", "aux"];
const RECORDS: &[&str] = &[
    "acc",
    "accuracy",
    "args",
    "best",
    "callbacks",
    "cfg",
    "config",
    "history",
    "hparams",
    "hyper",
    "loops",
    "loss",
    "losses",
    "meta",
    "metric",
    "metrics",
    "score",
    "scores",
];
const SLOTS: &[&str] = &[
    "exp_avg",
    "exp_avg_sq",
    "max_exp_avg_sq",
    "exp_inf",
    "momentum_buffer",
    "square_avg",
    "grad_avg",
];

/// A leaf of a user's checkpoint, with the role that its name suggests.
pub fn guessed(name: &str, array: &Array) -> Name {
    Name::new(name, TensorInfo { guessed: true, ..TensorInfo::new(component(name, array), name) })
}

fn component(name: &str, array: &Array) -> Component {
    let name = name.to_ascii_lowercase();
    let keys: Vec<&str> = name.split(['.', '/', ':']).collect();
    let last = keys[keys.len() - 1];
    let bare_optimizer =
        matches!(keys[..], ["state", index, _, ..] if index.parse::<usize>().is_ok());
    if SLOTS.contains(&last) || keys.contains(&"param_groups") || bare_optimizer {
        return Component::Optimizer;
    }
    let of_a_layer = ["weight", "bias", "gamma", "beta"].iter().any(|end| last.ends_with(end));
    let of_a_model = Role::of(last).is_statistic() || of_a_layer && !array.shape().is_empty();
    // Only the outer keys tell: deeper ones are layers, which may be called anything.
    let (mut in_model, mut in_record) = (false, false);
    for key in keys.iter().take(2) {
        match part_named(key) {
            Some(Component::Ema) if !in_record => return Component::Ema,
            Some(part) if !in_model && !in_record && !of_a_model => return part,
            _ => {}
        }
        in_record |= !in_model && has_word(key, RECORDS);
        in_model |= !in_record && keys.len() > 1 && (has_word(key, MODELS) || *key == "state_dict");
    }
    let is_tensor = array.dtype().is_float() && !array.shape().is_empty();
    if Role::of(last).is_statistic() {
        Component::Statistics
    } else if array.dtype() != DType::Text && (of_a_model || in_model || is_tensor && !in_record) {
        Component::Parameters
    } else {
        Component::Other
    }
}

/// The part, other than the model, that a key of a checkpoint's outer dictionary names.
fn part_named(key: &str) -> Option<Component> {
    let parts = [
        (key.contains("sched"), Component::Scheduler),
        (key.contains("optim") || has_word(key, &["opt"]), Component::Optimizer),
        (key.contains("scaler") || key.contains("precision") || key == "amp", Component::Scaler),
        (has_word(key, &["ema", "swa", "averaged"]), Component::Ema),
        (has_word(key, &["rng", "rngs", "random"]), Component::Rng),
        (key.contains("sampler") || key.contains("loader"), Component::Data),
    ];
    parts.into_iter().find_map(|(named, part)| named.then_some(part))
}

fn has_word(key: &str, words: &[&str]) -> bool {
    key.split(['_', '-']).any(|word| words.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Component::*;

    #[test]
    fn roles_are_guessed_from_the_usual_names() {
        let (vector, scalar) = (Array::from_f32(&[2], &[1.0, 2.0]), Array::from_f32(&[], &[1.0]));
        for (name, array, role) in [
            ("bn1.running_var", &vector, Statistics),
            ("aux:batchnorm0_moving_mean", &vector, Statistics),
            ("state_dict.net.0.weight", &vector, Parameters),
            ("cls_token", &vector, Parameters),
            ("model.logit_scale", &scalar, Parameters),
            ("scaler.weight", &vector, Parameters),
            ("model.loss_head.scale", &vector, Parameters),
            ("optimizer.state.3.exp_avg", &vector, Optimizer),
            ("optimizer_states.0.state.1.step", &scalar, Optimizer),
            ("state.3.sum", &vector, Optimizer),
            ("model_ema.bn.running_mean", &vector, Ema),
            ("state_dict.ema.fc.weight", &vector, Ema),
            ("lr_schedulers.0.last_epoch", &scalar, Scheduler),
            ("scheduler.gamma", &scalar, Scheduler),
            ("scheduler.best", &scalar, Scheduler),
            ("scaler.scale", &scalar, Scaler),
            ("rng.0.numpy.1", &vector, Rng),
            ("best_loss", &scalar, Other),
            ("loss_history", &vector, Other),
            ("args.model_ema_decay", &scalar, Other),
            ("epoch", &scalar, Other),
        ] {
            assert_eq!(guessed(name, array).component(), role, "{name}");
        }
    }
}
