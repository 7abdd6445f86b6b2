//! The values were cast to a lower precision.
//!
//! In a script, casting a copy is no fault. A save is one if it is given rounded values in place of
//! a live tensor, with no full copy beside them.

use rayon::prelude::*;

use crate::Result;
use crate::compare::{Difference, Gap, Side, all_blocks, same, tolerance};
use crate::diagnose::case::{Case, Claim, is_distinctive, round};
use crate::diagnose::clue::Clue;
use crate::diagnose::counters::number;
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, TrainingFact};
use crate::finding::{Cause, Description, Fix, wording};
use crate::state::{Array, Component, DType, Float8, Tensors};
use crate::support::text::{count, fraction};

impl Cause {
    pub(crate) const PRECISION_LOST: Self = Self::new(&Description {
        id: "precision-lost",
        title: "the values were cast to a lower precision",
        signature: "One side equals the other rounded to a lower-precision type, bit for bit. In \
            `inspect`, Adam's second moment is 0 where its first moment is not. In \
            a script, live weights are rounded so, or an average in half precision loses most of \
            its updates.",
        meaning: "Of the 24 bits that f32 has for each value, a checkpoint in f16 keeps 11, and \
            one in bf16 keeps 8. The model still evaluates almost as before, so this is easy to \
            miss, but the run does not continue exactly. In f16, small optimizer moments become \
            zero.",
        fix: Fix::ByFramework {
            torch: "Save the f32 `state_dict()` of the model and the optimizer: no `.half()` \
                or `.bfloat16()` before `torch.save`. Cast a copy for export.",
            mxnet: "Call `save_parameters` before any `cast(\"float16\")`. When training in \
                f16, set `multi_precision=True` and keep `trainer.save_states`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = Claim::joined([cast_in_place(case), lost_updates(case)]) {
        return Ok(Some(claim));
    }
    if !case.may_be_converted() {
        return Ok(None);
    }
    // Choose the type that explains the most tensors, since a value can be exact in several types.
    let mut best: Option<(Side, DType, Vec<Difference>)> = None;
    for &side in case.derived_sides() {
        for dtype in candidates(case, side) {
            let found = rounded(case, side, dtype)?;
            if found.len() > best.as_ref().map_or(0, |best| best.2.len()) {
                best = Some((side, dtype, found));
            }
        }
    }
    let Some((side, dtype, tensors)) = best else { return Ok(None) };
    case.rounded_to = Some(dtype);
    case.close(&tensors);
    let moved = tensors.iter().map(|tensor| tensor.gap.relative()).fold(0.0, f64::max);
    let evidence = format!(
        "In {}, {} holds the values of {} rounded to {}, bit for bit. {}",
        wording::tensors(&tensors),
        case.labels[side],
        case.labels[side.other()],
        dtype.name(),
        if moved == 0.0 {
            "Only the types differ.".into()
        } else {
            format!("Values changed by up to {} of their tensor's largest value.", fraction(moved))
        }
    );
    let cast = cast_by_optimizer(case, &tensors);
    Ok(Some(Claim { evidence, tensors }.and(cast)))
}

/// A sentence on the load that did it, if an optimizer's state has come back in a narrower type.
fn cast_by_optimizer(case: &Case, tensors: &[Difference]) -> Option<String> {
    let (_, site) = observed!(case.observations, Fact::OptimizerLoaded { site } => site).next()?;
    let is_cast = |tensor: &Difference| {
        tensor.component() == Component::Optimizer
            && matches!(&tensor.gap, Gap::Values { dtypes, .. }
                if dtypes[Side::Subject] != dtypes[Side::Reference])
    };
    tensors.iter().any(is_cast).then(|| {
        format!(
            "The optimizer's `load_state_dict` at {site} casts its state to the type of each \
             parameter: put the saved state back after that call."
        )
    })
}

/// The types to try: those in which `side` is stored with fewer bits, and the usual ones.
fn candidates(case: &Case, side: Side) -> Vec<DType> {
    let stored = case.open.iter().filter_map(|tensor| match tensor.gap {
        Gap::Values { dtypes, .. } if dtypes[side].size() < dtypes[side.other()].size() => {
            Some(dtypes[side]).filter(|dtype| dtype.is_float())
        }
        _ => None,
    });
    let mut dtypes = Vec::new();
    let float8 = [Float8::E4M3, Float8::E5M2].map(DType::F8);
    for dtype in stored.chain([DType::BF16, DType::F16, DType::F32]).chain(float8) {
        if !dtypes.contains(&dtype) {
            dtypes.push(dtype);
        }
    }
    dtypes
}

/// The open tensors that `side` holds rounded to `dtype`, unless that could be chance.
fn rounded(case: &Case, side: Side, dtype: DType) -> Result<Vec<Difference>> {
    let (mut found, mut proof) = (Vec::new(), 0);
    'tensors: for difference in &case.open {
        let Gap::Values { dtypes, distance } = &difference.gap else { continue };
        if !dtypes.iter().all(|dtype| dtype.is_float())
            || dtypes[side.other()].size() <= dtype.size()
        {
            continue;
        }
        let mut checked: Option<[&Array; 2]> = None;
        for &pair in &difference.pairs {
            let [Some(a), Some(b)] = case.pairing.arrays(&difference.name, pair) else {
                continue 'tensors;
            };
            let [narrow, wide] = if side == Side::Subject { [a, b] } else { [b, a] };
            let known = checked.is_some_and(|[x, y]| x.is(narrow) && y.is(wide));
            let fits = |(&narrow, &wide): (&f64, &f64)| same(narrow, round(wide, dtype));
            if !known
                && (narrow.shape() != wide.shape()
                    || !all_blocks(narrow, wide, |a, b| a.iter().zip(b).all(fits))?)
            {
                continue 'tensors;
            }
            checked = Some([narrow, wide]);
        }
        if dtypes[side] == dtype {
            proof += 2;
        } else if let Some([narrow, _]) = checked
            && is_distinctive(&difference.name, narrow)?
        {
            proof += distance.differing;
        }
        found.push(difference.clone());
    }
    Ok(if proof >= 2 { found } else { Vec::new() })
}

/// Adam's two moments come from the same gradients, so the second is 0 only where the first is.
pub fn clue(tensors: &Tensors) -> Result<Option<Clue>> {
    if second_moment_decays_first(tensors)? {
        return Ok(None);
    }
    let moments = tensors.iter().filter_map(|(name, second)| {
        let first = tensors.get(format!("{}exp_avg", name.strip_suffix("exp_avg_sq")?).as_str())?;
        let are_floats = first.dtype().is_float() && second.dtype().is_float();
        (are_floats && first.shape() == second.shape()).then_some((name, first, second))
    });
    let counts = Vec::from_iter(moments).into_par_iter().map(|(name, first, second)| {
        let mut lost = 0;
        all_blocks(first, second, |first, second| {
            let is_lost = |&(first, second): &(&f64, &f64)| {
                *second == 0.0 && first.abs() > tolerance::MAX_WITHOUT_SQUARE
            };
            lost += first.iter().zip(second).filter(is_lost).count();
            true
        })?;
        Ok((name, lost))
    });
    let mut counts = counts.collect::<Result<Vec<(_, usize)>>>()?;
    counts.retain(|&(_, lost)| lost > 0);
    let Some((example, _)) = counts.first() else { return Ok(None) };
    let evidence = format!(
        "Adam's second moment is 0 where its first moment is not, in {} of {}, such as \
         `{example}`. f16 does that to small values. The next update there is divided by little \
         more than `eps`, and can be far too large.",
        count(counts.iter().map(|(_, lost)| lost).sum(), "value"),
        count(counts.len(), "tensor")
    );
    let tensors = counts.into_iter().map(|(name, _)| name.clone()).collect();
    Ok(Some(Clue { evidence, tensors, fault: Some("0 where `exp_avg` is not") }))
}

/// With unusual `betas`, the second moment of an unused weight can reach 0 before the first does.
fn second_moment_decays_first(tensors: &Tensors) -> Result<bool> {
    for (name, first) in tensors.iter().filter(|(name, _)| name.contains("param_groups.")) {
        let Some(group) = name.strip_suffix("betas.0") else { continue };
        if let Some(second) = tensors.get(format!("{group}betas.1").as_str())
            && let (Some(first), Some(second)) = (number(first)?, number(second)?)
            && second <= first * first
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn cast_in_place(case: &Case) -> Option<Claim> {
    let (at, (model, dtype, site)) = observed!(case.observations,
        Fact::Training(TrainingFact::Rounded { model, dtype, site }) => (model, dtype, site))
    .next()?;
    let evidence = format!(
        "`{model}` enters {at} with f32 weights that have been rounded to {dtype}, and the training continues from them."
    );
    let how = format!("was rounded to {dtype}");
    let site = site
        .as_ref()
        .map(|site| format!("{site} casts a module in place; cast a `copy.deepcopy` of it."));
    Some(Claim::of_tensors(at, &[model.as_str().into()], &how, evidence).and(site))
}

fn lost_updates(case: &Case) -> Option<Claim> {
    let (at, (average, dtype, moved)) = observed!(case.observations,
        Fact::Training(TrainingFact::AverageStands { average, dtype, moved }) => (average, dtype, moved))
    .next()?;
    let [own, model] = moved.map(fraction);
    let evidence = format!(
        "By {at}, {model} of the model's weights have changed, and only {own} of those of `{average}`. \
         Its updates are too small for {dtype}: keep it in f32."
    );
    Some(Claim::of_tensors(at, &[average.as_str().into()], "loses its updates", evidence))
}
