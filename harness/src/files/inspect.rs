//! What one checkpoint holds, what it lacks, and whether it is sound.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::{Value, json};

use super::threads;
use crate::checkpoint::Input;
use crate::checkpoint::roles::{Parts, Slots, without_wrappers};
use crate::checkpoint::{Contents, some};
use crate::compare::{Criteria, InvalidValues, Pairing, Verdict};
use crate::diagnose::{self, Label, LabeledState};
use crate::finding::Cause;
use crate::report::{Listing, Report};
use crate::state::Component::{self, *};
use crate::state::{Array, DType, Name, Placement};
use crate::{Progress, Result};

/// What a run needs beside its model to resume exactly, if it uses them.
const TRAINING_STATE: [(Component, &str); 6] = [
    (Optimizer, "optimizer"),
    (Scheduler, "scheduler"),
    (Scaler, "gradient scaler"),
    (Ema, "averaged model (EMA)"),
    (Rng, "random number generators (RNG)"),
    (Data, "position within an epoch"),
];
const MAX_SHOWN_LETTERS: usize = 60;

/// Lists a checkpoint's tree and the training state that it lacks. The report fails if values are
/// damaged or replicas disagree. `progress` counts bytes.
pub fn inspect(checkpoint: impl AsRef<Path>, progress: &dyn Progress) -> Result<Report> {
    let input = Input::open(checkpoint.as_ref())?;
    threads::on_few(|| report(&input, progress))
}

fn report(input: &Input, progress: &dyn Progress) -> Result<Report> {
    let union = input.union();
    let parts = Parts::of(&union);
    let slots = Slots::of(&union, &parts);
    let shown = |name: &str| slots.label(name).unwrap_or(name.into());
    let mut state = input.state(|name| Some(shown(name)));
    let names: Vec<_> = union.leaves.keys().map(|name| name.renamed(shown(name))).collect();
    let leaves = names.iter().zip(union.leaves.values());
    let leaves: Vec<_> = leaves.map(|(name, array)| (name, array, name.component())).collect();

    let criteria = Criteria { with_results: true, ..Criteria::default() };
    let mut notes: Vec<_> = [format!("Format: {}.", union.format)]
        .into_iter()
        .chain(input.order())
        .chain(input.notes())
        .collect();
    let own: HashSet<_> =
        names.iter().filter(|name| name.info.placement != Placement::Replicated).collect();
    if own.len() < leaves.len() {
        let differing = Pairing::within(&state)
            .compare_names(|name| own.contains(name), &criteria, progress)?
            .differences;
        if !differing.is_empty() {
            notes.push(format!(
                "The replicas also differ where ranks may: {}.",
                some(differing.iter().map(|one| &one.name))
            ));
        }
        state.retain(|name| !own.contains(name));
    }
    let mut finding = diagnose::examine(
        LabeledState { label: Label::Name(&input.label), state: &state, moment: None },
        &criteria,
        progress,
    )?;
    input.verify()?;

    if let Some(name) = wrapped(&union) {
        finding.add_remark(
            Cause::KEY_PREFIX,
            format!("`{name}` has a wrapper's prefix, which a bare model's names lack"),
        );
    }
    let not_counted = non_finite_numbers(&leaves)?;
    if !not_counted.is_empty() {
        notes.push(format!(
            "These are NaN or infinite, but look like logged numbers and do not count as damage: {}.",
            some(not_counted)
        ));
    }
    let lacking =
        TRAINING_STATE.iter().filter(|(part, _)| leaves.iter().all(|leaf| leaf.2 != *part));
    let lacking: Vec<_> = lacking.map(|(_, name)| *name).collect();
    if !lacking.is_empty() {
        notes.push(format!(
            "It lacks the state of: {}. A run that uses one will not resume exactly.",
            lacking.join(", ")
        ));
    }
    notes.extend(slots.is_inferred.then(|| Slots::INFERRED.into()));
    finding.notes.splice(..0, notes);
    Ok(Report::of_finding(
        &input.label,
        finding,
        Verdict::Equal,
        vec![summary(&leaves), tree(&leaves)?],
    ))
}

/// The first of the model's tensors that was saved through a wrapper.
fn wrapped(contents: &Contents) -> Option<&str> {
    let model = contents.leaves.iter().filter(|(name, _)| name.component().is_model());
    model.map(|(name, _)| &**name).find(|name| without_wrappers(name).is_some())
}

/// The single numbers and Python lists that are not finite, where that is not taken as damage.
fn non_finite_numbers<'a>(leaves: &[Leaf<'a>]) -> Result<Vec<&'a Name>> {
    let mut names = Vec::new();
    for &(name, array, _) in leaves {
        if array.dtype().is_float()
            && !InvalidValues::shows_in(name, array)
            && InvalidValues::of(name, array)?.any()
        {
            names.push(name);
        }
    }
    Ok(names)
}

type Leaf<'a> = (&'a Name, &'a Array, Component);

fn summary(leaves: &[Leaf]) -> Listing {
    let mut totals: BTreeMap<Component, [usize; 3]> =
        TRAINING_STATE.iter().map(|(part, _)| (*part, [0; 3])).collect();
    for (_, array, part) in leaves {
        let [count, elements, bytes] = totals.entry(*part).or_default();
        (*count, *elements, *bytes) =
            (*count + 1, *elements + array.elements(), *bytes + array.byte_len());
    }
    let row = |(part, totals): (Component, [usize; 3])| {
        [json!(part.name())].into_iter().chain(totals.map(Value::from)).collect()
    };
    Listing {
        key: "components",
        title: "Components".into(),
        columns: vec!["component", "leaves", "elements", "bytes"],
        rows: totals.into_iter().map(row).collect(),
        brief: usize::MAX,
    }
}

fn tree(leaves: &[Leaf]) -> Result<Listing> {
    let row = |&(name, array, part): &Leaf| {
        let shape = Some(array.shape()).filter(|_| array.dtype() != DType::Text);
        Ok(vec![
            json!(name),
            json!(part.name()),
            json!(array.dtype().name()),
            json!(shape),
            value(array)?,
        ])
    };
    Ok(Listing {
        key: "tree",
        title: "Tree".into(),
        columns: vec!["name", "component", "dtype", "shape", "value"],
        rows: leaves.iter().map(row).collect::<Result<_>>()?,
        brief: 400,
    })
}

/// A text's opening or a scalar's value, as text: JSON has no NaN, and not every integer.
fn value(array: &Array) -> Result<Value> {
    if array.dtype() != DType::Text && !array.shape().is_empty() {
        return Ok(Value::Null);
    }
    let mut chunks = array.chunks()?;
    let bytes = chunks.next_chunk()?.unwrap_or_default();
    let mut number = Vec::new();
    array.dtype().decode(&bytes[..bytes.len().min(8)], &mut number);
    Ok(json!(match (array.dtype(), <[u8; 8]>::try_from(bytes)) {
        (DType::Text, _) => {
            let text = String::from_utf8_lossy(bytes);
            let cut = text.char_indices().nth(MAX_SHOWN_LETTERS);
            cut.map_or_else(|| text.to_string(), |(end, _)| format!("{}…", &text[..end]))
        }
        (DType::I64, Ok(word)) => i64::from_le_bytes(word).to_string(),
        (DType::U64, Ok(word)) => u64::from_le_bytes(word).to_string(),
        (DType::Bool, _) => (number[0] != 0.0).to_string(),
        (DType::F64, _) => format!("{:?}", number[0]),
        (dtype, _) if dtype.is_float() => format!("{:?}", number[0] as f32),
        _ => number[0].to_string(),
    }))
}
