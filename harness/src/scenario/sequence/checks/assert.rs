//! A tensor against values written in the scenario.

use crate::compare::{Difference, Gap, Verdict};
use crate::finding::{Check, CheckKind, Finding};
use crate::scenario::Job;
use crate::scenario::format::Assert;
use crate::state::{Array, DType, State};
use crate::{Error, Result};

pub fn assert(job: &Job, state: &State, assert: &Assert) -> Result<Check> {
    let Assert { tensor, replica, atol, rtol, .. } = assert;
    let found = job.tensor(state, *replica, tensor)?;
    assert.check_count(found.elements()).map_err(Error::input)?;
    // Rounding to an integer type would let 2.4 pass for 2.
    let dtype = if found.dtype().is_float() { found.dtype() } else { DType::F64 };
    let written = Array::from_values(dtype, found.shape(), assert.values.flat());
    let pairs: Vec<(f64, f64)> = found.values()?.into_iter().zip(written.values()?).collect();
    let same = |(found, wanted): &(f64, f64)| found == wanted || found.is_nan() && wanted.is_nan();
    let near = |pair: &(f64, f64)| {
        same(pair) || pair.1.is_finite() && (pair.0 - pair.1).abs() <= atol + rtol * pair.1.abs()
    };

    let beyond = pairs.iter().position(|pair| !near(pair));
    let mut finding = Finding::new(Verdict::Equal);
    if !pairs.iter().all(same) {
        let verdict = if beyond.is_some() { Verdict::Different } else { Verdict::Close };
        let gap = Gap::between(&found.cast(dtype)?, &written)?;
        finding = Finding::of(vec![Difference {
            verdict,
            ..Difference::new(tensor.as_str(), [*replica], gap)
        }]);
    }
    let shown = |value: f64| {
        if dtype == DType::F32 { (value as f32).to_string() } else { value.to_string() }
    };
    finding.notes.extend(beyond.map(|index| {
        format!(
            "element {index} is {}, and should be {}",
            shown(pairs[index].0),
            shown(pairs[index].1)
        )
    }));
    finding.sides = [job.name.to_string(), "the scenario".into()];
    finding.compared = 1;
    Ok(Check::new(
        CheckKind::Assert,
        format!("{tensor} on replica {replica} of {}", job.name),
        finding,
        beyond.is_none(),
    ))
}
