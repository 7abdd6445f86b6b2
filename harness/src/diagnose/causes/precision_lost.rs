//! The values went through a narrower type.

use crate::Result;
use crate::compare::{Difference, Gap, Side, all_blocks, same};
use crate::diagnose::case::{Case, Claim, is_telling, round};
use crate::finding::wording;
use crate::finding::{Cause, Description, Fix};
use crate::state::{Array, DType, Float8};
use crate::support::text::fraction;

impl Cause {
    pub(crate) const PRECISION_LOST: Self = Self::new(&Description {
        id: "precision-lost",
        title: "the values went through a narrower type",
        signature: "One side is the other rounded to a narrower type, bit for bit.",
        meaning: "A checkpoint written in half precision keeps 11 bits of each value in f16, or \
            8 in bf16, of the 24 that training had. The model still evaluates much as before, so \
            nobody notices, but the run does not continue as it would have. In f16, small \
            optimizer moments become zero.",
        fix: Fix::ByFramework {
            torch: "Save the f32 `state_dict()` of the model and the optimizer: no `.half()` \
                or `.bfloat16()` before `torch.save`. Cast a copy for export.",
            mxnet: "Call `save_parameters` before any `cast(\"float16\")`. When training in \
                f16, set `multi_precision=True` and keep `trainer.save_states`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if !case.may_be_handled() {
        return Ok(None);
    }
    // Of the types that fit, the one that explains most; a value can be round in several.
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
    case.narrowed = Some(dtype);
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
            format!("Values moved by up to {} of their tensor's largest.", fraction(moved))
        }
    );
    Ok(Some(Claim { evidence, tensors }))
}

/// The types in which a side is stored where they are the narrower, and the usual ones.
fn candidates(case: &Case, side: Side) -> Vec<DType> {
    let stored = case.open.iter().filter_map(|tensor| match tensor.gap {
        Gap::Values { dtypes, .. } if dtypes[side].size() < dtypes[side.other()].size() => {
            Some(dtypes[side]).filter(|dtype| dtype.is_float())
        }
        _ => None,
    });
    let mut dtypes = Vec::new();
    let eighths = [Float8::E4M3, Float8::E5M2].map(DType::F8);
    for dtype in stored.chain([DType::BF16, DType::F16, DType::F32]).chain(eighths) {
        if !dtypes.contains(&dtype) {
            dtypes.push(dtype);
        }
    }
    dtypes
}

/// The open tensors that `side` holds rounded to `dtype`, unless chance could account for them.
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
            && is_telling(&difference.name, narrow)?
        {
            proof += distance.differing;
        }
        found.push(difference.clone());
    }
    Ok(if proof >= 2 { found } else { Vec::new() })
}
