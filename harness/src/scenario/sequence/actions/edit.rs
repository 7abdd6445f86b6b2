//! Changes made to tensors in place, outside a step.

use crate::scenario::Job;
use crate::scenario::format::{Merging, Perturb};
use crate::state::{Array, Component, DType, State, mean};
use crate::{Error, Result};

pub fn sync_buffers(job: &Job, state: &mut State, how: Merging) -> Result<()> {
    let count = if job.first_replica_only() || matches!(how, Merging::Broadcast) {
        1
    } else {
        state.replicas.len()
    };
    let mut merged = Vec::new();
    for (name, first) in
        state.replicas[0].iter().filter(|(name, _)| name.component() == Component::Statistics)
    {
        let Some(layer) = name.strip_suffix("running_var") else { continue };
        let mean_name = format!("{layer}running_mean");
        let of = |name: &str, replica: usize| state.replicas[replica][name].to_f32();
        let center = mean(first.shape(), count, |replica| of(&mean_name, replica))?;
        let centers = center.to_f32()?;
        let variance = mean(first.shape(), count, |replica| {
            let mut variances = of(name, replica)?;
            if matches!(how, Merging::Pooled) {
                let offsets = of(&mean_name, replica)?
                    .into_iter()
                    .zip(&centers)
                    .map(|(own, center)| own - center);
                variances
                    .iter_mut()
                    .zip(offsets)
                    .for_each(|(variance, offset)| *variance += offset * offset);
            }
            Ok(variances)
        })?;
        merged.extend([(mean_name.into(), center), (name.clone(), variance)]);
    }
    state.set(0..state.replicas.len(), &merged);
    Ok(())
}

pub fn perturb(job: &Job, state: &mut State, how: &Perturb) -> Result<()> {
    let Perturb { tensor, replica, index, .. } = how;
    let array = job.tensor(state, *replica, tensor)?;
    let (dtype, mut values) = (array.dtype(), array.values()?);
    let Some(value) = values.get_mut(*index) else {
        return Err(Error::input(format!(
            "`{tensor}` has {} elements, and so none of index {index}",
            array.elements()
        )));
    };
    *value = how.value.unwrap_or_else(|| moved(dtype, *value, how.ulps.unwrap_or(0)));
    state.replicas[*replica][tensor.as_str()] = Array::from_values(dtype, array.shape(), values);
    Ok(())
}

/// The number `ulps` representable steps above `value`. It stops at infinity.
fn moved(dtype: DType, value: f64, ulps: i64) -> f64 {
    // Read as a sign and a magnitude, a float's bits count the representable numbers.
    let step = |magnitude: i64, infinity: i64| {
        let place = if value < 0.0 { -magnitude } else { magnitude };
        place.saturating_add(ulps).clamp(-infinity, infinity)
    };
    match dtype {
        _ if value.is_nan() || ulps == 0 => value,
        DType::F32 => {
            let place = step((value as f32).abs().to_bits().into(), f32::INFINITY.to_bits().into());
            f64::from(f32::from_bits(place.unsigned_abs() as u32)).copysign(place as f64)
        }
        DType::F64 => {
            let place = step(value.abs().to_bits() as i64, f64::INFINITY.to_bits() as i64);
            f64::from_bits(place.unsigned_abs()).copysign(place as f64)
        }
        _ => value + ulps as f64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ulps_cross_zero_and_stop_at_infinity() {
        let least = f64::from(f32::from_bits(1));
        assert_eq!(moved(DType::F32, 1.0, 1), f64::from(1.0_f32.next_up()));
        assert_eq!(moved(DType::F32, -1.0, 1), f64::from((-1.0_f32).next_up()));
        assert_eq!(moved(DType::F32, least, -2), -least);
        assert_eq!(moved(DType::F32, 1.0, i64::MAX), f64::INFINITY);
        assert_eq!(moved(DType::F64, 0.1, -1), 0.1_f64.next_down());
        assert_eq!(moved(DType::I64, 5.0, -2), 3.0);
    }
}
