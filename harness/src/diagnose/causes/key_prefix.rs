//! A wrapper's prefix keeps the names from matching.

use crate::Result;
use crate::checkpoint::roles;
use crate::compare::{Difference, Gap, Side};
use crate::diagnose::case::{Case, Claim, Occasion, constant, is_fresh};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, MissingKeys};
use crate::finding::{Cause, Description, Fix};
use crate::state::{Array, Component, Name};
use crate::support::text::count;

impl Cause {
    pub(crate) const KEY_PREFIX: Self = Self::new(&Description {
        id: "key-prefix",
        title: "a wrapper's prefix keeps the names from matching",
        signature: "Names match once a prefix is dropped. It is a cause, beside \
            `weights-not-restored`, where a load skipped such keys or one of the two models is \
            freshly initialized. Otherwise it is a remark, and equal values are still `equal`.",
        meaning: "DataParallel and DDP put `module.` before every key, and `torch.compile` puts \
            `_orig_mod.`. A strict load refuses such a checkpoint. With `strict=False` it loads \
            nothing and raises nothing, so training goes on from fresh weights.",
        fix: Fix::ByFramework {
            torch: "Save `model.module.state_dict()`, or call \
                `consume_prefix_in_state_dict_if_present(state, \"module.\")` before loading. Keep \
                `strict=True`.",
            mxnet: "Load with the block that saved: `save_parameters` goes with \
                `load_parameters`, `export` with `SymbolBlock.imports`. Leave `allow_missing` and \
                `ignore_extra` off.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = beside_fresh_model(case)? {
        return Ok(Some(claim));
    }
    let skipped = match case.occasion {
        Occasion::Load(load) => load.skipped.as_slice(),
        Occasion::Unknown => &[],
        _ => return Ok(None),
    };
    Ok(observed_load(case)
        .or_else(|| skipped_keys(case, skipped))
        .or_else(|| one_sided_names(case)))
}

/// A load in a script. Like those of `skipped_keys`, the tensors stay open.
fn observed_load(case: &Case) -> Option<Claim> {
    let mut loads = observed!(case.observations, Fact::MissingKeys(load) => load);
    let evidence = loads.find_map(|(_, load)| dropped_for_prefix(load))?;
    let in_module = |tensor: &&Difference| {
        tensor.component().is_model() || tensor.component() == Component::Ema
    };
    let tensors: Vec<_> = case.open.iter().filter(in_module).cloned().collect();
    (!tensors.is_empty()).then_some(Claim { evidence, tensors })
}

/// A sentence, if the keys that a load dropped are the module's own apart from a prefix.
fn dropped_for_prefix(load: &MissingKeys) -> Option<String> {
    let MissingKeys { site, object, missing, unexpected } = load;
    let prefix_of = |long: &[String], short: &[String]| {
        let prefixes = long.iter().filter_map(|key| key.strip_suffix(short.first()?.as_str()));
        let prefix =
            prefixes.filter(|prefix| prefix.ends_with('.')).min_by_key(|prefix| prefix.len())?;
        Some((prefix.to_owned(), long.iter().filter(|key| key.starts_with(prefix)).count()))
    };
    if let Some((prefix, keys)) = prefix_of(unexpected, missing) {
        let keys = count(keys, "key");
        return Some(format!(
            "{site} dropped {keys} with prefix `{prefix}`, which `{object}` does not have."
        ));
    }
    let (prefix, _) = prefix_of(missing, unexpected)?;
    Some(format!(
        "{site} dropped {} without the prefix `{prefix}`.",
        count(unexpected.len(), "key")
    ))
}

/// The tensors stay open: they were also not restored.
fn skipped_keys(case: &Case, skipped: &[String]) -> Option<Claim> {
    let model: Vec<_> = case.open.iter().filter(|tensor| tensor.component().is_model()).collect();
    let (prefix, matches) = best_prefix(skipped.iter().map(String::as_str), &model)?;
    let (key, tensor) = matches[0];
    let evidence = format!(
        "The load skipped {} that match the model's apart from `{prefix}`, such as {key} for {}.",
        count(matches.len(), "key"),
        tensor.name
    );
    Some(Claim { evidence, tensors: matches.iter().map(|(_, tensor)| (*tensor).clone()).collect() })
}

fn one_sided_names(case: &mut Case) -> Option<Claim> {
    let only = |gap: Gap| case.open.iter().filter(move |tensor| tensor.gap == gap);
    let theirs: Vec<_> = only(Gap::OnlyInReference).collect();
    let (prefix, matches) = best_prefix(only(Gap::OnlyInSubject).map(|ours| &*ours.name), &theirs)?;
    let [subject, reference] = case.labels;
    let evidence = format!(
        "{} match apart from `{prefix}`: {} in {subject} is {} in {reference}.",
        count(matches.len(), "name"),
        matches[0].0,
        matches[0].1.name
    );
    let names = matches.iter().flat_map(|(ours, theirs)| [(*ours).into(), theirs.name.clone()]);
    let names: std::collections::HashSet<Name> = names.collect();
    Some(Claim { evidence, tensors: case.take(|tensor| names.contains(&tensor.name)) })
}

type Match<'a> = (&'a str, &'a Difference);

/// The prefix, on the keys or on the tensors' names, without which most of them match.
fn best_prefix<'a>(
    keys: impl Iterator<Item = &'a str>,
    tensors: &[&'a Difference],
) -> Option<(&'a str, Vec<Match<'a>>)> {
    let keys: Vec<&str> = keys.collect();
    let names: Vec<&str> = tensors.iter().map(|tensor| &*tensor.name).collect();
    let (prefix, pairs) = roles::best_prefix(&keys, &names)?;
    Some((prefix, pairs.into_iter().map(|[key, name]| (keys[key], tensors[name])).collect()))
}

/// A lenient load of prefixed keys leaves the model as it was built. The tensors stay open.
fn beside_fresh_model(case: &Case) -> Result<Option<Claim>> {
    let Some(prefix) = case.dropped_prefix else { return Ok(None) };
    for side in Side::BOTH {
        let Some(example) = fresh_tensor(case, side)? else { continue };
        let evidence = format!(
            "{prefix}. The model of {} is freshly initialized, as `{example}` shows, and the \
             other is trained. A load with `strict=False` skips such keys and leaves it so.",
            case.labels[side]
        );
        let model = case.open.iter().filter(|tensor| {
            tensor.component().is_model() && matches!(tensor.gap, Gap::Values { .. })
        });
        return Ok(Some(Claim { evidence, tensors: model.cloned().collect() }));
    }
    Ok(None)
}

/// A tensor that has its starting value on `side` only, if no tensor there shows any training.
/// Statistics, the scales of normalization layers and often biases start at known values.
fn fresh_tensor(case: &Case, side: Side) -> Result<Option<Name>> {
    let mut example = None;
    for (name, array) in &case.pairing.states[side].replicas[0] {
        let is_vector = array.shape().len() == 1 && array.may_be_weight();
        let (is_at_start, must_be) = match (name.component(), name.rsplit('.').next()) {
            (Component::Statistics, _) => (is_fresh(name, array)?, true),
            (Component::Parameters, Some("weight")) if is_vector => {
                (constant(array)?.is_some(), true)
            }
            (Component::Parameters, Some("bias")) if is_vector => {
                (constant(array)? == Some(0.0), false)
            }
            _ => continue,
        };
        if must_be && !is_at_start {
            return Ok(None);
        }
        let other = case.pairing.states[side.other()].replicas[0].get(name);
        if example.is_none() && is_at_start && other.map(constant).transpose()? == Some(None) {
            example = Some(name.clone());
        }
    }
    // With the same weights on both sides, only the statistics or the biases were lost.
    let is_matrix = |array: &Option<&Array>| array.is_some_and(|array| array.shape().len() > 1);
    let weights_differ = case.open.iter().any(|tensor| {
        tensor.component() == Component::Parameters && case.arrays(tensor).iter().all(is_matrix)
    });
    Ok(example.filter(|_| weights_differ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sentence(unexpected: &[&str], missing: &[&str]) -> Option<String> {
        let [unexpected, missing] =
            [unexpected, missing].map(|keys| keys.iter().map(|&key| key.into()).collect());
        dropped_for_prefix(&MissingKeys {
            site: "t.py:7".into(),
            object: "net".into(),
            missing,
            unexpected,
        })
    }

    #[test]
    fn a_prefix_may_be_on_either_side_and_ends_at_a_dot() {
        let (bare, wrapped) = (["w", "fc.w"], ["module.fc.w", "module.w"]);
        assert!(
            sentence(&wrapped, &bare)
                .unwrap()
                .starts_with("t.py:7 dropped 2 keys with prefix `module.`")
        );
        assert!(sentence(&bare, &wrapped).unwrap().ends_with("without the prefix `module.`."));
        assert_eq!([sentence(&["new_w"], &bare), sentence(&[], &bare)], [None, None]);
    }
}
