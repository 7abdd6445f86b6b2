//! The files that a folder should have, going by the files that it has.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::paths::without_digits;
use crate::checkpoint::bytes::Entry;
use crate::checkpoint::contents::{Gap, first_few};

/// The texts that a rank's number follows in a name. A device's number need not count from 0.
const RANK: [&str; 4] = ["rank", "replica", "rng_state", "random_states"];
const MAX_JSON_BYTES: u64 = 1 << 20;

pub fn among_parts(folder: &Entry, parts: &[Entry]) -> Option<Gap> {
    // One file alone may have another kind of rank in its name, or be in that rank's own folder.
    let may_be_alone = parts.len() == 1 && !folder.name().contains('1');
    let (rank, name) = missing_rank(parts.iter().map(|part| part.name().into()), may_be_alone)?;
    Some(Gap::Rank(format!(
        "The file of rank {rank} is missing beside {} in {}. A pattern reads only the ranks that are there.",
        first_few([name]),
        first_few([folder.path.display()])
    )))
}

pub fn among_matches(matches: &[Entry]) -> Option<Gap> {
    let paths = matches.iter().map(|entry| entry.path.display().to_string());
    let (rank, path) = missing_rank(paths, false)?;
    let path = first_few([path]);
    Some(Gap::UnmatchedRank(format!("The pattern matches {path}, but no file of rank {rank}.")))
}

/// The first rank that is left out, and the name of the next one that is there.
fn missing_rank(names: impl Iterator<Item = String>, may_be_alone: bool) -> Option<(u64, String)> {
    let mut groups = BTreeMap::<_, BTreeMap<u64, String>>::new();
    for name in names {
        for (at, word) in RANK.iter().flat_map(|word| name.match_indices(word)) {
            let number = name[at + word.len()..].trim_start_matches(['_', '-', '=', '.']);
            let after = number.trim_start_matches(|letter: char| letter.is_ascii_digit());
            if let Ok(rank) = number[..number.len() - after.len()].parse() {
                let group = (name[..at + word.len()].to_owned(), without_digits(after));
                groups.entry(group).or_default().insert(rank, name.clone());
            }
        }
    }
    let mut groups = groups.into_values();
    groups.find_map(|ranks| {
        let is_set = ranks.len() > 1 || may_be_alone && ranks.contains_key(&1);
        let gap = (0..).zip(ranks).find(|(expected, (rank, _))| expected != rank);
        gap.filter(|_| is_set).map(|(expected, (_, name))| (expected, name))
    })
}

/// The weights that a JSON file of PEFT or diffusers describes, if they are not there.
pub fn described_by(file: &Entry) -> Option<Gap> {
    let table = || -> Option<Map<String, Value>> {
        serde_json::from_slice(&file.open().ok()?.head(MAX_JSON_BYTES).ok()?).ok()
    };
    let lost = match &*file.name() {
        "adapter_config.json" if table()?.contains_key("peft_type") => {
            let is_weights = |name: &String| {
                let is_named = ["adapter", "model", "pytorch_"].map(|word| name.starts_with(word));
                !name.ends_with(".json") && is_named.contains(&true)
                    || name.ends_with(".safetensors")
            };
            (!names_in(&file.folder()).iter().any(is_weights)).then(|| "an adapter".to_owned())
        }
        "model_index.json" => {
            let (table, folder) = (table()?, file.folder());
            let entries = folder.entries().ok()?;
            // A component is `[library, class]`. Only those with weights have a `config.json`.
            let components = table.iter().filter(|(name, value)| {
                !name.starts_with('_') && value[0].is_string() && value[1].is_string()
            });
            let is_lost = |name: &&String| {
                let own = entries.iter().find(|entry| entry.name() == name.as_str());
                let names = own.map(names_in).unwrap_or_default();
                let is_text = |name: &String| name.ends_with(".json") || name.ends_with(".md");
                names.is_empty() || names.contains("config.json") && names.iter().all(is_text)
            };
            let lost: Vec<_> = components.map(|(name, _)| name).filter(is_lost).collect();
            (!lost.is_empty()).then(|| first_few(lost))
        }
        _ => None,
    }?;
    let path = first_few([file.path.display()]);
    Some(Gap::Weights(format!("{path} describes {lost}, whose files are missing.")))
}

/// Whether the folder is made of components, so that each needs its name even if it is the last.
pub fn has_components(others: &[Entry]) -> bool {
    others.iter().any(|other| {
        other.name() == "model_index.json"
            || other.is_dir() && names_in(other).contains("config.json")
    })
}

fn names_in(folder: &Entry) -> BTreeSet<String> {
    folder.entries().unwrap_or_default().iter().map(|entry| entry.name().into()).collect()
}
