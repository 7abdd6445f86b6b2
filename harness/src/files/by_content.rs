//! Arrays looked for in a checkpoint by their bits, whatever they are called.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Read};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::unread::Unread;
use crate::checkpoint::{Input, numeric_order};
use crate::compare::{Criteria, Difference, Gap, Verdict};
use crate::finding::{Cause, Finding};
use crate::report::Listing;
use crate::state::{Array, DType, Name};
use crate::{Error, Progress, Result};

/// An array of more rows than this is not a stack of tensors.
const MAX_ROWS: usize = 1 << 16;
/// A model may have hundreds of equal tensors of zeros or ones.
const MAX_MATCHES: usize = 8;

/// A type and a count of elements. A shape is not part of it: dumps are often flattened.
type Kind = (DType, usize);

/// An array to look for, and the file or name that a script would sort it by.
struct Wanted<'a> {
    name: String,
    sorted_by: String,
    array: &'a Array,
}

/// An array or one of its rows, and the tensors that have its bits.
struct Match<'a> {
    name: String,
    tensors: &'a [String],
}

/// The first checkpoint's tensors, by their contents.
struct Index(HashMap<Kind, HashMap<blake3::Hash, Vec<String>>>);

pub fn search(
    within: &Input,
    arrays: &Input,
    criteria: &Criteria,
    progress: &dyn Progress,
) -> Result<(Finding, Listing)> {
    let (wanted, warnings) = wanted(arrays, criteria)?;
    progress.expect(wanted.iter().map(|one| one.array.byte_len() as u64).sum());
    let index = Index::of(within, &wanted, progress)?;
    let found: Vec<_> = wanted.par_iter().map(|one| index.find(one, progress)).collect();
    let found = found.into_iter().collect::<Result<Vec<_>>>()?;
    within.verify().and_then(|()| arrays.verify())?;
    let matches = || found.iter().flatten();
    let absent = matches().filter(|one| one.tensors.is_empty());
    let nowhere = Gap::Described(format!("nowhere in {}", within.label));
    let mut finding =
        Finding::of(absent.map(|one| Difference::new(&*one.name, [0], nowhere.clone())).collect());
    (finding.sides, finding.compared) =
        ([within.label.clone(), arrays.label.clone()], matches().count());
    if finding.verdict != Verdict::Equal {
        let (absent, all) = (finding.tensors.len(), finding.compared);
        let evidence =
            format!("no tensor of {} has the bits of {absent} of the {all} arrays", within.label);
        finding.add_cause(Cause::MISSING_TENSORS, evidence);
    }
    finding.notes.extend(within.order().into_iter().chain(within.notes()).chain(arrays.notes()));
    finding.warnings.extend(warnings);
    finding.notes.extend(text_order_warning(&wanted, &found));
    Unread::among_arrays(arrays, criteria).add_to(&mut finding);
    let row = |one: &Match| {
        let first = &one.tensors[..one.tensors.len().min(MAX_MATCHES)];
        vec![json!(one.name), Value::from(first), json!(one.tensors.len())]
    };
    let listing = Listing {
        key: "matches",
        title: "Matches".into(),
        columns: vec!["array", "tensors", "count"],
        rows: matches().map(row).collect(),
        brief: 64,
    };
    Ok((finding, listing))
}

/// The arrays that `criteria` selects, and the warnings on its patterns.
fn wanted<'a>(arrays: &'a Input, criteria: &Criteria) -> Result<(Vec<Wanted<'a>>, Vec<String>)> {
    let criteria = Criteria { with_results: true, ..criteria.clone() };
    let mut wanted = Vec::new();
    for (replica, contents) in arrays.replicas.iter().enumerate() {
        let file = contents.files[0].display().to_string();
        let is_shared =
            arrays.replicas[0].files == arrays.replicas[arrays.replicas.len() - 1].files;
        for (leaf, array) in contents.leaves.iter().filter(|(_, array)| array.is_tensor()) {
            let (name, sorted_by) = match &**leaf {
                "array" if contents.leaves.len() == 1 => (file.clone(), file.clone()),
                _ if arrays.replicas.len() == 1 => (leaf.to_string(), leaf.to_string()),
                _ if is_shared => (format!("replica{replica}/{leaf}"), String::new()),
                _ => (format!("{file}:{leaf}"), file.clone()),
            };
            wanted.push(Wanted { name, sorted_by, array });
        }
    }
    let warnings = super::patterns::unmatched(&criteria, wanted.iter().map(|one| &*one.name));
    wanted.retain(|one| criteria.selects(&one.name.as_str().into()));
    if wanted.is_empty() {
        return Err(Error::input(format!("{}: there is no array to look for", arrays.label)));
    }
    Ok((wanted, warnings))
}

/// The ways to take an array, as so many rows of a kind: whole first, then cut along more axes.
fn cuts(array: &Array) -> impl Iterator<Item = (&[usize], Kind)> {
    let cuts = (0..array.shape().len().max(1)).map(|axes| array.shape().split_at(axes));
    let cuts = cuts.take_while(|(rows, _)| (1..=MAX_ROWS).contains(&rows.iter().product()));
    cuts.map(|(rows, row)| (rows, (array.dtype(), row.iter().product())))
}

impl Index {
    /// Only tensors of a kind that is wanted are read.
    fn of(input: &Input, wanted: &[Wanted], progress: &dyn Progress) -> Result<Self> {
        let kinds: HashSet<Kind> =
            wanted.iter().flat_map(|one| cuts(one.array)).map(|(_, kind)| kind).collect();
        let kind = |array: &Array| (array.dtype(), array.elements());
        let mut tensors: Vec<(usize, &Name, &Array)> = Vec::new();
        for (replica, contents) in input.replicas.iter().enumerate() {
            let fitting = contents.leaves.iter().filter(|(_, array)| kinds.contains(&kind(array)));
            tensors.extend(fitting.map(|(name, array)| (replica, name, array)));
        }
        progress.expect(tensors.iter().map(|(.., array)| array.byte_len() as u64).sum());
        let hashed = tensors.par_iter().map(|(.., array)| {
            hashes(array, 1).inspect(|_| progress.advance(array.byte_len() as u64))
        });
        let mut index = Self(HashMap::new());
        for (hashes, (replica, name, array)) in hashed.collect::<Vec<_>>().into_iter().zip(tensors)
        {
            let name = if input.replicas.len() > 1 {
                format!("replica{replica}/{name}")
            } else {
                name.to_string()
            };
            index.0.entry(kind(array)).or_default().entry(hashes?[0]).or_default().push(name);
        }
        Ok(index)
    }

    /// The first cut of the array in which anything is found; else the array, found nowhere.
    fn find(&self, wanted: &Wanted, progress: &dyn Progress) -> Result<Vec<Match<'_>>> {
        let mut matches = vec![Match { name: wanted.name.clone(), tensors: &[] }];
        for (rows, kind) in cuts(wanted.array) {
            let Some(known) = self.0.get(&kind) else { continue };
            let hashes = hashes(wanted.array, rows.iter().product())?;
            if hashes.iter().any(|hash| known.contains_key(hash)) {
                let found = |(row, hash)| Match {
                    name: wanted.name.clone() + &subscript(row, rows),
                    tensors: known.get(hash).map_or(&[], Vec::as_slice),
                };
                matches = hashes.iter().enumerate().map(found).collect();
                break;
            }
        }
        progress.advance(wanted.array.byte_len() as u64);
        Ok(matches)
    }
}

/// A hash of each of so many equal parts.
fn hashes(array: &Array, parts: usize) -> Result<Vec<blake3::Hash>> {
    let mut reader = BufReader::with_capacity(array.byte_len().min(1 << 18), array.open()?);
    let mut hash = || {
        let mut hasher = blake3::Hasher::new();
        io::copy(&mut reader.by_ref().take((array.byte_len() / parts) as u64), &mut hasher)?;
        Ok(hasher.finalize())
    };
    let hashes: io::Result<_> = (0..parts).map(|_| hash()).collect();
    hashes.map_err(|error| error.downcast().unwrap_or_else(Error::input))
}

/// `[1][0]` for row 2 of a stack of shape `[3, 2]`.
fn subscript(row: usize, shape: &[usize]) -> String {
    let index = |axis: usize| row / shape[axis + 1..].iter().product::<usize>() % shape[axis];
    (0..shape.len()).map(|axis| format!("[{}]", index(axis))).collect()
}

/// A script that zips `sorted(files)` with the layers pairs `I=10` with the layer of `I=4`.
fn text_order_warning(wanted: &[Wanted], found: &[Vec<Match>]) -> Option<String> {
    let layers = found.iter().map(|matches| matches.iter().find_map(|one| one.tensors.first()));
    let mut numeric: Vec<_> = wanted.iter().map(|one| one.sorted_by.as_str()).zip(layers).collect();
    numeric.dedup_by_key(|(name, _)| *name);
    // Names that differ in more than their numbers are not a series.
    let series = |name: &str| name.replace(|letter: char| letter.is_ascii_digit(), "");
    if numeric.iter().any(|(name, _)| series(name) != series(numeric[0].0)) {
        return None;
    }
    numeric.sort_by(|a, b| numeric_order(a.0, b.0));
    let mut as_text = numeric.clone();
    as_text.sort_unstable();
    let mut misplaced = as_text.iter().zip(&numeric).filter(|(text, number)| text.0 != number.0);
    let ((early, holds), (due, layer)) = misplaced.next()?;
    let example = holds.zip(*layer).map(|(holds, layer)| {
        format!(" It holds `{holds}`, and would be compared with `{layer}`.")
    });
    Some(format!(
        "Sorted as text (lexicographically), {} of the {} would be out of numeric order and paired \
         with the wrong layers: `{early}` would come before `{due}`.{} Sort them by number.",
        misplaced.count() + 1,
        numeric.len(),
        example.unwrap_or_default()
    ))
}
