//! A wrapper's prefix keeps the names from matching.

use crate::Result;
use crate::checkpoint::roles;
use crate::compare::{Difference, Gap};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::finding::{Cause, Description, Fix};
use crate::state::Name;
use crate::support::text::count;

impl Cause {
    pub(crate) const KEY_PREFIX: Self = Self::new(&Description {
        id: "key-prefix",
        title: "a wrapper's prefix keeps the names from matching",
        signature: "Names match once a prefix is dropped. It is a cause, beside \
            `weights-not-restored`, where a load skipped such keys. In `diff` it is a remark, and \
            equal values are still `equal`.",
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
    let skipped = match case.occasion {
        Occasion::Load(load) => load.skipped.as_slice(),
        Occasion::Unknown => &[],
        _ => return Ok(None),
    };
    Ok(skipped_keys(case, skipped).or_else(|| one_sided_names(case)))
}

/// The tensors stay open: they were also not restored.
fn skipped_keys(case: &Case, skipped: &[String]) -> Option<Claim> {
    let model: Vec<_> = case.open.iter().filter(|tensor| tensor.component().is_model()).collect();
    let (prefix, matches) = best_prefix(skipped.iter().map(String::as_str), &model)?;
    let (key, tensor) = matches[0];
    let evidence = format!(
        "The load skipped {} that match the model's but for `{prefix}`, such as {key} for {}.",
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
        "{} match but for `{prefix}`: {} in {subject} is {} in {reference}.",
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
