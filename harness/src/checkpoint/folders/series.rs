//! Which names are those of checkpoints from different moments of a run.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::listing::key;
use super::paths::without_digits;
use crate::checkpoint::bytes::{Entry, Shard};
use crate::checkpoint::contents::{Checkpoint, Contents};
use crate::checkpoint::roles::{self, Count, has_word};

const TIME: &[&str] = &["epoch", "epochs", "step", "steps", "iter", "iters", "iteration"];
/// Beside a word for a place these mean something else, such as expert parallelism.
const SHORT_TIME: &[&str] = &["e", "ep", "it", "itr"];
const SAVE: &[&str] = &["checkpoint", "ckpt", "snapshot"];
/// Words whose number counts processes, or the parts of one save.
const PLACE: &[&str] = &[
    "rank", "replica", "gpu", "device", "context", "worker", "node", "proc", "process", "shard",
    "part", "of", "layer", "expert", "tp", "pp", "mp", "dp", "rng", "random", "encoder", "dense",
];

/// The files of each checkpoint of a series, under its key.
pub type Series = IndexMap<String, Vec<Entry>>;

/// Takes the checkpoints of a series out of a folder's parts, and out of `others` any folder
/// that is named like them but has no checkpoint file left.
pub fn take(parts: &mut Vec<Entry>, others: &mut Vec<Entry>) -> Series {
    let mut groups: IndexMap<String, Vec<Entry>> = IndexMap::new();
    for part in parts.iter() {
        groups.entry(without_digits(&part.name())).or_default().push(part.clone());
    }
    groups.retain(|_, group| {
        let keys: Vec<_> = group.iter().map(key).collect();
        let is_one_save = || has_word(&keys[0], SAVE) || has_word(&keys[0], TIME);
        match &group[..] {
            [only] => only.is_dir() && !numbers(&keys[0]).is_empty() && is_one_save(),
            // Accelerate numbers a second and a third model or optimizer from 1.
            [first, ..] if has_unnumbered(first, parts) && !is_one_save() => false,
            _ => is_series(&keys, true) || are_saves(group, &keys),
        }
    });
    parts.retain(|part| !groups.contains_key(&without_digits(&part.name())));
    let mut series = Series::new();
    let is_emptied =
        |other: &mut Entry| other.is_dir() && groups.contains_key(&without_digits(&other.name()));
    let emptied: Vec<_> = others.extract_if(.., is_emptied).collect();
    for part in groups.into_values().flatten().chain(emptied) {
        series.entry(without_rank(&key(&part))).or_default().push(part);
    }
    series
}

/// The series that a pattern matched, if the names say plainly that it is one.
pub fn of_matches(matches: &[Entry]) -> Option<Series> {
    let keys = keys_of(matches)?;
    let mut series = Series::new();
    for (key, entry) in keys.iter().zip(matches) {
        series.entry(without_rank(key)).or_default().push(entry.clone());
    }
    (is_series(&keys, false) || are_saves(matches, &keys)).then_some(series)
}

/// Makes a series of what was read as replicas, if no name says `rank` or the like, and each file
/// is from another step.
pub fn by_counters(entries: &[Entry], replicas: Vec<Contents>) -> Vec<Contents> {
    let is_series = |keys: &Vec<String>| {
        keys.len() > 1
            && keys.len() == replicas.len()
            && keys.iter().collect::<HashSet<_>>().len() == keys.len()
            && !keys.iter().any(|key| names_place(key))
            && are_at_different_steps(&replicas)
    };
    let Some(keys) = keys_of(entries).filter(is_series) else { return replicas };
    let mut whole = Contents::folder();
    for ((key, entry), contents) in keys.into_iter().zip(entries).zip(replicas) {
        whole.files.extend(contents.files.iter().cloned());
        whole.series.push(Checkpoint { key, path: entry.path.clone(), replicas: vec![contents] });
    }
    vec![whole]
}

/// No two may agree: one replica that is behind the others is a fault.
fn are_at_different_steps(files: &[Contents]) -> bool {
    let mut seen = HashSet::new();
    files.iter().all(|file| {
        file.leaves.values().all(|array| Shard::of(array).is_none())
            && counters(file).is_some_and(|counters| seen.insert(counters))
    })
}

/// The first counter of each kind. Ranks may have seen different numbers of batches.
fn counters(file: &Contents) -> Option<Vec<u64>> {
    let mut file = file.clone();
    roles::assign(&mut file);
    let first = |count: Count| {
        let mut numbers = file.leaves.iter().filter(|(_, array)| array.elements() == 1);
        numbers.find(|(name, _)| Count::of(name) == Some(count))?.1.digest().ok()
    };
    let kinds = Count::ALL.into_iter().filter(|count| *count != Count::Batches);
    Some(Vec::from_iter(kinds.filter_map(first))).filter(|found| !found.is_empty())
}

/// Accelerate and Ray number their folders from 0, as `checkpoint_0`.
fn are_saves(entries: &[Entry], keys: &[String]) -> bool {
    let is_save =
        |key: &String| has_word(key, SAVE) && !numbers(key).is_empty() && !names_place(key);
    keys.len() > 1 && entries.iter().all(Entry::is_dir) && keys.iter().all(is_save)
}

fn names_place(key: &str) -> bool {
    has_word(key, PLACE) || key.to_lowercase().contains("rank")
}

/// The key of the first name in which each path differs from the others.
fn keys_of(matches: &[Entry]) -> Option<Vec<String>> {
    let first = &matches.first()?.path;
    let shared = first.ancestors().find(|top| matches.iter().all(|m| m.path.starts_with(top)))?;
    let key_of = |entry: &Entry| {
        let name = entry.path.strip_prefix(shared).ok()?.iter().next()?;
        Some(key(&Entry::from(&*shared.join(name))))
    };
    matches.iter().map(key_of).collect()
}

/// Ranks count from 0 without a gap. With `by_numbers`, any other numbers are enough for a series.
fn is_series(keys: &[String], by_numbers: bool) -> bool {
    let mut steps: Vec<_> = keys.iter().map(|key| without_rank(key)).collect();
    steps.dedup();
    let first = &steps[0];
    let numbers: Vec<_> = steps.iter().map(|step| numbers(step)).collect();
    let differs = |at: &usize| numbers.iter().any(|own| own.get(*at) != numbers[0].get(*at));
    let Some(at) = (0..numbers[0].len()).find(differs) else { return false };
    // The words just before the number say what it counts.
    let texts: Vec<_> = first.split(|c: char| c.is_ascii_digit()).collect();
    let mut before = texts.iter().enumerate().filter(|(i, text)| *i == 0 || !text.is_empty());
    let before = before.nth(at).map_or("", |(_, text)| text);
    let counts_from_zero = (0..).zip(&numbers).all(|(rank, own)| own.get(at) == Some(&rank));
    has_word(before, TIME)
        || has_word(before, SHORT_TIME) && !names_place(&keys[0])
        || !counts_from_zero
            && !has_word(&without_digits(first), PLACE)
            && (by_numbers || has_word(first, SAVE))
}

fn numbers(name: &str) -> Vec<u64> {
    let runs = name.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
    runs.map(|run| run.parse().unwrap_or(u64::MAX)).collect()
}

/// `step100_rank3` without `_rank3`.
fn without_rank(key: &str) -> String {
    let separators = ['_', '-', '=', '.'];
    let Some((before, after)) = key.split_once("rank") else { return key.into() };
    let after = after.trim_start_matches(separators).trim_start_matches(char::is_numeric);
    [before.trim_end_matches(separators), after].concat().trim_start_matches(separators).into()
}

/// Whether `model_1.safetensors` has a `model.safetensors` beside it.
fn has_unnumbered(part: &Entry, parts: &[Entry]) -> bool {
    let name = part.name();
    name.contains("_1.") && parts.iter().any(|other| other.name() == name.replace("_1.", "."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_told_from_ranks_and_parts() {
        for (keys, expected) in [
            ("checkpoint-100 checkpoint-200", true),
            ("checkpoint-1 checkpoint-2", true),
            ("model_500 model_1000", true),
            ("epoch=0-step=9 epoch=1-step=18", true),
            ("step10_rank0 step10_rank1 step20_rank0 step20_rank1", true),
            ("step10_rank0 step10_rank1", false),
            ("step10_gpu0 step10_gpu1", false),
            ("ckpt_0 ckpt_1 ckpt_2", false),
            ("net_e000 net_e001", true),
            ("tp0_ep0 tp0_ep1", false),
            ("rank1 rank3", false),
            ("rng_state_0 rng_state_2", false),
            ("model-00001-of-00002 model-00002-of-00002", false),
            ("zero_pp_rank_0_mp_rank_00 zero_pp_rank_0_mp_rank_01", false),
        ] {
            let keys: Vec<_> = keys.split(' ').map(String::from).collect();
            assert_eq!(is_series(&keys, true), expected, "{keys:?}");
        }
    }
}
