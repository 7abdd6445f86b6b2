//! What may be several checkpoints. `inspect` takes each alone, and each must be whole.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::unread::{Unread, selects};
use crate::checkpoint::{
    Checkpoint, Gap, Input, first_few, is_empty_container, is_meta, without_digits,
};
use crate::compare::{Criteria, Verdict};
use crate::finding::{Cause, Explanation, Finding};
use crate::report::{Listing, Report};
use crate::state::{Component, Name};
use crate::{Error, Result};

type Outcome = (Finding, Vec<Listing>);
type Inspect<'a> = &'a dyn Fn(&Input) -> Result<Report>;

/// Runs `inspect` on each checkpoint of `input`, and makes one report of them.
pub fn inspect_each(input: Input, inspect: Inspect) -> Result<Report> {
    let label = input.label.clone();
    let (finding, listings) = outcome(input, inspect)?;
    Ok(Report::of_finding(label, finding, Verdict::Equal, listings))
}

/// `diff` cannot know which checkpoint of a series to compare with a single one.
pub fn check_comparable(inputs: [&Input; 2], criteria: &Criteria) -> Result<()> {
    let is_selected = |one: &&Checkpoint| {
        let mut names = one.replicas.iter().flat_map(|contents| contents.leaves.keys());
        names.any(|name| selects(criteria, &format!("{}.{name}", one.key)))
    };
    for [own, other] in [inputs, [inputs[1], inputs[0]]] {
        let series = own.replicas.iter().flat_map(|contents| &contents.series);
        let paths: Vec<_> = series.filter(is_selected).map(|one| one.path.display()).collect();
        if !paths.is_empty() && other.replicas.iter().all(|contents| contents.series.is_empty()) {
            return Err(Error::input(format!(
                "{} holds a series of checkpoints, and {} is one checkpoint. Name one of the series, or leave them out with `--except`: {}",
                own.label,
                other.label,
                first_few(paths)
            )));
        }
    }
    Ok(())
}

fn outcome(mut input: Input, inspect: Inspect) -> Result<Outcome> {
    let series: Vec<_> =
        input.replicas.iter_mut().flat_map(|contents| contents.series.drain(..)).collect();
    let (mut finding, mut listings) = if input.replicas[0].leaves.is_empty() {
        (Finding { alone: true, ..Finding::new(Verdict::Equal) }, Vec::new())
    } else {
        inspect(&input)?.into_finding()
    };
    Unread::within(&input).add_to(&mut finding);
    if series.is_empty() && !finding.is_incomplete && has_lost_weights(&input) {
        let evidence = format!("{} has the state of a training run, but no weights.", input.label);
        add_fault(&mut finding, evidence);
    }
    for gap in input.gaps() {
        if let Gap::Weights(evidence) = gap {
            add_fault(&mut finding, evidence.clone());
        }
    }
    missing_files(&series).into_iter().for_each(|evidence| add_fault(&mut finding, evidence));
    if !series.is_empty() {
        let keys = first_few(series.iter().map(|checkpoint| &checkpoint.key));
        finding.notes.push(format!("Each of these checkpoints was inspected alone: {keys}."));
    }
    let (count, mut notes) = (series.len(), IndexMap::<String, Vec<String>>::new());
    for Checkpoint { key, path, replicas } in
        series.into_iter().filter(|one| !one.replicas.is_empty())
    {
        let (mut own, tables) = outcome(Input::of(&path, replicas)?, inspect)?;
        own.notes.drain(..).for_each(|note| notes.entry(note).or_default().push(key.clone()));
        merge(&mut finding, &key, own);
        tables.into_iter().for_each(|table| merge_listing(&mut listings, &key, table));
    }
    finding.notes.extend(notes.into_iter().map(|(note, keys)| match keys.len() {
        all if all == count && count > 1 => note,
        _ => format!("{}: {note}", first_few(keys)),
    }));
    Ok((finding, listings))
}

/// An optimizer's own file is sound. A folder, or a file with an empty model, must have the weights.
fn has_lost_weights(input: &Input) -> bool {
    use Component::*;
    let leaves = || input.replicas.iter().flat_map(|contents| &contents.leaves);
    let has_weights = leaves().any(|(name, array)| match name.component() {
        _ if is_meta(array) => true,
        Parameters | Statistics => array.is_tensor(),
        Ema | Other => array.may_be_weight(),
        _ => false,
    });
    let is_training = leaves().any(|(name, _)| matches!(name.component(), Optimizer | Scheduler))
        || input.replicas[0].settings.contains_key("trainer_state.global_step");
    let has_empty_model = leaves().any(|(name, array)| {
        ["model", "state_dict", "model_state_dict"].contains(&&**name) && is_empty_container(array)
    });
    is_training && !has_weights && (input.replicas[0].has_other_files || has_empty_model)
}

/// Which folders of a series lack a checkpoint file or a JSON file that another of them has.
fn missing_files(series: &[Checkpoint]) -> Vec<String> {
    // A name may hold the step, so files are counted by their names without digits.
    let files = series.iter().map(|checkpoint| {
        let mut kinds: IndexMap<String, IndexSet<String>> = IndexMap::new();
        for path in checkpoint.replicas.iter().flat_map(|contents| &contents.files) {
            let name = path.strip_prefix(&checkpoint.path).map(|name| name.display().to_string());
            if let Some(name) = name.ok().filter(|name| !name.is_empty()) {
                kinds.entry(without_digits(&name)).or_default().insert(name);
            }
        }
        (without_digits(&checkpoint.key), &checkpoint.key, kinds)
    });
    let files: Vec<_> = files.collect();
    let mut sentences = Vec::new();
    for (pattern, key, own) in &files {
        let lacking =
            files.iter().filter(|other| other.0 == *pattern).find_map(|(_, other, kinds)| {
                // A run may go on with more ranks, and so with more shards. A reader names a lost shard.
                let is_shard =
                    |kind: &str| ["rank", "-of-", ".distcp"].iter().any(|word| kind.contains(word));
                let more = kinds.iter().filter(|(kind, names)| match own.get(*kind) {
                    Some(own) => own.len() < names.len() && !is_shard(kind),
                    None => true,
                });
                let is_lacking = |kind: &str, name| {
                    !own.get(kind).is_some_and(|own| own.contains::<String>(name))
                };
                let names: Vec<_> = more
                    .flat_map(|(kind, names)| names.iter().map(move |name| (kind, name)))
                    .filter_map(|(kind, name)| is_lacking(kind, name).then_some(name))
                    .collect();
                (!names.is_empty())
                    .then(|| format!("`{key}` lacks {}, which `{other}` has.", first_few(names)))
            });
        sentences.extend(lacking);
    }
    sentences
}

fn add_fault(finding: &mut Finding, evidence: String) {
    finding.verdict = Verdict::Different;
    join(&mut finding.causes, Explanation::new(Cause::MISSING_TENSORS, evidence));
}

/// Adds an explanation. A cause that is there already gets the evidence too, up to a few lines.
fn join(explanations: &mut Vec<Explanation>, new: Explanation) {
    let Some(known) = explanations.iter_mut().find(|known| known.cause == new.cause) else {
        return explanations.push(new);
    };
    if known.evidence.len() < 600 {
        known.evidence += &format!(" {}", new.evidence);
    }
    known.tensors.extend(new.tensors);
}

fn merge(finding: &mut Finding, key: &str, own: Finding) {
    // A fault that was found says more than a doubt.
    let weight =
        |verdict: &Verdict| (matches!(verdict, Verdict::Close | Verdict::Different), *verdict);
    finding.verdict = std::cmp::max_by_key(finding.verdict, own.verdict, weight);
    finding.is_incomplete |= own.is_incomplete;
    finding.compared += own.compared;
    finding.replicas = finding.replicas.max(own.replicas);
    finding.framework = finding.framework.or(own.framework);
    let below = |name: &Name| name.renamed(format!("{key}.{name}"));
    for (all, new) in [(&mut finding.causes, own.causes), (&mut finding.remarks, own.remarks)] {
        for Explanation { cause, evidence, tensors } in new {
            let evidence = format!("In `{key}`: {evidence}");
            join(
                all,
                Explanation { cause, evidence, tensors: tensors.iter().map(below).collect() },
            );
        }
    }
    if let Some(mut first) = own.first.filter(|_| finding.first.is_none()) {
        first.tensor = format!("{key}.{}", first.tensor);
        finding.first = Some(first);
    }
    for mut tensor in own.tensors {
        tensor.name = below(&tensor.name);
        finding.tensors.push(tensor);
    }
    finding.effects.extend(own.effects);
    let new: Vec<_> = own.warnings.iter().map(|warning| format!("In `{key}`: {warning}")).collect();
    finding.warnings.extend(new);
}

/// Rows that name a leaf are added below `key`. Rows of totals are summed.
fn merge_listing(listings: &mut Vec<Listing>, key: &str, mut table: Listing) {
    let has_names = table.columns.first() == Some(&"name");
    for row in table.rows.iter_mut().filter(|_| has_names) {
        row[0] = json!(format!("{key}.{}", row[0].as_str().unwrap_or("")));
    }
    let Some(known) = listings.iter_mut().find(|known| known.key == table.key) else {
        return listings.push(table);
    };
    if has_names {
        return known.rows.extend(table.rows);
    }
    for row in table.rows {
        let Some(total) = known.rows.iter_mut().find(|total| total[0] == row[0]) else {
            known.rows.push(row);
            continue;
        };
        for (total, cell) in total.iter_mut().zip(row) {
            if let Some((a, b)) = total.as_u64().zip(cell.as_u64()) {
                *total = Value::from(a + b);
            }
        }
    }
}
