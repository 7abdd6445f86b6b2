//! DeepSpeed's ZeRO, stages 1 to 3.
//!
//! Each rank's `optim_states` file has slices of flat `f32` weights and of the optimizer's state. The
//! `model_states` file names the parameters in them. Stage 3 has one of those for each rank too.

mod flat;
mod leaves;
mod model;

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexSet;

use super::ranks::{collapse, keep_apart};
use crate::checkpoint::contents::{Contents, first_few};
use crate::state::{Array, Name};
use crate::{Error, Result};
use flat::{Flat, OPTIMIZER};
use leaves::integer;

/// What only says how the state was spread over the ranks, or repeats the model's file in some stages.
const LAYOUT: [&str; 17] = [
    "checkpoint_parallel_dimensions",
    "dp_world_size",
    "ds_config.zero_optimization",
    "frozen_param_fragments",
    "frozen_param_shapes",
    "param_shapes",
    "shared_params",
    "universal_checkpoint_info",
    "optimizer.clip_grad",
    "optimizer.ds_version",
    "optimizer.ds_zero_partition_groups",
    "optimizer.group_paddings",
    "optimizer.param_alignment_paddings",
    "optimizer.param_slice_mappings",
    "optimizer.partition_count",
    "optimizer.universal_checkpoint_info",
    "optimizer.zero_stage",
];

/// The files of one part of a model-parallel model, by data-parallel rank.
#[derive(Default)]
struct Files {
    models: BTreeMap<usize, Contents>,
    optimizers: BTreeMap<usize, Contents>,
}

pub fn is_file(path: &Path) -> bool {
    identify(path).is_some()
}

/// A file's data-parallel and model-parallel ranks, and whether it is an optimizer's.
fn identify(path: &Path) -> Option<(usize, usize, bool)> {
    let name = path.file_name()?.to_str()?;
    let (before, after) = name.strip_prefix("bf16_").unwrap_or(name).split_once("mp_rank_")?;
    let rank = match before {
        "" => 0,
        _ => before.strip_prefix("zero_pp_rank_")?.trim_end_matches('_').parse().ok()?,
    };
    let (part, kind) = after.split_once('_')?;
    let is_optimizer = kind == "optim_states.pt";
    (is_optimizer || kind == "model_states.pt").then_some((rank, part.parse().ok()?, is_optimizer))
}

/// The ranks of a checkpoint, with whole tensors. None if the files have no slices. A folder must have
/// every file, while a pattern may leave out the model's.
pub fn merge(files: Vec<Contents>, is_folder: bool) -> Result<Option<Vec<Contents>>> {
    let mut parts = BTreeMap::<usize, Files>::new();
    for file in files {
        let Some((rank, part, is_optimizer)) = identify(&file.files[0]) else { return Ok(None) };
        let Files { models, optimizers } = parts.entry(part).or_default();
        let path = file.files[0].clone();
        if if is_optimizer { optimizers } else { models }.insert(rank, file).is_some() {
            return Err(Error::file(&path, "another file in the folder is of the same rank"));
        }
    }
    if parts.values().all(|files| files.optimizers.is_empty() && !files.is_stage_3()) {
        return Ok(None);
    }
    let model = parts.values().find_map(|files| files.models.values().next());
    if let Some(model) = model.filter(|_| is_folder) {
        let count = integer(model, "mp_world_size").unwrap_or(1);
        if let Some(part) = (0..count).find(|part| !parts.contains_key(part)) {
            return Err(missing(model, &format!("model-parallel rank {part} of {count}")));
        }
    }
    let (is_whole, mut ranks) = (parts.len() == 1, Vec::new());
    for (part, files) in parts {
        let key = if is_whole { String::new() } else { format!("mp_rank_{part:02}") };
        for (rank, contents) in files.merge(is_folder)?.into_iter().enumerate() {
            if rank == ranks.len() {
                let format = "DeepSpeed ZeRO";
                ranks.push(Contents { format, is_nested: true, ..Contents::default() });
            }
            ranks[rank].add_all(&key, contents);
        }
    }
    collapse(ranks).map(Some)
}

impl Files {
    fn is_stage_3(&self) -> bool {
        let has_own_name = |file: &Contents| {
            file.files[0].file_name().is_some_and(|name| !name.to_string_lossy().starts_with("mp_"))
        };
        self.models.values().any(has_own_name)
    }

    /// The number of ranks, once each is known to have its files.
    fn check(&self, is_folder: bool) -> Result<usize> {
        let mut files = self.optimizers.values().chain(self.models.values());
        let first = files.next().expect("a part has a file");
        let stated = |file: &Contents| flat::partition_counts(file).into_iter().max();
        let count = stated(first).or_else(|| integer(first, "dp_world_size"));
        let count = count.unwrap_or(self.optimizers.len()).max(1);
        if let Some(rank) = (0..count).find(|rank| !self.optimizers.contains_key(rank)) {
            return Err(missing(first, &format!("`optim_states` of rank {rank} of {count}")));
        }
        let is_foreign = |&(&rank, file): &(&usize, &Contents)| {
            rank >= count || stated(file).is_some_and(|own| own != count)
        };
        if let Some((_, file)) = self.optimizers.iter().chain(&self.models).find(is_foreign) {
            let reason =
                format!("it is not from the same save as the files of {count} ranks beside it");
            return Err(Error::file(&file.files[0], reason));
        }
        let models = if self.is_stage_3() { count } else { usize::from(is_folder) };
        match (0..models).find(|rank| !self.models.contains_key(rank)) {
            Some(rank) => Err(missing(first, &format!("`model_states` of rank {rank}"))),
            None => Ok(count),
        }
    }

    fn merge(self, is_folder: bool) -> Result<Vec<Contents>> {
        let count = self.check(is_folder)?;
        let models: Vec<_> = self.models.into_values().collect();
        let mut ranks: Vec<_> = self.optimizers.into_values().map(flat::with_short_names).collect();
        let whole = match models.first().zip(Flat::of(&ranks)) {
            Some((first, flat)) => model::whole_tensors(first, &models, &flat)?,
            None => None,
        };
        let is_merged = whole.is_some();
        let whole = whole.unwrap_or_default();
        for (rank, optimizer) in ranks.iter_mut().enumerate() {
            let mut contents = models.get(rank).or(models.first()).cloned().unwrap_or_default();
            contents
                .leaves
                .retain(|name, _| &**name != OPTIMIZER && !optimizer.leaves.contains_key(name));
            contents.add_all("", std::mem::take(optimizer));
            if is_merged {
                contents.leaves.retain(|name, _| !whole.sources.contains(name) && !is_layout(name));
                model::widen_buffers(&mut contents)?;
                contents.leaves.extend(whole.tensors.clone());
            }
            *optimizer = contents;
        }
        let is_slice = |(name, array): &(&Name, &Array)| {
            !whole.tensors.contains_key(*name) && (is_layout(name) || flat::is_slice(name, array))
        };
        let leaves = ranks.iter().flat_map(|rank| &rank.leaves);
        let slices: IndexSet<_> = leaves.filter(is_slice).map(|(name, _)| name.clone()).collect();
        let why = match models.is_empty() {
            true => "the `model_states` file that names the parameters was not given",
            false => "this layout of ZeRO's slices is not supported",
        };
        keep_apart(&mut ranks, &slices, why);
        if is_merged {
            ranks[0].note(&format!(
                "The slices of {count} ranks were put together. `module` has ZeRO's fp32 weights."
            ));
        }
        if !whole.other_copies.is_empty() {
            ranks[0].note(&format!(
                "The weights that the model ran with are not those of ZeRO, rounded. They are kept as `model_copy`: {}.",
                first_few(&whole.other_copies)
            ));
        }
        Ok(ranks)
    }
}

fn is_layout(name: &str) -> bool {
    let is_below = |path: &&str| {
        name.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    // A group's `params` are the numbers of its flat tensors.
    let in_group = name.strip_prefix("optimizer.param_groups.");
    LAYOUT.iter().any(is_below)
        || in_group.is_some_and(|rest| rest.split('.').nth(1) == Some("params"))
}

fn missing(beside: &Contents, what: &str) -> Error {
    Error::file(&beside.files[0], format!("a shard is missing: there is no file for {what}"))
}
