//! Guesses what each leaf is for, from the words of its name and the structure of its file.

use std::collections::HashSet;

use super::parts::is_training;
use super::words::{has_word, is_one_of, words};
use crate::checkpoint::contents::Contents;
use crate::state::Component::{self, *};
use crate::state::{Array, DType, Name, Placement, Role, TensorInfo};

/// The words for each part other than the model. The first match wins.
const PARTS: [(Component, &[&str]); 6] = [
    (
        Scheduler,
        &["sched", "scheds", "schedule", "schedules", "scheduler", "schedulers", "lrscheduler"],
    ),
    (Optimizer, &["opt", "optim", "optims", "optimizer", "optimizers", "optimiser", "optimisers"]),
    (Scaler, &["scaler", "scalers", "gradscaler", "precision", "amp"]),
    (Ema, &["ema", "swa", "averaged"]),
    (Rng, &["rng", "rngs", "random"]),
    (Data, &["sampler", "samplers", "loader", "loaders", "dataloader", "dataloaders"]),
];
const SEPARATORS: [char; 3] = ['.', '/', ':'];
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
/// The words for a figure of each step or epoch. Unlike `loss`, none is the name of a layer.
const LOGS: &[&str] = &["accs", "accuracies", "curve", "curves", "histories", "history", "losses"];
const PROGRESS: &[&str] =
    &["epoch", "it", "iter", "iteration", "itr", "lr", "step", "steps", "updates"];
const SLOTS: &[&str] = &[
    "exp_avg",
    "exp_avg_sq",
    "max_exp_avg_sq",
    "exp_inf",
    "momentum_buffer",
    "square_avg",
    "grad_avg",
];

/// Gives every name in `contents` its `TensorInfo`.
pub fn assign(contents: &mut Contents) {
    let structure = Structure::of(contents);
    for tensors in [&mut contents.leaves, &mut contents.attributes] {
        let guess = |(name, array): (Name, Array)| (structure.guess(name, &array), array);
        *tensors = tensors.drain(..).map(guess).collect();
    }
    // Ranks may differ in their generators, their data and their logs, but never in a weight.
    let has_logs = is_training(contents);
    let leaves = contents.leaves.drain(..).map(|(mut name, array)| {
        if array.may_be_weight() && name.role() != Role::Log {
            name.info.placement = Placement::Replicated;
        } else if name.component() == Other && has_logs {
            name.info.placement = Placement::PerReplica;
        }
        (name, array)
    });
    contents.leaves = leaves.collect();
}

struct Structure {
    /// The file has only tensors, and no dictionary inside another.
    is_flat: bool,
    /// The outer keys that have a layer's tensor below them.
    modules: HashSet<String>,
    scalar_parameters: HashSet<String>,
}

impl Structure {
    fn of(contents: &Contents) -> Self {
        let of_layers = contents.leaves.iter().filter(|(name, array)| is_of_layer(name, array));
        Self {
            is_flat: !contents.is_nested && contents.leaves.values().all(Array::is_tensor),
            modules: of_layers.map(|(name, _)| outer_key(name).into()).collect(),
            scalar_parameters: contents.scalar_parameters.clone(),
        }
    }

    fn guess(&self, mut name: Name, array: &Array) -> Name {
        // A module of the model may be called `sampler` or `noise_scheduler` too.
        let is_in_module = self.modules.contains(outer_key(&name));
        if !is_in_module && !self.scalar_parameters.contains(&*name) && is_log(&name, array) {
            name.info =
                TensorInfo { role: Role::Log, guessed: true, ..TensorInfo::new(Other, &name) };
            return name;
        }
        let is_weight = if array.may_be_weight() {
            self.is_flat || is_in_module
        } else {
            self.is_flat && is_in_module && array.dtype().is_float()
                || self.scalar_parameters.contains(&*name)
        };
        // A model's own parameter, such as `logit_scale`, has no layer's name before it.
        let is_in_state_dict = self.is_flat && !self.modules.is_empty() && array.dtype().is_float();
        let is_logged = || has_word(&name, RECORDS) || has_word(&name, PROGRESS);
        let component = match component(&name, array) {
            Scheduler | Scaler | Rng | Data | Other if is_weight => Parameters,
            Other if is_in_state_dict && !is_logged() => Parameters,
            component => component,
        };
        name.info = TensorInfo { guessed: true, ..TensorInfo::new(component, &name) };
        name
    }
}

fn outer_key(name: &str) -> &str {
    name.split(SEPARATORS).next().unwrap_or(name)
}

/// A Python list of floats may have any name that says neither model nor training state.
fn is_log(name: &str, array: &Array) -> bool {
    let outer = outer_key(name);
    let is_named = || {
        // A `history_token` is a weight.
        words(outer).last().is_some_and(|word| is_one_of(word, LOGS))
            || !array.is_tensor() && has_word(outer, &["loss", "losses", "history"])
    };
    let is_plain_list = || {
        !array.is_tensor()
            && !has_word(name, MODELS)
            && outer != "state_dict"
            && component(name, array) == Parameters
    };
    array.dtype().is_float() && array.shape().len() <= 1 && (is_named() || is_plain_list())
}

fn is_of_layer(name: &str, array: &Array) -> bool {
    let last_key = name.rsplit(SEPARATORS).next().unwrap_or(name);
    let is_parameter = |word| is_one_of(word, &["weight", "qweight", "bias", "gamma", "beta"]);
    let has_shape = array.dtype() != DType::Text && !array.shape().is_empty();
    Role::of(name).is_statistic() || has_shape && words(last_key).last().is_some_and(is_parameter)
}

/// What the name alone suggests.
fn component(name: &str, array: &Array) -> Component {
    let mut keys: Vec<&str> = name.split(SEPARATORS).collect();
    // DeepSpeed's `mp_rank_00_model_states.pt` is a whole training checkpoint, and not a model.
    let file = keys[..keys.len() - 1].iter().position(|key| key.ends_with("_model_states"));
    keys.drain(..file.map_or(0, |at| at + 1));
    let is_bare_optimizer =
        matches!(keys[..], ["state", index, _, ..] if index.parse::<usize>().is_ok());
    if SLOTS.contains(&keys[keys.len() - 1]) || keys.contains(&"param_groups") || is_bare_optimizer
    {
        return Optimizer;
    }
    if keys.contains(&"base_lrs") || keys.contains(&"_last_lr") {
        return Scheduler;
    }
    let of_layer = is_of_layer(name, array);
    // Only the outer keys count: deeper ones are layers, which may have any name.
    let (mut in_model, mut in_record) = (false, false);
    for key in keys.iter().take(2) {
        match PARTS.iter().find(|(_, words)| has_word(key, words)) {
            Some((Ema, _)) if !in_record => return Ema,
            Some(&(part, _)) if !in_model && !in_record && !of_layer => return part,
            _ => {}
        }
        in_record |= !in_model && has_word(key, RECORDS);
        in_model |= !in_record && keys.len() > 1 && (has_word(key, MODELS) || *key == "state_dict");
    }
    let is_float_array = array.dtype().is_float() && !array.shape().is_empty();
    if Role::of(name).is_statistic() {
        Statistics
    } else if array.dtype() != DType::Text && (of_layer || in_model || is_float_array && !in_record)
    {
        Parameters
    } else {
        Other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roles_are_guessed_from_the_usual_names() {
        let (vector, scalar) = (Array::from_f32(&[2], &[1.0, 2.0]), Array::from_f32(&[], &[1.0]));
        for (name, array, role) in [
            ("bn1.running_var", &vector, Statistics),
            ("aux:batchnorm0_moving_mean", &vector, Statistics),
            ("state_dict.net.0.weight", &vector, Parameters),
            ("sch.base_lrs", &vector, Scheduler),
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
            ("perceiver_resampler.latents", &vector, Parameters),
            ("upsampler.scale", &vector, Parameters),
            ("train_sampler.seed", &scalar, Data),
            ("MixedPrecision.scale", &scalar, Scaler),
            ("optimizerG.step", &scalar, Optimizer),
            ("step9.mp_rank_00_model_states.lr_scheduler.last_epoch", &scalar, Scheduler),
            ("mp_rank_00_model_states.global_steps", &scalar, Other),
            ("mp_rank_00_model_states.module.scale", &scalar, Parameters),
        ] {
            assert_eq!(component(name, array), role, "{name}");
        }
    }
}
