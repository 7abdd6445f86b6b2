//! Whether two gradients differ only because rounding flipped a ReLU or a maximum.
//!
//! The gradient jumps at such a point, so no tolerance covers it. But the native engine then gives
//! the framework's gradient for weights a few ULP away. That never happens with a wrong formula.

use super::{relative_error, rounding};
use crate::Result;
use crate::engine::{Call, Engine, Replicas};
use crate::scenario::Job;
use crate::state::{Array, Component};
use crate::support::random::Key;

const TRIES: usize = 32;

/// Whether `native`, from a state very close to `before`, gives the gradients that `theirs` holds.
pub fn explains(
    native: &dyn Engine,
    job: &Job,
    before: &Replicas,
    call: &Call,
    theirs: &Replicas,
) -> Result<bool> {
    for attempt in 0..TRIES {
        let mut ours = before.clone();
        ours.state.convert(|name, array| match name.component() {
            Component::Parameters => perturbed(name, array, attempt),
            _ => Ok(array.clone()),
        })?;
        native.run(job, &mut ours, call, None)?;
        let errors = relative_error::errors(job, [&ours, theirs])?;
        let mut of_gradients =
            errors.iter().filter(|error| error.difference.component() == Component::Gradients);
        if of_gradients.all(|error| error.relative_error <= rounding(job)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Changes each element at random, by a relative amount of up to 2, 4, 8 or 16 times `f32`'s epsilon.
pub fn perturbed(name: &str, array: &Array, attempt: usize) -> Result<Array> {
    let (mut stream, amount) =
        (Key::new(0, name, &[]).stream(attempt), f32::EPSILON * (2 << (attempt % 4)) as f32);
    let mut values = array.to_f32()?;
    for value in &mut values {
        *value += *value * amount * stream.signed();
    }
    Ok(Array::from_f32(array.shape(), &values))
}
