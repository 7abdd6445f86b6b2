//! A job's settings, and what follows from them.

use std::sync::Arc;

use indexmap::IndexMap;

use super::groups::{self, ParameterGroup};
use crate::engine::strategy::{self, Forward, Owner, Strategy};
use crate::engine::{BatchNormRules, Replicas};
use crate::model::{Declared, Model, Slot};
use crate::scenario::format::{Loss, Sharing, SyncGradient, Training, Variance, Weighting};
use crate::state::{Array, Component, DType, Name, State, Tensors, names};
use crate::support::keys::{self, Checked, MAX_ELEMENTS, Problem};
use crate::{Error, Result};

pub struct Job {
    pub name: Arc<str>,
    pub settings: Training,
    /// Samples in a whole batch.
    pub batch: usize,
    /// Replicas in a group that shares batch statistics.
    pub statistics_group: usize,
    /// By slot.
    pub trainable: Vec<bool>,
    /// Every parameter, frozen or not, as the optimizer lists them.
    pub optimizer_order: Vec<Slot>,
    /// There is always one.
    pub groups: Vec<ParameterGroup>,
    /// By slot: a parameter's place in `groups`.
    pub group_of: Vec<usize>,
    /// By slot: the names of its optimizer state, with `step` last if there is one.
    pub optimizer_keys: Vec<Vec<Name>>,
    /// Every tensor that a replica can ever hold, in the order in which it holds them.
    pub catalogue: IndexMap<Name, TensorType>,
}

pub struct TensorType {
    pub dtype: DType,
    /// For `output`, one sample's.
    pub shape: Vec<usize>,
}

impl Job {
    pub(super) fn new(
        name: &str,
        settings: Training,
        model: &Model,
        samples: usize,
    ) -> Checked<Self> {
        settings.check()?;
        let gpus = settings.gpus;
        let batch = settings.batch.unwrap_or(samples);
        let widest = format_args!(
            "be {} at most for this model, whose widest tensor would pass {MAX_ELEMENTS} elements",
            MAX_ELEMENTS / model.widest()
        );
        keys::require(batch.min(samples) <= MAX_ELEMENTS / model.widest(), "batch", widest)?;
        if let Some(split) = &settings.split {
            let (count, total) = (split.len(), split.iter().sum::<usize>());
            keys::require(
                count == gpus,
                "split",
                format_args!(
                    "have a part for each of the {gpus} replicas of `{name}`, and has {count}"
                ),
            )?;
            keys::require(
                total == batch,
                "split",
                format_args!("add up to the batch, {batch}, and adds up to {total}"),
            )?;
        }
        let strategy = strategy::of(settings.strategy);
        let statistics_group = match settings.sync_batch_norm {
            Sharing::All(true) if strategy.is_distributed() => gpus,
            Sharing::Groups(size) if strategy.is_distributed() => size.min(gpus),
            _ => 1,
        };
        let groups = format_args!("divide the {gpus} replicas of `{name}` into whole groups");
        keys::require(gpus.is_multiple_of(statistics_group), "sync_batch_norm", groups)?;
        if let Some(layer) = model.training.batch_norms.iter().find(|layer| layer.cumulative)
            && !strategy.framework().batch_norm().counts_batches
        {
            return Err(Problem::at(
                "strategy",
                format!(
                    "gluon keeps no counter, which the cumulative average of `{}` needs",
                    layer.name
                ),
            ));
        }

        let parameters: Vec<Slot> =
            (0..model.tensors.len()).filter(|&slot| model.tensors[slot].is_parameter()).collect();
        let parameter_names: Vec<&str> =
            parameters.iter().map(|&slot| &*model.tensors[slot].name).collect();
        settings.frozen.check("frozen", &parameter_names)?;
        settings.parameter_order.check("parameter_order", &parameter_names)?;
        let mut optimizer_order = parameters;
        let listed = &settings.parameter_order.0;
        optimizer_order.sort_by_key(|&slot| {
            listed
                .iter()
                .position(|first| first.matches(&model.tensors[slot].name))
                .unwrap_or(usize::MAX)
        });
        let groups = groups::of(&settings, model, optimizer_order)?;
        let optimizer_order = groups.iter().flat_map(|group| group.slots.clone()).collect();
        let mut group_of = vec![0; model.tensors.len()];
        for (number, group) in groups.iter().enumerate() {
            group.slots.iter().for_each(|&slot| group_of[slot] = number);
        }

        let mut trainable = vec![false; model.tensors.len()];
        for slot in model.training.reached(settings.loss == Loss::Model) {
            let tensor = &model.tensors[slot];
            trainable[slot] = tensor.requires_grad && !settings.frozen.matches(&tensor.name);
        }
        let kept = settings.optimizer_slots();
        let keys_of = |(tensor, &trains): (&Declared, &bool)| {
            kept.iter()
                .filter(|_| trains)
                .map(|slot| format!("optimizer.{}.{slot}", tensor.name).into())
                .collect()
        };
        let optimizer_keys = model.tensors.iter().zip(&trainable).map(keys_of).collect();
        let catalogue = IndexMap::new();
        let mut job = Self {
            name: name.into(),
            settings,
            batch,
            statistics_group,
            trainable,
            optimizer_order,
            groups,
            group_of,
            optimizer_keys,
            catalogue,
        };
        job.list_tensors(model);
        Ok(job)
    }

    fn list_tensors(&mut self, model: &Model) {
        use DType::{F32, F64, I64};
        let counts = self.batch_norm_rules().counts_batches;
        let schedule = self.groups.iter().map(|group| group.rate_key.clone());
        let momentum = self.settings.momentum_cycle().map(|_| names::MOMENTUM.into());
        let mut list = |name: &Name, dtype, shape: &[usize]| {
            self.catalogue.insert(name.clone(), TensorType { dtype, shape: shape.to_vec() });
        };
        let held = || model.tensors.iter().filter(|tensor| counts || !tensor.is_counter());
        held().for_each(|tensor| list(&tensor.model_key, tensor.dtype, &tensor.shape));
        for (tensor, keys) in model.tensors.iter().zip(&self.optimizer_keys) {
            for key in keys {
                list(key, F32, if key.role().is_counter() { &[] } else { &tensor.shape });
            }
        }
        schedule.chain(momentum).for_each(|name| list(&name, F64, &[]));
        list(&names::SCHEDULED.into(), I64, &[]);
        if self.settings.grad_scaler.is_some() {
            list(&names::SCALE.into(), F32, &[]);
            list(&names::GROWTH.into(), I64, &[]);
        }
        if self.settings.ema.is_some() {
            held().for_each(|tensor| list(&tensor.ema_key, tensor.dtype, &tensor.shape));
            list(&names::AVERAGED.into(), I64, &[]);
        }
        for name in [names::STREAM, names::DRAWS, names::EPOCH, names::POSITION] {
            list(&name.into(), I64, &[]);
        }
        list(&names::OUTPUT.into(), F32, &model.output);
        list(&names::LOSS.into(), F32, &[]);
        if self.settings.loss == Loss::CrossEntropy {
            list(&names::ACCURACY.into(), F32, &[]);
        }
        for (tensor, &trainable) in model.tensors.iter().zip(&self.trainable) {
            if trainable {
                list(&tensor.grad_key, F32, &tensor.shape);
            }
        }
    }

    /// Puts a replica's tensors back in the catalogue's order.
    pub fn sort_tensors(&self, tensors: &mut Tensors) {
        let mut listed = self.catalogue.keys();
        if !tensors.keys().all(|name| listed.any(|next| next == name)) {
            tensors.sort_by_cached_key(|name, _| self.catalogue.get_index_of(name));
        }
    }

    pub fn strategy(&self) -> &'static dyn Strategy {
        strategy::of(self.settings.strategy)
    }

    pub fn batch_norm_rules(&self) -> BatchNormRules {
        self.strategy().framework().batch_norm()
    }

    pub fn before_forward(&self, replicas: &mut Replicas, forward: Forward) {
        self.strategy().before_forward(&self.settings, replicas, forward);
    }

    /// Whether only replica 0 has a model of its own, and the others are temporary copies.
    pub fn first_replica_only(&self) -> bool {
        self.strategy().owner(Component::Parameters) == Owner::FirstReplica
    }

    /// The state without temporary copies: what a save, a copy and another job see.
    pub fn without_copies(&self, state: &State) -> State {
        let count = if self.first_replica_only() { 1 } else { state.replicas.len() };
        State { replicas: state.replicas[..count].to_vec() }
    }

    /// A tensor of the catalogue, which may not have been made yet.
    pub fn tensor<'a>(&self, state: &'a State, replica: usize, name: &str) -> Result<&'a Array> {
        let absent = || {
            Error::input(format!(
                "the job `{}` holds no `{name}` yet: no entry so far has made it",
                self.name
            ))
        };
        state.replicas[replica].get(name).ok_or_else(absent)
    }

    pub fn averages_gradients(&self) -> bool {
        !self.strategy().is_distributed() || self.settings.sync_gradients
    }

    pub fn unbiased_variance(&self) -> bool {
        let default = self.batch_norm_rules().unbiased_variance;
        self.settings.running_variance.map_or(default, |variance| variance == Variance::Unbiased)
    }

    pub fn pytorch_sync_gradient(&self) -> bool {
        self.settings.sync_batch_norm_gradient == Some(SyncGradient::Pytorch)
    }

    /// Whether a step from this state depends on `sync_batch_norm_gradient`, which is not set.
    pub fn depends_on_unset_sync_gradient(&self, model: &Model, state: &State) -> Result<bool> {
        if self.statistics_group == 1 || self.settings.sync_batch_norm_gradient.is_some() {
            return Ok(false);
        }
        for slot in model.training.batch_norms.iter().filter_map(|layer| layer.weight) {
            let gamma = &model.tensors[slot].model_key;
            for group in state.replicas.chunks(self.statistics_group) {
                let gammas = group.iter().filter_map(|tensors| tensors.get(gamma));
                let digests = gammas.map(Array::digest).collect::<Result<Vec<_>>>()?;
                if digests.windows(2).any(|pair| pair[0] != pair[1]) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// How many of a batch's samples each replica takes.
    pub fn parts(&self, samples: usize) -> Vec<usize> {
        match &self.settings.split {
            Some(split) if samples == self.batch => split.clone(),
            _ => self.strategy().split(samples, self.settings.gpus),
        }
    }

    /// Whether each replica takes the mean of its own samples' losses.
    fn has_loss_by_replica(&self) -> bool {
        self.strategy().is_distributed() && self.settings.loss_weighting == Weighting::Replicas
    }

    /// Replicas in a group whose samples a sum over the batch adds up, in the model's own code.
    pub fn sum_group(&self) -> usize {
        if self.has_loss_by_replica() || !self.averages_gradients() {
            1
        } else {
            self.settings.gpus
        }
    }

    /// For each replica, what its samples' losses are divided by in the gradient.
    pub fn divisors(&self, parts: &[usize]) -> Vec<f64> {
        let Training { gpus, accumulate, .. } = self.settings;
        let by_replica = self.has_loss_by_replica();
        let (whole, alone) = (parts.iter().sum(), if self.averages_gradients() { 1 } else { gpus });
        let divisor = |&part: &usize| {
            (if by_replica { part * gpus } else { whole } * accumulate) as f64 / alone as f64
        };
        parts.iter().map(divisor).collect()
    }

    /// Refuses parts that would give a BatchNorm layer one value a channel, as PyTorch does.
    pub fn check_parts(&self, model: &Model, parts: &[usize], training: bool) -> Checked<()> {
        let Some(layer) = model.graph(training).batch_norms.iter().find(|layer| layer.size == 1)
        else {
            return Ok(());
        };
        let group = if training { self.statistics_group } else { 1 };
        let accepted = !self.batch_norm_rules().refuses_one_value && !self.unbiased_variance();
        let alone = parts.chunks(group).position(|parts| parts.iter().sum::<usize>() == 1);
        match alone.filter(|_| !accepted) {
            None => Ok(()),
            Some(index) => Err(Problem::new(format!(
                "`{}` needs more than 1 value per channel for its batch statistics, and replica {} of `{}` has one sample; \
                 use a larger batch, fewer `gpus`, or `sync_batch_norm`",
                layer.name,
                index * group,
                self.name
            ))),
        }
    }

    /// Keys that are set, and that the job's strategy does not use.
    pub fn unused_keys(&self) -> Vec<&'static str> {
        let Training { sync_batch_norm, sync_gradients, .. } = self.settings;
        let set = [
            ("sync_batch_norm", sync_batch_norm != Sharing::All(false)),
            ("sync_batch_norm_gradient", self.settings.sync_batch_norm_gradient.is_some()),
            ("sync_gradients", !sync_gradients),
        ];
        set.into_iter()
            .filter(|(_, set)| *set && !self.strategy().is_distributed())
            .map(|(key, _)| key)
            .collect()
    }
}
