//! The rest of a step once the gradients are there: unscale, clip, optimizer, scaler, scheduler, EMA.

use replicheck_kernels::collective::sums;
use replicheck_kernels::{self as kernels, Map, Planes, Tensor};

use super::optimizer;
use super::transfer::tensor;
use crate::Result;
use crate::engine::Replicas;
use crate::model::Model;
use crate::scenario::Job;
use crate::scenario::format::{Ema, GradScaler};
use crate::state::{Array, Changes, Component, DType, Name, State, Tensors, names, resident};

pub fn after_backward(model: &Model, job: &Job, replicas: &mut Replicas) -> Result<()> {
    use Component::{Gradients, Optimizer, Parameters, Scaler, Scheduler};
    let reads = |name: &Name| {
        matches!(name.component(), Parameters | Optimizer | Scheduler | Scaler | Gradients)
    };
    replicas.state.update(reads, |tensors| step(model, job, tensors))?;
    job.strategy().after_step(replicas);
    job.settings.ema.as_ref().map_or(Ok(()), |ema| update_ema(model, ema, &mut replicas.state))
}

fn step(model: &Model, job: &Job, tensors: &Tensors) -> Result<Changes> {
    let settings = &job.settings;
    let slots: Vec<usize> = (0..model.tensors.len()).filter(|&slot| job.trainable[slot]).collect();
    let gradients =
        slots.iter().map(|&slot| tensor(tensors, &model.tensors[slot].grad_key).cloned());
    let mut gradients = gradients.collect::<Result<Vec<_>>>()?;
    let (mut changes, mut finite) = (Changes::new(), true);
    if let Some(scaler) = &settings.grad_scaler {
        // Zero times a finite number is zero, and times any other NaN.
        finite = totals(&gradients, |gradient, whole| {
            sums(whole, &gradient.map(Map::Scale(0.0))?, None)
        })? == 0.0;
        scale(&mut gradients, 1.0 / tensors[names::SCALE].number()?)?;
        changes.extend(update_scaler(scaler, tensors, finite)?);
    }
    if let Some(max_norm) = settings.clip_grad_norm {
        let norm =
            totals(&gradients, |gradient, whole| sums(whole, gradient, Some(gradient)))?.sqrt();
        let factor = max_norm / (norm + 1e-6);
        scale(&mut gradients, if factor > 1.0 { 1.0 } else { factor })?;
    }
    for (&slot, gradient) in slots.iter().zip(gradients) {
        let declared = &model.tensors[slot];
        if finite {
            changes.extend(optimizer::step(
                &settings.optimizer,
                &job.hyperparameters(slot, tensors)?,
                declared,
                &job.optimizer_keys[slot],
                tensors,
                &gradient,
            )?);
        }
        changes.push((declared.grad_key.clone(), resident::array(&declared.shape, gradient)));
    }
    changes.extend(job.next_schedule(tensors)?);
    Ok(changes)
}

/// The `f64` sum, in the model's order, of one number from each gradient.
fn totals(
    gradients: &[Tensor],
    of: impl Fn(&Tensor, Planes) -> kernels::Result<Tensor>,
) -> Result<f64> {
    let each = gradients.iter().map(|gradient| of(gradient, Planes::rows(1, gradient.len())));
    let each = Tensor::read(&each.collect::<kernels::Result<Vec<_>>>()?, [])?;
    Ok(each.into_iter().flatten().map(f64::from).sum())
}

fn scale(gradients: &mut [Tensor], factor: f64) -> Result<()> {
    for gradient in gradients.iter_mut().filter(|_| factor != 1.0) {
        *gradient = gradient.map(Map::Scale(factor as f32))?;
    }
    Ok(())
}

fn next_count(tensors: &Tensors, name: &str) -> Result<i64> {
    Ok((tensors[name].number()? as i64).saturating_add(1))
}

fn update_scaler(scaler: &GradScaler, tensors: &Tensors, finite: bool) -> Result<Changes> {
    let (scale, growth_tracker) =
        (tensors[names::SCALE].number()?, next_count(tensors, names::GROWTH)?);
    let grown = scale * scaler.growth_factor;
    let (scale, growth_tracker) = if !finite {
        (scale * scaler.backoff_factor, 0)
    } else if growth_tracker == scaler.growth_interval as i64 {
        (if (grown as f32).is_finite() { grown } else { scale }, 0)
    } else {
        (scale, growth_tracker)
    };
    Ok(vec![
        (names::SCALE.into(), Array::scalar(DType::F32, scale)),
        (names::GROWTH.into(), Array::integer(growth_tracker)),
    ])
}

fn update_ema(model: &Model, ema: &Ema, state: &mut State) -> Result<()> {
    let (parameters, buffers): (Vec<_>, Vec<_>) =
        model.tensors.iter().partition(|declared| declared.is_parameter());
    let reads = |name: &Name| {
        matches!(name.component(), Component::Parameters | Component::Ema)
            && !name.role().is_statistic()
    };
    state.update(reads, |tensors| {
        let count = next_count(tensors, names::AVERAGED)?;
        let mut changes = vec![(names::AVERAGED.into(), Array::integer(count))];
        for declared in &parameters {
            let (old, new) =
                (tensor(tensors, &declared.ema_key)?, tensor(tensors, &declared.model_key)?);
            let averaged = if count == 1 {
                new.clone()
            } else {
                old.zip(Map::Lerp((1.0 - ema.decay) as f32), new)?
            };
            changes.push((declared.ema_key.clone(), resident::array(&declared.shape, averaged)));
        }
        Ok(changes)
    })?;
    for tensors in &mut state.replicas {
        for declared in &buffers {
            let copy = tensors.get(&declared.model_key).cloned();
            tensors.extend(copy.map(|copy| (declared.ema_key.clone(), copy)));
        }
    }
    Ok(())
}
