//! The relative error between two engines after one call, for each tensor.
//!
//! It is the largest difference ÷ (the largest magnitude + a floor). Without the floor, a tensor
//! that is zero except for rounding would have a huge error.

use indexmap::IndexSet;

use crate::Result;
use crate::compare::{Difference, Gap, tolerance};
use crate::engine::strategy::Owner;
use crate::engine::{Replicas, TensorError};
use crate::scenario::Job;
use crate::state::{Array, Component, State};

/// Each tensor that differs on a replica, in the order in which a step computes them.
pub fn errors(job: &Job, [ours, theirs]: [&Replicas; 2]) -> Result<Vec<TensorError>> {
    let mut found = Vec::new();
    if ours.broadcast_next != theirs.broadcast_next {
        let gap = Gap::Described("it is set on only one side".into());
        found.push((f64::INFINITY, Difference::new("require_forward_param_sync", [0], gap)));
    }
    let gradient = largest_gradient(&ours.state)?.min(largest_gradient(&theirs.state)?);
    for (replica, (ours, theirs)) in
        ours.state.replicas.iter().zip(&theirs.state.replicas).enumerate()
    {
        for name in ours.keys().chain(theirs.keys()).collect::<IndexSet<_>>() {
            let component = name.component();
            let is_own = replica == 0 || job.strategy().owner(component) == Owner::EachReplica;
            let (error, gap) = match (ours.get(name), theirs.get(name)) {
                (Some(a), Some(b)) if a.same(b)? => continue,
                _ if !is_own => continue,
                (Some(a), Some(b)) => {
                    let gap = Gap::between(a, b)?;
                    (error(component, [a, b], &gap, gradient)?, gap)
                }
                (Some(_), None) => (f64::INFINITY, Gap::OnlyInSubject),
                (None, _) => (f64::INFINITY, Gap::OnlyInReference),
            };
            found.push((error, Difference::new(name.clone(), [replica], gap)));
        }
    }
    found.sort_by_key(|(_, tensor)| match tensor.component() {
        Component::Other | Component::Statistics => 0,
        Component::Outputs => 1,
        Component::Gradients => 2,
        _ => 3,
    });
    let typed = |(relative_error, difference)| TensorError { relative_error, difference };
    Ok(found.into_iter().map(typed).collect())
}

/// `gradient` is the largest magnitude in any gradient, and infinite where both sides overflowed.
fn error(component: Component, [a, b]: [&Array; 2], gap: &Gap, gradient: f64) -> Result<f64> {
    let Gap::Values { distance, .. } = gap else { return Ok(f64::INFINITY) };
    let floor = match component {
        _ if !a.dtype().is_float() => return Ok(f64::INFINITY),
        // Which elements overflow, and whether to NaN or infinity, depends on the order of the sums.
        Component::Gradients if gradient.is_infinite() => return Ok(0.0),
        _ if distance.largest.is_infinite() => {
            let both = magnitude(a)?.is_infinite() && magnitude(b)?.is_infinite();
            return Ok(if both { 0.0 } else { f64::INFINITY });
        }
        _ => tolerance::magnitude_floor(component, gradient),
    };
    Ok(distance.largest / (distance.scale + floor))
}

fn largest_gradient(state: &State) -> Result<f64> {
    let tensors = state.replicas.iter().flatten();
    let mut gradients = tensors.filter(|(name, _)| name.component() == Component::Gradients);
    gradients.try_fold(0.0, |largest: f64, (_, array)| Ok(largest.max(magnitude(array)?)))
}

/// The largest absolute value, or infinity if there is a NaN.
fn magnitude(array: &Array) -> Result<f64> {
    let size = |value: f32| if value.is_nan() { f32::INFINITY } else { value.abs() };
    Ok(array.to_f32()?.into_iter().map(size).fold(0.0, f32::max).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(component: Component, ours: &[f32], theirs: &[f32], gradient: f64) -> f64 {
        let [a, b] = [ours, theirs].map(|values| Array::from_f32(&[values.len()], values));
        error(component, [&a, &b], &Gap::between(&a, &b).unwrap(), gradient).unwrap()
    }

    #[test]
    fn a_gradient_of_rounding_alone_is_measured_by_the_others() {
        assert!(of(Component::Gradients, &[1e-5], &[-1e-5], 100.0) < 1e-5);
        assert!(of(Component::Gradients, &[1e-4], &[-1e-4], 1e-4) > 1e-2);
    }

    #[test]
    fn a_small_second_moment_is_not_lost_in_the_floor() {
        assert!(of(Component::Optimizer, &[1e-7], &[1.01e-7], 1.0) > 1e-3);
    }

    #[test]
    fn an_overflow_agrees_only_with_an_overflow() {
        assert_eq!(of(Component::Parameters, &[f32::NAN], &[f32::INFINITY], 1.0), 0.0);
        assert_eq!(of(Component::Parameters, &[f32::NAN], &[1.0], 1.0), f64::INFINITY);
        assert_eq!(of(Component::Gradients, &[f32::INFINITY], &[1.0], 1.0), f64::INFINITY);
    }
}
