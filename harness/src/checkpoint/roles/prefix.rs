//! The prefixes that wrappers put before the names of a model.

use std::collections::HashMap;

use indexmap::IndexMap;

/// What DistributedDataParallel, `torch.compile`, FSDP, activation checkpointing and Fabric call
/// the module that they wrap.
const WRAPPERS: [&str; 5] = [
    "module",
    "_orig_mod",
    "_fsdp_wrapped_module",
    "_checkpoint_wrapped_module",
    "_forward_module",
];

/// The name without the keys of known wrappers, if it has any.
pub fn without_wrappers(name: &str) -> Option<String> {
    let (path, last) = name.rsplit_once('.')?;
    let is_wrapped = path.split('.').any(|key| WRAPPERS.contains(&key));
    let kept = path.split('.').filter(|key| !WRAPPERS.contains(key));
    is_wrapped.then(|| kept.chain([last]).collect::<Vec<_>>().join("."))
}

/// The prefix, known or not and on either side, without which most of `keys` match `names`.
/// Each match is an index into `keys` and one into `names`.
pub fn best_prefix<'a>(keys: &[&'a str], names: &[&'a str]) -> Option<(&'a str, Vec<[usize; 2]>)> {
    let mut prefixes = IndexMap::<&str, Vec<[usize; 2]>>::new();
    for (longer, shorter, is_swapped) in [(keys, names, false), (names, keys, true)] {
        let indices: HashMap<_, _> =
            shorter.iter().map(|name| within_model(name)).zip(0..).collect();
        for (index, name) in longer.iter().enumerate() {
            for (prefix, rest) in cuts(name) {
                if let Some(&other) = indices.get(rest) {
                    let pair = if is_swapped { [other, index] } else { [index, other] };
                    prefixes.entry(prefix).or_default().push(pair);
                }
            }
        }
    }
    // A few short names, such as `1.bias`, match the end of some name in any large model.
    let best = prefixes.into_iter().max_by_key(|(_, matches)| matches.len());
    best.filter(|(_, matches)| matches.len() > keys.len().min(names.len()) / 2)
}

fn within_model(name: &str) -> &str {
    name.strip_prefix("model.").unwrap_or(name)
}

/// The ways to cut a prefix off a name. `model.` may be our component or the user's wrapper.
fn cuts(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let name = within_model(name);
    let ends = name.match_indices(['.', ':', '/', '_']).take(16);
    let cuts = ends.map(|(at, _)| name.split_at(at + 1));
    cuts.filter(|(prefix, _)| !(prefix.ends_with('_') && prefix.contains('.')))
}
