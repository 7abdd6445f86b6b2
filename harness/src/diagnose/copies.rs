//! Finds tensors that have one value on one side, and a different value on each replica of the other.

use super::case::{Case, Claim, Occasion, is_distinctive};
use super::replicas::side_without_all_reduce;
use crate::Result;
use crate::compare::{Difference, Gap, Side, Values, identical, same, tolerance};
use crate::finding::wording;
use crate::state::{Array, Component, DType, Name};
use crate::support::text::{count, fraction};

/// Where a side's one value came from.
pub(super) enum Source {
    /// It equals the value on each of these replicas.
    Replicas(Vec<usize>),
    /// It is the replicas' mean. A `pooled` variance also includes the variance of their means.
    Mean { ulps: f64, pooled: bool },
}

/// The open tensors that `side` took from the other side's replicas in the same way.
pub(super) struct Copies {
    pub side: Side,
    found: Vec<Found>,
}

struct Found {
    difference: Difference,
    source: Source,
    /// The replicas do not all hold the same.
    varied: bool,
    is_distinctive: bool,
}

impl Copies {
    /// The tensors that are a copy of some replica's.
    pub fn held(case: &Case) -> Result<Option<Self>> {
        Self::find(case, |source| matches!(source, Source::Replicas(_)))
    }

    /// The tensors that are the replicas' mean.
    pub fn averaged(case: &Case) -> Result<Option<Self>> {
        Self::find(case, |source| matches!(source, Source::Mean { .. }))
    }

    fn find(case: &Case, wanted: fn(&Source) -> bool) -> Result<Option<Self>> {
        // A step with an all-reduce gives the mean of a step without one. That is no fault.
        if side_without_all_reduce(case)?.is_some() {
            return Ok(None);
        }
        for &side in case.derived_sides() {
            let mut found = sources(case, side)?;
            found.retain(|found| wanted(&found.source));
            if found.iter().any(|found| found.is_distinctive) {
                return Ok(Some(Self { side, found }));
            }
        }
        Ok(None)
    }

    pub fn differences(&self) -> Vec<Difference> {
        self.found.iter().map(|found| found.difference.clone()).collect()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.found.iter().map(|found| &found.source)
    }

    /// A replica that all the distinctive tensors could have come from.
    pub fn common_replica(&self) -> Option<usize> {
        let is_distinctive = self.found.iter().filter(|found| found.is_distinctive);
        let mut sets = is_distinctive.filter_map(|found| match &found.source {
            Source::Replicas(replicas) => Some(replicas),
            Source::Mean { .. } => None,
        });
        let mut common = sets.next()?.clone();
        sets.for_each(|set| common.retain(|replica| set.binary_search(replica).is_ok()));
        common.first().copied()
    }

    /// The start of the evidence: "All 4 replicas of `restored` hold".
    pub fn holder(&self, case: &Case) -> String {
        let label = case.labels[self.side];
        match case.pairing.states[self.side].replicas.len() {
            1 => format!("{label} holds"),
            2 => format!("Both replicas of {label} hold"),
            all => format!("All {} of {label} hold", count(all, "replica")),
        }
    }

    /// What was lost, as a sentence.
    pub fn spread(&self, case: &Case) -> String {
        let varied = self.found.iter().filter(|found| found.varied).map(|found| &found.difference);
        let original = case.labels[self.side.other()];
        match wording::worst(varied) {
            None => "The replicas were equal, but rounding in the mean changed the values.".into(),
            Some(Difference { name, gap: Gap::Values { dtypes, distance }, .. })
                if dtypes[0].is_float() =>
            {
                let gap = fraction(distance.relative());
                format!("The replicas of {original} differ from that by up to {gap}, in `{name}`.")
            }
            Some(tensor) => format!("Each replica of {original} has its own `{}`.", tensor.name),
        }
    }

    pub fn claim(self, case: &mut Case, evidence: String) -> Claim {
        let tensors = self.differences();
        case.close(&tensors);
        Claim { evidence, tensors }
    }
}

fn sources(case: &Case, side: Side) -> Result<Vec<Found>> {
    let (mut found, mut also_means) = (Vec::new(), Vec::new());
    for difference in case.open.iter().filter(|tensor| !tensor.component().is_result()) {
        let name = &difference.name;
        let Some(own) = on_replicas(case, side, name) else { continue };
        let Some(others) = on_replicas(case, side.other(), name) else { continue };
        let held = own[0];
        let fits = |other: &&Array| other.shape() == held.shape() || held.dtype() == DType::Text;
        if others.len() < 2 || !others.iter().all(fits) || varies(&own)? {
            continue;
        }
        let (varied, mut replicas) = (varies(&others)?, Vec::new());
        for (replica, other) in others.iter().enumerate().filter(|_| varied) {
            if case.same_values(held, other)? {
                replicas.push(replica);
            }
        }
        let mean = if !held.dtype().is_float() {
            None
        } else if varied {
            mean_of(case, side, name, held, &others)?
        } else if matches!(case.occasion, Occasion::Pass(_)) {
            // A step never averages equal weights, but its rounding can look like that.
            None
        } else {
            mean_of_equals(case, held, others[0], others.len())?
        };
        let source = match mean {
            mean if !replicas.is_empty() => {
                also_means.extend(mean.map(|mean| (found.len(), mean)));
                Source::Replicas(replicas)
            }
            Some(mean) => mean,
            None => continue,
        };
        // Any number identifies a random stream, even 0.
        let is_distinctive =
            difference.component() == Component::Rng || is_distinctive(name, held)?;
        found.push(Found { difference: difference.clone(), source, varied, is_distinctive });
    }
    // A mean can round to one replica's value. The other tensors then decide which it is.
    if found.iter().any(|found| found.varied && matches!(found.source, Source::Mean { .. })) {
        also_means.into_iter().for_each(|(at, mean)| found[at].source = mean);
    }
    Ok(found)
}

fn on_replicas<'a>(case: &Case<'a>, side: Side, name: &str) -> Option<Vec<&'a Array>> {
    case.pairing.states[side].replicas.iter().map(|tensors| tensors.get(name)).collect()
}

fn varies(arrays: &[&Array]) -> Result<bool> {
    arrays[1..].iter().try_fold(false, |varies, array| Ok(varies || !identical(array, arrays[0])?))
}

fn mean_of(
    case: &Case,
    side: Side,
    name: &Name,
    held: &Array,
    others: &[&Array],
) -> Result<Option<Source>> {
    let narrow = case.rounded_to.unwrap_or(held.dtype());
    if let Some(ulps) = ulps_from_mean(held, others, &[], narrow)? {
        return Ok(Some(Source::Mean { ulps, pooled: false }));
    }
    let layer = name.strip_suffix("var").filter(|_| name.role().is_variance());
    let means = layer.and_then(|layer| on_replicas(case, side.other(), &format!("{layer}mean")));
    let Some(means) = means.filter(|means| means.iter().all(|mean| mean.shape() == held.shape()))
    else {
        return Ok(None);
    };
    let ulps = ulps_from_mean(held, others, &means, narrow)?;
    Ok(ulps.map(|ulps| Source::Mean { ulps, pooled: true }))
}

/// The ULP between `held` and the mean of `others` plus the variance of `spread`, if rounding
/// explains them. They are ULP of the largest term, since terms may cancel.
fn ulps_from_mean(
    held: &Array,
    others: &[&Array],
    spread: &[&Array],
    dtype: DType,
) -> Result<Option<f64>> {
    let (ulp, min) = tolerance::ulp(dtype);
    let allowed = tolerance::mean_ulps(dtype, others.len());
    let arrays = [held].into_iter().chain(others.iter().chain(spread).copied());
    let mut readers = arrays.map(Values::of).collect::<Result<Vec<_>>>()?;
    let mut worst: f64 = 0.0;
    loop {
        let blocks = readers.iter_mut().map(Values::next_block).collect::<Result<Vec<_>>>()?;
        let (terms, means) = blocks[1..].split_at(others.len());
        if blocks[0].is_empty() {
            return Ok(Some(worst));
        }
        for (at, &value) in blocks[0].iter().enumerate() {
            let average = |blocks: &[&[f64]], term: &dyn Fn(f64) -> f64| {
                blocks.iter().map(|block| term(block[at])).sum::<f64>() / others.len() as f64
            };
            let centre = average(means, &|mean| mean);
            let mean =
                average(terms, &|term| term) + average(means, &|mean| (mean - centre).powi(2));
            let scale =
                terms.iter().map(|block| block[at].abs()).fold(mean.abs().max(min), f64::max);
            let ulps = if same(value, mean) { 0.0 } else { (value - mean).abs() / (ulp * scale) };
            if ulps.is_nan() || ulps > allowed {
                return Ok(None);
            }
            worst = worst.max(ulps);
        }
    }
}

/// If the replicas are equal, any rounding is within a few ULP of their mean. So `held` must be
/// exactly what adding `copies` of `value` and dividing gives in f32.
fn mean_of_equals(
    case: &Case,
    held: &Array,
    value: &Array,
    copies: usize,
) -> Result<Option<Source>> {
    let in_turn = |value: f32| (1..copies).fold(value, |sum, _| sum + value);
    let by_tree = |value: f32| {
        let subtrees = (0..usize::BITS).map(|bit| copies & 1 << bit).filter(|&size| size > 0);
        subtrees.map(|size| value * size as f32).reduce(|sum, next| next + sum).unwrap_or(value)
    };
    let count = copies as f32;
    let ways: [&dyn Fn(f32) -> f32; 5] = [
        &|value| in_turn(value) / count,
        &|value| by_tree(value) / count,
        &|value| in_turn(value) * count.recip(),
        &|value| in_turn(value / count),
        &|value| in_turn(value * count.recip()),
    ];
    for mean in ways {
        let mut ulps: f64 = 0.0;
        let mut fits = |(&held, &value): (&f64, &f64)| {
            let exact = f64::from(mean(value as f32));
            ulps = ulps.max((exact - value).abs() / (value.abs() * f64::from(f32::EPSILON)));
            case.holds_value(held, exact)
        };
        if crate::compare::all_blocks(held, value, |a, b| a.iter().zip(b).all(&mut fits))? {
            return Ok(Some(Source::Mean { ulps, pooled: false }));
        }
    }
    Ok(None)
}
