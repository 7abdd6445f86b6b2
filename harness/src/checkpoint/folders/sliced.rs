//! What `HuggingFaceStorageWriter` saves with `save_distributed`: each rank's slices as safetensors,
//! with their offsets in the metadata.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;

use crate::checkpoint::bytes::{Layout, Piece, Shard, region_at, saved_type};
use crate::checkpoint::contents::Contents;
use crate::checkpoint::shards;
use crate::{Error, Result};

const OFFSETS: &str = "DCP_SHARDING_INFO";

#[derive(Deserialize)]
struct Slice {
    saved_offsets: Vec<usize>,
}

pub fn is_file(path: &Path) -> bool {
    number(path).is_some()
}

/// The number in `shard-00002-model-00001-of-00003.safetensors`, which is the rank's plus one.
fn number(path: &Path) -> Option<usize> {
    path.file_name()?
        .to_str()?
        .strip_prefix("shard-")?
        .strip_suffix(".safetensors")?
        .split_once('-')?
        .0
        .parse()
        .ok()
}

/// None if the files only have such names.
pub fn merge(files: Vec<Contents>) -> Result<Option<Vec<Contents>>> {
    if !files.iter().any(|file| file.metadata.contains_key(OFFSETS)) {
        return Ok(None);
    }
    let (mut pieces, mut shapes) = (Vec::new(), HashMap::<_, Vec<usize>>::new());
    let mut ranks = BTreeMap::<usize, Contents>::new();
    for mut file in files {
        let path = file.files[0].clone();
        let damaged = || Error::file(&path, format!("`{OFFSETS}` in its metadata is damaged"));
        let offsets = file.metadata.remove(OFFSETS).ok_or_else(damaged)?;
        let slices: HashMap<String, Slice> =
            serde_json::from_str(&offsets).map_err(|_| damaged())?;
        let number = number(&path).unwrap_or(0);
        for (name, array) in std::mem::take(&mut file.leaves) {
            let offsets = &slices.get(&*name).ok_or_else(damaged)?.saved_offsets;
            let region = region_at(offsets, saved_type(&array).1).ok_or_else(damaged)?;
            let shape = shapes.entry(name.clone()).or_insert(vec![0; region.len()]);
            for (length, ranges) in shape.iter_mut().zip(&region) {
                *length = ranges[0].end.max(*length);
            }
            pieces.push((number, name, Piece { region, array }));
        }
        file.metadata.remove("DCP_VERSION");
        let format = "torch.distributed.checkpoint (safetensors)";
        ranks.entry(number).or_insert(Contents { format, ..Contents::default() }).add_all("", file);
    }
    let count = ranks.keys().last().copied().unwrap_or(0);
    for (number, name, piece) in pieces {
        let (element, shape) = (saved_type(&piece.array).0, shapes[&name].clone());
        let rank = Some([number.saturating_sub(1), count]);
        let shard = Shard::placed(Layout { element, shape, pieces: vec![piece], rank });
        ranks.entry(number).or_default().add(&name, shard);
    }
    let mut replicas = shards::finish(ranks.into_values().collect(), false)?;
    replicas[0].note(
        "These files do not record the number of ranks, so the loss of the last rank's file shows only as smaller shapes.",
    );
    Ok(Some(replicas))
}
