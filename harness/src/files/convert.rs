//! Any checkpoint, written again as one safetensors file.

use std::fs;
use std::path::Path;

use crate::checkpoint::Input;
use crate::checkpoint::{self, CONVERTED, Gap, first_few, is_meta, is_written_as_tensor};
use crate::compare::identical;
use crate::state::Array;
use crate::support::atomic;
use crate::{Error, Progress, Result};

/// What [`convert`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Converted {
    /// How many tensors and arrays.
    pub tensors: usize,
    /// How many numbers, strings and other values, which are kept in the file's metadata.
    pub values: usize,
    /// What was chosen or left out, a sentence each.
    pub notes: Vec<String>,
}

/// Writes every tensor and array of a checkpoint under its dotted path, in its own type. Several
/// replicas go under `replica0/` and so on. `output` is replaced whole or not at all, and is never
/// part of the input. `progress` counts bytes.
pub fn convert(
    checkpoint: impl AsRef<Path>,
    output: impl AsRef<Path>,
    progress: &dyn Progress,
) -> Result<Converted> {
    let (input, output) = (Input::open(checkpoint.as_ref())?, output.as_ref());
    check_overwrite(output, checkpoint.as_ref(), &input)?;
    let first = &input.replicas[0];
    let mut metadata = first.metadata.clone();
    let leaves = if first.is_merged {
        as_one_model(&input)?
    } else if input.replicas.len() > 1 || first.is_job {
        metadata.extend((!first.is_job).then(|| (CONVERTED.into(), "replicas".into())));
        checkpoint::joined(&input.state(|name| Some(name.clone())))
    } else {
        first.leaves.iter().map(|(name, array)| (name.to_string(), array.clone())).collect()
    };
    let meta: Vec<_> = leaves.iter().filter(|(_, array)| is_meta(array)).collect();
    let tensors = leaves.iter().filter(|(_, array)| is_written_as_tensor(array)).count();
    if !meta.is_empty() && !leaves.iter().any(|(_, array)| array.is_tensor()) {
        return Err(Error::file(
            checkpoint.as_ref(),
            "it has only meta tensors, which hold no data",
        ));
    }
    atomic::write(output, |out| checkpoint::write_safetensors(out, &leaves, &metadata, progress))?;
    let mut notes: Vec<_> = input.order().into_iter().chain(input.notes()).collect();
    notes.extend(input.gaps().map(|gap| {
        let (Gap::Rank(sentence)
        | Gap::UnmatchedRank(sentence)
        | Gap::LastRank(sentence)
        | Gap::Weights(sentence)) = gap;
        sentence.clone()
    }));
    let unsaved: Vec<_> = first
        .attributes
        .iter()
        .filter(|(_, array)| array.is_tensor())
        .map(|(name, _)| name)
        .collect();
    if !unsaved.is_empty() {
        notes.push(format!("Left out, as `state_dict()` leaves them out: {}.", first_few(unsaved)));
    }
    if !meta.is_empty() {
        let names = first_few(meta.iter().map(|(name, _)| name));
        notes.push(format!("These are meta tensors, which hold no data: {names}."));
    }
    Ok(Converted { tensors, values: leaves.len() - tensors, notes })
}

/// Rank 0's leaves, and below `rank1` and so on whatever another rank holds that is different.
fn as_one_model(input: &Input) -> Result<Vec<(String, Array)>> {
    let (first, mut leaves) = (&input.replicas[0].leaves, Vec::new());
    for (rank, contents) in input.replicas.iter().enumerate() {
        for (name, array) in &contents.leaves {
            if rank == 0 {
                leaves.push((name.to_string(), array.clone()));
            } else if !first.get(name).map_or(Ok(false), |known| identical(known, array))? {
                leaves.push((format!("rank{rank}.{name}"), array.clone()));
            }
        }
    }
    Ok(leaves)
}

fn check_overwrite(output: &Path, argument: &Path, input: &Input) -> Result<()> {
    let Ok(existing) = fs::canonicalize(output) else { return Ok(()) };
    let files =
        input.replicas.iter().flat_map(|contents| &contents.files).map(|file| file.as_path());
    // A file in the input's folder is part of the input even if it went unread.
    let mut sources = files.chain([argument]).filter_map(|path| fs::canonicalize(path).ok());
    if sources.any(|source| existing == source || existing.parent() == Some(&source)) {
        return Err(Error::file(
            output,
            "it is the input, or part of it, and is never overwritten",
        ));
    }
    // A shell makes two arguments of an unquoted `rank*.pt`.
    let has_known_name =
        output.extension().is_some_and(|end| end.eq_ignore_ascii_case("safetensors"));
    if !has_known_name && existing.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
    {
        return Err(Error::file(
            output,
            "it exists, and only a file named *.safetensors is overwritten",
        ));
    }
    Ok(())
}
