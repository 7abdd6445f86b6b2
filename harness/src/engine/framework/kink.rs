//! Whether two gradients differ only because rounding took a ReLU or a maximum the other way.
//!
//! The gradient jumps there, so no tolerance covers it. But the framework's is then the native
//! gradient of weights a few ULP away, which a wrong formula's never is.

use super::{rounding, ruler};
use crate::Result;
use crate::engine::{Call, Engine, Replicas};
use crate::scenario::Job;
use crate::state::{Array, Component};
use crate::support::random::Key;

const TRIES: usize = 32;

/// Whether `native`, from about the state `before`, gives the gradients that `theirs` holds.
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
            Component::Parameters => nudged(name, array, attempt),
            _ => Ok(array.clone()),
        })?;
        native.run(job, &mut ours, call, None)?;
        let errors = ruler::errors(job, [&ours, theirs])?;
        let mut of_gradients =
            errors.iter().filter(|error| error.difference.component() == Component::Gradients);
        if of_gradients.all(|error| error.relative_error <= rounding(job)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Each element moved at random, by a share of up to 2, 4, 8 or 16 times `f32`'s epsilon.
fn nudged(name: &str, array: &Array, attempt: usize) -> Result<Array> {
    let (mut stream, share) =
        (Key::new(0, name, &[]).stream(attempt), f32::EPSILON * (2 << (attempt % 4)) as f32);
    let mut values = array.to_f32()?;
    values.iter_mut().for_each(|value| *value += *value * share * stream.signed());
    Ok(Array::from_f32(array.shape(), &values))
}
